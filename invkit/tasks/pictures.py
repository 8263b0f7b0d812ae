"""What the axes of a picture, or of a lazy stack of them, mean."""

from collections.abc import Callable
from typing import Any, NamedTuple

from invkit.arrays import Array, Shape, to_tensor
from invkit.checks import require_finite
from invkit.solvers import Solution
from invkit.solvers.blockwise import result_like, solve_blocks


class Layout(NamedTuple):
    """The shape of a picture, and its colour axis if it has one."""

    shape: Shape
    channel_axis: int | None


def frame_shape(frames: Array, rank: int = 2) -> Shape:
    """The shape of one picture in a stack, whose last axis is colour if it is at most 4 long."""
    return frames.shape[-rank - (frames.ndim > rank and frames.shape[-1] <= 4) :]


def each_frame(
    task: Callable[..., Solution], frames: Array, given: Shape, result: Shape, **options: Any
) -> Solution:
    """`task` for each picture of a Dask array, lazily, from the shape `given` to `result`."""
    return solve_blocks(
        task, frames, len(given), result_like(result, frames), options, one_by_one=True
    )


def picture_layout(picture: Array, name: str, rank: int = 2) -> Layout:
    """The layout of a finite picture with `rank` sides, which one to four colours may follow."""
    values = to_tensor(picture, name)
    shape = tuple(values.shape)
    has_colours = len(shape) == rank + 1 == len(frame_shape(values, rank))
    if 0 in shape or not (has_colours or len(shape) == rank):
        sides = {1: "N", 2: "H, W", 3: "D, H, W"}[rank]
        raise ValueError(f"{name} has shape {shape}, but must be ({sides}) or ({sides}, 3)")
    require_finite(values, name, "fill it in, or leave it out with Mask in a call to solve")
    return Layout(shape, -1 if has_colours else None)
