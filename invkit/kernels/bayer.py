"""Picking one colour at each pixel. `sites` holds the colours of the top left 2 x 2 pixels."""

import numpy as np
from numba import prange

from invkit.kernels.bridge import parallel


@parallel
def pick(raw: np.ndarray, x: np.ndarray, sites: np.ndarray) -> None:
    """From (batch, rows, columns, 3) to (batch, rows, columns)."""
    batch, rows, columns = raw.shape
    for line in prange(batch * rows):
        item, row = np.int64(line) // rows, np.int64(line) % rows
        even, odd = x[item, row, :, sites[row % 2, 0]], x[item, row, :, sites[row % 2, 1]]
        out = raw[item, row]
        for k in range(columns // 2):
            i, j = np.uint64(2 * k), np.uint64(2 * k + 1)
            out[i], out[j] = even[i], odd[j]
        if columns % 2:
            out[-1] = even[-1]


@parallel
def place(planes: np.ndarray, raw: np.ndarray, sites: np.ndarray) -> None:
    """The transpose of `pick`, as (batch, 3, rows, columns)."""
    batch, rows, columns = raw.shape
    zero = raw.dtype.type(0)
    for line in prange(batch * rows):
        item, row = np.int64(line) // rows, np.int64(line) % rows
        values = raw[item, row]
        for colour in range(3):
            out = planes[item, colour, row]
            parity = 0 if sites[row % 2, 0] == colour else 1 if sites[row % 2, 1] == colour else 2
            for k in range(columns):
                out[k] = values[k] if k & 1 == parity else zero
