"""How far an iterate is from the minimum, as a share of the objective."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from invkit.arrays import norm, per_item, ratio, rms, white_noise
from invkit.batches import Batched
from invkit.functions import Term
from invkit.solvers.base import Assessment, Tolerance
from invkit.solvers.problem import Problem, is_quadratic

# Without a penalty, a fit that is exact to this share of x is perfect even in double precision.
_PERFECT_FIT = 1e-7
_ROUNDING_OF_A_FACTORISATION = 1e-12
_IMBALANCE_WEIGHT = 0.1
_ROUNDING_TEST_EVERY = 10
_FAINTEST_CONVEXITY = 5e-7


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


class Optimality(Batched):
    """The stopping test that all convex iterations share.

    Convexity gives ``F(x) - F(x*) <= slack + <residual, x - x*>``. If the `smooth` terms are
    strongly convex the last part has a bound, and the sum is a duality gap. Otherwise the slack is
    joined by an estimate of how much further the objective will fall: if its excess goes as
    ``1 / k ** p``, that is k / p times its fall per step. The last two falls give p, of which no
    more than `best_rate` is believed.
    """

    per_item = ("problem", "convexity", "objective", "pace", "outlier_cost")
    objective: Tensor

    def __init__(self, problem: Problem, smooth: Sequence[Term], best_rate: float) -> None:
        self.problem, self.best_rate = problem, best_rate
        grams = [(t, t.operator.gram().diagonalised()) for t in smooth if t.function.degree == 2]
        curvatures = [t.weight.detach() * g.largest for t, g in grams if g and g.is_scalar]
        self.convexity = torch.as_tensor(sum(curvatures))
        self.is_certain = bool((self.convexity > 0).all()) and not self._is_faint()
        self.tolerance = 1e-4 if self.is_certain else 1e-3
        self.outlier_cost = problem.outlier_cost()
        self.times: list[int] = []
        self.pace: Tensor | None = None

    def assess(
        self,
        x: Tensor,
        steps: int,
        tol: Tolerance,
        objective: Tensor,
        check: Callable[[], Conditions],
    ) -> Assessment:
        """Assess `x`, calling `check` only if some item may have met `tol`."""
        # Huge outliers would make any error look small beside the objective.
        scale = (objective - self.outlier_cost).abs()
        fall = ratio(self._fall_to_come(steps, objective), scale)
        lost = self._is_lost_in_rounding(x, objective)
        is_far = (fall > tol) & ~lost
        if is_far.all():
            return Assessment(objective, fall)
        residual, forces, slack, breach = check()
        size, slack = norm(residual), ratio(torch.as_tensor(slack), scale)
        if self.is_certain:
            error = slack + ratio(size.square() / (2 * self.convexity), scale)
        else:
            # Steps that are far too short would otherwise pass for having arrived.
            imbalance = _IMBALANCE_WEIGHT * ratio(size, forces).square()
            error = torch.maximum(torch.hypot(slack, fall), imbalance)
        error = torch.where(lost, 0, error).clamp(min=breach)
        # An item's verdict must not depend on whether others made the check worthwhile.
        return Assessment(
            objective, torch.where(is_far, error.clamp(min=fall), error), self.is_certain
        )

    def _is_faint(self) -> bool:
        """Whether the bound would stay loose long after the minimum is reached."""
        squares = filter(is_quadratic, self.problem.terms)
        stiffness = sum(t.weight.detach() * t.operator.rough_norm**2 for t in squares)
        return bool((self.convexity < _FAINTEST_CONVEXITY * stiffness).any())

    def _fall_to_come(self, steps: int, objective: Tensor) -> Tensor:
        times = self.times = [*self.times, steps]
        fall = torch.full_like(objective, 0 if self.is_certain else math.inf)
        if len(times) > 1:
            # The fall per unit of log(steps), which shrinks at the same rate as the excess.
            pace = (self.objective - objective).abs() / math.log(steps / times[-2])
            rate = torch.ones_like(pace)
            if self.pace is not None:
                rate = 2 * ratio(self.pace, pace, math.inf).log() / math.log(steps / times[-3])
            rate = rate.clamp(self.best_rate / 8, self.best_rate)
            fall = pace / (2 * self.best_rate if self.is_certain else rate)
            self.pace = pace
        self.objective = objective
        return fall

    def _is_lost_in_rounding(self, x: Tensor, objective: Tensor) -> Tensor:
        """Whether the objective is as good as zero, so that no relative error can get small."""
        if len(self.times) % _ROUNDING_TEST_EVERY:
            return objective == 0
        share = max(8 * torch.finfo(x.dtype).eps, _ROUNDING_OF_A_FACTORISATION)
        if not any(term.function.degree for term in self.problem.terms[1:]):
            share = max(share, _PERFECT_FIT)
        shaken = x + per_item(share * rms(x), x) * _signs(x)
        return objective.abs() <= (self.problem.objective(shaken) - objective).abs()


def _signs(x: Tensor) -> Tensor:
    """A rough pattern that is much cheaper than random numbers."""
    pattern = white_noise((1021,), x)
    return pattern.repeat(-(-x[0].numel() // len(pattern)))[: x[0].numel()].view(x.shape[1:])
