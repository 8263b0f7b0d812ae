"""From the arguments of `solve` to a checked `Problem`."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from invkit.arrays import Array, rms, split_batch, to_numpy, to_tensor, white_noise, widen
from invkit.checks import require_finite, require_non_negative
from invkit.functions import Domain, Loss, Poisson, Term, as_prior
from invkit.functions.penalties import Squares
from invkit.operators import as_operator
from invkit.operators.foreign import Foreign
from invkit.operators.probing import made_safe
from invkit.solvers.base import Start
from invkit.solvers.noise import ShotNoise, counting_noise, visible_noise
from invkit.solvers.problem import Problem
from invkit.solvers.weights import fitted_noise

_HOW_TO_MASK = "to leave such entries out, solve with Mask(numpy.isfinite(y)) @ A in place of A"


class Request:
    """The operator, data, loss and noise level of one call, as tensors with one batch axis."""

    def __init__(self, A: Any, y: Array, loss: Loss, noise: Array | None) -> None:
        if not isinstance(loss, Loss):
            raise ValueError(f"loss must be one such as SquaredError(), found {loss!r:.60}")
        self.operator, self.loss = as_operator(A), loss
        data, shape = to_tensor(y, "y"), self.operator.out_shape
        is_flat = isinstance(self.operator, Foreign) and data.shape == (math.prod(shape),)
        self.y, self.batch = split_batch(data.reshape(shape) if is_flat else data, shape, "y")
        if not len(self.y):
            raise ValueError(f"y has shape {tuple(data.shape)}, which holds no item to solve")
        if (measured := self.operator.measured) is not None:
            self.y = torch.where(measured.to(data.device), self.y, 0)
        require_finite(self.y.reshape(*self.batch, *shape), "y", _HOW_TO_MASK)
        self.is_single = self.y.real.dtype == torch.float32
        if self.is_single and _is_extreme(self.y):
            self.y = widen(self.y)
        self.operator = made_safe(self.operator, self.y.real)
        if isinstance(loss, Poisson):
            # A dark count where no x casts any light would make every x infinitely unlikely.
            probe = white_noise((1, *self.operator.in_shape), self.y)
            self.y = self.y.where(self.operator.apply(probe) != 0, 0)
        deviations = None if noise is None else self._checked(noise)
        self.growth: ShotNoise | None = None
        self.given_noise = None if deviations is None else rms(deviations.reshape(len(self.y), -1))
        self.noise_used = self.given_noise
        terms = (self._term(Squares(self.y)),)
        self.fit = Problem(terms, self.y, self.noise, loss.is_robust, deviations, self.noise_map)
        self.like = self.fit.guess

    @cached_property
    def evident_noise(self) -> Tensor | None:
        """The noise level, if it was given or the data shows it without any fitting."""
        if self.given_noise is None and isinstance(self.loss, Poisson):
            self.noise_used = counting_noise(self.operator, self.y)
        elif self.given_noise is None:
            seen = visible_noise(self.operator, self.y, self.loss.is_robust)
            self.noise_used, self.growth = seen or (None, None)
        return self.noise_used

    def noise(self) -> Tensor:
        """The noise level, at whatever cost."""
        if self.evident_noise is None and self.noise_used is None:
            self.noise_used = fitted_noise(self.fit)
        assert self.noise_used is not None
        return self.noise_used

    def noise_map(self) -> Tensor | None:
        """The deviation of each entry, if those were given or the data shows that they differ."""
        if (given := self.fit.given_noise) is not None:
            return given if given.ndim > 1 else None
        self.noise()
        return self.growth and self.growth.deviations(self.y, self.operator.measured)

    def prior_terms(self, prior: Any) -> list[Term]:
        """The terms of `prior`, with weights that fit the batch."""
        terms = [] if prior is None else as_prior(prior).terms(Domain.of(self.operator))
        if sum(term.is_open for term in terms) > 1:
            raise ValueError("at most one weight can be chosen from the data; give the others")
        return [
            Term(t.function, made_safe(t.operator, self.like), self._per_item(t.weight, "weight"))
            for t in terms
        ]

    def problem(self, priors: list[Term]) -> Problem:
        """The loss plus those `priors` that have any effect."""
        loss = self._term(self.loss.around(self.y, self.noise))
        acting = [term for term in priors if term.weight.any() or not term.function.degree]
        return self.fit.with_terms([loss, *acting])

    def start(self, x0: Array) -> Start:
        """The user's start, one for all items or one for each."""
        given = to_tensor(x0, "x0")
        require_finite(given, "x0")
        x, batch = split_batch(given, self.operator.in_shape, "x0")
        like = self.like
        if batch not in ((), self.batch) or x.is_complex() > like.is_complex():
            raise ValueError(
                f"x0 is {x.dtype} of shape {tuple(given.shape)}, but the solution is {like.dtype} "
                f"of shape {(*self.batch, *self.operator.in_shape)}"
            )
        return Start(x.to(like).expand_as(like).clone())

    def unbatch(self, x: Tensor) -> Tensor:
        """An estimate with the data's own leading axes and precision."""
        single = torch.complex64 if self.like.is_complex() else torch.float32
        x = x.to(single if self.is_single else self.like.dtype)
        return x.reshape(*self.batch, *self.operator.in_shape)

    def report(self, numbers: Tensor | None) -> Array | None:
        """Per-item numbers as a float, or as an array of the batch's shape."""
        if numbers is None:
            return None
        values = to_numpy(numbers.expand(len(self.y))).reshape(self.batch)
        return values.copy() if self.batch else float(values)

    def _checked(self, noise: Array) -> Tensor:
        require_non_negative(noise, "noise")
        values, shape = to_tensor(noise, "noise").detach(), self.operator.out_shape
        if values.shape != self.batch and values.shape in (shape, (*self.batch, *shape)):
            return values.to(self.y.device, torch.float64).reshape(-1, *shape).expand(self.y.shape)
        return self._per_item(values, "noise").expand(len(self.y))

    def _term(self, function: Any) -> Term:
        return Term(function, self.operator, self.y.new_ones(1, dtype=torch.float64))

    def _per_item(self, values: Array, name: str) -> Tensor:
        numbers = to_tensor(values, name).to(self.y.device, torch.float64)
        if numbers.numel() != 1 and numbers.shape != self.batch:
            raise ValueError(
                f"{name} has shape {tuple(numbers.shape)}, but must be one number, or one for each "
                f"item of the batch {self.batch}"
            )
        return numbers.reshape(-1)


def _is_extreme(y: Tensor) -> bool:
    """Whether an item is in such units that single precision cannot hold its squares."""
    peaks = y.detach().abs().flatten(1).amax(1).tolist()
    return any(0 < peak < 1e-12 or peak > 1e12 for peak in peaks)
