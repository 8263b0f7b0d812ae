"""Finite convex functions, shared by losses and priors."""

from dataclasses import dataclass

import torch
from torch import Tensor

from invkit.arrays import dot, per_item, total
from invkit.constant import Constant
from invkit.functions.base import Function


def _shorten(v: Tensor, length: Tensor, limit: Tensor) -> Tensor:
    """`v`, whose length is `length`, cut to at most `limit`."""
    return v * (limit / torch.maximum(length, limit).clamp(min=torch.finfo(length.dtype).tiny))


def _clip(v: Tensor, limit: Tensor) -> Tensor:
    return _shorten(v, v.abs(), limit) if v.is_complex() else v.clamp(-limit, limit)


@dataclass(frozen=True, eq=False)
class Squares(Function):
    """``|z - centre|² / 2``."""

    centre: Tensor | None = None
    curvature = 1.0
    degree = 2
    is_separable = True

    def value(self, z: Tensor) -> Tensor:
        offset = self.offset(z)
        return dot(offset, offset) / 2

    def gradient(self, z: Tensor) -> Tensor:
        return self.offset(z)

    def prox(self, v: Tensor, step: Tensor) -> Tensor:
        return torch.addcmul(v, self.offset(v), step / (1 + step), value=-1)


@dataclass(frozen=True, eq=False)
class Magnitudes(Function):
    """The sum of ``|z - centre|``."""

    centre: Tensor | None = None
    is_separable = True

    def value(self, z: Tensor) -> Tensor:
        return total(self.offset(z).abs())

    def prox(self, v: Tensor, step: Tensor) -> Tensor:
        return v - _clip(self.offset(v), step)


@dataclass(frozen=True, eq=False)
class RoundedMagnitudes(Function):
    """Huber's function of ``z - centre``: squares up to each item's `knee`, straight beyond."""

    knee: Tensor
    centre: Tensor | None = None
    per_item = ("knee", "centre")
    curvature = 1.0
    is_separable = True

    def value(self, z: Tensor) -> Tensor:
        slope = self.gradient(z)
        return dot(slope, self.offset(z) - slope / 2)

    def gradient(self, z: Tensor) -> Tensor:
        return _clip(self.offset(z), per_item(self.knee, z))

    def prox(self, v: Tensor, step: Tensor) -> Tensor:
        return v - step * _clip(self.offset(v) / (1 + step), per_item(self.knee, v))


@dataclass(frozen=True, eq=False)
class LogSquares(Function):
    """The sum of ``s² / 2 * log(1 + |z - centre|² / s²)``, where s is each item's `scale`."""

    scale: Tensor
    centre: Tensor | None = None
    per_item = ("scale", "centre")
    curvature = 1.0
    is_convex = has_prox = False
    is_separable = True

    def value(self, z: Tensor) -> Tensor:
        return self.scale.square() / 2 * total(self._squares(self.offset(z)).log1p())

    def gradient(self, z: Tensor) -> Tensor:
        offset = self.offset(z)
        return offset / (1 + self._squares(offset))

    def prox(self, v: Tensor, step: Tensor) -> Tensor:
        raise ValueError("the Cauchy loss has no prox; use Reweighted, or leave solver out")

    def _squares(self, offset: Tensor) -> Tensor:
        return (offset.conj() * offset).real / per_item(self.scale.square(), offset)


@dataclass(frozen=True, eq=False)
class GroupLengths(Function):
    """The sum of the Euclidean lengths taken over `axes`, each times its `local` weight if any."""

    axes: tuple[int, ...]
    local: Constant | None = None

    def value(self, z: Tensor) -> Tensor:
        return total(self._weighted(self._lengths(z)))

    def prox(self, v: Tensor, step: Tensor) -> Tensor:
        return v - _shorten(v, self._lengths(v), self._weighted(step))

    def _weighted(self, values: Tensor) -> Tensor:
        return values if self.local is None else values * self.local.like(values)

    def _lengths(self, z: Tensor) -> Tensor:
        squares = (z.conj() * z).real.sum(self.axes, keepdim=True)
        if not squares.requires_grad:
            return squares.sqrt_()
        # The root's infinite slope at zero would make every gradient NaN.
        return torch.where(squares > 0, squares, 1).sqrt() * (squares > 0)


@dataclass(frozen=True, eq=False)
class Divergence(Function):
    """The sum of ``z - y + y log(y / z)`` over z >= 0, where the counts y are the centre."""

    centre: Tensor
    is_separable = True

    def value(self, z: Tensor) -> Tensor:
        counts, tiny = self.centre, torch.finfo(z.dtype).tiny
        # In this form, large counts do not cancel to rounding noise.
        excess = (z - counts) / counts.clamp(min=tiny)
        logarithm = torch.log1p(torch.where(counts > 0, excess, 0).clamp(min=1e-7 - 1))
        return total(z - counts - counts * logarithm)

    def project(self, z: Tensor) -> Tensor:
        return z.clamp(min=0)

    def prox(self, v: Tensor, step: Tensor) -> Tensor:
        half, product = (v - step) / 2, step * self.centre
        larger = half.abs() + (half.square() + product + torch.finfo(v.dtype).tiny).sqrt()
        return torch.where(half > 0, larger, product / larger)


@dataclass(frozen=True, eq=False)
class Partial(Function):
    """A separable loss of the entries where `counted` is true, blind to the others."""

    function: Function
    counted: Tensor
    per_item = ("function", "centre")
    is_separable = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "centre", self.function.centre)
        object.__setattr__(self, "curvature", self.function.curvature)
        object.__setattr__(self, "is_convex", self.function.is_convex)
        object.__setattr__(self, "has_prox", self.function.has_prox)

    def value(self, z: Tensor) -> Tensor:
        return self.function.value(z - self.offset(z) * ~self.counted)

    def gradient(self, z: Tensor) -> Tensor:
        return self.function.gradient(z) * self.counted

    def prox(self, v: Tensor, step: Tensor) -> Tensor:
        return torch.where(self.counted, self.function.prox(v, step), v)
