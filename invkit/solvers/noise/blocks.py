"""What the flattest blocks of a picture say of its noise (after Ponomarenko et al. 2007)."""

import math
from functools import cache

import numpy as np
import scipy.fft
import torch
from torch import Tensor

from invkit.solvers.noise.growth import fit_growth

_BLOCK_SIDES = {1: 16, 2: 8, 3: 4}
_MOST_BLOCKS = 20_000
_FEWEST_BLOCKS = 16
_FLATTEST_SHARE = 0.01
# Where the low, middle and fine bands end, as shares of the highest frequency.
_BAND_ENDS = 0.36, 0.58, 1.0


class Blocks:
    """The overlapping blocks of some planes, and their energies by band, with the range as 1."""

    def __init__(self, values: Tensor, rank: int, share: float) -> None:
        low, high = values.aminmax(dim=1)
        whole = low.isfinite()
        self.lowest, highest = float(low[whole].min()), float(high[whole].max())
        # Clipping hides noise. If it seems to be everywhere, the picture just has few grey levels.
        unclipped = (low > self.lowest) & (high < highest)
        is_usable = unclipped.sum() >= max(_FEWEST_BLOCKS, int(whole.sum()) // 10)
        chosen = unclipped if is_usable else whole
        self.span = highest - self.lowest or 1.0
        waves, bands = _waves(_BLOCK_SIDES[rank], rank)
        squares = (((values - low[:, None]) / self.span) @ waves.to(values)).square()
        self.sums, self.sizes = (squares @ bands.to(values))[chosen].numpy(force=True), bands.sum(0)
        self.means = ((values.mean(1) - self.lowest) / self.span)[chosen].numpy(force=True)
        self.sample = values[chosen.nonzero()[:: len(self.means) // 32 + 1, 0]]
        self.independence = min(1, 3 * share)

    @classmethod
    def of(cls, planes: Tensor) -> "Blocks | None":
        """Those of (pieces, *sides), if there are enough without a NaN."""
        axes = [axis for axis in range(1, planes.ndim) if planes.shape[axis] >= 8][-3:]
        if not axes or min(planes.shape[axis] for axis in axes) < _BLOCK_SIDES[len(axes)]:
            return None
        side, pixels = _BLOCK_SIDES[len(axes)], planes.numel()
        stride = max(side // 4, math.ceil((pixels / _MOST_BLOCKS) ** (1 / len(axes))))
        for axis in axes:
            planes = planes.unfold(axis, side, stride)
        values = planes.reshape(-1, side ** len(axes))
        if values.sum(1).isfinite().sum() < _FEWEST_BLOCKS:
            return None
        return cls(values, len(axes), pixels / values.numel())

    def white_level(self, grain: float) -> float:
        """The deviation of white noise, beyond a `grain` that is the scene's own."""
        variance = self._least_variance()
        level = self.span * math.sqrt(max(variance - grain**2, variance / 2))
        return max(level, rounding_noise(self.sample, self.span))

    def growth(self, is_sharp: bool) -> tuple[float, float, float] | None:
        """The numbers for `ShotNoise`, if the blocks show such noise."""
        table = np.column_stack([self.means, *map(self._energy, range(3))])
        samples = float(self.sizes[2]) * self.independence
        found = fit_growth(table, samples, self._least_variance(), is_sharp)
        if found is None:
            return None
        floor, slope, knee = (self.span * number for number in found)
        return floor, slope, self.lowest + knee

    def _energy(self, first: int, stop: int | None = None) -> np.ndarray:
        """Each block's mean energy in one band, or in several."""
        bands = slice(first, stop or first + 1)
        return self.sums[:, bands].sum(1) / float(self.sizes[bands].sum())

    def _least_variance(self) -> float:
        # The two are independent under noise, so choosing by one leaves the other unbiased.
        coarse, fine = self._energy(0, 2), self._energy(2)
        count = max(_FEWEST_BLOCKS, round(_FLATTEST_SHARE * len(coarse)))
        flattest = coarse.argpartition(count - 1)[:count]
        limit = max(coarse[flattest].max(), 1.1 * fine[flattest].mean())
        return float(fine[coarse <= limit].mean())


def rounding_noise(values: Tensor, span: float) -> float:
    """Flat parts of a quantised picture show no noise, but its other parts have this much."""
    gaps = values.unique().diff()
    step = float(gaps.min()) if len(gaps) else 0.0
    return step / math.sqrt(12) if step < span / 30 else 0.0


@cache
def _waves(side: int, rank: int) -> tuple[Tensor, Tensor]:
    """A block's cosine waves, and which band each is in."""
    pixels = np.eye(side**rank).reshape(-1, *[side] * rank)
    waves = scipy.fft.dctn(pixels, axes=range(1, rank + 1), norm="ortho").reshape(side**rank, -1)
    frequency = np.indices([side] * rank).sum(0).ravel()
    bands = np.eye(len(_BAND_ENDS))[np.searchsorted(_BAND_ENDS, frequency / frequency.max())]
    return torch.tensor(waves), torch.tensor(bands * (frequency[:, None] > 0))
