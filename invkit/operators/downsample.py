"""A sensor with larger pixels."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import Array
from invkit.checks import require_choice, require_count
from invkit.constant import Constant
from invkit.operators.base import Operator
from invkit.operators.bases import Basis, FourierBasis
from invkit.operators.blur import Blur
from invkit.operators.cosine_basis import CosineBasis
from invkit.operators.diagonal import Diagonal
from invkit.operators.pixelwise import as_planes


class Downsample(Operator):
    """Blur, then keep one pixel of every block of `factor` pixels a side.

    Parameters
    ----------
    shape
        Of the fine picture, colour axis included. Its sides are multiples of `factor`.
    kernel
        "bicubic" (antialiased, and aligned as Pillow's), "box" (the mean of each block), or an
        array as for `Blur`, which is centred on pixel ``(factor - 1) // 2`` of each block.
    boundary
        "reflect" or "periodic". Tikhonov problems are solved exactly, by a division, unless the
        boundary reflects and the kernel is not symmetric about the middle of the block.

    Examples
    --------
    >>> ik.Downsample(4, 2, "box") @ [1.0, 3.0, 5.0, 9.0]
    array([2., 7.])
    """

    keeps_pictures = True

    def __init__(
        self,
        shape: int | Iterable[int],
        factor: int,
        kernel: str | Array = "bicubic",
        boundary: str = "reflect",
        channel_axis: int | None = None,
    ) -> None:
        require_choice(boundary, ("reflect", "periodic"), "boundary")
        super().__init__(shape, shape, channel_axis)
        axes = self.spatial_axes
        require_count(factor, "factor")
        if any(self.in_shape[axis] % factor for axis in axes):
            raise ValueError(f"the sides of {self.in_shape} must be multiples of {factor}; crop it")
        self.factor, self.boundary, self.wraps = int(factor), boundary, boundary == "periodic"
        self.kernel_name = kernel if isinstance(kernel, str) else None
        if self.kernel_name is None:
            psf = Constant.given(kernel, "kernel").value
            stages = [(psf, axes)]
            self._is_centred = not psf.requires_grad and all(
                taps % 2 == factor % 2 and torch.allclose(psf, psf.flip(axis), atol=0, rtol=1e-12)
                for axis, taps in enumerate(psf.shape)
            )
        else:
            line = _line(kernel, factor)
            stages = [(line.reshape([-1 if a == b else 1 for b in axes]), (a,)) for a in axes]
            self._is_centred = True
        self._stages = []
        for psf, thinned in stages:
            blur = Blur(psf, self.out_shape, boundary, self.channel_axis)
            every = slice((factor - 1) // 2, None, factor)
            kept = [every if a in thinned else slice(None) for a in range(-len(self.in_shape), 0)]
            self._stages.append((blur, (slice(None), *kept)))
            self.out_shape = tuple(
                len(range(n)[s]) for n, s in zip(blur.in_shape, kept, strict=True)
            )

    def apply(self, x: Tensor) -> Tensor:
        for blur, kept in self._stages:
            x = blur.apply(x)[kept]
        return x.contiguous()

    def adjoint(self, y: Tensor) -> Tensor:
        for blur, kept in reversed(self._stages):
            spread = y.new_zeros(len(y), *blur.in_shape)
            spread[kept] = y
            y = blur.adjoint(spread)
        return y

    @property
    def aliasing(self) -> tuple[Basis, Basis] | None:  # type: ignore[override]
        if not (self.wraps or self._is_centred):
            return None
        kind = FourierBasis if self.wraps else CosineBasis
        return kind(self.in_shape, self.spatial_axes), kind(self.out_shape, self.spatial_axes)

    def row_gram(self) -> Diagonal | None:
        return self._find_row_gram() if self.is_learned else self._row_gram

    def norm(self) -> float:
        return math.sqrt(rows.largest) if (rows := self.row_gram()) else super().norm()

    def rough_inverse(self, y: Tensor) -> Tensor | None:
        """Bicubic interpolation."""
        gain = self.factor ** len(self.spatial_axes)
        if self.kernel_name == "bicubic":
            return self.adjoint(y) * gain
        # The blur's own rough inverse undoes the sum of its kernel.
        scale = self._stages[0][0].rough_inverse(y.new_ones(1, *self.in_shape).real)
        smooth = Downsample(self.in_shape, self.factor, "bicubic", self.boundary, self.channel_axis)
        return None if scale is None else smooth.adjoint(y) * gain * scale

    def noise_view(self, y: Tensor) -> Tensor:
        return as_planes(y, self.channel_axis)

    @cached_property
    def _row_gram(self) -> Diagonal | None:
        return self._find_row_gram()

    def _find_row_gram(self) -> Diagonal | None:
        if self.aliasing is None:
            return None
        coarse = self.aliasing[1]
        like = torch.zeros(1, *self.out_shape, dtype=torch.float64)
        return Diagonal(
            coarse, coarse.eigenvalues_of(lambda y: self.apply(self.adjoint(y)), like)[0]
        )


def _line(name: str, factor: int) -> Tensor:
    """The taps along one axis, symmetric about the middle of a block."""
    require_choice(name, ("bicubic", "box"), "kernel")
    count = factor if name == "box" else 4 * factor - factor % 2
    d = np.abs(np.arange(count) - (count - 1) / 2) / factor
    cubic = np.where(d < 1, (1.5 * d - 2.5) * d**2 + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2)
    taps = np.ones(count) if name == "box" else cubic
    return torch.tensor(taps / taps.sum())
