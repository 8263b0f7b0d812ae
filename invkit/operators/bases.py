"""The bases in which operators can be diagonal."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np
import scipy.fft
import scipy.linalg
import torch
from torch import Tensor

from invkit.arrays import Constant, Shape, on_parts
from invkit.kernels import spectra
from invkit.kernels.bridge import LinearFunction, linear_map, tracks_gradient


@dataclass(frozen=True)
class Basis:
    """The pixel basis, and the parent of the others, which transform `axes` of `shape`.

    Axes count from the end, so that they hold for any batch.
    """

    shape: Shape
    axes: tuple[int, ...] = ()

    @property
    def sides(self) -> Shape:
        """The lengths of the transformed axes."""
        return tuple(self.shape[axis] for axis in self.axes)

    def analyse(self, x: Tensor) -> Tensor:
        """The coefficients of `x`."""
        return x

    def synthesise(self, coefficients: Tensor) -> Tensor:
        """Undo `analyse`."""
        return coefficients

    def multiply(self, x: Tensor, factors: Tensor) -> Tensor:
        """Scale each coefficient of `x`."""
        coefficients = self.analyse(x)
        # Large arrays cost more to allocate than to multiply.
        is_spare = coefficients is not x and not tracks_gradient(x, factors)
        fits = (
            torch.result_type(coefficients, factors) == coefficients.dtype and factors.ndim < x.ndim
        )
        return self.synthesise(
            coefficients.mul_(factors) if is_spare and fits else coefficients * factors
        )

    def eigenvalues_of(self, symmetric: LinearFunction, like: Tensor) -> Tensor:
        """Those of a map of the batch `like` that is known to be diagonal in this basis."""
        return self.analyse(symmetric(self.synthesise(torch.ones_like(self.analyse(like))))).real

    def along(self, axis: int, values: Tensor) -> Tensor:
        """A vector shaped to lie along `axis`."""
        return values.reshape(-1, *[1] * (-axis - 1))


class FourierBasis(Basis):
    """Half the spectrum, which is all that real filters need."""

    @property
    def is_quick(self) -> bool:
        """Whether the sides have no large prime factor."""
        return all(scipy.fft.next_fast_len(side) == side for side in self.sides)

    def analyse(self, x: Tensor) -> Tensor:
        return torch.fft.rfftn(x, dim=self.axes)

    def synthesise(self, coefficients: Tensor) -> Tensor:
        is_plain = coefficients.is_cpu and not tracks_gradient(coefficients)
        if not (
            is_plain and len(self.axes) == 2 and self.sides[1] % 2 == 0 and self.sides[1] >= 128
        ):
            return torch.fft.irfftn(coefficients, self.sides, self.axes)
        half = coefficients.detach().movedim(self.axes, (-2, -1)).contiguous()
        packed = half.new_empty(*half.shape[:-1], self.sides[1] // 2)
        parts = (
            torch.view_as_real(z).view(-1, self.sides[0], 2 * z.shape[-1]) for z in (packed, half)
        )
        out, given = (part.numpy() for part in parts)
        spectra.pack(out, given, _turns(self.sides[1]).like(half).numpy())
        return torch.view_as_real(torch.fft.ifft2(packed)).flatten(-2).movedim((-2, -1), self.axes)

    def multiply(self, x: Tensor, factors: Tensor) -> Tensor:
        return on_parts(partial(super().multiply, factors=factors), x)

    def angles(self, axis: int) -> Tensor:
        """The frequency of each coefficient along `axis`, in radians a pixel."""
        frequencies = torch.fft.rfftfreq if axis == self.axes[-1] else torch.fft.fftfreq
        return self.along(axis, 2 * math.pi * frequencies(self.shape[axis], dtype=torch.float64))


@cache
def _turns(width: int) -> Constant:
    angles = 2 * math.pi / width * torch.arange(width // 2, dtype=torch.float64)
    return Constant(torch.stack([angles.cos(), angles.sin()], dim=1).flatten())


class ComplexFourierBasis(Basis):
    """The whole spectrum, orthonormal."""

    def analyse(self, x: Tensor) -> Tensor:
        return torch.fft.fftn(x, dim=self.axes, norm="ortho")

    def synthesise(self, coefficients: Tensor) -> Tensor:
        return torch.fft.ifftn(coefficients, dim=self.axes, norm="ortho")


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
        if all(map(_suits_matrix, self.sides)):
            return on_parts(partial(self._by_matrices, inverse=inverse), x)
        if not x.is_cpu:
            return on_parts(partial(cosine_by_fft, axes=self.axes, inverse=inverse), x)
        there, back = (partial(self._by_scipy, kind) for kind in ((3, 2) if inverse else (2, 3)))
        return linear_map(x, there, back)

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


def _suits_matrix(side: int) -> bool:
    """Whether a matrix product beats an FFT, which sides with large prime factors slow down."""
    return side <= (400 if scipy.fft.next_fast_len(side, real=True) == side else 1100)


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


class WalshBasis(Basis):
    """The orthonormal Walsh-Hadamard transform of all axes, in natural order."""

    def analyse(self, x: Tensor) -> Tensor:
        return on_parts(_walsh_hadamard, x)

    def synthesise(self, coefficients: Tensor) -> Tensor:
        return self.analyse(coefficients)


def _walsh_hadamard(x: Tensor) -> Tensor:
    """Hadamard matrices are Kronecker products of small ones, each of which is a matrix product."""
    shape = x.shape
    for factor in _kronecker_factors(math.prod(shape[1:])):
        side = len(factor.value)
        x = x.reshape(shape[0], side, math.prod(shape[1:]) // side).mT @ factor.like(x)
    return x.reshape(shape)


@cache
def _kronecker_factors(size: int) -> list[Constant]:
    bits = size.bit_length() - 1
    count = max(1, -(-bits // (6 if bits <= 12 else 4)))
    sides = [2 ** ((bits + index) // count) for index in range(count)]
    return [Constant(torch.tensor(scipy.linalg.hadamard(n) / math.sqrt(n))) for n in sides]
