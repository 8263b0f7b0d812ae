"""Operators that treat each pixel by itself."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from invkit.arrays import Array, ratio, to_shape, widen
from invkit.constant import Constant
from invkit.operators.base import Operator
from invkit.operators.bases import Basis
from invkit.operators.diagonal import Diagonal


def as_planes(y: Tensor, channel_axis: int | None) -> Tensor:
    """A batch of pictures as (batch, channels, *sides)."""
    return y[:, None] if channel_axis is None else y.movedim(channel_axis, 1)


def repeat_edges(y: Tensor, shape: Sequence[int], before: Sequence[int]) -> Tensor:
    """Grow each item to `shape` by repeating its outermost pixels, so many `before` each axis."""
    for axis, (side, lead) in enumerate(zip(shape, before, strict=True), start=1):
        places = torch.arange(side, device=y.device) - lead
        y = y.index_select(axis, places.clamp(0, y.shape[axis] - 1))
    return y


def fill_gaps(values: Tensor, known: Tensor, axes: Sequence[int]) -> Tensor:
    """Interpolate `values`, which are zero where not `known`, from ever coarser local means."""
    wide = [axis for axis in axes if values.shape[axis] > 1]
    known = known.to(values.real.dtype)
    if not wide or known.all():
        return ratio(values, known)
    sums, counts = values, known
    for axis in wide:
        pairs = torch.arange(values.shape[axis], device=values.device) // 2
        sums, counts = (
            torch.zeros_like(a.narrow(axis, 0, (a.shape[axis] + 1) // 2)).index_add(axis, pairs, a)
            for a in (sums, counts)
        )
    means = fill_gaps(sums, counts, axes)
    for axis in wide:
        means = means.repeat_interleave(2, axis).narrow(axis, 0, values.shape[axis])
    return ratio(values, known, means)


def picked_pixels(operator: Operator) -> Diagonal:
    """The Gram operator of one that only picks out some pixels."""
    kept = operator.adjoint(torch.ones(1, *operator.out_shape, dtype=torch.float64))
    return Diagonal(Basis(operator.in_shape), kept[0])


class Identity(Diagonal):
    """The operator of denoising: it measures every pixel as it is.

    Examples
    --------
    >>> ik.Identity((4, 6, 3), channel_axis=-1).norm()
    1.0
    """

    def __init__(self, shape: int | Iterable[int], channel_axis: int | None = None) -> None:
        super().__init__(Basis(to_shape(shape)), torch.ones((), dtype=torch.float64), channel_axis)

    def apply(self, x: Tensor) -> Tensor:
        return x

    adjoint = apply

    def noise_view(self, y: Tensor) -> Tensor:
        return as_planes(y, self.channel_axis)


class Mask(Operator):
    """Elementwise multiplication by real `weights`.

    Data where the weight is zero is ignored by `solve`, and may be NaN.

    Examples
    --------
    >>> ik.Mask([1, 0, 2]) @ [5.0, 6.0, 7.0]
    array([ 5.,  0., 14.])
    """

    keeps_pictures = True

    def __init__(self, weights: Array, channel_axis: int | None = None) -> None:
        self.weights = Constant.given(weights, "weights")
        values = self.weights.value
        if values.is_complex():
            raise ValueError("the weights of a Mask must be real; for k-space see Fourier")
        super().__init__(values.shape, values.shape, channel_axis)
        self.bandwidth = 0 if values.ndim == 1 else None
        if not values.requires_grad:
            self.measured = None if values.all() else values != 0
            sizes = values.abs()
            is_even = bool(((sizes == 0) | (sizes == sizes.max())).all() and sizes.any())
            self.row_gain = float(sizes.max()) ** 2 if is_even else None

    def apply(self, x: Tensor) -> Tensor:
        return x * self.weights.like(x)

    adjoint = apply

    def diagonalised(self) -> Diagonal:
        return Diagonal(Basis(self.in_shape), widen(self.weights.value))

    def rough_inverse(self, y: Tensor) -> Tensor:
        weights = self.weights.like(y)
        is_clear = weights.abs() > 0.05 * weights.abs().max()
        return fill_gaps(y * is_clear / weights.where(is_clear, 1), is_clear, self.spatial_axes)

    def noise_view(self, y: Tensor) -> Tensor:
        if self.measured is not None:
            y = y.masked_fill(~self.measured.to(y.device), torch.nan)
        return as_planes(y, self.channel_axis)


class Crop(Operator):
    """The first `kept` entries along each axis: what a sensor smaller than the scene sees.

    Examples
    --------
    >>> ik.Crop(4, 2) @ [1.0, 2.0, 3.0, 4.0]
    array([1., 2.])
    """

    row_gain = 1.0
    keeps_pictures = True

    def __init__(
        self,
        shape: int | Iterable[int],
        kept: int | Iterable[int],
        channel_axis: int | None = None,
    ) -> None:
        super().__init__(shape, kept, channel_axis)
        spare = [a - b for a, b in zip(self.in_shape, self.out_shape, strict=False)]
        if len(self.in_shape) != len(self.out_shape) or min(spare) < 0:
            raise ValueError(f"cannot crop {self.in_shape} to {self.out_shape}")
        self._padding = [amount for extra in reversed(spare) for amount in (0, extra)]

    def apply(self, x: Tensor) -> Tensor:
        return x[:, *map(slice, self.out_shape)].clone()

    def adjoint(self, y: Tensor) -> Tensor:
        return torch.nn.functional.pad(y, self._padding)

    def gram(self) -> Operator:
        return picked_pixels(self)

    def rough_inverse(self, y: Tensor) -> Tensor:
        return repeat_edges(y, self.in_shape, [0] * len(self.in_shape))

    def noise_view(self, y: Tensor) -> Tensor:
        return as_planes(y, self.channel_axis)


class Part(Operator):
    """One of several unknowns of the same shape, which are solved for as one array.

    Parameters
    ----------
    shape
        Of that array, with the unknowns along its first axis.

    Examples
    --------
    >>> (ik.Part((2, 3), 0) - ik.Part((2, 3), 1)) @ [[5.0, 6.0, 7.0], [1.0, 1.0, 2.0]]
    array([4., 5., 5.])
    """

    row_gain = 1.0

    def __init__(self, shape: Iterable[int], index: int, channel_axis: int | None = None) -> None:
        sides = to_shape(shape)
        if len(sides) < 2 or index not in range(sides[0]):
            raise ValueError(
                f"an array of shape {sides} has no part {index!r} along its first axis"
            )
        super().__init__(sides, sides[1:], channel_axis)
        self.index = index

    def apply(self, x: Tensor) -> Tensor:
        return x[:, self.index].clone()

    def adjoint(self, y: Tensor) -> Tensor:
        x = y.new_zeros(len(y), *self.in_shape)
        x[:, self.index] = y
        return x

    def norm(self) -> float:
        return 1.0
