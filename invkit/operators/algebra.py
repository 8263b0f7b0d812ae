"""Adjoints, products, sums and stacks, each of which keeps what structure it can."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from invkit.operators.base import Operator

if TYPE_CHECKING:
    from invkit.operators.diagonal import Diagonal


class Adjoint(Operator):
    """The conjugate transpose of `operator`."""

    def __init__(self, operator: Operator) -> None:
        keeps_shape = operator.in_shape == operator.out_shape
        channel_axis = operator.channel_axis if keeps_shape else None
        super().__init__(operator.out_shape, operator.in_shape, channel_axis)
        self.operator = operator
        self.wraps = keeps_shape and operator.wraps

    def apply(self, x: Tensor) -> Tensor:
        return self.operator.adjoint(x)

    def adjoint(self, y: Tensor) -> Tensor:
        return self.operator.apply(y)

    @property
    def H(self) -> Operator:
        return self.operator

    @property
    def is_vetted(self) -> bool:
        return self.operator.is_vetted

    def diagonalised(self) -> Diagonal | None:
        own = self.operator.diagonalised()
        return own and own.conjugated()

    def gram(self) -> Operator:
        if self.operator.row_gain and self.operator.measured is None:
            return diagonal.Diagonal.scalar(self.in_shape, self.operator.row_gain)
        return super().gram()

    def norm(self) -> float:
        return self.operator.norm()


class _Compound(Operator):
    """An operator made of `parts`, whose input is that of `first_applied`."""

    def __init__(
        self, parts: Sequence[Operator], first_applied: Sequence[Operator], out_shape: Iterable[int]
    ) -> None:
        declared = {part.channel_axis for part in first_applied} - {None}
        if len(declared) > 1:
            raise ValueError(f"the operators declare different channel axes, {declared}; use one")
        super().__init__(first_applied[0].in_shape, out_shape, next(iter(declared), None))
        self.parts = tuple(parts)

    @property
    def is_vetted(self) -> bool:
        return all(part.is_vetted for part in self.parts)


class Product(_Compound):
    """``parts[0] @ parts[1] @ ...``."""

    def __init__(self, parts: Sequence[Operator]) -> None:
        parts = [factor for part in parts for factor in part.product_parts]
        super().__init__(parts, _on_the_input(parts), parts[0].out_shape)
        # A scalar commutes with everything, so it is neither the first factor nor the last.
        inner = [part for part in parts if not getattr(part, "is_scalar", False)] or parts
        self.wraps = inner[-1].wraps
        self.keeps_pictures = all(part.keeps_pictures for part in parts)
        # Behind a transform, not even a Mask gives data that looks like a picture.
        self._shows = inner[0] if all(part.keeps_pictures for part in inner[1:]) else None
        self.measured = inner[0].measured
        gains = [part.row_gain for part in parts if part is inner[0] or part.measured is None]
        if len(gains) == len(parts) and None not in gains:
            self.row_gain = math.prod(gain for gain in gains if gain)
        widths = [part.bandwidth for part in inner if part.bandwidth is not None]
        if len(widths) == len(inner):
            self.bandwidth = sum(widths)

    @property
    def product_parts(self) -> Sequence[Operator]:
        return self.parts

    @property
    def rough_norm(self) -> float:
        return math.prod(part.rough_norm for part in self.parts)

    def apply(self, x: Tensor) -> Tensor:
        return reduce(lambda x, part: part.apply(x), reversed(self.parts), x)

    def adjoint(self, y: Tensor) -> Tensor:
        return reduce(lambda y, part: part.adjoint(y), self.parts, y)

    def diagonalised(self) -> Diagonal | None:
        product = self.parts[0].diagonalised()
        for part in self.parts[1:]:
            product = product and (own := part.diagonalised()) and product.times(own)
        return product

    def as_filter(self) -> tuple[Operator, Diagonal] | None:
        *later, first = self.parts
        found = first.as_filter()
        return found and (Product([*later, found[0]]), found[1])

    def weighted_gram(self, weights: Diagonal) -> Diagonal | None:
        gram: Diagonal | None = weights
        for part in self.parts:
            gram = gram and part.weighted_gram(gram)
        return gram

    def gram(self) -> Operator:
        return self.weighted_gram(diagonal.Diagonal.scalar(self.out_shape, 1.0)) or super().gram()

    def gram_bounds(self) -> list[Diagonal]:
        if exact := super().gram_bounds():
            return exact
        *later, first = self.parts
        bounds = first.gram_bounds()
        return [(bound * Product(later).norm() ** 2).diagonalised() or bound for bound in bounds]

    def rough_inverse(self, y: Tensor) -> Tensor | None:
        if self.row_gain and not self.keeps_pictures:
            return super().rough_inverse(y)
        for part in self.parts:
            if (estimate := part.rough_inverse(y)) is None:
                return None
            y = estimate
        return y

    def noise_view(self, y: Tensor) -> Tensor | None:
        return self._shows.noise_view(y) if self._shows else None

    def shadow_noise(self, level: Tensor, y: Tensor) -> tuple[Tensor, Tensor] | None:
        return self._shows.shadow_noise(level, y) if self._shows else None

    def __repr__(self) -> str:
        return " @ ".join(map(repr, self.parts))


def _on_the_input(parts: Sequence[Operator]) -> list[Operator]:
    """The first factor applied that names a colour axis while the shape is still the input's."""
    for part in reversed(parts):
        if part.in_shape != parts[-1].in_shape:
            break
        if part.channel_axis is not None:
            return [parts[-1], part]
    return [parts[-1]]


class Sum(_Compound):
    """``parts[0] + parts[1] + ...``."""

    def __init__(self, parts: Sequence[Operator]) -> None:
        super().__init__(parts, parts, parts[0].out_shape)
        self.wraps = all(part.wraps for part in parts)

    def apply(self, x: Tensor) -> Tensor:
        return reduce(torch.add, (part.apply(x) for part in self.parts))

    def adjoint(self, y: Tensor) -> Tensor:
        return reduce(torch.add, (part.adjoint(y) for part in self.parts))

    def diagonalised(self) -> Diagonal | None:
        return add_diagonals(part.diagonalised() for part in self.parts)


class Stack(_Compound):
    """The outputs of `parts` along a new first axis or, if unequal, flattened and joined."""

    def __init__(self, parts: Sequence[Operator]) -> None:
        self.sizes = [math.prod(part.out_shape) for part in parts]
        equal = all(part.out_shape == parts[0].out_shape for part in parts)
        super().__init__(
            parts, parts, (len(parts), *parts[0].out_shape) if equal else [sum(self.sizes)]
        )
        self.wraps = all(part.wraps for part in parts)
        self.measured = joined_measured(parts, self.out_shape)

    def apply(self, x: Tensor) -> Tensor:
        joined = torch.cat([part.apply(x).flatten(1) for part in self.parts], dim=1)
        return joined.reshape(-1, *self.out_shape)

    def adjoint(self, y: Tensor) -> Tensor:
        return reduce(torch.add, (part.adjoint(piece) for part, piece in self._pieces(y)))

    def gram(self) -> Operator:
        grams = [part.gram() for part in self.parts]
        if diagonal_sum := add_diagonals(gram.diagonalised() for gram in grams):
            return diagonal_sum
        widths = [part.bandwidth for part in self.parts if part.bandwidth is not None]
        return banded.Banded(Sum(grams), max(widths)) if len(widths) == len(grams) else Sum(grams)

    @property
    def rough_norm(self) -> float:
        return math.hypot(*(part.rough_norm for part in self.parts))

    def gram_bounds(self) -> list[Diagonal]:
        bases = dict.fromkeys(bound.basis for part in self.parts for bound in part.gram_bounds())
        sums = (add_diagonals(bound_in(part, basis) for part in self.parts) for basis in bases)
        return [bound for bound in sums if bound]

    def noise_view(self, y: Tensor) -> Tensor | None:
        part, piece = next(iter(self._pieces(y)))
        return part.noise_view(piece)

    def _pieces(self, y: Tensor) -> list[tuple[Operator, Tensor]]:
        pieces = zip(self.parts, y.flatten(1).split(self.sizes, dim=1), strict=True)
        return [(part, piece.reshape(-1, *part.out_shape)) for part, piece in pieces]


def joined_measured(parts: Sequence[Operator], shape: tuple[int, ...]) -> Tensor | None:
    """`measured` for the outputs of all `parts`, one after another."""
    if all(part.measured is None for part in parts):
        return None
    masks = [torch.tensor(True) if part.measured is None else part.measured.cpu() for part in parts]
    flat = [mask.expand(part.out_shape).flatten() for mask, part in zip(masks, parts, strict=True)]
    return torch.cat(flat).reshape(shape)


def add_diagonals(parts: Iterable[Diagonal | None]) -> Diagonal | None:
    """The sum, if all the parts are diagonal in one basis."""
    return reduce(lambda total, part: total and part and total.plus(part), parts)


def bound_in(operator: Operator, basis: Any) -> Diagonal:
    """An upper bound on the Gram operator that is diagonal in `basis`, at worst a multiple of 1."""
    fitting = (b for b in operator.gram_bounds() if b.is_scalar or b.basis == basis)
    return next(fitting, None) or diagonal.Diagonal.scalar(operator.in_shape, operator.norm() ** 2)


def multiply(left: Operator, right: Operator) -> Operator:
    """``left @ right``."""
    if left.in_shape != right.out_shape:
        raise ValueError(
            f"cannot compose: {left!r} takes shape {left.in_shape}, but {right!r} gives "
            f"{right.out_shape}"
        )
    return Product([left, right])


def add(left: Operator, right: Operator) -> Operator:
    """``left + right``."""
    if (left.in_shape, left.out_shape) != (right.in_shape, right.out_shape):
        raise ValueError(f"cannot add {left!r} and {right!r}: their shapes must be equal")
    return Sum([left, right])


def stack(operators: Iterable[Any]) -> Operator:
    """One operator that takes the measurements of all `operators`.

    Equal outputs are stacked along a new first axis; unequal ones are flattened and joined.

    Examples
    --------
    >>> ik.stack([ik.Identity(3), ik.Gradient(3)]) @ [1.0, 2.0, 4.0]
    array([1., 2., 4., 1., 2., 0.])
    """
    parts = [foreign.as_operator(part) for part in operators]
    if len({part.in_shape for part in parts}) != 1:
        raise ValueError(f"stack needs operators with one input shape, found {parts}")
    return Stack(parts)


from invkit.operators import banded, diagonal, foreign  # noqa: E402
