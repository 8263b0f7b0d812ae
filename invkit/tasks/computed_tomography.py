"""Slices from X-ray projections."""

import math
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from invkit.arrays import Array, to_numpy, to_shape
from invkit.io.scans import read_scan
from invkit.operators import FanBeam, Radon
from invkit.operators.tomography import require_placing
from invkit.solvers import Solution, solve
from invkit.solvers.blockwise import is_lazy, result_like, solve_blocks
from invkit.tasks.defaults import usual_prior
from invkit.tasks.rotation_axis import checked_angles, find_axis, is_cut_off

_SURROUNDINGS = 1.4


def ct(
    sinogram: Array,
    angles: Array | None = None,
    prior: Any = None,
    *,
    center: float | None = None,
    shape: Iterable[int] | None = None,
    distance: float | None = None,
    pitch: float = 1.0,
    **options: Any,
) -> Solution:
    """Reconstruct slices, centred on the axis of rotation, in attenuation per pixel.

    Parameters
    ----------
    sinogram
        Line integrals of shape (angles, detectors) or (slices, angles, detectors), or the path of
        a Data Exchange file, which is corrected as `invkit.io.scans.read_scan` describes.
    angles
        In degrees; by default the file's.
    prior
        The bundled `Denoiser` by default, unless a solver is given that needs none.
    center
        The detector under the axis; by default found from the data.
    shape
        Of a slice that holds the whole object. By default the result is a square as wide as the
        detector, and a wider object is solved for on a larger grid.
    distance, pitch
        As for `FanBeam`. Without a distance the rays are parallel.
    **options
        Those of `solve`.

    Examples
    --------
    >>> square, angles = np.pad(np.ones((10, 10)), 11), np.arange(0, 180, 15)
    >>> found = ik.tasks.ct(ik.Radon((32, 32), angles, 32) @ square, angles)
    >>> bool(np.abs(found.x - square).mean() < 0.01)
    True
    """
    if isinstance(sinogram, str | PathLike):
        scan = read_scan(sinogram)
        sinogram, angles = scan.sinograms, scan.angles if angles is None else angles
    if angles is None:
        raise ValueError("the angles of the views are not known; give them, in degrees")
    degrees, detectors = checked_angles(sinogram, angles), np.shape(sinogram)[-1]
    require_placing(center, pitch)
    sides = to_shape((max(1, round(detectors * pitch)),) * 2 if shape is None else shape)
    if is_lazy(sinogram):
        from dask import delayed

        if center is None:
            mean = sinogram.mean(tuple(range(sinogram.ndim - 2)), dtype=float)
            center = delayed(find_axis)(mean, degrees, distance is not None)
        options |= {"center": center, "shape": shape, "distance": distance, "pitch": pitch}
        options |= {"angles": degrees, "prior": prior}
        return solve_blocks(ct, sinogram, 2, result_like(sides, sinogram), options)
    _require_integrals(sinogram)
    if center is None:
        center = find_axis(sinogram, degrees, distance is not None)
    if not 0 <= center <= detectors - 1:
        raise ValueError(f"center is {center}, which is not among the {detectors} detectors")
    margin, prior = 0, usual_prior(prior, options)
    is_free = shape is None and all(options.get(name) is None for name in ("x0", "callback"))
    if is_cut_off(sinogram) and is_free and prior is not None:
        # What lies outside needs room of its own, or the fit would force it inside.
        reach = _SURROUNDINGS * pitch * max(center, detectors - 1 - center)
        margin = max(0, math.ceil(min(reach, 0.7 * (distance or math.inf)) - sides[0] / 2 - 1))
    grid = [side + 2 * margin for side in sides]
    if distance is None:
        scanner: Radon | FanBeam = Radon(grid, degrees, detectors, center, pitch)
    else:
        scanner = FanBeam(grid, degrees, distance, detectors, center, pitch)
    found = solve(scanner, sinogram, prior, **options)
    return replace(found, x=found.x[..., margin:-margin, margin:-margin]) if margin else found


def _require_integrals(sinogram: Array) -> None:
    views = to_numpy(sinogram)
    if views.dtype.kind in "iu" and views[..., [0, -1]].mean() > 1.2 * views.mean() > 0:
        raise ValueError(
            "the sinogram is brightest at its ends, as counts of transmitted light are; give "
            "-log(counts / flat field)"
        )
