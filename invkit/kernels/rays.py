"""Sums along rays that cross every line of a picture, interpolating linearly within the line.

Pictures come as (batch, lines, length). A back-projection fills `shares` of each picture, one a
thread, which add up to it.

Parallel rays meet every line at the same spacing. Lines are therefore shifted and added whole,
sorted by the fraction of their shift, and interpolated once a view and not once a line.
"""

import numpy as np
from numba import prange

from invkit.kernels.bridge import parallel, serial

PHASES = 16
_RAYS_PER_TASK = 256
_ONE, _BITS, _FRACTION, _UNIT = np.uint64(1), np.uint64(31), np.uint64(2**31 - 1), 2.0**-31


@serial
def _add(out: np.ndarray, values: np.ndarray) -> None:
    for i in range(out.size):
        out[i] += values[i]


@serial
def _box(out: np.ndarray, fine: np.ndarray, way: int) -> None:
    """Sum each `PHASES` neighbours of a grid held as (phase, pixel): after it if `way` is 1.

    Nothing is subtracted, so sums of values that are not negative are never negative.
    """
    running = np.zeros(fine.shape[1], fine.dtype)
    phases = np.arange(PHASES)[::way]
    for k in phases[::-1]:
        _add(running, fine[k])
        row = out[k]
        for i in range(row.size):
            row[i] = running[i]
    running[:] = 0
    for k in phases[1:]:
        _add(running, fine[k - way])
        if way > 0:
            _add(out[k, :-1], running[1:])
        else:
            _add(out[k, 1:], running[:-1])


@serial
def _grids(shifts: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Two fine grids that hold every shifted line, and the place of the unshifted one."""
    margin = abs(shifts[0]) // PHASES + 2
    grids = np.zeros((2, PHASES, lines.shape[1] + 2 * margin), lines.dtype)
    return grids[0], grids[1], margin * PHASES


@parallel
def project_parallel(
    out: np.ndarray, x: np.ndarray, shifts: np.ndarray, places: np.ndarray
) -> None:
    """out[b, v, d] = sum over lines of x[b, line] at places[v, d] - shifts[v, line] / PHASES."""
    batch, views, detectors = out.shape
    for task in prange(batch * views):
        item, view = np.int64(task) // views, np.int64(task) % views
        fine, spare, origin = _grids(shifts[view], x[item])
        for line in range(x.shape[1]):
            start, phase = divmod(shifts[view, line] + origin, PHASES)
            _add(fine[phase, start : start + x.shape[2]], x[item, line])
        _box(spare, fine, 1)
        _box(fine, spare, -1)
        for d in range(detectors):
            place = places[view, d] * PHASES + origin
            out[item, view, d] = 0
            if 0 <= place < fine.size - 1:
                i = int(place)
                below, above = (
                    fine[i % PHASES, i // PHASES],
                    fine[(i + 1) % PHASES, (i + 1) // PHASES],
                )
                out[item, view, d] = (below * (i + 1 - place) + above * (place - i)) / PHASES


@parallel
def spread_parallel(
    shares: np.ndarray, y: np.ndarray, shifts: np.ndarray, places: np.ndarray
) -> None:
    """Add the transpose of `project_parallel` to `shares`, of shape (batch, shares, ...)."""
    batch, count, lines, length = shares.shape
    for task in prange(batch * count):
        item, share = np.int64(task) // count, np.int64(task) % count
        x = shares[item, share]
        for view in range(share, y.shape[1], count):
            fine, spare, origin = _grids(shifts[view], x)
            for d in range(y.shape[2]):
                place = places[view, d] * PHASES + origin
                if 0 <= place < fine.size - 1:
                    i, value = int(place), y[item, view, d] / PHASES
                    fine[i % PHASES, i // PHASES] += value * (i + 1 - place)
                    fine[(i + 1) % PHASES, (i + 1) // PHASES] += value * (place - i)
            _box(spare, fine, 1)
            _box(fine, spare, -1)
            for line in range(lines):
                start, phase = divmod(shifts[view, line] + origin, PHASES)
                _add(x[line], fine[phase, start : start + length])


@serial
def _crossed(first: float, slope: float, lines: int, length: int) -> tuple[int, int]:
    """The lines in which ``first + line * slope`` lies between 0 and ``length - 2``."""
    if abs(slope) < 1e-12:
        return 0, lines if 0 <= first <= length - 2 else 0
    one, other = -first / slope, (length - 2 - first) / slope
    low, high = min(max(min(one, other), 0), lines), max(min(max(one, other), lines - 1), -1)
    return int(np.ceil(low)), int(np.floor(high)) + 1


@parallel
def project_any(out: np.ndarray, x: np.ndarray, firsts: np.ndarray, slopes: np.ndarray) -> None:
    """out[b, r] = sum over lines of x[b, line] at firsts[r] + line * slopes[r].

    Each line starts with one zero, and ends with two.
    """
    batch, lines, length = x.shape
    tasks = -(-firsts.size // _RAYS_PER_TASK)
    for task in prange(batch * tasks):
        item, start = int(np.int64(task) // tasks), int(np.int64(task) % tasks * _RAYS_PER_TASK)
        values = x[item].ravel()
        for ray in range(start, min(start + _RAYS_PER_TASK, firsts.size)):
            low, high = _crossed(firsts[ray], slopes[ray], lines, length)
            place, stride = _fixed(firsts[ray], slopes[ray], low, length)
            total = x.dtype.type(0)
            for _ in range(high - low):
                i, share = (
                    place >> _BITS,
                    x.dtype.type(np.int32(place & _FRACTION)) * x.dtype.type(_UNIT),
                )
                total += values[i] * (x.dtype.type(1) - share) + values[i + _ONE] * share
                place += stride
            out[item, ray] = total


@parallel
def spread_any(shares: np.ndarray, y: np.ndarray, firsts: np.ndarray, slopes: np.ndarray) -> None:
    """Add the transpose of `project_any` to `shares`, of shape (batch, shares, ...)."""
    batch, count, lines, length = shares.shape
    for task in prange(batch * count):
        item, share = np.int64(task) // count, np.int64(task) % count
        values = shares[item, share].ravel()
        for ray in range(firsts.size * share // count, firsts.size * (share + 1) // count):
            low, high = _crossed(firsts[ray], slopes[ray], lines, length)
            place, stride = _fixed(firsts[ray], slopes[ray], low, length)
            value = y[item, ray]
            for _ in range(high - low):
                i, part = (
                    place >> _BITS,
                    y.dtype.type(np.int32(place & _FRACTION)) * y.dtype.type(_UNIT) * value,
                )
                values[i] += value - part
                values[i + _ONE] += part
                place += stride


@serial
def _fixed(first: float, slope: float, line: int, length: int) -> tuple[np.uint64, np.uint64]:
    """A ray's place in the flattened picture, and its step a line, in fixed point."""
    place = np.uint64(np.rint(max(first + line * slope, 0) / _UNIT)) + (
        np.uint64(line * length) << _BITS
    )
    return place, np.uint64(np.rint((slope + length) / _UNIT))
