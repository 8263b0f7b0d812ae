"""The one loop: budget, tolerance, history, callbacks and each item's own stop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from invkit import progress
from invkit.batches import select
from invkit.solvers.base import Assessment, Run, Start
from invkit.solvers.problem import Problem

# In a small problem single entries matter and steps are cheap, so by default it is taken further.
_SMALL_SIZE = 1024
_EXTRA_STEPS = 300
_EXTRA_ACCURACY = 1e-4
# Finished items are dropped from a run once they are this share of it.
_IDLE_SHARE = 0.2


class Check(NamedTuple):
    """One assessment, and the step after which it was made."""

    step: int
    found: Assessment


@dataclass(frozen=True)
class Outcome:
    """Each item as it was when it stopped."""

    end: Start
    converged: Tensor | None
    steps: Tensor
    error: Tensor
    checks: list[Check]

    def with_estimate(self, x: Tensor) -> "Outcome":
        """The same account, for an estimate derived from this one."""
        return replace(self, end=Start(x))


def drive(
    run: Run,
    problem: Problem,
    tol: Tensor | float | None = None,
    max_steps: int | None = None,
    callback: Callable[[int, Tensor], object] | None = None,
    remember: bool = False,
) -> Outcome:
    """Step `run` until every item has met `tol`, or the budget is spent.

    With `remember`, the outcome holds the run's memory as well as its estimate.
    """
    budget = min(filter(None, (run.length, max_steps)), default=run.most_steps)
    goes_further = tol is None and run.patience > 1 and problem.guess[0].numel() <= _SMALL_SIZE
    tol = run.tolerance if tol is None else tol
    ledger = _Ledger(len(problem.y), problem.y.device)
    due = run.length or run.warm_up + run.patience
    for step in range(1, budget + 1):
        run.step()
        progress.tick()
        if callback is not None:
            callback(step, run.x)
        if step < min(due, budget):
            continue
        due, x = step + max(run.patience, step // 8), run.x
        aim = select(tol, ledger.items)
        aim = aim * _EXTRA_ACCURACY if goes_further and step < _EXTRA_STEPS else aim
        with torch.no_grad():
            found = run.assess(step, aim if step < budget else math.inf)
        error = problem.shared(found.error)
        ledger.note(step, found, x)
        stopping = ledger.active & ((error <= aim) | (step == budget))
        if stopping.any():
            ledger.close(stopping, step, [error, x, *(run.memory() if remember else ())])
            left = ledger.active.nonzero()[:, 0]
            if not len(left):
                break
            if run.per_item and callback is None and len(left) <= (1 - _IDLE_SHARE) * len(x):
                run = run.select(left)
                ledger.items, ledger.active = ledger.items[left], ledger.active[left]
    steps, error, x, *memory = ledger.results
    converged = None if run.length else error <= tol
    return Outcome(Start(x, tuple(memory)), converged, steps, error, ledger.checks)


class _Ledger:
    """Which items of the batch the run still holds and works for, and the results of the others."""

    def __init__(self, size: int, device: torch.device) -> None:
        self.size, self.items = size, torch.arange(size, device=device)
        self.active = torch.ones(size, dtype=torch.bool, device=device)
        self.results: list[Tensor] = []
        self.checks: list[Check] = []

    def note(self, step: int, found: Assessment, x: Tensor) -> None:
        """Record an assessment, in which finished items keep their last figures."""
        sums = x.detach().sum(tuple(range(1, x.ndim)))
        if (self.active & (found.error.isnan() | ~sums.isfinite())).any():
            raise ValueError(
                f"the estimate is no longer finite after {step} steps; check that the operator and "
                "prior return finite values, and that the data's squares do not overflow"
            )
        if self.results:
            places, last = (self.items[self.active],), self.checks[-1].found
            found = found._replace(error=last.error.index_put(places, found.error[self.active]))
            if last.objective is not None and found.objective is not None:
                objective = last.objective.index_put(places, found.objective[self.active])
                found = found._replace(objective=objective)
        self.checks.append(Check(step, found))

    def close(self, stopping: Tensor, step: int, state: list[Tensor]) -> None:
        """Keep the `state` of the items that are `stopping`."""
        state = [torch.full_like(self.items, step), *state]
        if self.results:
            for result, value in zip(self.results, state, strict=True):
                result[self.items[stopping]] = value[stopping]
        else:
            self.results = state if stopping.all() else [value.clone() for value in state]
        self.active = self.active & ~stopping
