"""Noise whose variance grows with the brightness, as a sensor's does (Foi et al. 2008)."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import per_item, ratio

_BINS = 8
_FEWEST_BLOCKS = 16
# A bin whose middle frequencies are this much stronger than its finest shows texture, not noise.
_MOST_TEXTURE = 1.25
_STANDARD_ERRORS = 4
_LEAST_RISE = 1.5
_QUIETEST_SHARE = 0.55
_WIDEST_RATIO = 30


class ShotNoise(NamedTuple):
    """For each item, a variance of ``floor**2 + slope * max(brightness - knee, 0)``."""

    floor: Tensor
    slope: Tensor
    knee: Tensor

    @classmethod
    def of_shadow(cls, air: Tensor, shadow: Tensor, depth: Tensor) -> "ShotNoise":
        """A ray's variance is exponential in its depth; this is the tangent in the shadow."""
        floor = air.clamp(shadow / _WIDEST_RATIO, shadow)
        rate = ratio(2 * ratio(shadow, floor, 1.0).log(), depth)
        slope = rate * shadow.square()
        knee = depth - ratio(shadow.square() - floor.square(), slope)
        return cls(floor.where(slope > 0, shadow), slope, knee)

    def variance(self, brightness: Tensor) -> Tensor:
        """The variance at each entry of a batch."""
        floor, slope, knee = (per_item(numbers, brightness) for numbers in self)
        return floor.square() + slope * (brightness - knee).clamp(min=0)

    def deviations(self, y: Tensor, measured: Tensor | None = None) -> Tensor:
        """The deviation at each entry, by its surroundings: its own value would bias a fit."""
        known = torch.ones_like(y[:1]) if measured is None else measured.to(y).expand_as(y[:1])
        return self.variance(ratio(_local_sums(y.detach()), _local_sums(known))).sqrt()

    def evened(self, y: Tensor) -> Tensor:
        """`y` on a scale where its noise is 1 at every brightness (after Anscombe 1948)."""
        floor, _, knee = (per_item(numbers, y) for numbers in self)
        return 2 * (y - knee) / (self.variance(y).sqrt() + floor)

    def restored(self, even: Tensor) -> Tensor:
        """The brightness whose noisy readings have the mean `even` on that scale."""
        floor, slope, knee = (per_item(numbers, even) for numbers in self)
        # The root's bias is a quarter of a photon, and fades out toward no photons at all.
        bend = even.clamp(min=0).square() + (0.8 * even + 0.45).clamp(0, 1)
        return knee + floor * even + slope * bend / 4


def fit_growth(
    blocks: np.ndarray, samples: float, flattest: float, is_sharp: bool
) -> tuple[float, float, float] | None:
    """The floor, slope and knee, if the variance clearly rises above that of the `flattest` parts.

    A row of `blocks` is a mean, then coarse, middle and fine energy. The last rests on so many
    independent `samples`. A sharp picture's texture can pass for noise, so it needs more proof.
    """
    parts = [part for part in _by_brightness(blocks) if len(part) >= 2 * _FEWEST_BLOCKS]
    bins = [row for part in parts if (row := _noise_of(part))]
    if len(bins) < (3 if is_sharp else 2):
        return None
    means, variances, counts = np.transpose(bins)
    if not np.ptp(means):
        return None
    errors = variances * np.sqrt(2 / (samples * counts) + 0.05**2)
    (slope, base), doubts = np.polyfit(means, variances, 1, w=1 / errors, cov="unscaled")
    is_clear = slope > _STANDARD_ERRORS * np.sqrt(doubts[0, 0])
    if not is_clear or base + slope * means.max() < _LEAST_RISE * flattest:
        return None
    least = max(3 / 8 * slope**2, variances.min() / 4)
    for mean, fine in map(_quietest, parts if is_sharp else []):
        # Noise would be in every block of that brightness.
        if (expected := base + slope * mean) > least and fine < _QUIETEST_SHARE * expected:
            return None
    return np.sqrt(least), slope, (least - base) / slope


def _by_brightness(blocks: np.ndarray) -> list[np.ndarray]:
    """Bins halfway between equally wide and equally full, so that rare highlights get one."""
    blocks = blocks[blocks[:, 0].argsort()]
    means = blocks[:, 0]
    places = np.linspace(0, 1, len(means)) + (means - means[0]) / (np.ptp(means) or 1)
    return np.split(blocks, places.searchsorted(np.linspace(0, 2, _BINS + 1)[1:-1]))


def _noise_of(blocks: np.ndarray) -> tuple[float, float, int] | None:
    """The brightness, variance and number of the flattest `blocks`, if they hold only noise."""
    coarse, count = blocks[:, 1], max(_FEWEST_BLOCKS, len(blocks) // 10)
    limit = np.partition(coarse, count)[count]
    flat = blocks[coarse <= max(limit, 1.1 * blocks[coarse <= limit, 3].mean())]
    mean, _, middle, fine = flat.mean(0, dtype=float)
    return (mean, fine, len(flat)) if middle < _MOST_TEXTURE * fine else None


def _quietest(blocks: np.ndarray) -> np.ndarray:
    """The brightness and fine energy of the very flattest `blocks`."""
    few = (blocks[:, 1] + blocks[:, 2]).argsort()[: max(8, len(blocks) // 50)]
    return blocks[few].mean(0, dtype=float)[[0, 3]]


def _local_sums(y: Tensor) -> Tensor:
    """Sums over every second neighbour, which in a mosaic has the same colour."""
    for axis in range(1, y.ndim):
        if (side := y.shape[axis]) >= 8:
            sums = y.clone()
            sums.narrow(axis, 2, side - 2).add_(y.narrow(axis, 0, side - 2))
            sums.narrow(axis, 0, side - 2).add_(y.narrow(axis, 2, side - 2))
            y = sums
    return y
