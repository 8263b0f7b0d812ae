"""The part of a banded matrix's inverse that lies within the band (Takahashi et al. 1973)."""

import numpy as np

from invkit.kernels.bridge import serial


@serial
def inverse_bands(factor: np.ndarray) -> np.ndarray:
    """From the lower Cholesky factor, both as LAPACK stores them: [k, j] is (j + k, j)."""
    height, size = factor.shape
    inverse = np.zeros((height, size))
    for j in range(size - 1, -1, -1):
        reach = min(height, size - j)
        for k in range(reach - 1, -1, -1):
            total = 1 / factor[0, j] if k == 0 else 0.0
            for m in range(1, reach):
                total -= factor[m, j] * inverse[abs(k - m), j + min(k, m)]
            inverse[k, j] = total / factor[0, j]
    return inverse
