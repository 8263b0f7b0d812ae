"""Operators that only scale the coefficients of some basis."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from invkit.arrays import Shape, to_tensor, widen
from invkit.checks import require_finite
from invkit.constant import Constant
from invkit.operators.base import Operator
from invkit.operators.bases import Basis, FourierBasis


class Diagonal(Operator):
    """Multiplication by `eigenvalues` in `basis`.

    A single eigenvalue makes a multiple of the identity, which belongs to every basis.
    """

    keeps_pictures = True

    def __init__(self, basis: Basis, eigenvalues: Tensor, channel_axis: int | None = None) -> None:
        super().__init__(basis.shape, basis.shape, channel_axis)
        self.is_scalar = eigenvalues.ndim == 0
        self.basis = Basis(basis.shape) if self.is_scalar else basis
        self.eigenvalues = Constant(eigenvalues)
        self._relatives: dict[str, Diagonal] = {}
        if self.is_scalar and not eigenvalues.requires_grad and eigenvalues != 0:
            self.row_gain = float(eigenvalues.abs()) ** 2
        if self.basis == Basis(basis.shape[:1]):
            self.bandwidth = 0

    @staticmethod
    def scalar(shape: Shape, factor: complex | Tensor) -> Diagonal:
        """`factor` times the identity."""
        value = to_tensor(factor, "the factor")
        value = value if value.requires_grad else widen(value).clone()
        require_finite(value, "the factor")
        return Diagonal(Basis(shape), value)

    @property
    def largest(self) -> float:
        """The greatest magnitude among the eigenvalues."""
        return float(self.eigenvalues.value.detach().abs().max())

    def norm(self) -> float:
        return self.largest

    @property
    def mean_gain(self) -> float:
        return self.largest if self.is_scalar else super().mean_gain

    def apply(self, x: Tensor) -> Tensor:
        return self.basis.multiply(x, self.eigenvalues.like(x))

    def adjoint(self, y: Tensor, /) -> Tensor:
        return self.basis.multiply(y, self.conjugated().eigenvalues.like(y))

    def diagonalised(self) -> Diagonal:
        return self

    def conjugated(self) -> Diagonal:
        """The adjoint."""
        return (
            self._derived("conjugated", torch.conj) if self.eigenvalues.value.is_complex() else self
        )

    def squared(self) -> Diagonal:
        """The Gram operator."""
        return self._derived("squared", lambda values: (values.conj() * values).real.contiguous())

    def _derived(self, name: str, derive: Callable[[Tensor], Tensor]) -> Diagonal:
        if name not in self._relatives or self.eigenvalues.value.requires_grad:
            self._relatives[name] = Diagonal(self.basis, derive(self.eigenvalues.value))
        return self._relatives[name]

    def times(self, other: Diagonal) -> Diagonal | None:
        """The product, if the two share a basis."""
        return self._merge(other, torch.mul)

    def plus(self, other: Diagonal) -> Diagonal | None:
        """The sum, if the two share a basis."""
        return self._merge(other, torch.add)

    def _merge(self, other: Diagonal, merge: Callable[[Tensor, Tensor], Tensor]) -> Diagonal | None:
        if not (self.is_scalar or other.is_scalar or self.basis == other.basis):
            return None
        basis = other.basis if self.is_scalar and not other.is_scalar else self.basis
        mine, theirs = self.eigenvalues.value, other.eigenvalues.value
        # Half a spectrum describes real filters only, and a complex multiple of one is not real.
        if isinstance(basis, FourierBasis) and any(
            values.is_complex() and values.ndim == 0 for values in (mine, theirs)
        ):
            return None
        device = theirs.device if mine.is_cpu else mine.device
        return Diagonal(basis, merge(mine.to(device), theirs.to(device)))
