"""Slices from X-ray projections."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

import numpy as np

from invkit.arrays import Array, require_finite, to_numpy, to_shape, to_tensor
from invkit.io.scans import read_scan
from invkit.operators import FanBeam, Radon
from invkit.solvers import Solution, solve
from invkit.solvers.blockwise import is_lazy, result_like, solve_blocks
from invkit.tasks.defaults import usual_prior
from invkit.tasks.rotation_axis import find_axis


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
        Of a slice; by default a square as wide as the detector.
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
    degrees, given = to_tensor(angles, "angles"), tuple(np.shape(sinogram))
    if len(given) < 2 or given[-2:-1] != degrees.shape or 0 in given:
        raise ValueError(
            f"sinogram has shape {given} and angles {tuple(degrees.shape)}, but there "
            "must be a row of detectors for each angle; scikit-image's sinograms need transposing"
        )
    require_finite(degrees, "angles")
    detectors, is_fan = given[-1], distance is not None
    shape = to_shape((max(1, round(detectors * pitch)),) * 2 if shape is None else shape)
    if is_lazy(sinogram):
        from dask import delayed

        if center is None:
            mean = sinogram.mean(tuple(range(sinogram.ndim - 2)), dtype=float)
            center = delayed(find_axis)(mean, to_numpy(degrees), is_fan)
        options |= {
            "angles": angles,
            "prior": prior,
            "center": center,
            "shape": shape,
            "distance": distance,
            "pitch": pitch,
        }
        return solve_blocks(ct, sinogram, 2, result_like(shape, sinogram), options)
    views = to_tensor(sinogram, "sinogram")
    require_finite(views, "sinogram", "fill it in, or leave it out with Mask in a call to solve")
    if center is None:
        center = find_axis(views, degrees, is_fan)
    if distance is None:
        scanner: Radon | FanBeam = Radon(shape, degrees, detectors, center, pitch)
    else:
        scanner = FanBeam(shape, degrees, distance, detectors, center, pitch)
    return solve(scanner, sinogram, usual_prior(prior, options), **options)
