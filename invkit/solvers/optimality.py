"""How far an iterate is from the minimum, as a share of the objective."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from invkit.arrays import norm, per_item, ratio, rms, white_noise
from invkit.functions import Term
from invkit.solvers.base import Assessment
from invkit.solvers.problem import Problem

# Without a penalty, a fit that is exact to this share of x is perfect even in double precision.
_PERFECT_FIT = 1e-7
_IMBALANCE_WEIGHT = 0.1
_ROUNDING_TEST_EVERY = 10


class Conditions(NamedTuple):
    """How nearly the optimality conditions hold.

    Attributes
    ----------
    residual
        A sum of approximate subgradients, one for each term; zero at the minimum.
    forces
        The size of the summands.
    slack
        By how much they fall short of being true subgradients.
    breach
        The relative violation of any constraint.
    """

    residual: Tensor
    forces: Tensor
    slack: Tensor | float = 0.0
    breach: Tensor | float = 0.0


class Optimality:
    """The stopping test that all convex iterations share.

    Convexity gives ``F(x) - F(x*) <= slack + <residual, x - x*>``. If the `smooth` terms are
    strongly convex the last part has a bound, and the sum is a duality gap. Otherwise it is
    estimated as `caution` times the objective's present rate of fall times the steps taken, which
    holds for any rate of at least ``1 / k ** (1 / caution)``.
    """

    def __init__(self, problem: Problem, smooth: Sequence[Term], caution: float) -> None:
        self.problem, self.caution = problem, caution
        grams = [(t, t.operator.gram().diagonalised()) for t in smooth if t.function.degree == 2]
        curvatures = [t.weight.detach() * g.largest for t, g in grams if g and g.is_scalar]
        self.convexity = torch.as_tensor(sum(curvatures))
        self.is_certain = bool((self.convexity > 0).all())
        self.previous: tuple[int, Tensor] | None = None
        self.assessments = 0

    def assess(
        self, x: Tensor, steps: int, tol: float, objective: Tensor, check: Callable[[], Conditions]
    ) -> Assessment:
        """Assess `x`, calling `check` only if some item may have met `tol`."""
        fall = torch.full_like(objective, 0 if self.is_certain else math.inf)
        if self.previous:
            before, earlier = self.previous
            fall = self.caution * (earlier - objective).abs() * (steps / (steps - before))
        self.previous = steps, objective
        fall = ratio(fall, objective.abs())
        lost = self._is_lost_in_rounding(x, objective)
        if ((fall > tol) & ~lost).all():
            return Assessment(objective, fall)
        residual, forces, slack, breach = check()
        size = norm(residual)
        if self.is_certain:
            error = ratio(slack + size.square() / (2 * self.convexity), objective.abs())
        else:
            # Steps that are far too short would otherwise pass for having arrived.
            imbalance = _IMBALANCE_WEIGHT * ratio(size, forces).square()
            error = torch.maximum(ratio(torch.as_tensor(slack), objective.abs()) + fall, imbalance)
        error = torch.where(lost, 0, error).clamp(min=breach)  # type: ignore[arg-type]
        # An item's verdict must not depend on whether others made the check worthwhile.
        error = torch.where((fall > tol) & ~lost, torch.maximum(error, fall), error)
        return Assessment(objective, error, self.is_certain)

    def _is_lost_in_rounding(self, x: Tensor, objective: Tensor) -> Tensor:
        """Whether the objective is as good as zero, so that no relative error can get small."""
        self.assessments += 1
        if self.assessments % _ROUNDING_TEST_EVERY:
            return objective == 0
        share = 8 * torch.finfo(x.dtype).eps
        if not any(term.function.degree for term in self.problem.terms[1:]):
            share = max(share, _PERFECT_FIT)
        shaken = x + per_item(share * rms(x), x) * _signs(x)
        return objective.abs() <= (self.problem.objective(shaken) - objective).abs()


def _signs(x: Tensor) -> Tensor:
    """A rough pattern that is much cheaper than random numbers."""
    pattern = white_noise((1021,), x)
    return pattern.repeat(-(-x[0].numel() // len(pattern)))[: x[0].numel()].view(x.shape[1:])
