"""Chosen coefficients of an orthonormal transform: Hadamard, cosine and Fourier."""

import math
from collections.abc import Iterable
from typing import Self

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import Array, Shape, to_numpy, to_shape, zeros
from invkit.constant import Constant
from invkit.kernels import walsh
from invkit.kernels.bridge import is_real_on_cpu, linear_map
from invkit.operators.base import Operator
from invkit.operators.bases import Basis, ComplexFourierBasis, FourierBasis, WalshBasis
from invkit.operators.cosine_basis import CosineBasis
from invkit.operators.diagonal import Diagonal
from invkit.operators.orders import first, natural_index, ranked, scores_for


class Sampled(Operator):
    """The coefficients at the flat positions `kept` of an orthonormal `basis`, or all of them."""

    row_gain: float | None = 1.0

    def __init__(self, basis: Basis, kept: np.ndarray | None) -> None:
        super().__init__(basis.shape, basis.shape if kept is None else len(kept))
        self.basis = basis
        self.kept = None if kept is None else Constant(torch.from_numpy(kept.astype(np.int64)))

    def apply(self, x: Tensor) -> Tensor:
        coefficients = self.basis.analyse(x)
        if self.kept is None:
            return coefficients
        return coefficients.flatten(1).gather(1, self.kept.like(x).expand(len(x), -1))

    def adjoint(self, y: Tensor) -> Tensor:
        return self.basis.synthesise(self._spread(y))

    def _spread(self, y: Tensor) -> Tensor:
        if self.kept is None:
            return y
        grid = zeros((len(y), math.prod(self.in_shape)), y)
        return grid.scatter_(1, self.kept.like(y).expand(len(y), -1), y).view(-1, *self.in_shape)

    def gram(self) -> Operator:
        return self.weighted_gram(Diagonal.scalar(self.out_shape, 1.0)) or super().gram()

    def weighted_gram(self, weights: Diagonal) -> Diagonal | None:
        if weights.basis != Basis(self.out_shape):
            return None
        values = weights.eigenvalues.value
        if not weights.is_scalar or math.prod(self.out_shape) < math.prod(self.in_shape):
            values = self._spread(values.expand(1, *self.out_shape))[0]
        return Diagonal(self.basis, values)

    def norm(self) -> float:
        return 1.0

    def noise_view(self, y: Tensor) -> Tensor | None:
        # White noise on a whole set of coefficients is white noise on the picture.
        complete = math.prod(self.out_shape) == math.prod(self.in_shape)
        return self.adjoint(y)[:, None] if complete else None


def _all_axes(shape: Shape) -> tuple[int, ...]:
    return tuple(range(-len(shape), 0))


class Hadamard(Sampled):
    """The first `count` orthonormal Walsh-Hadamard coefficients: a single-pixel camera.

    Parameters
    ----------
    shape
        One or two sides, each a power of two.
    count
        How many patterns are shown; all by default.
    order
        "zigzag" (by the sum of the sequencies, as in JPEG; sequency order in 1-D), "square"
        (growing squares of the sequency grid), "cake" (by the number of blocks in the pattern),
        "natural" (Sylvester's), or scores on the sequency grid, highest first.

    Attributes
    ----------
    sequencies
        For each reading, its flat position on the sequency grid.

    Examples
    --------
    >>> ik.Hadamard(4) @ [1.0, 2.0, 3.0, 4.0]
    array([ 5., -2.,  0., -1.])
    """

    def __init__(
        self, shape: int | Iterable[int], count: int | None = None, order: str | Array = "zigzag"
    ) -> None:
        sides = to_shape(shape)
        if len(sides) > 2:
            raise ValueError(
                f"Hadamard takes 1 or 2 sides, found {sides}; put colours in the batch"
            )
        for side in sides:
            if side & (side - 1):
                below = 1 << (side.bit_length() - 1)
                raise ValueError(
                    f"the sides of Hadamard patterns must be powers of two, found {side}; "
                    f"the nearest are {below} and {2 * below}"
                )
        natural = natural_index(sides)
        is_natural = isinstance(order, str) and order == "natural"
        self.sequencies = first(np.argsort(natural) if is_natural else ranked(sides, order), count)
        super().__init__(WalshBasis(sides, _all_axes(sides)), natural[self.sequencies])
        # Rows of Sylvester's matrix at multiples of n are constant over n neighbours.
        self._sides = (1, *sides)[-2:]
        places = np.unravel_index(natural[self.sequencies], self._sides)
        cell = [np.gcd.reduce(p, initial=n) for p, n in zip(places, self._sides, strict=True)]
        cells = (self._sides[0] // int(cell[0]), self._sides[1] // int(cell[1]))
        kept = np.ravel_multi_index((places[0] // cell[0], places[1] // cell[1]), cells)
        self._layout = kept.astype(np.uint32), *cells

    @classmethod
    def at(cls, shape: Iterable[int], sequencies: Array) -> Self:
        """The patterns at these flat positions of the sequency grid, in this order."""
        return cls(shape := to_shape(shape), len(sequencies), scores_for(shape, sequencies))

    def apply(self, x: Tensor) -> Tensor:
        if is_real_on_cpu(x):
            return linear_map(x, self._measure, self._show)
        return super().apply(x)

    def adjoint(self, y: Tensor) -> Tensor:
        if is_real_on_cpu(y):
            return linear_map(y, self._show, self._measure)
        return super().adjoint(y)

    def _measure(self, x: Tensor) -> Tensor:
        pictures = x.contiguous().numpy().reshape(-1, *self._sides)
        y = np.empty((len(pictures), *self.out_shape), pictures.dtype)
        walsh.measure(y, pictures, *self._layout)
        return torch.from_numpy(y)

    def _show(self, y: Tensor) -> Tensor:
        readings = y.contiguous().numpy()
        x = np.empty((len(readings), *self._sides), readings.dtype)
        walsh.spread(x, readings, *self._layout)
        return torch.from_numpy(x.reshape(-1, *self.in_shape))


class Cosine(Sampled):
    """The orthonormal DCT-II: the whole grid of coefficients, or the first `count` in `order`.

    Examples
    --------
    >>> ik.Cosine((2, 2), count=1) @ np.ones((2, 2))
    array([2.])
    """

    def __init__(
        self, shape: int | Iterable[int], count: int | None = None, order: str | Array = "zigzag"
    ) -> None:
        sides = to_shape(shape)
        kept = None if count is None else first(ranked(sides, order), count)
        super().__init__(CosineBasis(sides, _all_axes(sides)), kept)


class Fourier(Sampled):
    """``numpy.fft.fftn(x, norm="ortho")[mask]``: undersampled MRI.

    Parameters
    ----------
    shape
        Of the picture.
    mask
        Booleans of that shape, with the zero frequency first as in ``fftn``; for a centred mask
        pass ``numpy.fft.ifftshift(mask)``. Without one, the whole grid is returned.
    real
        Whether the picture is known to be real. If not, `solve` returns complex values.

    Examples
    --------
    >>> ik.Fourier(4, [True, True, False, False]) @ [1.0, 1.0, 1.0, 1.0]
    array([2.+0.j, 0.+0.j])
    """

    def __init__(
        self, shape: int | Iterable[int], mask: Array | None = None, real: bool = False
    ) -> None:
        sides = to_shape(shape)
        if mask is not None:
            mask = to_numpy(mask)
            if mask.shape != sides or not mask.any() or not np.isin(mask, (0, 1)).all():
                raise ValueError(
                    f"mask must be booleans of shape {sides}, not all false; found {mask.dtype} "
                    f"of shape {mask.shape}"
                )
        kept = None if mask is None else np.flatnonzero(mask)
        super().__init__(ComplexFourierBasis(sides, _all_axes(sides)), kept)
        self.real = real
        self.row_gain = None if real else 1.0

    def apply(self, x: Tensor) -> Tensor:
        return super().apply(x.real if self.real else x)

    def adjoint(self, y: Tensor) -> Tensor:
        x = super().adjoint(y)
        return x.real if self.real else x

    def weighted_gram(self, weights: Diagonal) -> Diagonal | None:
        gram = super().weighted_gram(weights)
        if gram is None or gram.is_scalar or not self.real:
            return gram
        # A real picture's coefficient is seen at its own frequency and at the opposite one.
        axes, values = self.basis.axes, gram.eigenvalues.value
        both = (values + values.flip(axes).roll([1] * len(axes), axes)) / 2
        return Diagonal(FourierBasis(self.in_shape, axes), both[..., : self.in_shape[-1] // 2 + 1])

    def norm(self) -> float:
        return Operator.norm(self)

    def noise_view(self, y: Tensor) -> Tensor | None:
        return self.basis.synthesise(y)[:, None] if self.kept is None else None
