"""Iteratively reweighted least squares (Holland and Welsch 1977)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from invkit.arrays import ratio
from invkit.functions.penalties import Squares
from invkit.operators import Mask
from invkit.solvers.base import Assessment, Run, Solver, Start, SubstitutedRun, Tolerance
from invkit.solvers.driver import drive
from invkit.solvers.problem import Problem

_MOST_INNER_STEPS = 300


@dataclass(frozen=True)
class Reweighted(Solver):
    """For `Huber` and `Cauchy`: each step puts parabolas that touch the loss in its place.

    The weighted problem goes to whichever solver suits it. `Cauchy` is not convex, so the result
    is the local minimum that the start leads to.
    """

    def start(self, problem: Problem, start: Start | None) -> Run:
        if problem.terms[0].function.curvature is None:
            raise ValueError(f"{self.name} needs the Huber or Cauchy loss; leave solver out")
        from invkit.solvers.choice import choose_solver  # The table names this solver too.

        run = SubstitutedRun.if_banded(self, problem, start)
        return run or _Run(problem, problem.guess if start is None else start.x, choose_solver)


def _trust(problem: Problem, x: Tensor) -> Tensor:
    """The weight of each datum at `x`: 1 where it fits, and toward 0 for an outlier."""
    loss = problem.terms[0]
    fit = loss.operator.apply(x.detach())
    return ratio(loss.function.gradient(fit).abs(), loss.function.offset(fit).abs(), 1.0).detach()


class _Run(Run):
    patience = 1
    most_steps = 500

    def __init__(self, problem: Problem, x: Tensor, choose: Callable[[Problem], Solver]) -> None:
        self.problem, self.x, self.choose = problem, x, choose
        self.objective, self.assessed_at = problem.objective(x).detach(), 0
        self.memories: list[tuple[Tensor, ...]] = [()] * len(x)

    def step(self) -> None:
        ends = []
        for item, weights in enumerate(_trust(self.problem, self.x)):
            alone = self.problem.select(torch.tensor([item])) if len(self.x) > 1 else self.problem
            loss, mask = alone.terms[0], Mask(weights.sqrt())
            y = mask.apply(alone.y)
            fit = replace(loss, function=Squares(y), operator=mask @ loss.operator)
            weighted = replace(alone, terms=(fit, *alone.terms[1:]), y=y, has_outliers=False)
            x = vars(weighted)["guess"] = self.x[item : item + 1]
            run = self.choose(weighted).start(weighted, Start(x, self.memories[item]))
            end = Start(run.x)
            if not run.is_direct:
                end = drive(run, weighted, run.tolerance, _MOST_INNER_STEPS, remember=True).end
            ends.append(end.x)
            self.memories[item] = end.memory
        self.x = torch.cat(ends)

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        before, self.objective = self.objective, self.problem.objective(self.x)
        fall = (before - self.objective).clamp(min=0) / (steps - self.assessed_at)
        self.assessed_at = steps
        # Each step gains a steady share of what is left, so a few times the last gain remains.
        return Assessment(self.objective, ratio(min(steps, 3) * fall, self.objective))
