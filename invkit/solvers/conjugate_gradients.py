"""Conjugate gradients for least squares (Hestenes and Stiefel 1952)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from invkit.arrays import dot, per_item, ratio
from invkit.solvers.base import Assessment, Run, Solver, Start
from invkit.solvers.inverse import bounding_grams
from invkit.solvers.problem import Problem, add_up


@dataclass(frozen=True)
class ConjugateGradients(Solver):
    """Quadratic problems on any operator, preconditioned by a diagonal bound if there is a prior.

    Without a prior it is not preconditioned, and so finds the minimiser nearest to the start.
    """

    def start(self, problem: Problem, start: Start | None) -> Run:
        require_quadratic(self, problem)
        return _Run(problem, torch.zeros_like(problem.guess) if start is None else start.x)


def require_quadratic(solver: Solver, problem: Problem) -> None:
    """Refuse a problem whose minimum does not solve a linear system."""
    if not problem.is_quadratic:
        raise ValueError(
            f"{solver.name} needs the squared loss and only Tikhonov priors; leave solver out to "
            "have one chosen"
        )


class _Run(Run):
    """Each term's residual is carried along, which is more accurate than the normal equations."""

    def __init__(self, problem: Problem, x: Tensor) -> None:
        self.terms, self.x = problem.terms, x
        self.eps = torch.finfo(x.dtype).eps
        self.tolerance = 1e-6 if self.eps > 1e-10 else 1e-10
        self.preconditioner = None
        if len(self.terms) > 1:
            grams = bounding_grams([term.operator for term in self.terms], x)
            self.preconditioner = grams.invert([term.weight.detach() for term in self.terms])
        self.residuals = [term.function.offset(term.operator.apply(x)) for term in self.terms]
        centres = [
            (t.weight, t.function.centre) for t in self.terms if t.function.centre is not None
        ]
        self.floor = (4 * self.eps) ** 2 * add_up(w * dot(c, c) for w, c in centres).detach()
        self.direction, self.slope = self._steepest()
        self.gain, self.assessed_at = torch.zeros_like(self.slope), 0
        self.moving = torch.ones_like(self.slope, dtype=torch.bool)

    def step(self) -> None:
        images = [term.operator.apply(self.direction) for term in self.terms]
        length = ratio(self.slope, self._energy(images)) * self.moving
        self.x = self.x - per_item(length, self.x) * self.direction
        pairs = zip(self.residuals, images, strict=True)
        self.residuals = [r - per_item(length, r) * image for r, image in pairs]
        gain = (length * self.slope).detach() / 2
        self.gain = self.gain + gain
        steepest, slope = self._steepest()
        self.direction = steepest + per_item(ratio(slope, self.slope), self.x) * self.direction
        self.slope = slope
        # Steps beyond the reach of rounding lose orthogonality, and then blow up.
        objective = self._energy(self.residuals).detach() / 2
        self.moving = (
            self.moving & (gain > (4 * self.eps) ** 2 * objective) & (objective > self.floor)
        )
        self.objective = objective

    def assess(self, steps: int, tol: float) -> Assessment:
        # What is left to gain is estimated as the present rate of gain times the time spent.
        left = self.gain * (steps / (steps - self.assessed_at))
        self.gain, self.assessed_at = torch.zeros_like(self.gain), steps
        return Assessment(self.objective, ratio(left, self.objective) * self.moving)

    def _steepest(self) -> tuple[Tensor, Tensor]:
        pairs = zip(self.terms, self.residuals, strict=True)
        gradient = add_up(term.pull(residual) for term, residual in pairs)
        steepest = self.preconditioner.solve(gradient) if self.preconditioner else gradient
        return steepest, dot(gradient, steepest)

    def _energy(self, parts: list[Tensor]) -> Tensor:
        pairs = zip(self.terms, parts, strict=True)
        return add_up(term.weight * dot(part, part) for term, part in pairs)
