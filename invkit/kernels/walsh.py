"""Chosen Walsh-Hadamard coefficients, and their adjoint.

Coarse patterns are constant on cells of pixels. The picture is first summed over the largest such
cells, so that the transform runs on that many times fewer values.
"""

import numpy as np
from numba import prange

from invkit.kernels.bridge import parallel, serial

_ONE = np.uint64(1)


@serial
def _pass_of_two(out: np.ndarray, a: np.ndarray) -> None:
    sums, differences = out[: a.size // 2], out[a.size // 2 :]
    for i in range(sums.size):
        j = np.uint64(2 * i)  # Unsigned, or the test for a negative index keeps the loop scalar.
        sums[i], differences[i] = a[j] + a[j + _ONE], a[j] - a[j + _ONE]


@serial
def _pass_of_four(out: np.ndarray, a: np.ndarray) -> None:
    n = a.size // 4
    w, x, y, z = out[:n], out[n : 2 * n], out[2 * n : 3 * n], out[3 * n :]
    for i in range(n):
        j, k = np.uint64(4 * i), np.uint64(4 * i + 2)
        p, q, r, s = a[j] + a[j + _ONE], a[j] - a[j + _ONE], a[k] + a[k + _ONE], a[k] - a[k + _ONE]
        w[i], x[i], y[i], z[i] = p + r, q + s, p - r, q - s


@serial
def _transform(a: np.ndarray, spare: np.ndarray) -> np.ndarray:
    """The unscaled transform of `a`, left in whichever of the two arrays is returned.

    Every pass has the same geometry (Pease 1968), which the compiler turns into vector code.
    """
    left = a.size
    while left > 1:
        if left == 2:
            _pass_of_two(spare, a)
        else:
            _pass_of_four(spare, a)
        a, spare, left = spare, a, left // 4
    return a


@serial
def _sum_cells(sums: np.ndarray, x: np.ndarray) -> None:
    tall, wide = x.shape[0] // sums.shape[0], x.shape[1] // sums.shape[1]
    sums[:] = 0
    for row in range(x.shape[0]):
        out = row // tall
        if wide == 1:
            for i in range(sums.shape[1]):
                sums[out, i] += x[row, i]
        elif wide == 2:
            for i in range(sums.shape[1]):
                sums[out, i] += x[row, 2 * i] + x[row, 2 * i + 1]
        else:
            for k in range(wide):
                for i in range(sums.shape[1]):
                    sums[out, i] += x[row, wide * i + k]


@serial
def _fill_cells(x: np.ndarray, values: np.ndarray) -> None:
    tall, wide = x.shape[0] // values.shape[0], x.shape[1] // values.shape[1]
    for row in range(x.shape[0]):
        source = row // tall
        if wide == 1:
            for i in range(values.shape[1]):
                x[row, i] = values[source, i]
        elif wide == 2:
            for i in range(values.shape[1]):
                x[row, 2 * i] = x[row, 2 * i + 1] = values[source, i]
        else:
            for k in range(wide):
                for i in range(values.shape[1]):
                    x[row, wide * i + k] = values[source, i]


@parallel
def measure(y: np.ndarray, x: np.ndarray, kept: np.ndarray, rows: int, columns: int) -> None:
    """y = the coefficients `kept` of each picture in x, summed onto `rows` x `columns` cells."""
    scale = x.dtype.type(1 / np.sqrt(x.shape[1] * x.shape[2]))
    for item in prange(len(x)):
        work = np.empty((2, rows * columns), x.dtype)
        _sum_cells(work[0].reshape(rows, columns), x[item])
        coefficients = _transform(work[0], work[1])
        for i in range(kept.size):
            y[item, i] = scale * coefficients[kept[i]]


@parallel
def spread(x: np.ndarray, y: np.ndarray, kept: np.ndarray, rows: int, columns: int) -> None:
    """The adjoint of `measure`."""
    scale = x.dtype.type(1 / np.sqrt(x.shape[1] * x.shape[2]))
    for item in prange(len(x)):
        work = np.empty((2, rows * columns), x.dtype)
        for i in range(rows * columns):
            work[0, i] = 0
        for i in range(kept.size):
            work[0, kept[i]] = scale * y[item, i]
        _fill_cells(x[item], _transform(work[0], work[1]).reshape(rows, columns))
