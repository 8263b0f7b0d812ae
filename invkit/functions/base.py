"""Functions, the priors made of them, and the terms that solvers see."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from invkit.arrays import Array, Shape, norm, per_item, to_tensor
from invkit.batches import Batched
from invkit.checks import require_non_negative
from invkit.constant import Constant
from invkit.operators import Identity, Operator, as_operator


class Domain(NamedTuple):
    """What a prior needs to know of the unknown."""

    shape: Shape
    channel_axis: int | None = None
    wraps: bool = False

    @classmethod
    def of(cls, operator: Operator) -> Domain:
        """That of the operator's input."""
        return cls(operator.in_shape, operator.channel_axis, operator.wraps)

    def identity(self) -> Identity:
        """The identity on such arrays."""
        return Identity(self.shape, self.channel_axis)


@dataclass(frozen=True)
class Term(Batched):
    """``weight * function(operator @ x)``.

    The weight is a float64 tensor, with one entry for all items or one for each. It is NaN while
    it remains to be chosen.
    """

    function: Function
    operator: Operator
    weight: Tensor
    per_item = ("function", "weight")

    @classmethod
    def of(cls, function: Function, operator: Operator, weight: Array | None = 1.0) -> Term:
        """A term from a user's weight, where None leaves the choice to `solve`."""
        number = to_tensor(math.nan if weight is None else weight, "weight")
        return cls(function, operator, number.double())

    def for_batch(self, y: Tensor) -> Term:
        """The term with its weight as a vector, on the device of `y`."""
        return replace(self, weight=self.weight.reshape(-1).to(y.device))

    @property
    def is_open(self) -> bool:
        """Whether the weight remains to be chosen."""
        return bool(self.weight.isnan().any())

    @property
    def is_direct(self) -> bool:
        """Whether the function takes x itself."""
        return isinstance(self.operator, Identity)

    @property
    def has_prox(self) -> bool:
        """Whether `prox` is available: the operator's rows must be orthogonal and equally long."""
        operator = self.operator
        is_whole = operator.measured is None or self.function.is_separable
        return operator.row_gain is not None and is_whole and self.function.has_prox

    def value(self, x: Tensor) -> Tensor:
        """The value for each item, with any slight breach of a constraint forgiven."""
        return self.weight * self.function.value(self.function.project(self.operator.apply(x)))

    def gradient(self, x: Tensor) -> Tensor:
        """The gradient of a smooth term."""
        return self.pull(self.function.gradient(self.operator.apply(x)))

    def pull(self, z: Tensor) -> Tensor:
        """``weight * operator.H @ z``."""
        return self.operator.adjoint(z * per_item(self.weight, z))

    def prox(self, step: Tensor) -> Callable[[Tensor], Tensor]:
        """The map from v to the x that minimises ``step * term(x) + |x - v|² / 2``."""
        operator, gain = self.operator, self.operator.row_gain or 1.0
        steps = Constant((gain * step * self.weight).view(-1, *[1] * len(operator.out_shape)))

        def prox(v: Tensor) -> Tensor:
            z = operator.apply(v)
            moved = self.function.prox(z, steps.like(z))
            if self.is_direct:
                return moved
            return torch.add(v, operator.adjoint(moved - z), alpha=1 / gain)

        return prox


class Prior:
    """What is believed of the unknown. ``c * f``, ``f + g`` and ``f @ A`` are priors too.

    Examples
    --------
    >>> (2 * ik.L1() + ik.TV(1.0))([0.0, 1.0, 0.0, 1.0])
    7.0
    """

    __array_ufunc__ = None  # NumPy scalars then leave ``c * f`` to us.

    def terms(self, domain: Domain) -> list[Term]:
        """The summands for an unknown in `domain`."""
        raise NotImplementedError

    def __call__(self, x: Array, channel_axis: int | None = None) -> Array:
        """The value at one array: infinite outside a constraint, and at weight 1 if none is set."""
        item = to_tensor(x, "x")[None]
        value = item.new_zeros((), dtype=torch.float64)
        for term in self.terms(Domain(tuple(item.shape[1:]), channel_axis)):
            z = term.operator.apply(item)
            inside = term.function.project(z)
            slack = torch.finfo(z.dtype).eps ** 0.5 * norm(z)
            found = term.weight.nan_to_num(1).to(z.device) * term.function.value(inside)
            value = value + torch.where(norm(z - inside) <= slack, found, math.inf)[0]
        return value if isinstance(x, Tensor) else float(value.detach())

    def settled(self, weight: Array) -> Prior:
        """The same prior, with `weight` in place of one that was left to be chosen."""
        return _Settled(self, weight)

    def __add__(self, other: Any) -> Prior:
        return _Sum(self, as_prior(other))

    def __radd__(self, other: Any) -> Prior:
        return self if isinstance(other, int) and other == 0 else _Sum(as_prior(other), self)

    def __mul__(self, factor: Array) -> Prior:
        require_non_negative(factor, "the factor of a prior")
        return _Scaled(self, factor)

    __rmul__ = __mul__

    def __matmul__(self, operator: Any) -> Prior:
        return _Composed(self, operator)


class Function(Prior, Batched):
    """A function of each item of a batch, known through its value and its prox.

    A subclass that defines those two is a prior of weight 1, ready for `solve`.

    Attributes
    ----------
    curvature
        For a smooth function, a bound on its second derivative; it then defines `gradient`.
    degree
        k, if the function grows as the k-th power of its argument; 0 for a constraint.
    centre
        The point from which it is measured, if not zero.
    is_separable
        Whether it is a sum over entries.
    """

    curvature: float | None = None
    degree = 1
    centre: Tensor | None = None
    is_separable = False
    is_convex = True
    has_prox = True
    per_item: ClassVar[tuple[str, ...]] = ("centre",)

    def value(self, z: Tensor) -> Tensor:
        """One number for each item of `z`, which lies in the function's domain."""
        raise NotImplementedError(f"{type(self).__name__} must define value")

    def prox(self, v: Tensor, step: Tensor) -> Tensor:
        """The z that minimises ``step * f(z) + |z - v|² / 2``; `step` broadcasts against `v`."""
        raise NotImplementedError(f"{type(self).__name__} must define prox")

    def gradient(self, z: Tensor) -> Tensor:
        """The gradient, for functions with a `curvature`."""
        raise NotImplementedError(f"{type(self).__name__} must define gradient")

    def project(self, z: Tensor) -> Tensor:
        """The nearest point at which the function is finite: `z` itself, if that is everywhere."""
        return z

    def offset(self, z: Tensor) -> Tensor:
        """`z` as seen from the centre."""
        return z if self.centre is None else z - self.centre

    def moved_to(self, centre: Tensor) -> Function:
        """The same function around another centre."""
        moved = copy.copy(self)
        object.__setattr__(moved, "centre", centre)
        return moved

    def terms(self, domain: Domain) -> list[Term]:
        return [Term.of(self, domain.identity())]


@dataclass(frozen=True)
class _Sum(Prior):
    left: Prior
    right: Prior

    def terms(self, domain: Domain) -> list[Term]:
        return self.left.terms(domain) + self.right.terms(domain)


@dataclass(frozen=True)
class _Scaled(Prior):
    prior: Prior
    factor: Array

    def terms(self, domain: Domain) -> list[Term]:
        factor = to_tensor(self.factor, "the factor").double()
        terms = self.prior.terms(domain)
        return [replace(term, weight=factor * term.weight.nan_to_num(1)) for term in terms]


@dataclass(frozen=True)
class _Settled(Prior):
    prior: Prior
    weight: Array

    def terms(self, domain: Domain) -> list[Term]:
        terms = self.prior.terms(domain)
        return [Term.of(t.function, t.operator, self.weight) if t.is_open else t for t in terms]


@dataclass(frozen=True)
class _Composed(Prior):
    prior: Prior
    operator: Any

    def terms(self, domain: Domain) -> list[Term]:
        inner = as_operator(self.operator, in_shape=domain.shape)
        if inner.in_shape != domain.shape:
            raise ValueError(f"the prior is of {inner!r}, but the unknown has shape {domain.shape}")
        keeps_axes = len(inner.out_shape) == len(inner.in_shape)
        channel_axis = (inner.channel_axis or domain.channel_axis) if keeps_axes else None
        return [
            replace(term, operator=inner if term.is_direct else term.operator @ inner)
            for term in self.prior.terms(Domain(inner.out_shape, channel_axis, inner.wraps))
        ]


def as_prior(source: Any) -> Prior:
    """`source` as a prior: one of ours, or a PyProximal function."""
    if isinstance(source, Prior):
        return source
    if isinstance(source, type) or not hasattr(source, "prox"):
        raise ValueError(
            f"prior must be one such as TV() or a PyProximal function, found {source!r:.60}"
        )
    from invkit.functions.foreign import ForeignFunction

    return ForeignFunction(source)
