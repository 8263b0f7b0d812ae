"""Where a scan's axis of rotation lands on the detector, and whether the object fits on that."""

import math

import numpy as np
import scipy  # Its slow parts load on first use.

from invkit.arrays import Array, to_numpy, to_tensor
from invkit.checks import require_finite
from invkit.operators.ramp_filter import is_whole_turn, view_weights

_WIDEST_MISMATCH = 12
_LEAST_OVERLAP = 0.1
_MOST_PAIRS = 32


def find_axis(sinogram: Array, angles: Array, is_fan: bool = False) -> float:
    """The detector under the axis; the middle, unless the data clearly says otherwise.

    Examples
    --------
    >>> disc, angles = np.pad(np.ones((8, 8)), [(4, 20), (14, 10)]), np.arange(0, 180, 6)
    >>> round(ik.tasks.find_axis(ik.Radon((32, 32), angles, 64, 27.3) @ disc, angles), 1)
    27.3
    """
    degrees, views = checked_angles(sinogram, angles), _mean_slice(sinogram)
    middle = (views.shape[1] - 1) / 2
    if len(views) < 5 or views.shape[1] < 8 or not np.ptp(views):
        return middle
    if is_fan:
        # Over a whole turn, each ray is also measured from its other end.
        profile = view_weights(degrees, 360)[None] @ views
        doubt = 0.2 + middle / len(views) / 10 if is_whole_turn(degrees) else math.inf
        found = _mirror_point(profile, profile)
    elif (air := _air(views)) is not None:
        found, doubt = _from_centroids(views - air, degrees)
    else:
        mismatch = np.abs((degrees[:, None] - degrees) % 360 - 180)
        least, pairs = mismatch.min(), np.argwhere(mismatch <= mismatch.min() + 1e-3)
        found = _mirror_point(*views[pairs[:: -(-len(pairs) // _MOST_PAIRS)].T])
        doubt = 0.3 + math.radians(least) * middle / 2 if least <= _WIDEST_MISMATCH else math.inf
    return float(found) if abs(found - middle) > doubt and 0 < found < 2 * middle else middle


def checked_angles(sinogram: Array, angles: Array) -> np.ndarray:
    """The `angles`, which must be degrees, one for each view."""
    degrees, shape = to_tensor(angles, "angles"), tuple(np.shape(sinogram))
    if len(shape) < 2 or shape[-2:-1] != degrees.shape or 0 in shape:
        raise ValueError(
            f"sinogram has shape {shape} and angles {tuple(degrees.shape)}, but there must be a "
            "row of detectors for each angle; scikit-image's sinograms need transposing"
        )
    require_finite(degrees, "angles")
    if len(degrees) > 2 and (span := float(degrees.max() - degrees.min())) <= 2 * math.pi + 1e-3:
        raise ValueError(f"the angles span only {span:.3g}, as radians would; give them in degrees")
    return to_numpy(degrees).astype(float)


def is_cut_off(sinogram: Array) -> bool:
    """Whether the object's shadow goes past an end of the detector."""
    return _air(_mean_slice(sinogram)) is None


def _mean_slice(sinogram: Array) -> np.ndarray:
    values = to_tensor(sinogram, "sinogram")
    require_finite(values, "sinogram", "fill it in, or leave it out with Mask in a call to solve")
    return to_numpy(values.reshape(-1, *values.shape[-2:]).mean(0)).astype(float)


def _air(views: np.ndarray) -> np.ndarray | None:
    """What each ray would read without the object, if both ends of the detector see only air."""
    rim, peak = max(1, views.shape[1] // 100), np.abs(views).max()
    ends = np.column_stack([views[:, :rim].mean(1), views[:, -rim:].mean(1)])
    noise = np.median(np.abs(np.diff(views[:, : rim + 1], axis=0))) if len(views) > 1 else 0
    offset = np.median(ends)
    if (
        abs(offset) > 0.15 * peak
        or np.abs(ends - offset).max() > 0.03 * peak + 5 * noise / rim**0.5
    ):
        return None
    line = ends[:, :1] + np.diff(ends) * np.linspace(0, 1, views.shape[1])
    # Air that is merely noisy is better taken as zero than from a few detectors.
    return line * (abs(offset) > noise / 5)


def _from_centroids(views: np.ndarray, degrees: np.ndarray) -> tuple[float, float]:
    """The centroid of a whole object circles the axis."""
    mass = views.sum(1)
    if not (mass * mass.mean() > 0).all():
        return 0.0, math.inf
    centroids = views @ np.arange(views.shape[1]) / mass
    circle = np.column_stack([degrees**0, np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    inverse = np.linalg.pinv(circle)
    miss = np.linalg.norm(circle @ (inverse @ centroids) - centroids) / math.sqrt(len(views) - 3)
    # Few of the misses are independent, however many views there are.
    doubt = 3 * miss * np.linalg.norm(inverse[0]) * max(1, math.sqrt(len(views) / 20))
    return inverse[0] @ centroids, doubt + 0.05


def _mirror_point(one: np.ndarray, other: np.ndarray) -> float:
    """The place about which the rows of `other` are the mirror images of those of `one`."""

    def sums(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return scipy.signal.fftconvolve(a, b, axes=1).mean(0)

    ones = np.ones_like(one)
    count, squares = sums(ones, ones), sums(one**2, ones) + sums(ones, other**2)
    variation = squares - (sums(one, ones) + sums(ones, other)) ** 2 / (2 * count)
    is_telling = (count >= _LEAST_OVERLAP * one.shape[1]) & (variation > 1e-9 * squares.max())
    misfit = np.where(is_telling, (squares - 2 * sums(one, other)) / variation.clip(1e-300), 2)
    best = int(misfit[1:-1].argmin()) + 1
    left, low, right = misfit[best - 1 : best + 2]
    return (best + (left - right) / (2 * (left + right - 2 * low) or 1)) / 2
