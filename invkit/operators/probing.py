"""What can be learned about an operator just by applying it."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor

from invkit.arrays import dot, norm, white_noise
from invkit.constant import Constant
from invkit.operators.base import Operator

_DENSE_LIMIT = 128
_LANCZOS_TOLERANCE = 5e-3


def dense_matrix(operator: Operator, like: Tensor) -> Tensor:
    """The matrix of `operator` on flattened arrays, found with inputs of the type of `like`."""
    size = math.prod(operator.in_shape)
    columns = torch.eye(size, dtype=like.dtype, device=like.device)
    return operator.apply(columns.reshape(size, *operator.in_shape)).flatten(1).T


def largest_gram_eigenvalue(operator: Operator, roughly: bool = False) -> float:
    """The squared norm, never underestimated by more than rounding; `roughly`, up to 5% over."""
    tolerance = _LANCZOS_TOLERANCE * (10 if roughly else 1)

    def gram(x: Tensor) -> Tensor:
        return operator.adjoint(operator.apply(x.reshape(-1, *operator.in_shape))).flatten(1)

    size = math.prod(operator.in_shape)
    start = gram(
        white_noise((1, size), torch.zeros((), dtype=torch.float32 if roughly else torch.float64))
    )
    if not start.any():
        return 0.0
    if size <= _DENSE_LIMIT:
        return float(torch.linalg.eigvalsh(gram(torch.eye(size, dtype=torch.float64)))[-1])
    # ARPACK's test is absolute for eigenvalues far below one.
    scale = float(norm(start)) / math.sqrt(size)
    flat = LinearOperator(
        (size, size),
        lambda x: gram(torch.tensor(x)).numpy(force=True) / scale,
        dtype=start.numpy(force=True).dtype,
    )
    v0 = start[0].numpy(force=True) / scale
    (value,) = eigsh(
        flat, 1, v0=v0, ncv=10 if roughly else None, tol=tolerance, return_eigenvectors=False
    )
    # Lanczos approaches from below, to within its tolerance.
    return float(np.real(value)) * scale * (1 + tolerance)


class _Pinned(Operator):
    """An operator that works in one precision and place only, made to serve any."""

    def __init__(self, operator: Operator, like: Tensor) -> None:
        super().__init__(operator.in_shape, operator.out_shape, operator.channel_axis)
        self.operator, self.like = operator, like.new_empty(0)

    def apply(self, x: Tensor) -> Tensor:
        return self._through(self.operator.apply, x)

    def adjoint(self, y: Tensor) -> Tensor:
        return self._through(self.operator.adjoint, y)

    def _through(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        return Constant(function(Constant(x).like(self.like))).like(x)


def made_safe(operator: Operator, like: Tensor) -> Operator:
    """A user's operator with its adjoint tested, and able to take the probes that solvers use."""
    if operator.is_vetted:
        return operator
    require_adjoint(operator, like)
    try:
        for dtype in torch.float32, torch.float64:
            operator.apply(torch.zeros(1, *operator.in_shape, dtype=dtype))
    except RuntimeError:
        return _Pinned(operator, like)
    return operator


@torch.no_grad()
def require_adjoint(operator: Operator, like: Tensor, tolerance: float = 1e-2) -> None:
    """Refuse an operator that fails ``<A x, y> == <x, A.H y>`` on random arrays."""
    x = white_noise((2, *operator.in_shape), like, seed=1)
    image = operator @ x
    y = white_noise(tuple(image.shape), image, seed=2)
    forward, backward = dot(image, y), dot(x, operator.H @ y)
    usual_size = norm(image) * norm(y) / math.sqrt(y[0].numel())
    if not ((forward - backward).abs() <= tolerance * usual_size).all():
        raise ValueError(
            f"the adjoint of {operator!r} is wrong: <A x, y> = {forward[0]:.6g} but <x, A.H y> = "
            f"{backward[0]:.6g}; adjoint must be the conjugate transpose of a linear apply"
        )
