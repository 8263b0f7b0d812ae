"""Descent with a backtracking line search (Armijo 1966; Barzilai and Borwein 1988)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from invkit.arrays import dot, per_item, ratio
from invkit.kernels.bridge import LinearFunction
from invkit.operators import Identity
from invkit.solvers.base import Assessment, Run, Solver, Start, Tolerance
from invkit.solvers.fista import total_curvature, total_force
from invkit.solvers.inverse import bounding_grams
from invkit.solvers.optimality import Conditions, Optimality
from invkit.solvers.problem import Problem, add_up

_SUFFICIENT_FALL = 1e-4
_MOST_HALVINGS = 30
# Four steps of these lengths make up for a bound that is up to 12 times too high.
_CHEBYSHEV_LENGTHS = [1 / (0.54 + 0.46 * math.cos(math.pi * odd / 8)) for odd in (1, 7, 3, 5)]


@dataclass(frozen=True)
class GradientDescent(Solver):
    """Steepest descent from zero for smooth problems. The objective never rises."""

    def start(self, problem: Problem, start: Start | None) -> Run:
        require_smooth(self, problem)
        return SteepestDescent(
            problem, torch.zeros_like(problem.guess) if start is None else start.x
        )


def require_smooth(solver: Solver, problem: Problem) -> None:
    """Refuse a problem that has no gradient."""
    if any(term.function.curvature is None for term in problem.terms):
        raise ValueError(
            f"{solver.name} needs a smooth loss (squared or Huber) and only smooth priors, such as "
            "Tikhonov; leave solver out to have one chosen"
        )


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
        accepted = then <= now - _SUFFICIENT_FALL * length * slope.clamp(min=0)
        if accepted.all():
            break
        length = torch.where(accepted, length, length / 2)
    return length * accepted


def preconditioner(problem: Problem, damping: Tensor) -> LinearFunction:
    """Roughly the inverse of ``A.H @ A``, which turns a gradient into a step in the units of x.

    `damping`, a share of the operator's gain, limits how far weak directions are amplified.
    """
    operator = problem.operator
    grams = bounding_grams([operator, Identity(operator.in_shape)], problem.guess)
    damping = damping.reshape(1) * (operator.rough_norm**2 or 1.0)
    by_bound = grams.invert([torch.ones_like(damping), damping]).solve
    if operator.row_gain or operator.gram().diagonalised():
        return by_bound

    def refined(gradient: Tensor) -> Tensor:
        x = _CHEBYSHEV_LENGTHS[0] * by_bound(gradient)
        for length in _CHEBYSHEV_LENGTHS[1:]:
            pull = operator.adjoint(operator.apply(x)) + per_item(damping, x) * x
            x = x + length * by_bound(gradient - pull)
        return x

    return refined


class Descent(Run):
    """A point of a smooth problem with its gradient, and the moves that steps are made of."""

    def __init__(self, problem: Problem, x: Tensor) -> None:
        self.problem = problem
        self.move_to(x)

    def move_to(self, x: Tensor) -> None:
        """Go there, whatever the objective does."""
        self.x, self.gradient = x, add_up(term.gradient(x) for term in self.problem.terms)

    def search(self, direction: Tensor, first: Tensor) -> Tensor:
        """How far to go against `direction`: `first`, or less, so that the objective falls."""
        slope = dot(direction, self.gradient).detach()
        length = line_search(self.problem.objective, self.x, direction, slope, first.detach())
        return self.problem.shared(length)

    def move(self, direction: Tensor, length: Tensor) -> None:
        """Go so far against `direction`."""
        self.move_to(self.x - per_item(length, direction) * direction)


class SteepestDescent(Descent):
    """Steps against the gradient, each first tried at the length that suited the last."""

    patience = 10

    def __init__(self, problem: Problem, x: Tensor) -> None:
        super().__init__(problem, x)
        curvature = total_curvature(problem.terms).expand(len(x))
        self.safe = self.trial = ratio(torch.ones_like(curvature), curvature)
        self.optimality = Optimality(problem, problem.terms, best_rate=0.2)

    def step(self) -> None:
        self.follow_gradient(self.search(self.gradient, self.trial))

    def follow_gradient(self, length: Tensor) -> None:
        """Go so far, and note the length that would have been exact."""
        old = self.gradient
        self.move(old, length)
        slope, bend = dot(old, old).detach(), dot(old, old - self.gradient).detach()
        self.trial = ratio(length * slope, bend, 2 * length).clamp(self.safe, 1e8 * self.safe)

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        def check() -> Conditions:
            return Conditions(self.gradient, total_force(self.problem.terms, self.x))

        return self.optimality.assess(self.x, steps, tol, self.problem.objective(self.x), check)
