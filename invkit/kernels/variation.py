"""The passes of total-variation solvers, each fused with its pointwise update.

Pictures come as (batch, channels, pixels) and dual fields as (batch, axes, channels, pixels).
`sides` are the lengths of the flattened pixel axes, of which `along` lists those to difference.
`local` weighs each pixel, unless it is empty. Work goes in blocks that fit the first cache.
"""

import numpy as np
from numba import prange

from invkit.kernels.bridge import parallel, serial

_BLOCK = 1024
_BLOCKS_PER_TASK = 4
_TASK = _BLOCK * _BLOCKS_PER_TASK


@serial
def _subtract(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    for i in range(out.size):
        out[i] = a[i] - b[i]


@serial
def _difference(
    out: np.ndarray, x: np.ndarray, start: int, sides: np.ndarray, axis: int, way: int, wraps: bool
) -> None:
    """out = x[one step along `axis`, forward if `way` is 1 and back if -1] - x, from `start` on."""
    stop = start + out.size
    stride = 1
    for later in range(axis + 1, sides.size):
        stride *= sides[later]
    period, shift = stride * sides[axis], way * stride
    low, high = max(start, -shift), min(stop, x.size - shift)
    if low < high:
        _subtract(out[low - start : high - start], x[low + shift : high + shift], x[low:high])
    # Mend the places whose neighbour lies across the border.
    shift -= way * period
    for edge in range(start // period * period + (period - stride) * (way > 0), stop, period):
        for i in range(max(edge, start), min(edge + stride, stop)):
            out[i - start] = x[i + shift] - x[i] if wraps else 0


@serial
def _pull_back(
    out: np.ndarray,
    part: np.ndarray,
    p: np.ndarray,
    channel: int,
    start: int,
    sides: np.ndarray,
    along: np.ndarray,
) -> None:
    """out = the adjoint gradient of `p`, which is zero wherever the gradient always is."""
    _difference(out, p[0, channel], start, sides, along[0], -1, True)
    for axis in range(1, along.size):
        _difference(part, p[axis, channel], start, sides, along[axis], -1, True)
        for i in range(out.size):
            out[i] += part[i]


@parallel
def ascend(
    p: np.ndarray,
    x: np.ndarray,
    sides: np.ndarray,
    along: np.ndarray,
    local: np.ndarray,
    wraps: bool,
    step: np.ndarray,
    radius: np.ndarray,
    relaxation: float,
) -> None:
    """Move `p` by `relaxation` toward p + step * gradient(x), shortened to length `radius`."""
    batch, pixels = len(p), p.shape[-1]
    tasks = -(-pixels // _TASK)
    for task in prange(batch * tasks):
        item, first = np.int64(task) // tasks, np.int64(task) % tasks * _TASK
        _ascend(
            p[item],
            x[item],
            first,
            sides,
            along,
            local,
            wraps,
            step[item],
            radius[item],
            relaxation,
        )


@serial
def _ascend(
    p: np.ndarray,
    x: np.ndarray,
    first: int,
    sides: np.ndarray,
    along: np.ndarray,
    local: np.ndarray,
    wraps: bool,
    step: float,
    radius: float,
    relaxation: float,
) -> None:
    axes, channels, pixels = p.shape
    scratch = np.empty((axes * channels + 1, _BLOCK), p.dtype)
    one, share = p.dtype.type(1), p.dtype.type(relaxation)
    for start in range(first, min(first + _TASK, pixels), _BLOCK):
        count = min(_BLOCK, pixels - start)
        scale = scratch[-1, :count]
        for i in range(count):
            scale[i] = 0
        for row in range(axes * channels):
            axis, channel = divmod(row, channels)
            moved, old = scratch[row, :count], p[axis, channel, start : start + count]
            _difference(moved, x[channel], start, sides, along[axis], 1, wraps)
            for i in range(count):
                moved[i] = old[i] + step * moved[i]
                scale[i] += moved[i] * moved[i]
        if local.size:
            weights = local[start : start + count]
            for i in range(count):
                length, limit = np.sqrt(scale[i]), radius * weights[i]
                scale[i] = limit / length if length > limit else one
        else:
            for i in range(count):
                length = np.sqrt(scale[i])
                scale[i] = radius / length if length > radius else one
        for row in range(axes * channels):
            axis, channel = divmod(row, channels)
            moved, old = scratch[row, :count], p[axis, channel, start : start + count]
            for i in range(count):
                old[i] += share * (moved[i] * scale[i] - old[i])


@parallel
def pull_back(out: np.ndarray, p: np.ndarray, sides: np.ndarray, along: np.ndarray) -> None:
    """out = the adjoint gradient of `p`."""
    batch, channels, pixels = out.shape
    tasks = -(-pixels // _TASK)
    for task in prange(batch * tasks):
        item, start = np.int64(task) // tasks, np.int64(task) % tasks * _TASK
        stop = min(start + _TASK, pixels)
        part = np.empty(stop - start, p.dtype)
        for channel in range(channels):
            _pull_back(out[item, channel, start:stop], part, p[item], channel, start, sides, along)


@parallel
def descend(
    x: np.ndarray,
    ahead: np.ndarray,
    p: np.ndarray,
    sides: np.ndarray,
    along: np.ndarray,
    target: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """With d = a * (target - x) - b * (adjoint gradient of p): ahead = x + c * d, x += d.

    `numbers` holds a, b and c.
    """
    batch, channels, pixels = x.shape
    tasks = -(-pixels // _TASK)
    for task in prange(batch * tasks):
        item, first = np.int64(task) // tasks, np.int64(task) % tasks * _TASK
        a, b, c = numbers[0], numbers[1], numbers[2]
        scratch = np.empty((2, _BLOCK), p.dtype)
        for channel in range(channels):
            for start in range(first, min(first + _TASK, pixels), _BLOCK):
                stop = min(start + _BLOCK, pixels)
                pull, part = scratch[0, : stop - start], scratch[1, : stop - start]
                _pull_back(pull, part, p[item], channel, start, sides, along)
                now, goal = x[item, channel, start:stop], target[item, channel, start:stop]
                lead = ahead[item, channel, start:stop]
                for i in range(stop - start):
                    change = a * (goal[i] - now[i]) - b * pull[i]
                    lead[i] = now[i] + c * change
                    now[i] += change


@parallel
def lengths(
    sums: np.ndarray,
    x: np.ndarray,
    sides: np.ndarray,
    along: np.ndarray,
    local: np.ndarray,
    wraps: bool,
) -> None:
    """Share out the sum of the gradient's lengths in each item over that row of `sums`."""
    batch, channels, pixels = x.shape
    tasks = sums.shape[1]
    for task in prange(batch * tasks):
        item, share = np.int64(task) // tasks, np.int64(task) % tasks
        scratch = np.empty((2, _BLOCK), x.dtype)
        sums[item, share] = 0
        for start in range(share * _BLOCK, pixels, tasks * _BLOCK):
            count = min(_BLOCK, pixels - start)
            part, squares = scratch[0, :count], scratch[1, :count]
            for i in range(count):
                squares[i] = 0
            for row in range(along.size * channels):
                _difference(
                    part, x[item, row % channels], start, sides, along[row // channels], 1, wraps
                )
                for i in range(count):
                    squares[i] += part[i] * part[i]
            weights = local[start : start + count]
            for i in range(weights.size):
                squares[i] *= weights[i] * weights[i]
            block = x.dtype.type(0)
            for i in range(count):
                block += np.sqrt(squares[i])
            sums[item, share] += block
