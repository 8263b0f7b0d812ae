"""The cosine basis, by whichever way is quickest for its sides and device."""

import math
from functools import lru_cache, partial

import numpy as np
import scipy.fft
import torch
from torch import Tensor

from invkit.arrays import on_parts
from invkit.constant import Constant
from invkit.kernels import cosines
from invkit.kernels.bridge import linear_map
from invkit.operators.bases import Basis, FourierBasis

# Up to this side, a cosine transform is quickest as matrix products.
_MOST_FOR_MATRICES = 160


class CosineBasis(Basis):
    """The orthonormal DCT-II."""

    def analyse(self, x: Tensor) -> Tensor:
        return self._transform(x, inverse=False)

    def synthesise(self, coefficients: Tensor) -> Tensor:
        return self._transform(coefficients, inverse=True)

    def angles(self, axis: int) -> Tensor:
        """The frequency of each coefficient along `axis`, in radians a pixel."""
        side = self.shape[axis]
        return self.along(axis, math.pi / side * torch.arange(side, dtype=torch.float64))

    def _transform(self, x: Tensor, inverse: bool) -> Tensor:
        if max(self.sides) <= _MOST_FOR_MATRICES:
            return on_parts(partial(self._by_matrices, inverse=inverse), x)
        if not x.is_cpu:
            return on_parts(partial(cosine_by_fft, axes=self.axes, inverse=inverse), x)
        if len(self.axes) == 2 and not x.is_complex():
            both = self._by_real_fft, self._back_by_real_fft
        else:
            both = partial(self._by_scipy, 2), partial(self._by_scipy, 3)
        return linear_map(x, both[inverse], both[not inverse])

    def _by_real_fft(self, x: Tensor) -> Tensor:
        planes = x.movedim(self.axes, (-2, -1))
        out = torch.empty(planes.shape, dtype=x.dtype)
        flat = out.view(-1, *self.sides)
        cosines.fold(flat.numpy(), planes.reshape(flat.shape).contiguous().numpy(force=True), False)
        half = torch.fft.rfft2(flat).contiguous()
        turns = (_cosine_turns(side, 1).like(x).numpy() for side in self.sides)
        cosines.from_spectrum(flat.numpy(), half.numpy(), *turns)
        return out.movedim((-2, -1), self.axes)

    def _back_by_real_fft(self, x: Tensor) -> Tensor:
        planes = x.movedim(self.axes, (-2, -1))
        flat = planes.reshape(-1, *self.sides).contiguous().numpy(force=True)
        half = torch.empty(*flat.shape[:2], self.sides[1] // 2 + 1, dtype=x.dtype.to_complex())
        turns = (_cosine_turns(side, -1).like(x).numpy() for side in self.sides)
        cosines.to_spectrum(half.numpy(), flat, *turns)
        folded = FourierBasis(self.sides, (-2, -1)).synthesise(half).contiguous()
        out = torch.empty(planes.shape, dtype=x.dtype)
        cosines.fold(out.view(flat.shape).numpy(), folded.numpy(), True)
        return out.movedim((-2, -1), self.axes)

    def _by_matrices(self, x: Tensor, inverse: bool) -> Tensor:
        for axis in self.axes:
            matrix, shape = _cosine_matrix(x.shape[axis]).like(x), x.shape
            matrix = matrix.T if inverse else matrix
            if math.prod(shape[axis:][1:]) < 16:
                x = (x.movedim(axis, -1).contiguous() @ matrix.T).movedim(-1, axis)
            else:
                x = (matrix @ x.flatten(axis + 1)).view(shape)
        return x

    def _by_scipy(self, kind: int, x: Tensor) -> Tensor:
        # SciPy's threads compete with torch's, which only large transforms repay.
        workers = torch.get_num_threads() if x.numel() > 2**18 else 1
        values = x.numpy(force=True)
        return torch.from_numpy(
            scipy.fft.dctn(values, kind, axes=self.axes, norm="ortho", workers=workers)
        )


@lru_cache(maxsize=16)
def _cosine_turns(side: int, power: int) -> Constant:
    k = torch.arange(side, dtype=torch.float64)
    return Constant(
        torch.polar((2 / side / (1 + (k == 0).double())) ** (power / 2), -math.pi / (2 * side) * k)
    )


@lru_cache(maxsize=8)
def _cosine_matrix(side: int) -> Constant:
    return Constant(torch.from_numpy(scipy.fft.dct(np.eye(side), axis=0, norm="ortho")))


def cosine_by_fft(x: Tensor, axes: tuple[int, ...], inverse: bool) -> Tensor:
    """The orthonormal DCT-II or its inverse, in torch alone."""
    for axis in axes:
        x = x.movedim(axis, -1)
        side = x.shape[-1]
        index = torch.arange(side, device=x.device, dtype=x.dtype)
        lengths = (2 / side / (1 + (index == 0).to(x.dtype))).sqrt()
        twiddle = torch.polar(lengths, -math.pi / (2 * side) * index)
        if inverse:
            x = torch.fft.fft(x * twiddle, 2 * side)[..., :side].real
        else:
            x = (torch.fft.rfft(x, 2 * side)[..., :side] * twiddle).real
        x = x.movedim(-1, axis)
    return x
