"""What the axes of a picture mean."""

from typing import NamedTuple

from invkit.arrays import Array, Shape, require_finite, to_tensor


class Layout(NamedTuple):
    """The shape of a picture, and its colour axis if it has one."""

    shape: Shape
    channel_axis: int | None


def picture_layout(picture: Array, name: str, rank: int = 2) -> Layout:
    """The layout of a finite picture with `rank` sides, which one to four colours may follow."""
    values = to_tensor(picture, name)
    shape = tuple(values.shape)
    has_colours = len(shape) == rank + 1 and shape[-1] <= 4
    if 0 in shape or not (has_colours or len(shape) == rank):
        sides = {1: "N", 2: "H, W", 3: "D, H, W"}[rank]
        raise ValueError(f"{name} has shape {shape}, but must be ({sides}) or ({sides}, 3)")
    require_finite(values, name, "fill it in, or leave it out with Mask in a call to solve")
    return Layout(shape, -1 if has_colours else None)
