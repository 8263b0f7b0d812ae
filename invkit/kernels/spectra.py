"""The pass that turns an inverse real FFT into a complex one of half the size."""

import numpy as np
from numba import prange

from invkit.kernels.bridge import parallel, serial


@parallel
def pack(out: np.ndarray, half: np.ndarray, turns: np.ndarray) -> None:
    """out = the spectrum of the picture's even columns plus i times its odd ones.

    Both are (planes, rows, pairs of real and imaginary parts), and `turns` is such a row holding
    ``exp(2πi k / width)``. A complex inverse FFT of `out` is the picture, and is much quicker than
    the real one of `half`.
    """
    planes, rows, _ = out.shape
    for line in prange(planes * rows):
        plane, row = np.int64(line) // rows, np.int64(line) % rows
        _pack_row(out[plane, row], half[plane, row], half[plane, -row], turns)


@serial
def _pack_row(out: np.ndarray, own: np.ndarray, opposite: np.ndarray, turns: np.ndarray) -> None:
    one, half = np.uint64(1), out.dtype.type(0.5)
    for k in range(out.size // 2):
        i, j = np.uint64(2 * k), np.uint64(out.size - 2 * k)
        real, imaginary = own[i] - opposite[j], own[i + one] + opposite[j + one]
        odd_real = real * turns[i] - imaginary * turns[i + one]
        odd_imaginary = real * turns[i + one] + imaginary * turns[i]
        out[i] = half * (own[i] + opposite[j] - odd_imaginary)
        out[i + one] = half * (own[i + one] - opposite[j + one] + odd_real)
