"""Estimates, from the data alone, of how far a solution is from the truth."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from invkit.arrays import dot, per_item, ratio, rms, total, white_noise
from invkit.functions.penalties import Partial
from invkit.solvers.inverse import Inverse
from invkit.solvers.problem import Problem

USUAL_NUDGE = 0.1
FEWEST_VIEWS = 10
_ENOUGH_SAMPLES = 4096
_MOST_PROBES = 8
_HELD_OUT_SHARE = 0.1


class Risk:
    """A criterion for choosing among the solutions of `problem`, which it may have altered.

    Attributes
    ----------
    freedom
        The share of the noise that the last solution seen has fitted.
    """

    problem: Problem
    freedom: Tensor | float = 0.1

    def __call__(self, x: Tensor) -> Tensor:
        """One number for each original item: the lower the better."""
        raise NotImplementedError


class _Probed(Risk):
    """Solves slightly perturbed copies too, to see how closely the fit follows the noise.

    This is the Monte-Carlo trace of Ramani, Blu and Unser (2008).
    """

    def __init__(
        self, problem: Problem, deviation: Tensor, nudge: Tensor | float = USUAL_NUDGE
    ) -> None:
        y = self.y = problem.y
        self.operator = problem.operator
        count = min(max(_ENOUGH_SAMPLES // y[0].numel(), 1), _MOST_PROBES)
        signs = white_noise((count, 1, *y.shape[1:]), y, seed=3).sgn()
        if (measured := self.operator.measured) is not None:
            signs = signs * measured.to(y.device)
        self.probes = signs * deviation
        # Large enough to stand out from rounding.
        rounding = 100 * torch.finfo(y.dtype).eps * rms(y)
        self.nudge = per_item(
            ratio(rounding, rms(self.probes[0])).clamp(min=torch.as_tensor(nudge).to(rounding)), y
        )
        copies = torch.cat([y, *(y + self.nudge * self.probes)])
        originals = torch.arange(len(y), device=y.device).repeat(count + 1)
        loss, *priors = (term.select(originals) for term in problem.terms)
        terms = replace(loss, function=loss.function.moved_to(copies)), *priors
        self.problem = replace(problem, terms=terms, y=copies, given_noise=None, copies=count + 1)

    def _compare(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The residual, and the fit's response to each probe."""
        fit, *others = self.operator.apply(x).split(len(self.y))
        responses = [(other - fit) / self.nudge for other in others]
        pairs = zip(self.probes, responses, strict=True)
        self.freedom = torch.stack([ratio(dot(p, r), dot(p, p)) for p, r in pairs]).mean(0)
        return fit - self.y, responses


def repeat(numbers: Tensor, copies: int) -> Tensor:
    """Per-item `numbers` for a batch of so many copies."""
    return numbers if len(numbers) == 1 else numbers.repeat(copies)


class Stein(_Probed):
    """Stein's unbiased estimate of the squared error, for noise of a known `deviation`.

    The error is that of ``A @ x`` or, given a `sharpener`, that of ``sharpener(A.H @ A @ x)``,
    which is closer to the error of x itself.
    """

    def __init__(
        self,
        problem: Problem,
        deviation: Tensor,
        sharpener: Inverse | None,
        nudge: Tensor | float = USUAL_NUDGE,
    ) -> None:
        super().__init__(problem, deviation, nudge)
        self.sharpener = sharpener
        self.seen = [self._see(probe) for probe in self.probes]
        self.noise_energy = torch.stack([dot(seen, seen) for seen in self.seen]).mean(0)

    def __call__(self, x: Tensor) -> Tensor:
        residual, responses = self._compare(x)
        residual = self._see(residual)
        pairs = zip(self.seen, responses, strict=True)
        followed = torch.stack([dot(seen, self._see(response)) for seen, response in pairs]).mean(0)
        return dot(residual, residual) + 2 * followed - self.noise_energy

    def _see(self, z: Tensor) -> Tensor:
        return self.sharpener.solve(self.operator.adjoint(z)) if self.sharpener else z


class GeneralisedCrossValidation(_Probed):
    """The leave-one-out error of Golub, Heath and Wahba (1979), which needs no noise level.

    Attributes
    ----------
    noise
        The level that the best solution so far implies.
    """

    def __init__(self, problem: Problem, deviation: Tensor) -> None:
        super().__init__(problem, deviation)
        self.count = total(self.probes[0] != 0).clamp(min=1)
        self.best = torch.full_like(self.count, math.inf)
        self.noise = torch.zeros_like(self.count)

    def __call__(self, x: Tensor) -> Tensor:
        residual, _ = self._compare(x)
        free = torch.as_tensor(1 - self.freedom)
        # Near an exact fit both parts vanish, and their ratio is mere rounding.
        risk = ratio(dot(residual, residual) / self.count, free.square() * (free > 1e-3), math.inf)
        self.noise = torch.where(risk < self.best, (risk * free).sqrt(), self.noise)
        self.best = torch.minimum(risk, self.best)
        return risk


class HeldOut(Risk):
    """The absolute error on a tenth of the data that the fit is kept from.

    It is safe with outliers and with uneven noise. Whole views, if held out, also show what the
    other views miss.
    """

    def __init__(self, problem: Problem) -> None:
        y, loss = problem.y, problem.terms[0]
        draw = white_noise((1, *y.shape[1:]), y.real, seed=4)
        rank = max(1, round(_HELD_OUT_SHARE * draw.numel()))
        self.held_out = draw <= draw.flatten().kthvalue(rank).values
        if problem.operator.has_views and y.shape[1] >= FEWEST_VIEWS:
            views = torch.arange(y.shape[1], device=y.device) % FEWEST_VIEWS == FEWEST_VIEWS // 2
            self.held_out = views.view(1, -1, *[1] * (y.ndim - 2))
        blind = replace(loss, function=Partial(loss.function, ~self.held_out))
        self.problem = problem.with_terms([blind, *problem.terms[1:]])

    def __call__(self, x: Tensor) -> Tensor:
        return total((self.problem.operator.apply(x) - self.problem.y).abs() * self.held_out)
