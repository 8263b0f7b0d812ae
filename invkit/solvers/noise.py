"""The level of noise, from the data's flattest blocks (after Ponomarenko et al. 2007)."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.fft
import torch
from torch import Tensor

from invkit.arrays import to_numpy
from invkit.operators import Blur, Crop, Operator
from invkit.solvers.blur_noise import WINDOW, hidden_noise
from invkit.solvers.shot_noise import ShotNoise, fit_growth

_BLOCK_SIDES = {1: 16, 2: 8, 3: 4}
_MOST_BLOCKS = 20_000
_FEWEST_BLOCKS = 16
_FLATTEST_SHARE = 0.01
_MOST_SAMPLES = 2**20
# Even a scene's flattest parts have texture, which passes for noise unless a blur has removed it.
# This share of the range is what clean photos typically show.
_GRAIN = 0.0013


class Noise(NamedTuple):
    """Each item's standard deviation over all its data, and its `growth` if any item shows one."""

    level: Tensor
    growth: ShotNoise | None = None


@torch.no_grad()
def visible_noise(operator: Operator, y: Tensor, has_outliers: bool = False) -> Noise | None:
    """The noise, if the data is a picture or signal large enough to tell."""
    view = operator.noise_view(y)
    if view is None:
        return None
    gain = 1.0
    if view.is_complex():
        view, gain = torch.cat([view.real, view.imag], dim=1), math.sqrt(2)
    grain = _GRAIN if operator.row_gain else 0.0
    may_grow = operator.keeps_pictures and not (has_outliers or y.is_complex())
    curves = [_curve(planes, grain, may_grow) for planes in view]
    if None in curves:
        return None
    curve = ShotNoise(*torch.tensor(curves, dtype=torch.float64, device=y.device).T)
    if has_outliers:
        # Outliers spoil every block, but only some of the differences between neighbours.
        ceiling = noise_ceiling(view)
        return Noise(gain * torch.where(ceiling > 0, curve.floor.minimum(ceiling), curve.floor))
    if shadow := operator.shadow_noise(curve.floor, y):
        curve = ShotNoise.of_shadow(curve.floor, *shadow)
    if may_grow and (kernel := _kernel_of(operator)) is not None:
        curve = curve._replace(floor=curve.floor.hypot(_hidden(view, kernel, curve)))
    if not curve.slope.any():
        return Noise(gain * curve.floor)
    level = curve.variance(view).flatten(1).nanmean(1).double().sqrt()
    return Noise(level.where(curve.slope > 0, curve.floor), curve)


def noise_ceiling(y: Tensor) -> Tensor:
    """What the noise level would be if neighbouring entries differed by nothing else.

    For a signal that climbs steadily, the same for second differences is lower.
    """
    rows = y.detach().flatten(1)[:, :_MOST_SAMPLES]
    levels = [
        rows.diff(order).abs().nanmedian(1).values
        / (0.6745 * math.sqrt(math.comb(2 * order, order)))
        for order in range(min(3, rows.shape[1]))
    ]
    return torch.stack(levels).amin(0).double()


@torch.no_grad()
def counting_noise(operator: Operator, y: Tensor) -> Tensor:
    """The usual standard deviation of each item's counts, which may have been rescaled."""
    quanta = []
    for item in y:
        values = item.flatten()[:_MOST_SAMPLES].unique().double()
        step = (
            1.0
            if (values == values.round()).all() or len(values) < 2
            else float(values.diff().min())
        )
        if ((values / step + 0.5) % 1 - 0.5).abs().max() > 0.1:
            # Twice the root of a count has a deviation of 1, whatever the count.
            seen = visible_noise(operator, 2 * item[None].sqrt())
            step = 1.0 if seen is None else float(seen.level) ** 2
        quanta.append(step)
    means = y.flatten(1).mean(1).double()
    return (means * means.new_tensor(quanta)).sqrt()


def _kernel_of(operator: Operator) -> np.ndarray | None:
    """The kernel, if the data is just a blurred picture."""
    match [part for part in operator.product_parts if not getattr(part, "is_scalar", False)]:
        case [Blur() as blur] | [Crop(), Blur() as blur] if len(blur.sides) == 2:
            return to_numpy(blur.psf.value)
    return None


def _hidden(view: Tensor, kernel: np.ndarray, curve: ShotNoise) -> Tensor:
    middle = (slice(max(0, (n - WINDOW) // 2), (n + WINDOW) // 2) for n in view.shape[2:])
    windows = view[:, :, *middle]
    levels = curve.variance(windows.double()).flatten(1).mean(1).sqrt().tolist()
    found = []
    for planes, level in zip(windows, levels, strict=True):
        rounding = _rounding_noise(planes[:, ::16], float(planes.max() - planes.min()))
        found.append(hidden_noise(to_numpy(planes), kernel, level, rounding))
    return curve.floor.new_tensor(found)


def _curve(planes: Tensor, grain: float, may_grow: bool) -> tuple[float, float, float] | None:
    """One item's numbers for `ShotNoise`."""
    blocks = _blocks(planes)
    if blocks is None:
        return None
    values, waves, bands = blocks
    low, high = values.amin(1), values.amax(1)
    if (whole := low.isfinite()).sum() < _FEWEST_BLOCKS:
        return None
    lowest, highest = float(low[whole].min()), float(high[whole].max())
    # Clipping hides noise. If it seems to be everywhere, the picture just has few grey levels.
    unclipped = (low > lowest) & (high < highest)
    chosen = unclipped if unclipped.sum() >= max(_FEWEST_BLOCKS, int(whole.sum()) // 10) else whole
    span = highest - lowest or 1.0
    energies = (((values - low[:, None]) / span) @ waves.to(values)).square() @ bands.to(values)
    coarse, fine = energies[chosen, :2].T
    # The two are independent under noise, so choosing by one leaves the other unbiased.
    count = max(_FEWEST_BLOCKS, round(_FLATTEST_SHARE * len(coarse)))
    flattest = coarse.topk(count, largest=False, sorted=False)
    variance = fine[flattest.indices].mean()
    variance = fine[coarse <= torch.maximum(flattest.values.max(), 1.1 * variance)].mean()
    if may_grow:
        means = (values.mean(1, keepdim=True) - lowest) / span
        table = torch.cat([means, energies[:, [2, 3, 1]]], 1)[chosen].numpy(force=True)
        # Blocks overlap, and sharp texture can pass for noise in a bin or two.
        samples = int(bands[:, 1].count_nonzero()) * min(1, 3 * planes.numel() / values.numel())
        if growth := fit_growth(table, samples, float(variance), 3 if grain else 2):
            return span * growth[0], span * growth[1], lowest + span * growth[2]
    variance = max(variance - grain**2, variance / 2)
    sample = values[chosen.nonzero()[:: len(coarse) // 32 + 1, 0]]
    return max(span * math.sqrt(variance), _rounding_noise(sample, span)), 0.0, 0.0


def _blocks(planes: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
    """Overlapping blocks as rows, their cosine waves, and weights for their bands' energies."""
    long_axes = [axis for axis in range(1, planes.ndim) if planes.shape[axis] >= 8][-3:]
    if not long_axes or min(planes.shape[a] for a in long_axes) < _BLOCK_SIDES[len(long_axes)]:
        return None
    side = _BLOCK_SIDES[len(long_axes)]
    stride = max(side // 4, math.ceil((planes.numel() / _MOST_BLOCKS) ** (1 / len(long_axes))))
    for axis in long_axes:
        planes = planes.unfold(axis, side, stride)
    return planes.reshape(-1, side ** len(long_axes)), *_waves(side, len(long_axes))


@cache
def _waves(side: int, rank: int) -> tuple[Tensor, Tensor]:
    pixels = np.eye(side**rank).reshape(-1, *[side] * rank)
    waves = scipy.fft.dctn(pixels, axes=range(1, rank + 1), norm="ortho").reshape(side**rank, -1)
    frequency = np.indices([side] * rank).sum(0).ravel()
    is_fine = frequency > 0.58 * frequency.max()
    is_coarse, is_low = ~is_fine & (frequency > 0), frequency <= 0.36 * frequency.max()
    bands = np.stack([is_coarse, is_fine, is_coarse & is_low, is_coarse & ~is_low], axis=1)
    return torch.tensor(waves), torch.tensor(bands / bands.sum(0))


def _rounding_noise(values: Tensor, span: float) -> float:
    """Flat parts of a quantised picture show no noise, but its other parts have this much."""
    gaps = values.unique().diff()
    step = float(gaps.min()) if len(gaps) else 0.0
    return step / math.sqrt(12) if step < span / 30 else 0.0
