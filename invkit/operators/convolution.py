"""The part of a convolution that needs no pixel beyond the border, by taps or by FFT."""

import math

import numpy as np
import scipy.fft
import torch
from torch import Tensor
from torch.nn.functional import pad

from invkit.arrays import Constant, Shape
from invkit.kernels import stencil
from invkit.kernels.bridge import linear_map, tracks_gradient
from invkit.operators.bases import FourierBasis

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


def prefers_taps(kernel: Constant, x: Tensor) -> bool:
    """Whether the compiled direct convolution can and should serve."""
    taps = kernel.value
    return x.is_cpu and not tracks_gradient(taps) and int(taps.count_nonzero()) <= _MOST_TAPS


class ValidConvolution:
    """Convolve the trailing axes `sides` with `kernel`, keeping the fully covered outputs."""

    def __init__(self, kernel: Constant, sides: Shape) -> None:
        self.kernel, self.sides = kernel, sides
        self.reach = tuple(taps - 1 for taps in kernel.value.shape)
        self.kept = tuple(side - reach for side, reach in zip(sides, self.reach, strict=True))
        canvas = tuple(scipy.fft.next_fast_len(side, real=True) for side in sides)
        self.basis = FourierBasis(canvas, tuple(range(-len(sides), 0)))
        self._spectrum: Constant | None = None

    def apply(self, x: Tensor) -> Tensor:
        """The convolution of real `x`."""
        if prefers_taps(self.kernel, x):
            return linear_map(x, self._apply_taps, self._adjoint_taps)
        return self._filter(x, self._transfer(x), self.kept)

    def adjoint(self, y: Tensor) -> Tensor:
        """The transpose of `apply`."""
        if prefers_taps(self.kernel, y):
            return linear_map(y, self._adjoint_taps, self._apply_taps)
        return self._filter(y, self._transfer(y).conj(), self.sides)

    def _transfer(self, x: Tensor) -> Tensor:
        # A kernel that is being learned changes between calls.
        if self._spectrum is None or self.kernel.value.requires_grad:
            self._spectrum = Constant(spectrum(self.kernel.value, self.basis.shape, self.reach))
        return self._spectrum.like(x)

    def _filter(self, x: Tensor, transfer: Tensor, kept: Shape) -> Tensor:
        coefficients = torch.fft.rfftn(x, self.basis.shape, self.basis.axes)
        return self.basis.synthesise(coefficients * transfer)[..., *map(slice, kept)]

    def _apply_taps(self, x: Tensor) -> Tensor:
        return _correlate(x, np.flip(self.kernel.value.numpy(force=True)))

    def _adjoint_taps(self, y: Tensor) -> Tensor:
        margins = [reach for reach in reversed(self.reach) for _ in range(2)]
        return _correlate(pad(y, margins), self.kernel.value.numpy(force=True))


def _correlate(x: Tensor, kernel: np.ndarray) -> Tensor:
    sides = x.shape[-kernel.ndim :]
    kept = [side - taps + 1 for side, taps in zip(sides, kernel.shape, strict=True)]
    values = x.contiguous().numpy(force=True).reshape(-1, math.prod(sides))
    places = np.nonzero(kernel)
    filler = (0, -len(places[0]) % 4)
    offsets = np.pad(np.ravel_multi_index(places, sides), filler)
    taps = np.pad(kernel[places], filler).astype(values.dtype)
    rows = np.ravel_multi_index(np.indices([*kept[:-1], 1], sparse=True), sides).ravel()
    out = np.empty((len(values), len(rows), kept[-1]), values.dtype)
    stencil.apply_taps(out, values, offsets, taps, rows)
    return torch.from_numpy(out).reshape(*x.shape[: -kernel.ndim], *kept)
