"""Measures of how far ``A @ x`` is from the data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import Array, rms, to_tensor
from invkit.checks import require_non_negative
from invkit.functions.base import Function
from invkit.functions.constraints import Interval, Point
from invkit.functions.penalties import (
    Divergence,
    LogSquares,
    Magnitudes,
    RoundedMagnitudes,
    Squares,
)

NoiseLevel = Callable[[], Tensor]


class Loss:
    """A kind of misfit, which becomes a function once the data is known.

    Attributes
    ----------
    is_robust
        Whether it is meant for data with outliers.
    """

    is_robust = False

    def around(self, y: Tensor, noise: NoiseLevel) -> Function:
        """The function of ``A @ x`` for the data `y`; `noise()` gives each item's noise level."""
        raise NotImplementedError


@dataclass(frozen=True)
class SquaredError(Loss):
    """``|Ax - y|² / 2``: Gaussian noise."""

    def around(self, y: Tensor, noise: NoiseLevel) -> Function:
        return Squares(y)


@dataclass(frozen=True)
class AbsoluteError(Loss):
    """The sum of ``|Ax - y|``: outliers, such as salt-and-pepper noise."""

    is_robust = True

    def around(self, y: Tensor, noise: NoiseLevel) -> Function:
        return Magnitudes(y)


@dataclass(frozen=True)
class Huber(Loss):
    """``r² / 2`` for residuals up to `delta`, and ``delta * (|r| - delta / 2)`` beyond.

    Parameters
    ----------
    delta
        By default 1.345 noise levels, which keeps 95% of the squared loss's efficiency.
    """

    delta: float | None = None
    is_robust = True

    def __post_init__(self) -> None:
        _require_width(self.delta, "delta")

    def around(self, y: Tensor, noise: NoiseLevel) -> Function:
        return RoundedMagnitudes(_width(self.delta, 1.345, y, noise), y)


@dataclass(frozen=True)
class Cauchy(Loss):
    """The sum of ``scale² / 2 * log(1 + r² / scale²)``: a gross outlier has no pull at all.

    It is not convex, so the result is a local minimum.

    Parameters
    ----------
    scale
        By default 2.385 noise levels, which keeps 95% of the squared loss's efficiency.
    """

    scale: float | None = None
    is_robust = True

    def __post_init__(self) -> None:
        _require_width(self.scale, "scale")

    def around(self, y: Tensor, noise: NoiseLevel) -> Function:
        return LogSquares(_width(self.scale, 2.385, y, noise), y)


def _require_width(width: float | None, name: str) -> None:
    if width is not None:
        require_non_negative(width, name)
        if width == 0:
            raise ValueError(f"{name} must be positive; in the limit use AbsoluteError()")


def _width(given: float | None, noise_levels: float, y: Tensor, noise: NoiseLevel) -> Tensor:
    """The residual up to which a robust loss is quadratic, for each item."""
    if given is not None:
        return to_tensor(given, "the width").to(y.device, torch.float64).view(1)
    # Noise-free data would make the loss vanish altogether.
    typical = y.detach().abs().flatten(1).median(1).values.double()
    width = torch.maximum(noise_levels * noise(), 1e-4 * typical)
    return torch.where(width > 0, width, 1e-4 * rms(y.detach()) + 1e-12)


@dataclass(frozen=True)
class Poisson(Loss):
    """The sum of ``Ax - y + y log(y / Ax)``: photon counts."""

    def around(self, y: Tensor, noise: NoiseLevel) -> Function:
        if y.is_complex() or (y < 0).any():
            found = "complex values" if y.is_complex() else f"{y.min():.4g}"
            raise ValueError(
                f"the Poisson loss needs counts, which are never negative; y has {found}. "
                "For signed data use SquaredError()"
            )
        return Divergence(y)


@dataclass(frozen=True)
class Exact(Loss):
    """The constraint ``Ax = y``: data without noise."""

    def around(self, y: Tensor, noise: NoiseLevel) -> Function:
        return Point(y)


@dataclass(frozen=True, eq=False)
class Quantised(Loss):
    """The constraint that ``A @ x`` rounds to the data, on a grid of `step`.

    Parameters
    ----------
    step
        A number, or an array that broadcasts against the data. Where it is infinite, nothing is
        known.
    """

    step: Array

    def around(self, y: Tensor, noise: NoiseLevel) -> Function:
        step = to_tensor(self.step, "step").to(y.device)
        if not (step > 0).all() or np.broadcast_shapes(step.shape, y.shape) != y.shape:
            raise ValueError(
                f"step must be positive, and fit data of shape {tuple(y.shape[1:])}; found shape "
                f"{tuple(step.shape)} and a least value of {step.min():.4g}"
            )
        # A little inside, so that rounding errors cannot tip a value into the next interval.
        return Interval(0.495 * step.reshape(*[1] * (y.ndim - step.ndim), *step.shape), y)
