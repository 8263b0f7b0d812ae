"""The bases in which operators can be diagonal."""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import scipy.fft
import scipy.linalg
import torch
from torch import Tensor

from invkit.arrays import Shape, on_parts
from invkit.constant import Constant
from invkit.kernels import spectra
from invkit.kernels.bridge import LinearFunction, tracks_gradient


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
        return torch.fft.rfftn(x, self.sides, self.axes)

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
        side = self.sides[self.axes.index(axis)]
        frequencies = torch.fft.rfftfreq if axis == self.axes[-1] else torch.fft.fftfreq
        return self.along(axis, 2 * math.pi * frequencies(side, dtype=torch.float64))


class PaddedFourierBasis(FourierBasis):
    """That of a canvas with quick sides, which the picture is a corner of. It serves bounds only.

    Solving on the canvas adds pixels that no term sees, and so changes nothing but the speed.
    """

    @staticmethod
    def if_quicker(shape: Shape, axes: tuple[int, ...]) -> FourierBasis:
        """This basis, or the plain one if that is quick itself."""
        plain = FourierBasis(shape, axes)
        return plain if plain.is_quick else PaddedFourierBasis(shape, axes)

    @property
    def sides(self) -> Shape:
        return tuple(scipy.fft.next_fast_len(self.shape[axis], real=True) for axis in self.axes)

    def synthesise(self, coefficients: Tensor) -> Tensor:
        corner: Any = (..., *map(slice, self.shape))
        return super().synthesise(coefficients)[corner]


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
