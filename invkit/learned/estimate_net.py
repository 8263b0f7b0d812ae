"""A U-Net for the unknowns of any operator: signals, pictures or volumes, real or complex."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from invkit.arrays import per_item, rms
from invkit.learned.precision import fast_precision
from invkit.learned.unet import UNet
from invkit.operators import Operator
from invkit.operators.pixelwise import as_planes
from invkit.solvers.problem import Problem

Layout = dict[str, Any]


def layout_of(operator: Operator) -> Layout:
    """What a network must know of the operator's input, as JSON."""
    axis, rank = operator.channel_axis, len(operator.spatial_axes)
    if rank > 3:
        raise ValueError(f"networks take up to 3 sides besides colour, but {operator!r} has {rank}")
    back = operator.adjoint(operator.apply(torch.zeros(1, *operator.in_shape)))
    channels = 1 if axis is None else operator.in_shape[axis]
    return {
        "rank": rank,
        "channel_axis": axis,
        "channels": channels,
        "is_complex": back.is_complex(),
    }


def real_channels(layout: Layout) -> int:
    """The channels of `to_planes`."""
    return layout["channels"] * (1 + layout["is_complex"])


def to_planes(x: Tensor, layout: Layout) -> Tensor:
    """A batch of unknowns as real (N, C, *sides)."""
    planes = as_planes(x, layout["channel_axis"])
    return torch.cat([planes.real, planes.imag], dim=1) if layout["is_complex"] else planes


def from_planes(planes: Tensor, layout: Layout) -> Tensor:
    """Undo `to_planes`."""
    planes = torch.complex(*planes.chunk(2, dim=1)) if layout["is_complex"] else planes
    axis = layout["channel_axis"]
    return planes[:, 0] if axis is None else planes.movedim(1, axis)


def require_layout(layout: Layout, problem: Problem) -> None:
    """Refuse unknowns of another kind than a network was made for."""
    found = layout_of(problem.operator) | {"is_complex": problem.guess.is_complex()}
    if found != layout:
        raise ValueError(f"the network is for unknowns with {layout}, but these have {found}")


class EstimateNet(nn.Module):
    """From `inputs` arrays in the unknown's shape and units to one more; untrained, to zero."""

    def __init__(self, layout: Layout, inputs: int, width: int) -> None:
        super().__init__()
        self.layout, channels = layout, real_channels(layout)
        widths = width, width * 3 // 2, width * 2
        self.unet = UNet(inputs * channels, channels, widths, (1, 1, 2), (1, 1), layout["rank"])

    def forward(self, arrays: Sequence[Tensor], guess: Tensor) -> Tensor:
        """The size of `guess` sets the units, so that the result scales with the data."""
        scale = per_item(rms(guess.detach()).clamp(min=1e-30), guess)
        planes = torch.cat([to_planes(array / scale, self.layout) for array in arrays], dim=1)
        with fast_precision(planes.device, planes.dtype == torch.float32):
            return 0.1 * scale * from_planes(self.unet(planes), self.layout)
