"""Direct convolution, for kernels with too few taps to repay an FFT."""

import numpy as np
from numba import prange

from invkit.kernels.bridge import parallel

_BLOCK = 1024


@parallel
def apply_taps(
    out: np.ndarray, x: np.ndarray, offsets: np.ndarray, taps: np.ndarray, sources: np.ndarray
) -> None:
    """out[b, r, i] = sum over t of taps[t] * x[b, sources[r] + offsets[t] + i].

    The number of taps is a multiple of four: four at a time spare loads and stores of `out`.
    """
    batch, rows, width = out.shape
    blocks = -(-width // _BLOCK)
    for task in prange(batch * rows * blocks):
        line, start = np.int64(task) // blocks, np.int64(task) % blocks * _BLOCK
        item, row = line // rows, line % rows
        result = out[item, row, start : start + _BLOCK]
        values = x[item, sources[row] + start :]
        for i in range(result.size):
            result[i] = 0
        for t in range(0, taps.size, 4):
            a, b = values[offsets[t] :], values[offsets[t + 1] :]
            c, d = values[offsets[t + 2] :], values[offsets[t + 3] :]
            wa, wb, wc, wd = taps[t], taps[t + 1], taps[t + 2], taps[t + 3]
            for i in range(result.size):
                result[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
