"""Operators from and for PyLops and SciPy."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import torch
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from torch import Tensor

from invkit.arrays import Shape, on_parts, to_shape
from invkit.kernels.bridge import linear_map
from invkit.operators.base import Operator


class Foreign(Operator):
    """An object with ``matvec`` and ``rmatvec`` on flat NumPy vectors."""

    def __init__(self, wrapped: Any, in_shape: Shape, out_shape: Shape) -> None:
        super().__init__(in_shape, out_shape)
        self.wrapped = wrapped

    @property
    def is_vetted(self) -> bool:
        return False

    def apply(self, x: Tensor) -> Tensor:
        return linear_map(x, self._forward, self._backward)

    def adjoint(self, y: Tensor) -> Tensor:
        return linear_map(y, self._backward, self._forward)

    def _forward(self, x: Tensor) -> Tensor:
        return self._map(self.wrapped.matvec, self.out_shape, x)

    def _backward(self, y: Tensor) -> Tensor:
        try:
            return self._map(self.wrapped.rmatvec, self.in_shape, y)
        except NotImplementedError as error:
            raise ValueError(f"{self!r} has no adjoint; give it an rmatvec") from error

    def _map(self, function: Callable[[np.ndarray], np.ndarray], shape: Shape, x: Tensor) -> Tensor:
        def rows(x: Tensor) -> Tensor:
            # A copy, since some operators work in place.
            results = [np.asarray(function(row.copy())) for row in x.flatten(1).numpy(force=True)]
            result = torch.from_numpy(np.stack(results)).reshape(-1, *shape)
            dtype = x.dtype.to_complex() if result.is_complex() else x.dtype.to_real()
            return result.to(x.device, dtype)

        is_real = np.dtype(self.wrapped.dtype).kind != "c" and getattr(
            self.wrapped, "clinear", True
        )
        return on_parts(rows, x) if is_real else rows(x)

    def __repr__(self) -> str:
        return f"{type(self.wrapped).__name__}({self.in_shape} -> {self.out_shape})"


def as_operator(
    source: Any, in_shape: Shape | None = None, out_shape: Shape | None = None
) -> Operator:
    """A PyLops or SciPy operator, or a dense or sparse matrix, as one of ours.

    Parameters
    ----------
    source
        Our own operators pass through.
    in_shape, out_shape
        Shapes for the flat vectors of `source`, so that priors such as `TV` see a picture. They
        default to a PyLops operator's ``dims`` and ``dimsd``, also where their size does not fit.

    Examples
    --------
    >>> ik.as_operator(np.ones((1, 4)), in_shape=(2, 2)) @ np.eye(2)
    array([2.])
    """
    if isinstance(source, Operator):
        return source
    if scipy.sparse.issparse(source):
        source = aslinearoperator(source)
    if not hasattr(source, "matvec"):
        from invkit.operators.matrix import Matrix

        rows, columns = Matrix.checked(source).value.shape
        return Matrix(source, _fitting(in_shape, (columns,)), _fitting(out_shape, (rows,)))
    rows, columns = source.shape
    return Foreign(
        source,
        _fitting(in_shape, getattr(source, "dims", (columns,))),
        _fitting(out_shape, getattr(source, "dimsd", (rows,))),
    )


def _fitting(wanted: Shape | None, own: Shape) -> Shape:
    return own if wanted is None or math.prod(to_shape(wanted)) != math.prod(own) else wanted


def _flat(operator: Operator, x: np.ndarray) -> np.ndarray:
    return (operator @ x.reshape(operator.in_shape)).ravel()


def to_scipy(operator: Operator, dtype: Any) -> LinearOperator:
    """`operator` on flat vectors; `dtype` defaults to float64, or complex128 if need be."""

    return LinearOperator(
        (math.prod(operator.out_shape), math.prod(operator.in_shape)),
        partial(_flat, operator),
        partial(_flat, operator.H),
        dtype=dtype or (operator @ np.zeros(operator.in_shape)).dtype,
    )


def to_pylops(operator: Operator, dtype: Any) -> Any:
    """`operator` as a PyLops operator with ``dims`` and ``dimsd`` set."""
    import pylops

    flat = to_scipy(operator, dtype)
    exported = pylops.FunctionOperator(flat.matvec, flat.rmatvec, *flat.shape, dtype=flat.dtype)
    exported.dims, exported.dimsd = operator.in_shape, operator.out_shape
    exported.forceflat = True  # Flat in, flat out, as their solvers expect.
    return exported
