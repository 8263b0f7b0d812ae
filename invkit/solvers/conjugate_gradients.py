"""Conjugate gradients for least squares (Hestenes and Stiefel 1952)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from invkit.arrays import dot, norm, per_item, ratio
from invkit.functions import Term
from invkit.kernels.bridge import LinearFunction, linear_map
from invkit.solvers.base import Assessment, Run, Solver, Start, Tolerance
from invkit.solvers.driver import Outcome, drive
from invkit.solvers.inverse import bounding_grams
from invkit.solvers.problem import Problem, add_up


@dataclass(frozen=True)
class ConjugateGradients(Solver):
    """Quadratic problems on any operator, preconditioned by a diagonal bound if there is a prior.

    Without a prior it is not preconditioned, and so finds the minimiser nearest to the start.
    """

    def start(self, problem: Problem, start: Start | None) -> Run:
        require_quadratic(self, problem)
        usual = problem.guess if len(problem.terms) > 1 else torch.zeros_like(problem.guess)
        kind = _Differentiable if problem.tracks_gradient else _Run
        return kind(problem, usual if start is None else start.x)


def solve_normal_equations(
    terms: Sequence[Term], load: Tensor, precondition: LinearFunction, tol: float
) -> Outcome:
    """Solve ``(sum of weight * Gram) x = load``, differentiably in `load`."""
    problem = Problem(tuple(terms), load, partial(norm, load))
    vars(problem)["guess"] = load

    def run(load: Tensor) -> Outcome:
        return drive(_Run(problem, torch.zeros_like(load), load, precondition), problem, tol)

    def solve(load: Tensor) -> Tensor:
        return run(load).end.x if load.any() else load * 0

    found = run(load.detach())
    return found.with_estimate(found.end.x + linear_map(load - load.detach(), solve, solve))


def require_quadratic(solver: Solver, problem: Problem) -> None:
    """Refuse a problem whose minimum does not solve a linear system."""
    if not problem.is_quadratic:
        raise ValueError(
            f"{solver.name} needs the squared loss and only Tikhonov priors; leave solver out to "
            "have one chosen"
        )


class _Run(Run):
    """Each term's residual is carried along, which is more accurate than the normal equations.

    Given a `load`, it solves for that right-hand side in place of the problem's own.
    """

    @torch.no_grad()
    def __init__(
        self,
        problem: Problem,
        x: Tensor,
        load: Tensor | None = None,
        precondition: LinearFunction | None = None,
    ) -> None:
        self.problem, self.terms, self.load = problem, problem.terms, load
        self.estimate = x.detach()
        self.rounding = (4 * torch.finfo(x.dtype).eps) ** 2
        self.tolerance = 1e-6 if self.rounding > 1e-20 else 1e-10
        if precondition is None and len(self.terms) > 1:
            grams = bounding_grams([term.operator for term in self.terms], x)
            precondition = grams.invert([term.weight for term in self.terms]).solve
        self.precondition = precondition
        self.residuals = [term.operator.apply(x) for term in self.terms]
        if load is None:
            pairs = zip(self.terms, self.residuals, strict=True)
            self.residuals = [term.function.offset(image) for term, image in pairs]
        self.floor = self.rounding * dot(problem.y, problem.y) * (load is None)
        self.direction, self.slope = self._steepest()
        self.gain, self.assessed_at = torch.zeros_like(self.slope), 0
        self.moving = torch.ones_like(self.slope, dtype=torch.bool)

    @property
    def x(self) -> Tensor:  # type: ignore[override]
        return self.estimate

    @torch.no_grad()
    def step(self) -> None:
        images = [term.operator.apply(self.direction) for term in self.terms]
        length = ratio(self.slope, self._energy(images)) * self.moving
        self.estimate = _moved(self.estimate, -length, self.direction)
        pairs = zip(self.residuals, images, strict=True)
        self.residuals = [_moved(residual, -length, image) for residual, image in pairs]
        del images, pairs  # They are as large as x, and the next line is the peak of memory.
        steepest, slope = self._steepest()
        gain = length * self.slope / 2
        self.gain = self.gain + gain
        self.direction = _moved(steepest, ratio(slope, self.slope) * self.moving, self.direction)
        self.slope = slope
        # Steps beyond the reach of rounding lose orthogonality, and then blow up.
        self.objective = self._energy(self.residuals) / 2
        self.moving &= (gain > self.rounding * self.objective) & (self.objective > self.floor)

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        # What is left to gain is estimated as the present rate of gain times the time spent.
        left = self.gain * (steps / (steps - self.assessed_at))
        self.gain, self.assessed_at = torch.zeros_like(self.gain), steps
        return Assessment(self.objective, ratio(left, self.objective) * self.moving)

    def _steepest(self) -> tuple[Tensor, Tensor]:
        pairs = zip(self.terms, self.residuals, strict=True)
        gradient = add_up(term.pull(residual) for term, residual in pairs)
        gradient = gradient if self.load is None else gradient - self.load
        steepest = self.precondition(gradient) if self.precondition else gradient
        return steepest, dot(gradient, steepest)

    def _energy(self, parts: list[Tensor]) -> Tensor:
        pairs = zip(self.terms, parts, strict=True)
        return add_up(term.weight * dot(part, part) for term, part in pairs)


class _Differentiable(_Run):
    """The derivative of the steps is unstable; that of the solution is one more linear solve."""

    @property
    def x(self) -> Tensor:  # type: ignore[override]
        gradient = add_up(term.gradient(self.estimate) for term in self.terms)
        return self.estimate - linear_map(gradient - gradient.detach(), self._solve, self._solve)

    def _solve(self, load: Tensor) -> Tensor:
        zero = torch.zeros_like(load)
        return drive(_Run(self.problem, zero, load), self.problem).end.x if load.any() else zero


def _moved(point: Tensor, lengths: Tensor, direction: Tensor) -> Tensor:
    return torch.addcmul(point, direction, per_item(lengths, direction))
