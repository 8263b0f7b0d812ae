"""Gradient descent with a backtracking line search (Armijo 1966; Barzilai and Borwein 1988)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from invkit.arrays import dot, per_item, ratio
from invkit.solvers.base import Assessment, Run, Solver, Start, Tolerance
from invkit.solvers.fista import total_curvature, total_force
from invkit.solvers.optimality import Conditions, Optimality
from invkit.solvers.problem import Problem, add_up

_SUFFICIENT_FALL = 1e-4
_MOST_HALVINGS = 30


@dataclass(frozen=True)
class GradientDescent(Solver):
    """Steepest descent from zero for smooth problems. The objective never rises."""

    def start(self, problem: Problem, start: Start | None) -> Run:
        if any(term.function.curvature is None for term in problem.terms):
            raise ValueError(
                "GradientDescent needs a smooth loss (squared or Huber) and only Tikhonov priors; "
                "leave solver out to have one chosen"
            )
        return _Run(problem, torch.zeros_like(problem.guess) if start is None else start.x)


@torch.no_grad()
def line_search(
    energy: Callable[[Tensor], Tensor], x: Tensor, direction: Tensor, slope: Tensor, first: Tensor
) -> Tensor:
    """Halve each item's length `first` until ``x - length * direction`` is enough of a gain.

    `slope` is the inner product of the direction with the gradient. Zero means none was found.
    """
    now, length = energy(x), first
    for _ in range(_MOST_HALVINGS):
        then = energy(x - per_item(length, x) * direction)
        accepted = then <= now - _SUFFICIENT_FALL * length * slope
        if accepted.all():
            break
        length = torch.where(accepted, length, length / 2)
    return length * accepted


class _Run(Run):
    patience = 10

    def __init__(self, problem: Problem, x: Tensor) -> None:
        self.problem, self.x, self.gradient = problem, x, self._gradient(problem, x)
        curvature = total_curvature(problem.terms).expand(len(x))
        self.safe = self.trial = ratio(torch.ones_like(curvature), curvature)
        self.optimality = Optimality(problem, problem.terms, best_rate=0.2)

    def step(self) -> None:
        old, slope = self.gradient, dot(self.gradient, self.gradient).detach()
        length = line_search(self.problem.objective, self.x, old, slope, self.trial)
        length = self.problem.shared(length)
        self.x = self.x - per_item(length, old) * old
        self.gradient = self._gradient(self.problem, self.x)
        # The next trial is the step that would have been exact along this one.
        bend = dot(old, old - self.gradient).detach()
        self.trial = ratio(length * slope, bend, 2 * length).clamp(self.safe, 1e8 * self.safe)

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        def check() -> Conditions:
            return Conditions(self.gradient, total_force(self.problem.terms, self.x))

        return self.optimality.assess(self.x, steps, tol, self.problem.objective(self.x), check)

    @staticmethod
    def _gradient(problem: Problem, x: Tensor) -> Tensor:
        return add_up(term.gradient(x) for term in problem.terms)
