"""Finite differences."""

import math
from collections.abc import Iterable
from functools import lru_cache, reduce

import torch
from torch import Tensor
from torch.nn.functional import pad

from invkit.checks import require_choice
from invkit.kernels.bridge import linear_map
from invkit.operators.base import Operator
from invkit.operators.bases import FourierBasis, PaddedFourierBasis
from invkit.operators.cosine_basis import CosineBasis
from invkit.operators.diagonal import Diagonal


class Gradient(Operator):
    """Forward differences along each axis but colour, stacked along a new first axis.

    Parameters
    ----------
    boundary
        "reflect" makes the last difference zero; "periodic" takes it to the first pixel.
    axes
        Those of `shape` to take differences along, if not all but colour.

    Examples
    --------
    >>> ik.Gradient(4) @ [0.0, 1.0, 4.0, 9.0]
    array([[1., 3., 5., 0.]])
    """

    def __init__(
        self,
        shape: int | Iterable[int],
        channel_axis: int | None = None,
        boundary: str = "reflect",
        axes: Iterable[int] | None = None,
    ) -> None:
        require_choice(boundary, ("reflect", "periodic"), "boundary")
        super().__init__(shape, shape, channel_axis)
        rank = len(self.in_shape)
        given = self.spatial_axes if axes is None else tuple(axes)
        self.axes = tuple(a for a in self.spatial_axes if a in given or a + rank in given)
        if not given or len(self.axes) != len(given):
            raise ValueError(
                f"axes={given} must be distinct axes of {self.in_shape}, and not colour"
            )
        self.out_shape = (len(self.axes), *self.in_shape)
        self.periodic = boundary == "periodic"
        if len(self.in_shape) == 1 and not self.periodic:
            self.bandwidth = 1

    def apply(self, x: Tensor) -> Tensor:
        return linear_map(x, self._differences, self._pull_back)

    def adjoint(self, y: Tensor) -> Tensor:
        return linear_map(y, self._pull_back, self._differences)

    def _differences(self, x: Tensor) -> Tensor:
        y = x.new_empty(len(x), *self.out_shape)
        for axis, out in zip(self.axes, y.unbind(1), strict=True):
            out, line = out.movedim(axis, 0), x.movedim(axis, 0)
            torch.sub(line[1:], line[:-1], out=out[:-1])
            out[-1] = line[0] - line[-1] if self.periodic else 0
        return y

    def _pull_back(self, y: Tensor) -> Tensor:
        x = y.new_zeros(len(y), *self.in_shape)
        for axis, part in zip(self.axes, y.unbind(1), strict=True):
            out, line = x.movedim(axis, 0), part.movedim(axis, 0)
            out[1:].add_(line[:-1])
            out[:-1].sub_(line[:-1])
            if self.periodic:
                out[0].add_(line[-1])
                out[-1].sub_(line[-1])
        return x

    def gram(self) -> Operator:
        return self.gram_bounds()[0]

    def norm(self) -> float:
        sides = (self.in_shape[axis] for axis in self.axes)
        fastest = (n // 2 / n if self.periodic else (n - 1) / (2 * n) for n in sides)
        return 2 * math.hypot(*(math.sin(math.pi * frequency) for frequency in fastest))

    def gram_bounds(self) -> list[Diagonal]:
        # The periodic differences include all the reflecting ones.
        kinds: list[type[CosineBasis | FourierBasis]]
        kinds = [FourierBasis] if self.periodic else [CosineBasis, FourierBasis]
        if not (self.periodic or FourierBasis(self.in_shape, self.spatial_axes).is_quick):
            kinds.append(PaddedFourierBasis)
        return [_laplacian(kind(self.in_shape, self.spatial_axes), self.axes) for kind in kinds]


@lru_cache(maxsize=3)
def _laplacian(basis: CosineBasis | FourierBasis, axes: tuple[int, ...]) -> Diagonal:
    waves = ((2 * torch.sin(basis.angles(axis) / 2)).square() for axis in axes)
    return Diagonal(basis, reduce(torch.add, waves))


class Difference(Operator):
    """The n - 1 differences of a vector."""

    bandwidth = 1

    def __init__(self, size: int) -> None:
        super().__init__(size, size - 1)

    def apply(self, x: Tensor) -> Tensor:
        return x.diff()

    def adjoint(self, y: Tensor) -> Tensor:
        return -pad(y, (1, 1)).diff()

    @property
    def rough_norm(self) -> float:
        return 2.0


class SecondDifference(Operator):
    """The n - 2 second differences of a vector, all zero for a straight line."""

    bandwidth = 2

    def __init__(self, size: int) -> None:
        super().__init__(size, size - 2)

    def apply(self, x: Tensor) -> Tensor:
        return x.diff(2)

    def adjoint(self, y: Tensor) -> Tensor:
        return pad(y, (2, 2)).diff(2)

    @property
    def rough_norm(self) -> float:
        return 4.0

    def gram_bounds(self) -> list[Diagonal]:
        return [bound.squared() for bound in Gradient(self.in_shape).gram_bounds()]
