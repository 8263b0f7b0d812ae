"""The part of a convolution that needs no pixel beyond the border, by taps or by FFT."""

import math
from typing import Any

import numpy as np
import scipy.fft
import torch
from torch import Tensor
from torch.nn.functional import pad

from invkit.arrays import Shape
from invkit.constant import Constant
from invkit.kernels import stencil
from invkit.kernels.bridge import linear_map
from invkit.operators.bases import FourierBasis
from invkit.operators.diagonal import Diagonal

# Up to here, direct sums were measured to be faster than a pair of FFTs.
_MOST_TAPS = 96


def spectrum(kernel: Tensor, sides: Shape, origin: Shape) -> Tensor:
    """The transfer function of `kernel`, with its tap at `origin` first, wrapped onto `sides`."""
    wrapped = kernel.double()
    for axis, (side, first) in enumerate(zip(sides, origin, strict=True)):
        places = (torch.arange(kernel.shape[axis], device=kernel.device) - first) % side
        grown = wrapped.new_zeros(*wrapped.shape[:axis], side, *wrapped.shape[axis + 1 :])
        wrapped = grown.index_add(axis, places, wrapped)
    return torch.fft.rfftn(wrapped)


class ValidConvolution:
    """Convolve the trailing axes `sides` with `kernel`, keeping the fully covered outputs."""

    def __init__(self, kernel: Constant, sides: Shape) -> None:
        self.kernel, self.sides = kernel, sides
        self.reach = tuple(taps - 1 for taps in kernel.value.shape)
        self.kept = tuple(side - reach for side, reach in zip(sides, self.reach, strict=True))
        canvas = tuple(scipy.fft.next_fast_len(side, real=True) for side in sides)
        self.basis = FourierBasis(canvas, tuple(range(-len(sides), 0)))
        taps = kernel.value
        self.has_few_taps = not taps.requires_grad and int(taps.count_nonzero()) <= _MOST_TAPS
        if self.has_few_taps:
            values = taps.numpy(force=True)
            self._forward = _Stencil(np.flip(values), self.kept)
            self._backward = _Stencil(values, sides)
        self._filters: Diagonal | None = None

    def apply(self, x: Tensor) -> Tensor:
        """The convolution of real `x`."""
        if self.has_few_taps and x.is_cpu:
            return linear_map(x, self._forward, self._padded_backward)
        return self._filter(x, self._circulant(), self.kept)

    def adjoint(self, y: Tensor) -> Tensor:
        """The transpose of `apply`."""
        if self.has_few_taps and y.is_cpu:
            return linear_map(y, self._padded_backward, self._forward)
        return self._filter(y, self._circulant().conjugated(), self.sides)

    def _circulant(self) -> Diagonal:
        # A kernel that is being learned changes between calls.
        if self._filters is None or self.kernel.value.requires_grad:
            transfer = spectrum(self.kernel.value, self.basis.shape, self.reach)
            self._filters = Diagonal(self.basis, transfer)
        return self._filters

    def _filter(self, x: Tensor, circulant: Diagonal, kept: Shape) -> Tensor:
        sides = x.shape[-len(kept) :]
        if sides != self.basis.shape:
            spare = [a - b for a, b in zip(self.basis.shape, sides, strict=True)]
            x = pad(x, [amount for extra in reversed(spare) for amount in (0, extra)])
        window: Any = (..., *map(slice, kept))
        return circulant.apply(x)[window]

    def _padded_backward(self, y: Tensor) -> Tensor:
        return self._backward(pad(y, [reach for reach in reversed(self.reach) for _ in range(2)]))


class _Stencil:
    """Correlation with the non-zero taps of `kernel`, giving an output of sides `kept`."""

    def __init__(self, kernel: np.ndarray, kept: Shape) -> None:
        self.kept = kept
        self.sides = [side + taps - 1 for side, taps in zip(kept, kernel.shape, strict=True)]
        places = np.nonzero(kernel)
        filler = (0, -len(places[0]) % 4)
        self.offsets = np.pad(np.ravel_multi_index(places, self.sides), filler)
        self.taps = np.pad(kernel[places], filler)
        # Where no tap reaches along the last axis, such as colour, it is part of a longer row.
        joined = 2 if kernel.ndim > 1 and kernel.shape[-1] == 1 else 1
        starts = np.indices([*kept[:-joined], *[1] * joined], sparse=True)
        self.rows = np.ravel_multi_index(starts, self.sides).ravel()
        self.width = math.prod(kept[-joined:])

    def __call__(self, x: Tensor) -> Tensor:
        values = x.contiguous().numpy().reshape(-1, math.prod(self.sides))
        out = np.empty((len(values), len(self.rows), self.width), values.dtype)
        stencil.apply_taps(out, values, self.offsets, self.taps.astype(values.dtype), self.rows)
        return torch.from_numpy(out.reshape(*x.shape[: -len(self.kept)], *self.kept))
