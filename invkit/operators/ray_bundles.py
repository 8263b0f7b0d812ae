"""Rays that cross every line of a picture, summed by Joseph's method (1982).

A bundle maps (batch, lines, length) to the sums of the values where each ray meets each line.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from invkit.constant import Constant
from invkit.kernels import rays

_CROSSINGS_PER_CHUNK = 2**24


class Bundle:
    """`count` rays through pictures of `lines` by `length`, in torch alone."""

    def __init__(self, lines: int, length: int, count: int) -> None:
        self.lines, self.length, self.count = lines, length, count

    def crossings(self, lines: Tensor) -> Tensor:
        """Where each ray meets those `lines`, in pixels, as (lines, rays) in float64."""
        raise NotImplementedError

    def project(self, x: Tensor) -> Tensor:
        """The sums, of shape (batch, rays)."""
        padded, sums = pad(x, (1, 2)), x.new_zeros(len(x), self.count)
        for lines, index, share in self._chunks(x):
            below, above = (padded[:, lines, skip:].gather(2, index) for skip in (0, 1))
            sums += torch.lerp(below, above, share).sum(1)
        return sums

    def spread(self, y: Tensor) -> Tensor:
        """The transpose of `project`."""
        padded = y.new_zeros(len(y), self.lines, self.length + 3)
        for lines, index, share in self._chunks(y):
            for skip, weights in enumerate((1 - share, share)):
                padded[:, lines, skip:].scatter_add_(2, index, y[:, None] * weights)
        return padded[..., 1:-2]

    def _chunks(self, like: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        size = max(1, _CROSSINGS_PER_CHUNK // (self.count * len(like)))
        for first in range(0, self.lines, size):
            lines = torch.arange(first, min(first + size, self.lines), device=like.device)
            places = (self.crossings(lines) + 1).clamp(0, self.length + 1)
            index = places.long()
            share = (places - index).to(like.dtype)
            yield slice(first, first + size), index.expand(len(like), -1, -1), share


class ParallelBundle(Bundle):
    """Views whose rays meet the middle line at `places`, and move by `slopes` from line to line.

    The move is rounded to a sixteenth of a pixel, which is far below the error of pixels as such.
    """

    def __init__(self, lines: int, length: int, places: np.ndarray, slopes: np.ndarray) -> None:
        super().__init__(lines, length, places.size)
        moves = np.outer(slopes, np.arange(lines) - (lines - 1) / 2)
        # Rounded twice, so that opposite views, whose slopes differ in the last bit, agree.
        self.shifts = np.rint((-rays.PHASES * moves).round(6)).astype(np.int64)
        self.places = np.ascontiguousarray(places)
        self._tables = (
            Constant(torch.tensor(places)),
            Constant(torch.tensor(self.shifts.T / rays.PHASES)),
        )

    def crossings(self, lines: Tensor) -> Tensor:
        places, shifts = (table.like(lines[:0].double()) for table in self._tables)
        return (places - shifts[lines, :, None]).flatten(1)

    def project(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return super().project(x)
        out = x.new_empty(len(x), *self.places.shape)
        rays.project_parallel(out.numpy(), x.contiguous().numpy(), self.shifts, self.places)
        return out.flatten(1)

    def spread(self, y: Tensor) -> Tensor:
        if not y.is_cpu:
            return super().spread(y)
        views = y.reshape(len(y), *self.places.shape)
        sides = self.lines, self.length
        return _in_shares(rays.spread_parallel, views, sides, self.shifts, self.places)


class AnyBundle(Bundle):
    """Rays that each meet the middle line at their own of `places`, at their own of `slopes`."""

    def __init__(self, lines: int, length: int, places: np.ndarray, slopes: np.ndarray) -> None:
        super().__init__(lines, length, places.size)
        firsts = places - slopes * (lines - 1) / 2
        self._rays = firsts + 1, slopes
        self._tables = Constant(torch.tensor(firsts)), Constant(torch.tensor(slopes))

    def crossings(self, lines: Tensor) -> Tensor:
        firsts, slopes = (table.like(lines[:0].double()) for table in self._tables)
        return firsts + lines[:, None] * slopes

    def project(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return super().project(x)
        out = x.new_empty(len(x), self.count)
        rays.project_any(out.numpy(), pad(x, (1, 2)).contiguous().numpy(), *self._rays)
        return out

    def spread(self, y: Tensor) -> Tensor:
        if not y.is_cpu:
            return super().spread(y)
        return _in_shares(rays.spread_any, y, (self.lines, self.length + 3), *self._rays)[..., 1:-2]


def _in_shares(
    kernel: Callable[..., None], y: Tensor, sides: tuple[int, int], *tables: np.ndarray
) -> Tensor:
    count = math.ceil(min(torch.get_num_threads(), 16) / len(y))
    shares = y.new_zeros(len(y), count, *sides)
    kernel(shares.numpy(), y.contiguous().numpy(), *tables)
    return shares.sum(1) if count > 1 else shares[:, 0]
