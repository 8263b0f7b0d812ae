"""Sets that the unknown, or a function of it, must lie in."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import Array, dot, in_kind_of, per_item, to_tensor
from invkit.checks import require_finite, require_non_negative
from invkit.constant import Constant
from invkit.functions.base import Domain, Function, Term


class Constraint(Function):
    """Zero on a set and infinite elsewhere. A subclass defines `project` alone."""

    degree = 0

    def value(self, z: Tensor) -> Tensor:
        return z.new_zeros(len(z), dtype=torch.float64)

    def prox(self, v: Tensor, step: Tensor) -> Tensor:
        return self.project(v)

    def _require_real(self, z: Tensor) -> None:
        if z.is_complex():
            raise ValueError(
                f"{type(self).__name__} is not defined for complex values; for a real picture "
                "behind Fourier data use Fourier(..., real=True)"
            )


@dataclass(frozen=True, eq=False)
class Point(Constraint):
    """The single point `centre`."""

    centre: Tensor
    is_separable = True

    def project(self, z: Tensor) -> Tensor:
        return self.centre


@dataclass(frozen=True, eq=False)
class Interval(Constraint):
    """Each entry within `radius`, which has the batch axis, of `centre`."""

    radius: Tensor
    centre: Tensor
    per_item = ("centre", "radius")
    is_separable = True

    def project(self, z: Tensor) -> Tensor:
        self._require_real(z)
        radius = self.radius.to(z.dtype)
        return self.centre + self.offset(z).clamp(-radius, radius)


class Box(Constraint):
    """``low <= x <= high``. Each bound is a number, an array of one item's shape, or None.

    Examples
    --------
    >>> ik.solve(ik.Identity(3), [-1.0, 0.5, 2.0], ik.Box(0, 1)).x
    array([0. , 0.5, 1. ])
    """

    is_separable = True

    def __init__(self, low: Array | None = None, high: Array | None = None) -> None:
        low = to_tensor(-math.inf if low is None else low, "low")
        high = to_tensor(math.inf if high is None else high, "high")
        np.broadcast_shapes(low.shape, high.shape)
        if low.is_complex() or high.is_complex() or not (low <= high).all():
            raise ValueError(f"a Box needs real bounds with low <= high, found {low} and {high}")
        self.low, self.high = Constant(low.clone()), Constant(high.clone())

    def project(self, z: Tensor) -> Tensor:
        self._require_real(z)
        return z.clamp(self.low.like(z), self.high.like(z))

    def terms(self, domain: Domain) -> list[Term]:
        if (
            np.broadcast_shapes(self.low.value.shape, self.high.value.shape, domain.shape)
            != domain.shape
        ):
            raise ValueError(f"the bounds of the Box do not fit an unknown of shape {domain.shape}")
        return super().terms(domain)

    def __repr__(self) -> str:
        return f"Box({self.low.value.numpy(force=True)}, {self.high.value.numpy(force=True)})"


class NonNegative(Box):
    """``x >= 0``."""

    def __init__(self) -> None:
        super().__init__(low=0.0)


@dataclass(frozen=True)
class Simplex(Constraint):
    """Non-negative values that sum to one.

    Parameters
    ----------
    axis
        The axis that is summed: by default the colour axis if one is declared, or else all.

    Examples
    --------
    >>> ik.solve(ik.Identity(3), [0.9, 0.6, -0.2], ik.Simplex()).x
    array([0.65, 0.35, 0.  ])
    """

    axis: int | None = None

    def terms(self, domain: Domain) -> list[Term]:
        axis, rank = domain.channel_axis if self.axis is None else self.axis, len(domain.shape)
        if axis is not None and axis not in range(-rank, rank):
            raise ValueError(f"axis={axis} does not fit an unknown of shape {domain.shape}")
        from_end = None if axis is None else axis % rank - rank
        return [Term.of(replace(self, axis=from_end), domain.identity())]

    def project(self, z: Tensor) -> Tensor:
        self._require_real(z)
        rows = z.flatten(1) if self.axis is None else z.movedim(self.axis, -1)
        # From the top, so that values far from zero keep their differences.
        rows = rows - rows.amax(-1, keepdim=True)
        counts = torch.arange(1, rows.shape[-1] + 1, device=z.device)
        levels = (rows.sort(descending=True).values.cumsum(-1) - 1) / counts
        projected = (rows - levels.amax(-1, keepdim=True)).clamp(min=0)
        return projected.reshape(z.shape) if self.axis is None else projected.movedim(-1, self.axis)


class Ball(Constraint):
    """``|x - around| <= radius``. Both may have an entry for each item of a batch.

    Examples
    --------
    >>> ik.project(ik.Ball([0.0, 0.0], 5.0), [[6.0, 8.0], [0.3, 0.4]])
    array([[3. , 4. ],
           [0.3, 0.4]])
    """

    per_item = ("around", "radius")

    def __init__(self, around: Array, radius: Array) -> None:
        require_non_negative(radius, "radius")
        self.around, self.radius = (
            Constant.given(around, "around").value,
            to_tensor(radius, "radius"),
        )

    def terms(self, domain: Domain) -> list[Term]:
        if self.around.shape[-len(domain.shape) :] != domain.shape:
            raise ValueError(
                f"around has shape {tuple(self.around.shape)}, but the unknown {domain.shape}"
            )
        placed = copy.copy(self)
        placed.around, placed.radius = (
            self.around.reshape(-1, *domain.shape),
            self.radius.reshape(-1),
        )
        return [Term.of(placed, domain.identity())]

    def project(self, z: Tensor) -> Tensor:
        if {len(self.around), len(self.radius)} - {1, len(z)}:
            raise ValueError(f"around and radius must be given once, or for each of {len(z)} items")
        if self.around.device != z.device:
            self.around, self.radius = self.around.to(z.device), self.radius.to(z.device)
        around = self.around.to(z.dtype)
        offset = z - around
        squared = dot(offset, offset)
        # From the very middle, any way out is as short as any other.
        way = torch.where(per_item(squared, z) > 0, offset, offset[0].numel() ** -0.5)
        length = torch.where(squared > 0, squared, 1).sqrt()
        return around + way * per_item(self._reach(length * (squared > 0)) / length, z)

    def _reach(self, length: Tensor) -> Tensor:
        return torch.minimum(length, self.radius.to(length))


class Sphere(Ball):
    """``|x - around| == radius``: exactly so much noise removed. It is not convex."""

    is_convex = False

    def _reach(self, length: Tensor) -> Tensor:
        return self.radius.to(length)


@dataclass(frozen=True)
class Near(Function):
    """Half the squared distance from the set `constraint`: a preference, where that is a demand.

    Examples
    --------
    >>> ik.Near(ik.Box(0, 1))([0.5, 3.0])
    2.0
    """

    constraint: Constraint
    per_item = ("constraint",)
    curvature = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_convex", getattr(self.constraint, "is_convex", True))

    def terms(self, domain: Domain) -> list[Term]:
        return [Term.of(Near(_placed(self.constraint, domain)), domain.identity())]

    def value(self, z: Tensor) -> Tensor:
        outside = self.gradient(z)
        return dot(outside, outside) / 2

    def gradient(self, z: Tensor) -> Tensor:
        return z - self.constraint.project(z)

    def prox(self, v: Tensor, step: Tensor) -> Tensor:
        return v - step / (1 + step) * self.gradient(v)


def project(constraint: Constraint, batch: Array) -> Array:
    """The nearest point of the set for each item along the first axis; differentiable.

    Examples
    --------
    >>> ik.project(ik.Simplex(), [[2.0, 0.0], [0.2, 0.2]])
    array([[1. , 0. ],
           [0.5, 0.5]])
    """
    items = to_tensor(batch, "batch")
    if items.ndim < 2 or not items.numel():
        raise ValueError(
            f"batch must have items along its first axis, found shape {tuple(items.shape)}"
        )
    require_finite(items, "batch")
    return in_kind_of(batch, _placed(constraint, Domain(tuple(items.shape[1:]))).project(items))


def _placed(constraint: Constraint, domain: Domain) -> Constraint:
    if not isinstance(constraint, Constraint):
        raise ValueError(f"constraint must be one set, such as Box(0, 1); found {constraint!r:.60}")
    placed = constraint.terms(domain)[0].function
    assert isinstance(placed, Constraint)
    return placed
