"""A video as one unknown."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from invkit.operators.algebra import joined_measured
from invkit.operators.base import Operator
from invkit.operators.foreign import as_operator


class PerFrame(Operator):
    """One of `operators` for each frame along a new first axis, so that a prior can join them.

    Examples
    --------
    >>> ik.PerFrame([ik.Mask([1, 0]), ik.Mask([0, 2])]) @ np.ones((2, 2))
    array([[1., 0.],
           [0., 2.]])
    """

    def __init__(self, operators: Iterable[Any]) -> None:
        self.parts = [as_operator(part) for part in operators]
        if len({(p.in_shape, p.out_shape, p.channel_axis) for p in self.parts}) != 1:
            raise ValueError(f"PerFrame needs operators of equal shapes, found {self.parts!r:.200}")
        first, count = self.parts[0], len(self.parts)
        super().__init__((count, *first.in_shape), (count, *first.out_shape), first.channel_axis)
        if len({part.row_gain for part in self.parts}) == 1:
            self.row_gain = first.row_gain
        self.measured = joined_measured(self.parts, self.out_shape)

    @property
    def is_vetted(self) -> bool:
        return all(part.is_vetted for part in self.parts)

    @property
    def rough_norm(self) -> float:
        return max(part.rough_norm for part in self.parts)

    def norm(self) -> float:
        return max(part.norm() for part in self.parts)

    def apply(self, x: Tensor) -> Tensor:
        return torch.stack([part.apply(frame) for part, frame in self._pairs(x)], dim=1)

    def adjoint(self, y: Tensor) -> Tensor:
        return torch.stack([part.adjoint(frame) for part, frame in self._pairs(y)], dim=1)

    def rough_inverse(self, y: Tensor) -> Tensor | None:
        found = [
            x for part, frame in self._pairs(y) if (x := part.rough_inverse(frame)) is not None
        ]
        return torch.stack(found, dim=1) if len(found) == len(self.parts) else None

    def noise_view(self, y: Tensor) -> Tensor | None:
        found = [v for part, frame in self._pairs(y) if (v := part.noise_view(frame)) is not None]
        return torch.cat(found, dim=1) if len(found) == len(self.parts) else None

    def _pairs(self, frames: Tensor) -> Iterable[tuple[Operator, Tensor]]:
        return zip(self.parts, frames.unbind(1), strict=True)
