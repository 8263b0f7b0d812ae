"""The share of each material at each pixel of a hyperspectral cube."""

import math
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import Array, in_kind_of, ratio, to_tensor
from invkit.checks import require_finite
from invkit.functions import Domain, NonNegative, Simplex, as_prior
from invkit.functions.penalties import Magnitudes
from invkit.operators import Mixing
from invkit.solvers import Solution, solve
from invkit.solvers.blockwise import is_lazy
from invkit.tasks.endmembers import find_endmembers
from invkit.tasks.pictures import each_frame

_SAMPLE = 1024
_WIDEST_SCALE_MISMATCH = 50


@dataclass(frozen=True)
class Unmixing(Solution):
    """A `Solution` with the `endmembers` that were used, and each pixel's `brightness`."""

    endmembers: Array = field(default=None, repr=False)
    brightness: Array = field(default=None, repr=False)


def unmix(
    cube: Array,
    endmembers: Array = None,
    prior: Any = None,
    *,
    brightness: bool = False,
    **options: Any,
) -> Any:
    """Abundances of shape (H, W, k), which are not negative and sum to one.

    Parameters
    ----------
    cube
        (H, W, bands).
    endmembers
        Spectra of shape (bands, k) in the cube's units, or how many to find; see `find_endmembers`.
    prior
        Such as `TV`, for maps with even regions, or `L1`, for few materials a pixel. Without one,
        each pixel is solved exactly.
    brightness
        Let each pixel have its own scale, as under shade. `L1` implies it, since it could tell
        nothing from shares whose sum is fixed.
    **options
        Those of `solve`.

    Returns
    -------
    Unmixing

    Examples
    --------
    >>> ik.tasks.unmix([[[0.9, 0.6, -0.2]]], np.eye(3)).x
    array([[[0.65, 0.35, 0.  ]]])
    """
    if is_lazy(cube):
        if np.ndim(endmembers) != 2:
            raise ValueError(
                "a Dask array needs its endmembers given; use find_endmembers on a part"
            )
        options |= {"endmembers": endmembers, "prior": prior, "brightness": brightness}
        # Without a prior the pixels are independent, so even one cube goes in blocks of rows.
        given = cube.shape[-2 if prior is None else -3 :]
        return each_frame(unmix, cube, given, (*given[:-1], np.shape(endmembers)[1]), **options)
    spectra, remedy = to_tensor(cube, "cube"), "fill it in, or mask the pixel or drop the band"
    if not spectra.numel() or not spectra.ndim or spectra.is_complex():
        raise ValueError(f"cube must be real, of shape (H, W, bands); found {tuple(spectra.shape)}")
    if endmembers is None or isinstance(endmembers, Integral):
        require_finite(spectra, "cube", remedy)
        endmembers = find_endmembers(spectra, None if endmembers is None else int(endmembers))
    matrix = to_tensor(endmembers, "endmembers").to(spectra.device, torch.float64)
    if matrix.ndim != 2 or len(matrix) != spectra.shape[-1] or not matrix.numel():
        raise ValueError(
            f"endmembers has shape {tuple(matrix.shape)}, but must be (bands, k) for a cube of "
            f"shape {tuple(spectra.shape)}, whose bands come last"
        )
    require_finite(matrix, "endmembers")
    full = Mixing(matrix, spectra.shape[:-1] or 1)
    if prior is not None:
        terms = as_prior(prior).terms(Domain.of(full))
        brightness |= any(isinstance(t.function, Magnitudes) and t.is_direct for t in terms)
    mixing, y = full, spectra.reshape(full.out_shape)
    if options.get("loss") is None:
        # Squared error sees only the endmembers' span, so the cube is read just once.
        span = torch.linalg.qr(matrix.detach()).Q.to(spectra.dtype)
        mixing, y = Mixing(span.double().T @ matrix, full.in_shape[:-1]), y @ span
        if prior is not None and options.get("noise") is None:
            options["noise"] = _stray_noise(spectra, span)
    if not y.detach().sum().isfinite():
        require_finite(spectra, "cube", remedy)
    if not brightness:
        _require_same_units(spectra, matrix, is_part=spectra.ndim < 3)
    constraint = NonNegative() if brightness else Simplex()
    found = solve(mixing, y, constraint if prior is None else constraint + prior, **options)
    shares = found.x.reshape(*spectra.shape[:-1], -1)
    sums = shares.sum(-1, keepdim=True)
    shares = ratio(shares, sums, 1 / shares.shape[-1]) if brightness else shares
    arrays = {"x": shares, "endmembers": matrix.to(shares.dtype), "brightness": sums[..., 0]}
    return Unmixing(**vars(found) | {name: in_kind_of(cube, v) for name, v in arrays.items()})


def _sample(spectra: Tensor) -> Tensor:
    places = torch.linspace(0, spectra[..., 0].numel() - 1, _SAMPLE).long().to(spectra.device)
    pixels = torch.atleast_2d(spectra.detach())
    return pixels[torch.unravel_index(places, pixels.shape[:-1])].double()


def _stray_noise(spectra: Tensor, span: Tensor) -> float | None:
    """What no mixture explains, for each band that is left over."""
    sample, (bands, count) = _sample(spectra), span.shape
    rest = sample - sample @ span.double() @ span.double().T
    return math.sqrt(rest.square().sum(1).mean() / (bands - count)) if bands > count else None


def _require_same_units(spectra: Tensor, matrix: Tensor, is_part: bool) -> None:
    """A part of a cube, such as one row, may well be dark all over."""
    seen, known = float(_sample(spectra).norm(dim=1).max()), matrix.detach().norm(dim=0)
    is_too_dark = 0 < seen < known.min() / _WIDEST_SCALE_MISMATCH and not is_part
    if is_too_dark or seen > known.max() * _WIDEST_SCALE_MISMATCH:
        raise ValueError(
            f"the cube's spectra are up to {seen:.3g} long, and the endmembers' {known.max():.3g}; "
            "put them in the same units, or let the brightness be free"
        )
