"""Dual step sizes, read off the problem so that no one has to tune them.

A dual step converts units of K x into units of p, and works best near the ratio of their sizes:
the slope of the function's secant. The factors here were measured on deblurring, demosaicking,
inpainting and Hadamard problems, where a threefold miss costs about a third more steps.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from invkit.arrays import centred, dot, ratio, total
from invkit.batches import Batched
from invkit.functions import Term
from invkit.operators import Operator
from invkit.solvers.duals import Dual
from invkit.solvers.problem import Problem, is_quadratic

_SECANT_SHARE = 0.65
_SMOOTH_SHARE = 0.25
_CONSTRAINT_SHARE = 0.05
_COMPANY_SHARE = 0.2
_STIFFEST_LOSS = 100.0
_WIDEST_RANGE = 1e4


class StepSizes(Batched):
    """The step sizes of `duals`, first from the start `x` and then from the iterates.

    No term is made stiffer than `widest_contrast` times the loss.
    """

    per_item = ("loss_stiffness", "stiffest", "held_stiffness", "first", "slopes")

    def __init__(
        self, problem: Problem, duals: Sequence[Dual], x: Tensor, widest_contrast: float
    ) -> None:
        loss = problem.terms[0]
        self.splits_loss = duals[0].term is loss
        self.kinds = [(dual.term.function.curvature, dual.term.function.degree) for dual in duals]
        self.gains = [dual.term.operator.rough_norm**2 or 1.0 for dual in duals]
        self.loss_share = _loss_share(loss.operator)
        loss_slope = _loss_secant(problem).expand(len(x))
        self.loss_stiffness = stiffness = loss_slope * loss.operator.rough_norm**2
        self.stiffest = torch.where(stiffness > 0, stiffness, math.inf) * widest_contrast
        split = [dual.term for dual in duals]
        held = [t for t in problem.terms[1:] if is_quadratic(t) and all(t is not s for s in split)]
        self.held_stiffness = [t.weight.expand(len(x)) * t.operator.rough_norm**2 for t in held]
        self.first = []
        for dual, gain in zip(duals, self.gains, strict=True):
            slope = loss_slope if dual.term is loss else _prior_secant(dual, x)
            usual = torch.where(stiffness > 0, _CONSTRAINT_SHARE * stiffness, 1) / gain
            self.first.append(torch.where(slope > 0, slope, usual))
        self.slopes = self.first

    def follow(self, problem: Problem, duals: Sequence[Dual], x: Tensor) -> None:
        """Measure the secants at the present x and p."""
        slopes = []
        for dual, old, first in zip(duals, self.slopes, self.first, strict=True):
            if dual.term.function.degree != 2:
                z = _from_rest(dual.term, dual.term.operator.apply(x))
                z = problem.tame(z) if self.splits_loss and dual is duals[0] else z
                force = _mean_size(dual.p) if dual.term.function.degree else _active_size(dual.p)
                found = ratio(force, _mean_size(z), _WIDEST_RANGE * first)
                found = found.clamp(first / _WIDEST_RANGE, first * _WIDEST_RANGE)
                old = torch.where(force > 0, found, old)
            slopes.append(old)
        self.slopes = slopes

    def steps(self) -> list[Tensor]:
        """One step size for each dual and item."""
        pairs = zip(self.slopes, self.gains, strict=True)
        steps = [(_SECANT_SHARE * slope).clamp(max=self.stiffest / gain) for slope, gain in pairs]
        for index, ((curvature, degree), gain) in enumerate(
            zip(self.kinds, self.gains, strict=True)
        ):
            others = [steps[i] * self.gains[i] for i in range(len(steps)) if i != index]
            if not (others := others + self.held_stiffness):
                continue
            rest = torch.stack(others).sum(0) / gain
            if curvature is not None:
                # As for a quadratic: the geometric mean of its own curvature and the others'.
                balanced = _SMOOTH_SHARE * (self.slopes[index] * rest).sqrt()
                share = self.loss_share if index == 0 and self.splits_loss else 1.0
                steps[index] = share * torch.minimum(balanced, steps[index])
            elif index == 0 and self.splits_loss:
                # A loss that is met exactly has an infinite secant.
                stiffest = _STIFFEST_LOSS * rest
                steps[index] = steps[index].clamp(max=stiffest) if degree else stiffest
            elif not degree:
                # A constraint that hardly pushes yet would otherwise lag behind the other priors.
                priors = range(int(self.splits_loss), len(steps))
                company = (steps[i] * self.gains[i] for i in priors if self.kinds[i][1])
                floor = self.loss_stiffness.clamp(max=_COMPANY_SHARE * sum(company))
                steps[index] = steps[index].clamp(min=floor / gain)
        return steps


def _loss_share(operator: Operator) -> float:
    """Few views leave most of x to the prior, which a stiff loss would then hold back."""
    readings_a_pixel = math.prod(operator.out_shape) / math.prod(operator.in_shape)
    return min(1.0, 6 * readings_a_pixel) if operator.has_views else 1.0


def _mean_size(z: Tensor) -> Tensor:
    return total(z.abs()) / z[0].numel()


def _active_size(p: Tensor) -> Tensor:
    """A constraint pushes on few entries, and the mean over all would starve those."""
    return 1.5 * ratio(dot(p, p), total(p.abs()))


def _from_rest(term: Term, z: Tensor) -> Tensor:
    """`z` as seen from where the term exerts no force."""
    return term.function.offset(z) if term.function.degree else centred(z)


def _loss_secant(problem: Problem) -> Tensor:
    """The secant for a misfit that is small beside the data's own variation."""
    loss = problem.terms[0]
    if is_quadratic(loss) or not loss.function.degree:
        return loss.weight * bool(loss.function.degree)
    misfit = 0.05 * problem.contrast * loss.operator.rough_norm
    return ratio(problem.misfit_cost(misfit), misfit.square())


def _prior_secant(dual: Dual, x: Tensor) -> Tensor:
    if dual.term.function.degree == 2:
        return dual.term.weight.expand(len(x))
    z = dual.term.operator.apply(x)
    return ratio(dual.value(x).abs() / z[0].numel(), _mean_size(z).square())
