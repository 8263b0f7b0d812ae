"""The one loop: budget, tolerance, history, callbacks and each item's own stop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from invkit.solvers.base import Assessment, Run, Start
from invkit.solvers.problem import Problem

DEFAULT_BUDGET = 10_000

# In a small problem single entries matter and steps are cheap, so by default it is taken further.
_SMALL_SIZE = 1024
_EXTRA_STEPS = 300
_EXTRA_ACCURACY = 1e-4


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
    budget = min(filter(None, (run.length, max_steps)), default=DEFAULT_BUDGET)
    goes_further = tol is None and run.patience > 1 and problem.guess[0].numel() <= _SMALL_SIZE
    tol = run.tolerance if tol is None else tol
    active = torch.ones(len(problem.y), dtype=torch.bool, device=problem.y.device)
    kept: list[Tensor] = []
    checks: list[Check] = []
    due = run.length or run.patience
    for step in range(1, budget + 1):
        run.step()
        if callback is not None:
            callback(step, run.x)
        if step < min(due, budget):
            continue
        due = step + max(run.patience, step // 8)
        aim = tol * _EXTRA_ACCURACY if goes_further and step < _EXTRA_STEPS else tol
        with torch.no_grad():
            checks.append(Check(step, run.assess(step, aim if step < budget else math.inf)))
        error = problem.shared(checks[-1].found.error)
        x = run.x
        _require_sanity(x, error, active, step)
        stopping = active & ((error <= aim) | (step == budget))
        if stopping.any():
            state = [torch.full_like(active, step, dtype=torch.int64), error, x]
            kept = merge(stopping, [*state, *(run.memory() if remember else ())], kept)
            active = active & ~stopping
            if not active.any():
                break
    steps, error, x, *memory = kept
    converged = None if run.length else error <= tol
    return Outcome(Start(x, tuple(memory)), converged, steps, error, checks)


def merge(chosen: Tensor, new: list[Tensor], old: list[Tensor]) -> list[Tensor]:
    """Batches with the `chosen` items from `new`, and the rest from `old` if there is any."""
    if chosen.all():
        return new
    if not old:
        return [value.clone() for value in new]
    pairs = zip(new, old, strict=True)
    return [torch.where(chosen.view(-1, *[1] * (a.ndim - 1)), a, b) for a, b in pairs]


def _require_sanity(x: Tensor, error: Tensor, active: Tensor, step: int) -> None:
    sums = x.detach().sum(tuple(range(1, x.ndim)))
    if (active & (error.isnan() | ~sums.isfinite())).any():
        raise ValueError(
            f"the estimate is no longer finite after {step} steps; check that the operator and "
            "prior return finite values, and that the data's squares do not overflow"
        )
