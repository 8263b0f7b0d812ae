"""Where a scan's axis of rotation lands on the detector."""

import math

import numpy as np

from invkit.arrays import Array, to_numpy
from invkit.operators.ramp_filter import view_weights

_WIDEST_MISMATCH = 12
_LEAST_OVERLAP = 0.2


def find_axis(sinogram: Array, angles: Array, is_fan: bool = False) -> float:
    """The detector under the axis; the middle, unless the data clearly says otherwise.

    Examples
    --------
    >>> disc, angles = np.pad(np.ones((8, 8)), [(4, 20), (14, 10)]), np.arange(0, 180, 6)
    >>> round(ik.tasks.find_axis(ik.Radon((32, 32), angles, 64, 27.3) @ disc, angles), 1)
    27.3
    """
    degrees = to_numpy(angles).astype(float)
    views = to_numpy(sinogram).reshape(-1, *np.shape(sinogram)[-2:]).mean(0, np.float64)
    middle, rim = (views.shape[1] - 1) / 2, max(1, views.shape[1] // 100)
    ends = views[:, :rim].mean(1, keepdims=True), views[:, -rim:].mean(1, keepdims=True)
    noise = np.median(np.abs(np.diff(views[:, : rim + 1], axis=0))) if len(views) > 1 else 0
    is_in_view = np.abs(ends).max() <= 0.03 * np.abs(views).max() + 5 * noise / math.sqrt(rim)
    arcs = view_weights(degrees, 360)
    if len(views) < 5 or views.shape[1] < 8 or not np.ptp(views):
        return middle
    if arcs.sum() > 1.99 * np.pi and (is_fan or not is_in_view):
        profile = arcs @ views
        found, doubt = _mirror_point(profile, profile), 0.2 + middle / len(views) / 10
    elif is_fan:
        return middle
    elif is_in_view:
        air = ends[0] + (ends[1] - ends[0]) * np.linspace(0, 1, views.shape[1])
        # Air that is merely noisy is better taken as zero than from a few detectors.
        found, doubt = _from_centroids(views - air * (np.abs(air.mean()) > noise / 5), degrees)
    else:
        mismatch = np.abs((degrees[:, None] - degrees) % 360 - 180)
        one, other = np.unravel_index(mismatch.argmin(), mismatch.shape)
        if mismatch.min() > _WIDEST_MISMATCH:
            return middle
        found = _mirror_point(views[one], views[other])
        doubt = 0.3 + math.radians(mismatch.min()) * middle / 2
    return float(found) if abs(found - middle) > doubt and 0 < found < 2 * middle else middle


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
    """The place about which `other` is the mirror image of `one`."""
    size = len(one)

    def sums(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.convolve(a, b)

    ones = np.ones(size)
    count, first, second = sums(ones, ones), sums(one, ones), sums(ones, other)
    squares = sums(one**2, ones) + sums(ones, other**2)
    variation = squares - (first + second) ** 2 / (2 * count)
    misfit = (squares - 2 * sums(one, other)) / (variation + 1e-3 * variation.max())
    misfit[(count < _LEAST_OVERLAP * size) | (variation < 0.02 * variation.max())] = 2
    best = int(misfit[1:-1].argmin()) + 1
    left, low, right = misfit[best - 1 : best + 2]
    return (best + (left - right) / (2 * (left + right - 2 * low) or 1)) / 2
