"""The learned regulariser ``|max(θ u, 0)|² / 2``, where θ is a bank of filters."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from invkit.arrays import dot
from invkit.functions import Domain, Function, Prior, Term
from invkit.learned.estimate_net import Layout, from_planes, real_channels, to_planes
from invkit.operators import Operator

_TAPS = 5


class Regulariser(nn.Module):
    """`count` filters, for unknowns of a `layout`."""

    def __init__(self, layout: Layout, count: int) -> None:
        super().__init__()
        taps = torch.randn(count, real_channels(layout), *[_TAPS] * layout["rank"])
        # Blind to the mean at first, which the data knows best.
        taps = taps - taps.mean(tuple(range(2, taps.ndim)), keepdim=True)
        self.layout, self.filters = layout, nn.Parameter(0.1 * taps / math.sqrt(taps.numel()))
        self.strength = nn.Parameter(torch.zeros(1))

    def prior(self, gain: float) -> Prior:
        """The prior that goes with the squared loss of an operator of that rough norm."""
        return _Energy(self, gain)


@dataclass(frozen=True)
class _Energy(Prior):
    model: Regulariser
    gain: float

    def terms(self, domain: Domain) -> list[Term]:
        filters = self.model.filters * (self.gain * self.model.strength.exp())
        return [Term.of(_PositiveSquares(), _Filters(domain, filters, self.model.layout))]


class _PositiveSquares(Function):
    curvature = 1.0
    degree = 2
    is_separable = True

    def value(self, z: Tensor) -> Tensor:
        return dot(z.relu(), z) / 2

    def gradient(self, z: Tensor) -> Tensor:
        return z.relu()

    def prox(self, v: Tensor, step: Tensor) -> Tensor:
        return v - v.relu() * (step / (1 + step))


class _Filters(Operator):
    """Correlation with each filter, wherever that fits whole."""

    def __init__(self, domain: Domain, filters: Tensor, layout: Layout) -> None:
        super().__init__(domain.shape, domain.shape, domain.channel_axis)
        sides = [self.in_shape[axis] for axis in self.spatial_axes]
        if len(sides) != layout["rank"] or min(sides) < _TAPS:
            raise ValueError(
                f"the regulariser needs {layout['rank']} sides of at least {_TAPS}; found {sides}"
            )
        self.out_shape = (len(filters), *(side - _TAPS + 1 for side in sides))
        self.filters, self.layout = filters, layout

    def apply(self, x: Tensor) -> Tensor:
        planes = to_planes(x, self.layout)
        return getattr(F, f"conv{self.layout['rank']}d")(planes, self.filters.to(planes))

    def adjoint(self, y: Tensor) -> Tensor:
        transposed = getattr(F, f"conv_transpose{self.layout['rank']}d")
        return from_planes(transposed(y, self.filters.to(y)), self.layout)
