"""Weighted running sums and their adjoint, accumulated in float64."""

import numpy as np

from invkit.kernels.bridge import serial


@serial
def from_first(out: np.ndarray, x: np.ndarray, weights: np.ndarray) -> None:
    """out = cumsum(weights * x) along each row."""
    for row in range(x.shape[0]):
        running = 0.0
        for i in range(x.shape[1]):
            running += weights[i] * x[row, i]
            out[row, i] = running


@serial
def from_last(out: np.ndarray, x: np.ndarray, weights: np.ndarray) -> None:
    """out = weights * (the sum of x from each place to the end) along each row."""
    for row in range(x.shape[0]):
        running = 0.0
        for i in range(x.shape[1] - 1, -1, -1):
            running += x[row, i]
            out[row, i] = weights[i] * running
