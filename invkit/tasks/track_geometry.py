"""From GPS fixes to positions in a plane, in order, one for each moment."""

from dataclasses import dataclass

import numpy as np
import scipy.ndimage

from invkit.arrays import Array, to_numpy, to_tensor

_EQUATOR_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999e-3  # WGS 84
_TICKS_A_SECOND = 1000
_LONGEST_HOLD = 30
_LEAP_SPEED, _LEAP_METRES = 50, 50


@dataclass(frozen=True)
class Route:
    """A track's distinct moments, segment after segment.

    Attributes
    ----------
    steps
        The seconds since the moment before, or 1 if that is in another segment.
    starts
        Whether a moment starts a segment.
    places, steady_places
        Metres east plus i times metres north, as measured and as a running median.
    moments
        For each fix given, its moment, or -1 if it lacks a time or a place.
    """

    steps: np.ndarray
    starts: np.ndarray
    places: np.ndarray
    steady_places: np.ndarray
    moments: np.ndarray

    @classmethod
    def of(cls, times: Array, lat: Array, lon: Array, segments: Array | None = None) -> "Route":
        """Sort the fixes, and merge those of one moment by their median."""
        seconds, north, east, labels = _checked(times, lat, lon, segments)
        # Receivers write zeros until they have found themselves.
        is_blank = (north == 0) & (east == 0) & (np.hypot(north, east) > 1).any()
        usable = np.flatnonzero(np.isfinite(seconds + north + east) & ~is_blank)
        ticks = np.rint(seconds[usable] * _TICKS_A_SECOND)
        if not len(usable) or ticks.min() == ticks.max():
            raise ValueError(
                f"speed needs fixes at 2 or more different times; {len(usable)} of the "
                f"{len(seconds)} fixes have a time and a place"
            )
        labels = _without_lone_segments(labels[usable], ticks)
        order = np.lexsort((ticks, labels))
        ticks, labels, usable = ticks[order], labels[order], usable[order]
        ticks = _without_stale_fixes(ticks, labels, north[usable] + 1j * east[usable])
        is_new = (np.diff(ticks, prepend=np.inf) != 0) | (np.diff(labels, prepend=-1) != 0)
        moments = np.full(len(seconds), -1)
        moments[usable] = groups = is_new.cumsum() - 1
        north, east = (
            _medians(v, groups) for v in (north[usable], np.unwrap(east[usable], period=360))
        )
        starts = np.diff(labels[is_new], prepend=-1) != 0
        steps = np.where(starts, 1, np.diff(ticks[is_new], prepend=0) / _TICKS_A_SECOND)
        # Each step has its own tangent plane; along the median, or wild fixes would bend it.
        lats, lons = (scipy.ndimage.median_filter(v, 5, mode="mirror") for v in (north, east))
        ahead = _metres(lats[:-1], lons[:-1], lats[1:], lons[1:])
        steady_places = np.concatenate([[0], ahead.cumsum()])
        starts[1:] |= _leaps(np.abs(ahead), steps[1:], starts[1:])
        return cls(
            steps, starts, steady_places + _metres(lats, lons, north, east), steady_places, moments
        )

    def per_fix(self, values: np.ndarray) -> np.ndarray:
        """Values of the moments, for the fixes in their given order; NaN for those without one."""
        return np.append(values, np.nan)[self.moments]

    def at_moments(self, values: np.ndarray) -> np.ndarray:
        """Interpolate values of the steps, each of which leads up to its moment."""
        weights = np.append(~self.starts / self.steps, 0)
        weighted = np.append(values, 0) * weights
        return (weighted[:-1] + weighted[1:]) / (weights[:-1] + weights[1:])

    def plain_speeds(self) -> np.ndarray:
        """Central differences, for each fix."""
        return self.per_fix(np.abs(self.at_moments(np.diff(self.places, prepend=0) / self.steps)))

    def roughness(self, order: int, lag: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Divided differences, scaled to keep noise as it is, and their spans; NaN across a cut."""
        count = max(0, len(self.steps) - order * lag)
        windows = [slice(j * lag, j * lag + count) for j in range(order + 1)]
        times, segments = self.steps.cumsum(), self.starts.cumsum()
        weights = [
            1 / np.prod([times[own] - times[other] for other in windows if other is not own], 0)
            for own in windows
        ]
        summed = sum(
            weight * self.places[own] for weight, own in zip(weights, windows, strict=True)
        )
        sizes = np.abs(summed) / np.linalg.norm(weights, axis=0)
        within = segments[windows[0]] == segments[windows[-1]]
        return np.where(within, sizes, np.nan), times[windows[-1]] - times[windows[0]]


def _checked(times: Array, lat: Array, lon: Array, segments: Array | None) -> list[np.ndarray]:
    moments = to_numpy(times)
    if moments.dtype.kind in "mM":
        moments = (moments - np.zeros((), moments.dtype)) / np.timedelta64(1, "s")
    given = {"times": moments, "lat": lat, "lon": lon}
    columns = [to_numpy(to_tensor(values, name)).astype(float) for name, values in given.items()]
    labels = np.zeros(columns[0].shape) if segments is None else to_numpy(segments)
    shapes = [column.shape for column in (*columns, labels)]
    if len(set(shapes)) > 1 or len(shapes[0]) != 1:
        raise ValueError(
            f"times, lat, lon and segments must be lists of one length; found {shapes}"
        )
    for name, degrees, limit in (("lat", columns[1], 90), ("lon", columns[2], 360)):
        if len(beyond := np.flatnonzero(np.abs(degrees) > limit)):
            raise ValueError(
                f"{name} is {degrees[beyond[0]]:.10g} at fix {beyond[0]}, beyond {limit} degrees; "
                "check the units, and that lat and lon are not swapped"
            )
    return [*columns, np.unique(labels, return_inverse=True)[1]]


def _without_lone_segments(labels: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """A segment of one moment has no speed, and joins the segment that is next in time."""
    if not labels.any():
        return labels
    names = np.arange(labels.max() + 1)
    lasts = scipy.ndimage.maximum(ticks, labels, names) > scipy.ndimage.minimum(
        ticks, labels, names
    )
    hosts = np.flatnonzero(lasts[labels])
    if not len(hosts):
        return 0 * labels
    hosts = hosts[ticks[hosts].argsort()]
    nearest = hosts[np.searchsorted(ticks[hosts], ticks).clip(max=len(hosts) - 1)]
    return np.where(lasts[labels], labels, labels[nearest])


def _without_stale_fixes(ticks: np.ndarray, labels: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Some loggers write their last fix again until the next; those rows get that fix's time."""
    is_fresh = np.concatenate([[True], (np.diff(places) != 0) | (np.diff(labels) != 0)])
    runs, firsts = is_fresh.cumsum() - 1, ticks[is_fresh]
    held = ticks[np.append(is_fresh[1:], True)] - firsts
    if len(firsts) < 5 or np.median(held) == 0:
        return ticks
    period = np.median(np.abs(np.diff(firsts)))
    if not 0 < period <= _LONGEST_HOLD * _TICKS_A_SECOND:
        return ticks
    # A much longer hold is a real standstill.
    waited = (ticks - firsts[runs]) // period * period
    return firsts[runs] + np.where(held[runs] > 2 * period, waited, 0)


def _leaps(distances: np.ndarray, steps: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Steps to somewhere else altogether, and for more than a wild fix or two, start a segment."""
    usual = scipy.ndimage.median_filter(distances / steps, 9, mode="mirror")
    leaps = distances > (5 * usual + _LEAP_SPEED) * steps + _LEAP_METRES
    cuts = np.pad(leaps | starts, 1, constant_values=True)
    return leaps & ~cuts[:-2] & ~cuts[2:]


def _medians(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    if groups[-1] + 1 == len(groups):
        return values
    ordered, counts = values[np.lexsort((values, groups))], np.bincount(groups)
    firsts = counts.cumsum() - counts
    return (ordered[firsts + (counts - 1) // 2] + ordered[firsts + counts // 2]) / 2


def _metres(lat: np.ndarray, lon: np.ndarray, to_lat: np.ndarray, to_lon: np.ndarray) -> np.ndarray:
    middle = np.radians(lat + to_lat) / 2
    flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(middle) ** 2
    east = np.radians((to_lon - lon + 180) % 360 - 180) * np.cos(middle)
    north = np.radians(to_lat - lat) * (1 - _ECCENTRICITY_SQUARED) / flattening
    return _EQUATOR_RADIUS / np.sqrt(flattening) * (east + 1j * north)
