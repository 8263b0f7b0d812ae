"""Accelerated proximal gradient (Beck and Teboulle 2009; restarts: O'Donoghue and Candès 2015)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from invkit.arrays import dot, norm, per_item, ratio
from invkit.functions import Term
from invkit.solvers.base import Assessment, Run, Solver, Start, Tolerance
from invkit.solvers.optimality import Conditions, Optimality
from invkit.solvers.problem import Problem, add_up


@dataclass(frozen=True)
class FISTA(Solver):
    """Smooth terms plus at most one with a prox, such as `L1` or a constraint."""

    @staticmethod
    def applies(problem: Problem) -> bool:
        """Whether `problem` has that form."""
        rough = [term for term in problem.terms if term.function.curvature is None]
        return len(rough) < len(problem.terms) and [term.has_prox for term in rough] in ([], [True])

    def start(self, problem: Problem, start: Start | None) -> Run:
        if not self.applies(problem):
            raise ValueError(
                "FISTA needs smooth terms plus at most one with a closed-form prox, which TV has "
                "not; use ADMM or PrimalDual, or leave solver out to have one chosen"
            )
        return _Run(problem, problem.guess if start is None else start.x)


def total_curvature(terms: Sequence[Term]) -> Tensor:
    """A bound on the second derivative of the sum of smooth `terms`."""
    bounds = (t.weight * (t.function.curvature or 0) * t.operator.norm() ** 2 for t in terms)
    return add_up(bounds).detach()


def total_force(terms: Sequence[Term], x: Tensor) -> Tensor:
    """The most that the slopes of smooth `terms` could pull on `x`."""
    slopes = ((t, t.function.gradient(t.operator.apply(x))) for t in terms)
    return add_up(t.weight * t.operator.norm() * norm(slope) for t, slope in slopes)


class _Run(Run):
    def __init__(self, problem: Problem, x: Tensor) -> None:
        self.problem, self.x, self.ahead = problem, x, x
        self.smooth = [term for term in problem.terms if term.function.curvature is not None]
        rough = [term for term in problem.terms if term.function.curvature is None]
        curvature = total_curvature(self.smooth)
        self.stride = ratio(torch.ones_like(curvature), curvature, 1.0)
        self.prox = rough[0].prox(self.stride) if rough else None
        self.age = x.new_zeros(len(x), dtype=torch.float64)
        self.optimality = Optimality(problem, self.smooth, best_rate=1.0)

    def step(self) -> None:
        self.moved = self.ahead - per_item(self.stride, self.x) * self._gradient(self.ahead)
        x = self.prox(self.moved) if self.prox else self.moved
        change = x - self.x
        uphill = self.problem.shared(dot(self.ahead - x, change) > 0)
        self.age = torch.where(uphill, 0, self.age + 1)
        self.x, self.ahead = x, x + per_item(self.age / (self.age + 3), x) * change

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        def check() -> Conditions:
            subgradient = (self.moved - self.x) / per_item(self.stride, self.x)
            return Conditions(
                self._gradient(self.x) + subgradient, total_force(self.smooth, self.x)
            )

        return self.optimality.assess(self.x, steps, tol, self.problem.objective(self.x), check)

    def _gradient(self, x: Tensor) -> Tensor:
        return add_up(term.gradient(x) for term in self.smooth)
