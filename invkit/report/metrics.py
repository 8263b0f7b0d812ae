"""How close an estimate is to the truth. The peak is the truth's own range."""

import math

import numpy as np
from skimage.metrics import structural_similarity


def visible(values: np.ndarray) -> np.ndarray:
    """Real values as they are, and complex ones by their magnitude."""
    return np.abs(values) if np.iscomplexobj(values) else values


def _peak(truth: np.ndarray) -> float:
    return float(np.ptp(visible(truth)) or np.abs(truth).max() or 1)


def psnr(estimate: np.ndarray, truth: np.ndarray) -> float:
    """The peak signal-to-noise ratio in dB."""
    error = float(np.mean(np.abs(estimate - truth) ** 2))
    return 10 * math.log10(_peak(truth) ** 2 / error) if error else math.inf


def ssim(estimate: np.ndarray, truth: np.ndarray, channel_axis: int | None) -> float | None:
    """The structural similarity, or None for a picture smaller than its window of 7."""
    sides = truth.shape if channel_axis is None else np.delete(truth.shape, channel_axis)
    if min(sides) < 7:
        return None
    pair = visible(estimate), visible(truth)
    return float(structural_similarity(*pair, data_range=_peak(truth), channel_axis=channel_axis))
