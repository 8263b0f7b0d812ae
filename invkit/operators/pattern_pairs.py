"""Hadamard patterns as a micromirror device shows them."""

import math

import torch
from torch import Tensor

from invkit.arrays import Array, in_kind_of, split_batch, to_tensor
from invkit.operators.base import Operator
from invkit.operators.transforms import Hadamard


class PatternPairs(Operator):
    """The light behind the positive half of each pattern, then behind its negative half.

    Mirrors are on or off, so the rows are zeros and ones, and photon counts are
    ``Poisson(photons * (pairs @ x) + dark)``.

    Examples
    --------
    >>> pairs = ik.PatternPairs(ik.Hadamard(4, count=2))
    >>> pairs @ [1.0, 2.0, 3.0, 4.0]
    array([10.,  0.,  3.,  7.])
    >>> pairs.signed([10, 0, 3, 7])
    (array([ 5., -2.]), array([1.58113883, 1.58113883]))
    """

    def __init__(self, patterns: Hadamard) -> None:
        if not isinstance(patterns, Hadamard):
            raise ValueError(f"patterns must be a Hadamard operator, found {patterns!r:.60}")
        super().__init__(patterns.in_shape, 2 * patterns.out_shape[0])
        self.patterns, self.root_size = patterns, math.sqrt(math.prod(self.in_shape))

    def apply(self, x: Tensor) -> Tensor:
        signed, light = self.root_size * self.patterns.apply(x), x.flatten(1).sum(1, keepdim=True)
        return torch.stack([light + signed, light - signed], dim=2).flatten(1) / 2

    def adjoint(self, y: Tensor) -> Tensor:
        signed = self.patterns.adjoint(self.root_size * (y[:, ::2] - y[:, 1::2]))
        return (signed + y.sum(1).view(-1, *[1] * len(self.in_shape))) / 2

    def signed(self, counts: Array) -> tuple[Array, Array]:
        """The coefficients that photon `counts` stand for, and the deviation of each.

        Dark counts cancel in the first and add to the second, so they need not be known.
        """
        values = to_tensor(counts, "counts")
        split_batch(values, self.out_shape, "counts")
        positive, negative = values[..., ::2], values[..., 1::2]
        deviations = (positive + negative).clamp(min=1).sqrt() / self.root_size
        return in_kind_of(counts, (positive - negative) / self.root_size), in_kind_of(
            counts, deviations
        )
