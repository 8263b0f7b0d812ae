"""The pictures that commands write beside their results."""

import numpy as np
import scipy.ndimage
from matplotlib.figure import Figure

_MOST_POINTS = 20_000
_GAP_STEPS = 30


def speed_plot(
    seconds: np.ndarray, speeds: np.ndarray, band: np.ndarray, plain: np.ndarray
) -> Figure:
    """The speed with its 95% band, over plain differences. Lines break at gaps."""
    order = np.flatnonzero(np.isfinite(speeds))
    order = order[np.argsort(seconds[order])][:: -(-len(order) // _MOST_POINTS)]
    steps = np.diff(seconds[order])
    gaps = 1 + np.flatnonzero(steps > _GAP_STEPS * np.median(steps[steps > 0]))
    elapsed = seconds[order] - seconds[order[0]]
    unit, name = next(
        u
        for u in ((3600, "hours"), (60, "minutes"), (1, "seconds"))
        if elapsed[-1] >= 5 * u[0] or u[0] == 1
    )
    t, v, band, raw = (
        np.insert(a, gaps, np.nan)
        for a in (elapsed / unit, speeds[order], band[order], plain[order])
    )
    figure = Figure((11, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(t, raw, color="0.65", linewidth=0.6, label="plain differences")
    axes.fill_between(
        t, (v - band).clip(0), v + band, alpha=0.3, linewidth=0, label="95% band", zorder=2
    )
    axes.plot(t, v, linewidth=1.2, label="speed")
    top = 1.3 * max(np.nanmax(v), np.nanquantile(raw, 0.9), 1)
    axes.set(xlabel=name, ylabel="m/s", ylim=(0, top))
    axes.legend(loc="upper right", ncols=3)
    return figure


def overlay(photo: np.ndarray, mask: np.ndarray, scribbles: np.ndarray) -> np.ndarray:
    """8-bit RGB: the background dimmed, the outline yellow, and the strokes red and green."""
    low, high = min(photo.min(), 0), photo.max()
    shown = np.atleast_3d((photo - np.float32(low)) / (float(high) - float(low) or 1)) * np.ones(
        3, "f4"
    )
    shown[~mask] *= 0.4
    shown[mask & ~scipy.ndimage.binary_erosion(mask, iterations=1 + max(mask.shape) // 600)] = (
        1,
        0.9,
        0,
    )
    shown[scribbles == 1], shown[scribbles == 2] = (0.9, 0.1, 0.1), (0.1, 0.9, 0.2)
    return np.rint(255 * shown).astype(np.uint8)


def abundance_maps(shares: np.ndarray, endmembers: np.ndarray) -> Figure:
    """Each material's map, under its spectrum; the first twelve."""
    count = min(shares.shape[-1], 12)
    figure = Figure((2.6 * count, 4.2), layout="constrained")
    for k, (top, bottom) in enumerate(
        figure.subplots(2, count, squeeze=False, height_ratios=[1, 2]).T
    ):
        top.plot(endmembers[:, k], linewidth=1)
        top.set(title=f"material {k + 1}", xlabel="band")
        bottom.imshow(shares[..., k], vmin=0, vmax=1)
        bottom.set_axis_off()
    return figure
