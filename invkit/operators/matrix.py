"""A dense matrix as an operator."""

import math

import scipy.sparse
from torch import Tensor

from invkit.arrays import Array, Shape, on_parts
from invkit.constant import Constant
from invkit.operators.base import Operator


class Matrix(Operator):
    """Multiplication by the matrix `M`, real or complex.

    Parameters
    ----------
    M
        A 2-D array. A sparse one is made dense; `as_operator` keeps it sparse.
    in_shape, out_shape
        Shapes to give the vectors, so that priors such as `TV` see a picture.

    Examples
    --------
    >>> ik.Matrix([[1.0, 2.0], [0.0, 3.0]]) @ [1.0, 1.0]
    array([3., 3.])
    """

    def __init__(
        self, M: Array, in_shape: Shape | None = None, out_shape: Shape | None = None
    ) -> None:
        self.entries = self.checked(M.toarray() if scipy.sparse.issparse(M) else M)
        rows, columns = self.entries.value.shape
        super().__init__(in_shape or columns, out_shape or rows)
        if (math.prod(self.out_shape), math.prod(self.in_shape)) != (rows, columns):
            raise ValueError(f"a {rows} x {columns} matrix cannot map {in_shape} to {out_shape}")

    @staticmethod
    def checked(M: Array) -> Constant:
        """The entries of `M`, which must be a matrix."""
        entries = Constant.given(M, "the operator or matrix")
        if entries.value.ndim != 2:
            raise ValueError(f"a matrix has two axes, found shape {tuple(entries.value.shape)}")
        return entries

    def apply(self, x: Tensor) -> Tensor:
        return _times(x, self.entries.like(x).T).reshape(-1, *self.out_shape)

    def adjoint(self, y: Tensor) -> Tensor:
        return _times(y, self.entries.like(y).conj()).reshape(-1, *self.in_shape)


def _times(rows: Tensor, matrix: Tensor) -> Tensor:
    if matrix.is_complex():
        return rows.flatten(1).to(matrix.dtype) @ matrix
    return on_parts(lambda part: part.flatten(1) @ matrix, rows)
