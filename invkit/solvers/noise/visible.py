"""The noise that data shows without any solving."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import to_numpy, unit_differences
from invkit.operators import Blur, Crop, Operator
from invkit.solvers.noise.blocks import Blocks, rounding_noise
from invkit.solvers.noise.grid_misfit import grid_misfit
from invkit.solvers.noise.growth import ShotNoise
from invkit.solvers.noise.under_blur import WINDOW, hidden_noise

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
    is_sensed = operator.keeps_pictures and not (has_outliers or y.is_complex())
    curves = [_curve(planes, operator, is_sensed) for planes in view]
    if None in curves:
        return None
    curve = ShotNoise(*torch.tensor(curves, dtype=torch.float64, device=y.device).T)
    if has_outliers:
        # Outliers spoil every block, but only some of the differences between neighbours.
        ceiling = noise_ceiling(view)
        return Noise(gain * torch.where(ceiling > 0, curve.floor.minimum(ceiling), curve.floor))
    if shadow := operator.shadow_noise(curve.floor, y):
        curve = ShotNoise.of_shadow(curve.floor, *shadow)
        misfit = grid_misfit(operator, y, _level(curve, view))
        curve = curve._replace(floor=curve.floor.hypot(misfit))
    if is_sensed and (kernel := _kernel_of(operator)) is not None:
        curve = curve._replace(floor=curve.floor.hypot(_hidden(view, kernel, curve)))
    if not curve.slope.any():
        return Noise(gain * curve.floor)
    return Noise(_level(curve, view), curve)


def noise_ceiling(y: Tensor) -> Tensor:
    """What the noise level would be if neighbouring entries differed by nothing else.

    For a signal that climbs steadily, the same for second differences is lower.
    """
    rows = y.detach().flatten(1)[:, :_MOST_SAMPLES]
    levels = [
        unit_differences(rows, order).abs().nanmedian(1).values / 0.6745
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


def _level(curve: ShotNoise, view: Tensor) -> Tensor:
    level = curve.variance(view).flatten(1).nanmean(1).double().sqrt()
    return level.where(curve.slope > 0, curve.floor)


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
        rounding = rounding_noise(planes[:, ::16], float(planes.max() - planes.min()))
        found.append(hidden_noise(to_numpy(planes), kernel, level, rounding))
    return curve.floor.new_tensor(found)


def _curve(planes: Tensor, operator: Operator, is_sensed: bool) -> tuple[float, ...] | None:
    """One item's numbers for `ShotNoise`."""
    if (blocks := Blocks.of(planes)) is None:
        return None
    is_sharp = bool(operator.row_gain)
    growth = blocks.growth(is_sharp) if is_sensed else None
    return growth or (blocks.white_level(_GRAIN if is_sharp else 0.0), 0.0, 0.0)
