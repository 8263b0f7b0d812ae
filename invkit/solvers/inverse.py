"""Solving ``(sum of weight * Gram) x = b`` without iterating, wherever structure allows."""

import math
from collections.abc import Sequence

import numpy as np
import scipy.linalg
import torch
from torch import Tensor

from invkit.arrays import on_parts, ratio, widen
from invkit.kernels.band_inverse import inverse_bands
from invkit.kernels.bridge import linear_map
from invkit.operators import Diagonal, Operator
from invkit.operators.algebra import bound_in
from invkit.operators.banded import gram_bands
from invkit.operators.bases import Basis, FourierBasis
from invkit.operators.cosine_basis import CosineBasis
from invkit.operators.probing import dense_matrix
from invkit.solvers.problem import add_up

_MOST_DENSE_ENTRIES = 2**25


class Grams:
    """The Gram operators of some operators, prepared once for any number of weightings."""

    def invert(self, weights: Sequence[Tensor]) -> "Inverse":
        """The inverse of the weighted sum, on its range."""
        raise NotImplementedError


class Inverse:
    """A factorised matrix, or one for each item.

    Attributes
    ----------
    is_exact
        False if the matrix was too near singular, and a slightly larger one was factorised.
    """

    is_exact = True

    def solve(self, b: Tensor) -> Tensor:
        """The solution for each item of `b`."""
        raise NotImplementedError


class DiagonalGrams(Grams):
    """Gram operators, or bounds on them, that are diagonal in one basis."""

    def __init__(self, grams: Sequence[Diagonal], like: Tensor) -> None:
        bases = [gram.basis for gram in grams if not gram.is_scalar]
        self.basis = bases[0] if bases else grams[0].basis
        self.rank = like.ndim
        self.spectra = [gram.eigenvalues.like(like).real for gram in grams]

    @classmethod
    def find(cls, operators: Sequence[Operator], like: Tensor) -> "DiagonalGrams | None":
        """The exact Gram operators, if they share a basis."""
        grams = [gram for operator in operators if (gram := operator.gram().diagonalised())]
        bases = {gram.basis for gram in grams if not gram.is_scalar}
        return cls(grams, like) if len(grams) == len(operators) and len(bases) <= 1 else None

    def add(self, weights: Sequence[Tensor | float]) -> Tensor:
        """The eigenvalues of the weighted sum."""
        shape = (-1, *[1] * (self.rank - 1))
        pairs = zip(weights, self.spectra, strict=True)
        return add_up(torch.as_tensor(w).to(s).reshape(shape) * s for w, s in pairs)

    def invert(self, weights: Sequence[Tensor], cutoff: float = 0.0) -> "DiagonalInverse":
        eigenvalues = self.add(weights)
        largest = eigenvalues.detach().amax(tuple(range(1, self.rank)), keepdim=True)
        floor = largest * max(cutoff, torch.finfo(largest.dtype).eps ** 2)
        kept = eigenvalues * (eigenvalues > floor)
        return DiagonalInverse(self.basis, ratio(torch.ones_like(largest), kept))


class DiagonalInverse(Inverse):
    """Multiplication by `reciprocals` in `basis`."""

    def __init__(self, basis: Basis, reciprocals: Tensor) -> None:
        self.basis, self.reciprocals = basis, reciprocals

    def solve(self, b: Tensor) -> Tensor:
        return self.basis.multiply(b, self.reciprocals)


class BandedGrams(Grams):
    """Banded Gram operators, factorised by LAPACK in time linear in their size."""

    def __init__(self, operators: Sequence[Operator]) -> None:
        self.bands = [gram_bands(operator).numpy() for operator in operators]

    def invert(self, weights: Sequence[Tensor]) -> "_BandedInverse":
        table = torch.stack(torch.broadcast_tensors(*weights)).numpy(force=True)
        height = max(len(bands) for bands in self.bands)
        # Bands end in zeros, so the items' matrices join into a single banded one.
        summed = np.zeros((table.shape[1], self.bands[0].shape[1], height))
        for numbers, bands in zip(table, self.bands, strict=True):
            summed[..., : len(bands)] += numbers[:, None, None] * bands.T
        joined = summed.reshape(-1, height).T
        factor, failed = scipy.linalg.lapack.dpbtrf(joined, lower=True)
        if not failed and (factor[0] ** 2 > 1e-14 * joined[0]).all():
            return _BandedInverse(factor, is_exact=True)
        summed[..., 0] += 1e-12 * summed[..., 0].max(1, keepdims=True) + np.finfo(float).tiny
        return _BandedInverse(scipy.linalg.cholesky_banded(joined, lower=True), is_exact=False)


class _BandedInverse(Inverse):
    def __init__(self, factor: np.ndarray, is_exact: bool) -> None:
        self.factor, self.is_exact = factor, is_exact

    def solve(self, b: Tensor) -> Tensor:
        return on_parts(lambda part: linear_map(part, self._solve, self._solve), b)

    def bands(self) -> np.ndarray:
        """The inverse's own entries within the band."""
        return inverse_bands(self.factor)

    def _solve(self, b: Tensor) -> Tensor:
        columns = b.reshape(-1, self.factor.shape[1]).numpy(force=True).T
        x = scipy.linalg.cho_solve_banded((self.factor, True), columns, check_finite=False)
        return torch.from_numpy(x.T).to(b).reshape(b.shape)


class DenseGrams(Grams):
    """Gram operators small enough to be written out."""

    def __init__(self, operators: Sequence[Operator], like: Tensor) -> None:
        matrices = [dense_matrix(operator, widen(like)) for operator in operators]
        grams = [matrix.mH @ matrix for matrix in matrices]
        self.grams = [gram if like.is_complex() else gram.real for gram in grams]

    def invert(self, weights: Sequence[Tensor]) -> "Inverse":
        pairs = zip(weights, self.grams, strict=True)
        matrix = add_up(weight[:, None, None] * gram for weight, gram in pairs)
        factor, failed = torch.linalg.cholesky_ex(matrix)
        pivots, diagonal = (m.diagonal(0, 1, 2).abs() for m in (factor, matrix))
        if failed.any() or (pivots.square() <= 1e-11 * diagonal.amax(1, keepdim=True)).any():
            return _DenseInverse(torch.linalg.pinv(matrix, hermitian=True))
        return _DenseInverse(torch.cholesky_inverse(factor))


class _DenseInverse(Inverse):
    def __init__(self, matrices: Tensor) -> None:
        self.matrices = matrices

    def solve(self, b: Tensor) -> Tensor:
        rows = b.reshape(len(self.matrices), -1, self.matrices.shape[-1]).to(self.matrices.dtype)
        return (rows @ self.matrices.mT).to(b.dtype).reshape(b.shape)


def fits_densely(operators: Sequence[Operator], like: Tensor, most: int, matrices: int) -> bool:
    """Whether there are at most `most` unknowns, and room for so many matrices of that side."""
    size = like[0].numel()
    rows = max(size * matrices, *(math.prod(operator.out_shape) for operator in operators))
    return size <= most and rows * size <= _MOST_DENSE_ENTRIES


def factorisable_grams(
    operators: Sequence[Operator], like: Tensor, most_dense: int, matrices: int
) -> Grams | None:
    """The Gram operators in banded or else dense form, if either is within reach."""
    if fits_densely(operators, like, min(most_dense, 64), matrices):
        return DenseGrams(operators, like)
    if all(operator.bandwidth is not None for operator in operators):
        return BandedGrams(operators)
    return (
        DenseGrams(operators, like) if fits_densely(operators, like, most_dense, matrices) else None
    )


def bounding_grams(operators: Sequence[Operator], like: Tensor) -> DiagonalGrams:
    """Bounds on the Gram operators, in the smooth basis that suits the first to have one."""
    bounds = (bound for operator in operators for bound in operator.gram_bounds())
    smooth = (b.basis for b in bounds if isinstance(b.basis, FourierBasis | CosineBasis))
    basis = next(smooth, None)
    return DiagonalGrams([bound_in(operator, basis) for operator in operators], like)
