"""The noise in a sinogram's deepest shadow, where few photons arrive and it is strongest.

A point moves only so far from one view to the next, so any picture's views, once smoothed over
that distance, change slowly. Their high differences across views hold little but noise.
"""

import math

import numpy as np
import scipy.special
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from invkit.arrays import widen

FEWEST_VIEWS = 12
_VIEWS_A_SAMPLE = 11
_MOST_WINDOWS = 128
_DEEPEST_SHARE = 1 / 3
# A projected estimate shows about half of what a picture itself leaks into the samples.
_LEAK_MARGIN = 2.2


def shadow_noise(
    level: Tensor, y: Tensor, noiseless: Tensor, degrees: np.ndarray, reach: float
) -> tuple[Tensor, Tensor]:
    """Each item's noise in the shadow, `level` unless it clearly differs, and the mean of y there.

    `noiseless` is the projection of some estimate, and `reach` the picture's radius in detectors.
    """
    radians, views = np.unique(np.radians(degrees), return_index=True)
    step = float(np.median(np.diff(radians)))
    across = _differences(radians / step)
    along = _windows(y.shape[-1], max(1.5, 1.6 * reach * step))

    def samples(sinograms: Tensor, power: int = 1) -> Tensor:
        smooth = widen(sinograms[:, views] @ sinograms.new_tensor(along**power))
        runs = smooth.unfold(1, _VIEWS_A_SAMPLE, 1)
        return (runs * runs.new_tensor(across[:, None] ** power)).sum(-1).flatten(1)

    depths = samples(y, 2)
    count = math.ceil(_DEEPEST_SHARE * depths.shape[1])
    depths, deepest = depths.topk(count, sorted=False)
    found, leak = (samples(s).gather(1, deepest).square().mean(1) for s in (y, noiseless))
    # Samples overlap: this many are independent. Too low a level harms more than too high a one.
    freedom = 1 + count / 8
    low, high = scipy.special.chdtri(freedom, [0.999, 0.01]) / freedom
    level = torch.where(found < low * level.square(), found.sqrt(), level)
    least = found - _LEAK_MARGIN**2 * leak
    return torch.where(least > high * level.square(), least.sqrt(), level), depths.mean(1)


def _differences(places: np.ndarray) -> np.ndarray:
    """Divided differences of unit length, one for each run of views."""
    runs = sliding_window_view(places, _VIEWS_A_SAMPLE)
    weights = 1 / (runs[:, :, None] - runs[:, None] + np.eye(_VIEWS_A_SAMPLE)).prod(2)
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def _windows(detectors: int, width: float) -> np.ndarray:
    """Slopes of Gaussians as unit columns; unlike means, they ignore a flickering source."""
    count = int(np.clip(detectors / width, 2, _MOST_WINDOWS))
    distances = (np.arange(detectors)[:, None] - np.linspace(0, detectors - 1, count)) / width
    windows = distances * np.exp(-(distances**2) / 2)
    return windows / np.linalg.norm(windows, axis=0)
