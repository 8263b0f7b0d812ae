"""The passes that make a 2-D cosine transform of a real FFT of the same size (Makhoul 1980).

Pictures come as (planes, rows, columns). A side's `turns` are ``exp(-iπk / 2n)``, times the factor
that makes coefficient k orthonormal, or for the way back, divided by it.
"""

import numpy as np
from numba import prange

from invkit.kernels.bridge import parallel


@parallel
def fold(out: np.ndarray, x: np.ndarray, is_undone: bool) -> None:
    """Put the even rows and columns first, and the odd ones after them in reverse; or undo that."""
    planes, rows, columns = x.shape
    for line in prange(planes * rows):
        plane, row = np.int64(line) // rows, np.int64(line) % rows
        folded_row = rows - 1 - row // 2 if row % 2 else row // 2
        if is_undone:
            plain, folded = out[plane, row], x[plane, folded_row]
            for k in range((columns + 1) // 2):
                plain[np.uint64(2 * k)] = folded[k]
            for k in range(columns // 2):
                plain[np.uint64(2 * k + 1)] = folded[np.uint64(columns - 1 - k)]
        else:
            plain, folded = x[plane, row], out[plane, folded_row]
            for k in range((columns + 1) // 2):
                folded[k] = plain[np.uint64(2 * k)]
            for k in range(columns // 2):
                folded[np.uint64(columns - 1 - k)] = plain[np.uint64(2 * k + 1)]


@parallel
def from_spectrum(out: np.ndarray, half: np.ndarray, down: np.ndarray, across: np.ndarray) -> None:
    """The cosine coefficients, from half the spectrum of the folded picture."""
    planes, rows, columns = out.shape
    for line in prange(planes * rows):
        plane, row = np.int64(line) // rows, np.int64(line) % rows
        own, opposite, result = half[plane, row], half[plane, -row], out[plane, row]
        turn = half.dtype.type(down[row] / 2)
        back = turn.conjugate()
        result[0] = (across[0] * (turn * own[0] + back * opposite[0])).real
        for k in range(1, own.size):
            pair = across[k] * (turn * own[k] + back * opposite[k])
            result[np.uint64(columns - k)], result[k] = -pair.imag, pair.real


@parallel
def to_spectrum(half: np.ndarray, x: np.ndarray, down: np.ndarray, across: np.ndarray) -> None:
    """Undo `from_spectrum`."""
    planes, rows, columns = x.shape
    for line in prange(planes * rows):
        plane, row = np.int64(line) // rows, np.int64(line) % rows
        own, opposite, result = x[plane, row], x[plane, -row], half[plane, row]
        turn, share = down[row].conjugate(), x.dtype.type(row > 0)
        result[0] = turn * across[0].conjugate() * complex(own[0], -share * opposite[0])
        for k in range(1, result.size):
            mirror = np.uint64(columns - k)
            pair = complex(own[k] - share * opposite[mirror], -own[mirror] - share * opposite[k])
            result[k] = turn * across[k].conjugate() * pair
