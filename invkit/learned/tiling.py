"""Running a local network on a picture of any size in bounded memory."""

import math
from collections.abc import Callable, Iterator
from itertools import product

import torch
from torch import Tensor

from invkit import progress

_SIDE = 768
_MARGIN = 64
_ALIGNMENT = 16
_PIXELS_PER_CALL = 2**18


def in_tiles(network: Callable[[Tensor, Tensor], Tensor], images: Tensor, sigma: Tensor) -> Tensor:
    """``network(images, sigma)`` for a batch (N, C, H, W), a few pictures or one tile at a time.

    Tiles overlap by more than the network looks, and start on its grid, so there are no seams.
    """
    height, width = images.shape[-2:]
    group = max(1, _PIXELS_PER_CALL // (height * width))
    result = torch.empty_like(images)
    for first, rows, columns in product(range(0, len(images), group), _cuts(height), _cuts(width)):
        items = slice(first, first + group)
        (seen_rows, kept_rows, at_rows), (seen_columns, kept_columns, at_columns) = rows, columns
        tile = network(images[items, :, seen_rows, seen_columns], sigma[items])
        progress.tick()
        result[items, :, at_rows, at_columns] = tile[..., kept_rows, kept_columns]
    return result


def _cuts(length: int) -> Iterator[tuple[slice, slice, slice]]:
    """For each tile along one side: what it sees, the part of that to keep, and where that goes."""
    count = max(1, math.ceil((length - 2 * _MARGIN) / _SIDE))
    stride = math.ceil(length / count / _ALIGNMENT) * _ALIGNMENT
    for start in range(0, length, stride):
        lead = min(start, _MARGIN)
        stop = start + stride
        yield slice(start - lead, stop + _MARGIN), slice(lead, lead + stride), slice(start, stop)
