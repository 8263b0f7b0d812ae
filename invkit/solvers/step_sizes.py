"""Dual step sizes, read off the problem so that no one has to tune them.

A dual step converts units of K x into units of p, and works best near the ratio of their sizes:
the slope of the function's secant. The factors here were measured on deblurring, demosaicking,
inpainting and Hadamard problems, where a threefold miss costs about a third more steps.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from invkit.arrays import centred, ratio, total
from invkit.functions import Term
from invkit.solvers.duals import Dual
from invkit.solvers.problem import Problem, is_quadratic

_SECANT_SHARE = 0.65
_SMOOTH_SHARE = 0.25
_CONSTRAINT_SHARE = 0.05
_STIFFEST_LOSS = 100.0
_WIDEST_RANGE = 1e4


class StepSizes:
    """The step sizes of `duals`, first from the start `x` and then from the iterates.

    No term is made stiffer than `widest_contrast` times the loss.
    """

    def __init__(
        self, problem: Problem, duals: Sequence[Dual], x: Tensor, widest_contrast: float
    ) -> None:
        self.duals, self.loss = duals, problem.terms[0]
        self.gains = [dual.term.operator.gain**2 or 1.0 for dual in duals]
        loss_slope = _loss_secant(problem).expand(len(x))
        stiffness = loss_slope * self.loss.operator.gain**2
        self.stiffest = torch.where(stiffness > 0, stiffness, math.inf) * widest_contrast
        self.first = []
        for dual, gain in zip(duals, self.gains, strict=True):
            slope = loss_slope if dual.term is self.loss else _prior_secant(dual.term, x)
            usual = torch.where(stiffness > 0, _CONSTRAINT_SHARE * stiffness, 1) / gain
            self.first.append(torch.where(slope > 0, slope, usual))
        self.slopes = self.first

    def follow(self, x: Tensor) -> None:
        """Measure the secants at the present x and p."""
        slopes = []
        for dual, old, first in zip(self.duals, self.slopes, self.first, strict=True):
            if dual.term.function.degree != 2:
                z = _from_rest(dual.term, dual.term.operator.apply(x))
                found = ratio(_mean_size(dual.p), _mean_size(z), _WIDEST_RANGE * first)
                found = found.clamp(first / _WIDEST_RANGE, first * _WIDEST_RANGE)
                old = torch.where(_mean_size(dual.p) > 0, found, old)
            slopes.append(old)
        self.slopes = slopes

    def steps(self) -> list[Tensor]:
        """One step size for each dual and item."""
        pairs = zip(self.slopes, self.gains, strict=True)
        steps = [(_SECANT_SHARE * slope).clamp(max=self.stiffest / gain) for slope, gain in pairs]
        for index, (dual, gain) in enumerate(zip(self.duals, self.gains, strict=True)):
            others = [
                s * g / gain
                for i, (s, g) in enumerate(zip(steps, self.gains, strict=True))
                if i != index
            ]
            if not others:
                continue
            rest = torch.stack(others).sum(0)
            if dual.term.function.curvature is not None:
                # As for a quadratic: the geometric mean of its own curvature and the others'.
                balanced = _SMOOTH_SHARE * (self.slopes[index] * rest).sqrt()
                steps[index] = torch.minimum(balanced, steps[index])
            elif dual.term is self.loss:
                # A loss that is met exactly has an infinite secant.
                stiffest = _STIFFEST_LOSS * rest
                steps[index] = (
                    steps[index].clamp(max=stiffest) if dual.term.function.degree else stiffest
                )
        return steps


def _mean_size(z: Tensor) -> Tensor:
    return total(z.abs()) / z[0].numel()


def _from_rest(term: Term, z: Tensor) -> Tensor:
    """`z` as seen from where the term exerts no force."""
    return term.function.offset(z) if term.function.degree else centred(z)


def _loss_secant(problem: Problem) -> Tensor:
    """The secant for a misfit that is small beside the data's own variation."""
    loss, y = problem.terms[0], problem.y
    if is_quadratic(loss) or not loss.function.degree:
        return loss.weight * bool(loss.function.degree)
    misfit = 0.05 * _mean_size(centred(y)) + 1e-3 * _mean_size(y)
    return ratio(problem.misfit_cost(misfit), misfit.square())


def _prior_secant(term: Term, x: Tensor) -> Tensor:
    if term.function.degree == 2:
        return term.weight.expand(len(x))
    z = term.operator.apply(x)
    value = term.function.value(term.function.project(z)).abs()
    return term.weight * ratio(value / z[0].numel(), _mean_size(z).square())
