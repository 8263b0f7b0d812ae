"""Sharpening a picture whose blur is known."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.fft
from torch import Tensor

from invkit.arrays import Array, in_kind_of, rms, split_batch, to_tensor
from invkit.functions import TV, Domain, Prior
from invkit.learned import Denoiser
from invkit.learned.models import Model
from invkit.operators import Blur, Crop
from invkit.operators.pixelwise import repeat_edges
from invkit.solvers import Solution, solve
from invkit.solvers.blockwise import is_lazy
from invkit.tasks.pictures import each_frame, frame_shape, picture_layout
from invkit.tasks.psf import prepare_psf
from invkit.tasks.sensor_noise import is_estimated

_SEARCH_SIDE = 640


def deblur(photo: Array, psf: Array, prior: Any = None, **options: Any) -> Solution:
    """Undo the blur `psf`, taking the scene to continue past the frame.

    Parameters
    ----------
    photo
        (H, W) or (H, W, 3), in any units; (D, H, W) if `psf` has three axes.
    psf
        The picture of a point, at any scale. A constant background is removed.
    prior
        By default the bundled `Denoiser` for a photo, and `TV` for a volume or a signal.
    **options
        Those of `solve`. Unless `noise` is given, it includes what compression or an inexact
        `psf` adds.

    Returns
    -------
    Solution
        Its `x` has the shape of `photo`.

    Examples
    --------
    >>> flat = np.full((20, 30), 7.0)
    >>> bool(np.allclose(ik.tasks.deblur(flat, np.ones((3, 5)), ik.TV()).x, flat))
    True
    """
    kernel = prepare_psf(psf)
    if is_lazy(photo):
        shape = frame_shape(photo, kernel.ndim)
        return each_frame(deblur, photo, shape, shape, psf=psf, prior=prior, **options)
    shape, channel_axis = picture_layout(photo, "photo", kernel.ndim)
    sides, colours = shape[: kernel.ndim], shape[kernel.ndim :]
    # The unknown is all that light reached the frame from, and a little more for quick FFTs.
    pairs = zip(sides, kernel.shape, strict=True)
    scene = [scipy.fft.next_fast_len(side + taps - 1, real=True) for side, taps in pairs]
    blur = Blur(kernel, (*scene, *colours), "valid", channel_axis)
    margins = [(taps - 1) // 2 for taps in kernel.shape] + [0] * len(colours)
    frame = tuple(slice(lead, lead + side) for lead, side in zip(margins, shape, strict=True))
    if (x0 := options.get("x0")) is not None:
        start, _ = split_batch(to_tensor(x0, "x0"), shape, "x0")
        options["x0"] = repeat_edges(start, blur.in_shape, margins)[0]
    if (callback := options.get("callback")) is not None:
        options["callback"] = lambda step, x: callback(step, x[frame])
    if prior is None:
        prior = Denoiser() if kernel.ndim == 2 else TV()
        prior = None if isinstance(options.get("solver"), Model) else prior
    camera = Crop(blur.out_shape, shape, channel_axis) @ blur
    if kernel.ndim == 3 and is_estimated(options):
        options["noise"] = _mean_noise(to_tensor(photo, "photo"))
    weight = None
    if kernel.ndim == 2 and (part := _typical_part(photo, prior, kernel)) is not None:
        # The search solves several copies several times, which a large photo has no room for.
        noise = options.get("noise")
        level = None if noise is None else rms(to_tensor(noise, "noise").reshape(1, -1))
        weight = deblur(part, psf, prior, noise=level, loss=options.get("loss")).weight
        prior = prior.settled(weight)
    found = solve(camera, photo, prior, **options)
    found = found if weight is None else replace(found, weight=weight)
    return replace(found, x=in_kind_of(photo, to_tensor(found.x[frame], "x").contiguous()))


def _typical_part(photo: Array, prior: Any, kernel: Tensor) -> Tensor | None:
    """Of a large photo whose weight is to be chosen, the square with the most usual detail."""
    side, values = max(_SEARCH_SIDE, 6 * max(kernel.shape)), to_tensor(photo, "photo").detach()
    if values.shape[0] * values.shape[1] <= 4 * side**2 or not isinstance(prior, Prior):
        return None
    try:
        terms = prior.terms(
            Domain((side, side, *values.shape[2:]), -1 if values.ndim == 3 else None)
        )
    except ValueError:  # The prior holds arrays of the whole photo's shape.
        return None
    if min(values.shape[:2]) < side or not any(term.is_open for term in terms):
        return None
    rows, columns = (np.linspace(0, n - side, 2 * n // side).astype(int) for n in values.shape[:2])
    parts = [values[top : top + side, left : left + side] for top in rows for left in columns]
    details = np.array([float(part[::4, ::4].diff(dim=1).abs().mean()) for part in parts])
    return parts[np.abs(details - details.mean()).argmin()]


def _mean_noise(volume: Tensor) -> float | None:
    """A microscope's noise grows with the signal, so its flattest parts would understate it."""
    finest = volume.detach().diff(dim=0).diff(dim=1).diff(dim=2)
    return math.sqrt(finest.square().mean() / 8) if finest.numel() else None
