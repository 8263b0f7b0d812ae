"""The operator: what a new one must define, and what it gets in return."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from invkit.arrays import Array, in_kind_of, norm, split_batch, to_shape, to_tensor, white_noise
from invkit.constant import Constant

if TYPE_CHECKING:
    from invkit.operators.bases import Basis
    from invkit.operators.diagonal import Diagonal


class Operator:
    """An immutable linear map from arrays of `in_shape` to arrays of `out_shape`.

    A subclass passes its shapes to ``__init__`` and defines `apply` and `adjoint`. All else is
    optional: the attributes below tell solvers of structure that they can use.

    Attributes
    ----------
    channel_axis
        The colour axis of the input, counted from the end, or None.
    wraps
        Whether the input is taken to be periodic.
    keeps_pictures
        Whether the output is a picture too, so that its neighbouring entries are alike.
    has_views
        Whether the output's first axis counts views, each of which the others could predict.
    row_gain
        c, if ``A @ A.H`` is c times the identity on the measured entries.
    bandwidth
        For a map of vectors, the greatest distance between two entries that share an output.
    measured
        Which outputs depend on the input at all, if not every one does.
    banded_inverse
        The inverse, if that has a bandwidth and the operator itself has none.
    pixel_matrix
        The matrix, if the operator applies the same one to the last axis at every pixel.
    aliasing
        Two bases, if ``A @ D @ A.H`` is diagonal in the second for any D diagonal in the first.

    Examples
    --------
    >>> class Reverse(Operator):
    ...     def apply(self, x):
    ...         return x.flip(-1)
    ...     adjoint = apply
    >>> 2 * Reverse((3,), (3,)) @ np.array([1.0, 2.0, 3.0])
    array([6., 4., 2.])
    """

    channel_axis: int | None = None
    wraps = False
    keeps_pictures = False
    has_views = False
    row_gain: float | None = None
    bandwidth: int | None = None
    measured: Tensor | None = None
    banded_inverse: Operator | None = None
    pixel_matrix: Constant | None = None
    aliasing: tuple[Basis, Basis] | None = None
    __array_ufunc__ = None  # NumPy scalars then leave ``c * A`` to us.

    def __init__(
        self,
        in_shape: int | Iterable[int],
        out_shape: int | Iterable[int],
        channel_axis: int | None = None,
    ) -> None:
        self.in_shape = to_shape(in_shape)
        self.out_shape = to_shape(out_shape)
        if channel_axis is not None:
            rank = len(self.in_shape)
            if rank < 2 or channel_axis not in range(-rank, rank):
                raise ValueError(
                    f"channel_axis={channel_axis} does not fit the shape {self.in_shape}; "
                    "give the whole shape, colour axis included"
                )
            self.channel_axis = channel_axis % rank - rank

    def apply(self, x: Tensor, /) -> Tensor:
        """Map a tensor of shape (batch, *in_shape) to one of (batch, *out_shape)."""
        raise NotImplementedError(f"{type(self).__name__} must define apply")

    def adjoint(self, y: Tensor, /) -> Tensor:
        """Map a tensor of shape (batch, *out_shape) back by the conjugate transpose."""
        raise NotImplementedError(f"{type(self).__name__} must define adjoint")

    @property
    def spatial_axes(self) -> tuple[int, ...]:
        """The input's axes other than colour, counted from the end."""
        return tuple(a for a in range(-len(self.in_shape), 0) if a != self.channel_axis)

    @property
    def H(self) -> Operator:
        """The adjoint."""
        return algebra.Adjoint(self)

    @property
    def product_parts(self) -> Sequence[Operator]:
        """The operators of which this is the product, the first applied last."""
        return (self,)

    @property
    def is_vetted(self) -> bool:
        """Whether the adjoint is the package's own, and so needs no test before a solve."""
        return type(self).__module__.startswith("invkit.")

    def diagonalised(self) -> Diagonal | None:
        """The same map as factors in a basis, if one is known."""
        return None

    def as_filter(self) -> tuple[Operator, Diagonal] | None:
        """The same map as ``outer @ diagonal``, if it begins with a filter in some basis."""
        own = self.diagonalised()
        return (pixelwise.Identity(self.out_shape), own) if own else None

    def gram(self) -> Operator:
        """``A.H @ A`` in the simplest form known: `Diagonal`, `Banded`, or a plain product."""
        if own := self.diagonalised():
            return own.squared()
        product = algebra.Product([self.H, self])
        return product if self.bandwidth is None else banded.Banded(product, self.bandwidth)

    def row_gram(self) -> Diagonal | None:
        """``A @ A.H``, for an operator with `aliasing`."""
        return None

    def weighted_gram(self, weights: Diagonal) -> Diagonal | None:
        """``A.H @ weights @ A``, if that is known to be diagonal in some basis."""
        if own := self.diagonalised():
            return own.squared().times(weights)
        if weights.is_scalar and (gram := self.gram().diagonalised()):
            return gram.times(weights)
        return None

    def gram_bounds(self) -> list[Diagonal]:
        """Diagonal operators, one a basis, each of which is at least ``A.H @ A``."""
        gram = self.gram().diagonalised()
        return [gram] if gram else []

    def norm(self) -> float:
        """The largest singular value: exact given structure, else at most 0.3% above it."""
        key = self.mean_gain if self.is_learned else None
        if vars(self).get("_norm", (0.0,))[:1] != (key,):
            with torch.no_grad():
                gram = self.gram().diagonalised()
                squared = gram.largest if gram else probing.largest_gram_eigenvalue(self)
            self._norm = key, math.sqrt(squared)
        return self._norm[1]

    @property
    def rough_norm(self) -> float:
        """Roughly the norm, found without iterating where possible: a scale, not a bound."""
        return self.norm()

    @property
    def mean_gain(self) -> float:
        """The factor by which white noise in x is stretched."""
        if "_mean_gain" not in vars(self) or self.is_learned:
            probe = white_noise((1, *self.in_shape), torch.zeros(()))
            self._mean_gain = float(norm(self.apply(probe).detach()) / norm(probe))
        return self._mean_gain

    @cached_property
    def is_learned(self) -> bool:
        """Whether it holds a tensor that an optimiser may change, so that nothing stays known."""
        with torch.enable_grad():
            return self.apply(torch.zeros(1, *self.in_shape)).requires_grad

    def rough_inverse(self, y: Tensor) -> Tensor | None:
        """A cheap estimate of x from the data, for solvers to start at, if one is known."""
        if self.row_gain is None:
            return None
        return self.adjoint(y) if self.row_gain == 1 else self.adjoint(y) / self.row_gain

    def noise_view(self, y: Tensor) -> Tensor | None:
        """The data as (batch, pieces, *sides) of smooth signals plus the noise, if it is such."""
        return None

    def shadow_noise(self, level: Tensor, y: Tensor) -> tuple[Tensor, Tensor] | None:
        """For rays, the noise in the deepest shadow (`level` if about that), and its depth."""
        return None

    def to_scipy(self, dtype: Any = None) -> Any:
        """A SciPy operator on flattened arrays."""
        return foreign.to_scipy(self, dtype)

    def to_pylops(self, dtype: Any = None) -> Any:
        """A PyLops operator with the same shapes."""
        return foreign.to_pylops(self, dtype)

    def __matmul__(self, other: Operator | Array) -> Any:
        if isinstance(other, Operator) or scipy.sparse.issparse(other) or hasattr(other, "matvec"):
            return algebra.multiply(self, foreign.as_operator(other, out_shape=self.in_shape))
        x, batch = split_batch(to_tensor(other, "x"), self.in_shape, "x")
        if not len(x):
            return in_kind_of(other, x.new_zeros(*batch, *self.out_shape))
        result = self.apply(x)
        if result.shape != (len(x), *self.out_shape):
            raise ValueError(
                f"{self!r} returned shape {tuple(result.shape)} for {tuple(x.shape)}; it must keep "
                "the leading batch axis and follow it with the shape that it declares"
            )
        # A result is never the caller's own array, which they may go on to overwrite.
        result = result.clone() if result is x else result
        return in_kind_of(other, result.reshape(*batch, *self.out_shape))

    def __rmatmul__(self, other: Any) -> Operator:
        return foreign.as_operator(other, in_shape=self.out_shape) @ self

    def __add__(self, other: Any) -> Operator:
        return algebra.add(self, foreign.as_operator(other, self.in_shape, self.out_shape))

    def __sub__(self, other: Any) -> Operator:
        return self + -foreign.as_operator(other, self.in_shape, self.out_shape)

    def __mul__(self, factor: complex | Tensor) -> Operator:
        if not (isinstance(factor, Number | Tensor | np.ndarray) and np.shape(factor) == ()):
            raise ValueError(f"* takes a number, found {type(factor).__name__}; apply with A @ x")
        return algebra.multiply(diagonal.Diagonal.scalar(self.out_shape, factor), self)

    __rmul__ = __mul__

    def __truediv__(self, divisor: complex | Tensor) -> Operator:
        return self * (1 / divisor)

    def __neg__(self) -> Operator:
        return self * -1.0

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_shape} -> {self.out_shape})"


# The algebra makes operators out of operators, so these can only be imported once the class exists.
from invkit.operators import algebra, banded, diagonal, foreign, pixelwise, probing  # noqa: E402
