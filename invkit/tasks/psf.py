"""Turning a picture of a point into a kernel."""

import numpy as np
import scipy.ndimage
import torch
from torch import Tensor

from invkit.arrays import Array, to_numpy, to_tensor
from invkit.checks import require_finite

_SMALLEST_MEASURED_SIDE = 9


def prepare_psf(psf: Array) -> Tensor:
    """`psf` without any background or empty margin, and scaled to sum to one.

    A volume with a background is the picture of a bead, which may sit anywhere, so it is centred
    too, and cleared of specks. Otherwise the middle stays the origin.
    """
    kernel = to_tensor(psf, "psf")
    require_finite(kernel, "psf")
    if kernel.ndim not in (1, 2, 3) or kernel.is_complex() or not kernel.sum() > 0:
        raise ValueError(
            f"psf must have one to three axes and a positive sum; found shape {(*kernel.shape,)} "
            f"and sum {kernel.sum():.3g}"
        )
    if not kernel.requires_grad:
        values = to_numpy(kernel).astype(np.float64)
        origin = np.array(values.shape) // 2
        if (bare := _without_background(values)) is not None:
            values = bare
            if values.ndim == 3:
                islands, _ = scipy.ndimage.label(values)
                values = values * (islands == islands.flat[values.argmax()])
                origin = np.round(scipy.ndimage.center_of_mass(values)).astype(int)
        kernel = torch.from_numpy(_trimmed(values, origin))
    return kernel / kernel.sum()


def _without_background(values: np.ndarray) -> np.ndarray | None:
    """A background is a floor that, unlike a kernel's own tail, does not rise toward the middle."""
    if min(values.shape) < _SMALLEST_MEASURED_SIDE:
        return None
    spans = np.meshgrid(*(np.abs(np.linspace(-1, 1, n)) for n in values.shape), indexing="ij")
    radius = np.max(spans, axis=0)
    rim, inner = values[radius == 1], values[(radius > 0.55) & (radius < 0.8)]
    floor = np.median(rim)
    if not (0 < floor < values.max() / 2 and np.median(inner) < 1.4 * floor):
        return None
    scatter = 1.25 * np.abs(rim - floor).mean()
    excess = values - floor
    is_signal = (scipy.ndimage.uniform_filter(excess, 3) > 2 * scatter) | (excess > 6 * scatter)
    bare = np.where(is_signal, excess.clip(min=0), 0)
    return bare if bare.any() else None


def _trimmed(values: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The smallest array with `origin` at its middle that holds all non-zero `values`."""
    places = np.argwhere(values)
    reach = np.abs(places - origin).max(0)
    trimmed = np.zeros(2 * reach + 1)
    trimmed[*(places - origin + reach).T] = values[*places.T]
    return trimmed
