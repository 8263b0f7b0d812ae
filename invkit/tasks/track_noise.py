"""How noisy a track's fixes are, and how quickly its velocity changes."""

from dataclasses import replace

import numpy as np
import scipy.ndimage

from invkit.tasks.track_geometry import Route

LEAST_NOISE = 0.01
_USUAL_NOISE, _MOST_NOISE = 3.0, 15.0
# Between fixes this many seconds apart, manoeuvres look like as much noise as there is.
_SPARSE_STEP = 4.0
# The variance that velocity gains in a second, in m²/s³, was set on cars and bicycles.
_USUAL_AGILITY, _CALM_AGILITY = 0.3, 0.1
_MANOEUVRE_SECONDS, _ORDINARY_ACCELERATION = (10.0, 4.0), 1.3
_LEAST_WINDOW, _JITTER_MARGIN = 21, 2.0
_RAYLEIGH_QUARTILE, _RAYLEIGH_MEDIAN, _RAYLEIGH_NINTH_DECILE = 0.7585, 1.1774, 2.146


def noise_level(route: Route) -> float:
    """In metres, from third differences, which steady acceleration leaves at zero."""
    sizes, _ = route.roughness(3)
    sizes = sizes[np.isfinite(sizes)]
    if not len(sizes):
        return _USUAL_NOISE
    # A receiver at rest repeats its last fix, which says nothing of its noise.
    moving = sizes[sizes > 1e-6]
    quartile, median = np.quantile(moving if len(moving) else sizes, [0.25, 0.5])
    level = min(median / _RAYLEIGH_MEDIAN, 1.5 * quartile / _RAYLEIGH_QUARTILE, _MOST_NOISE)
    return max(
        float(level / np.sqrt(1 + (np.median(route.steps) / _SPARSE_STEP) ** 3)), LEAST_NOISE
    )


def agility(route: Route, noise: float) -> float:
    """The usual one, unless even the track's liveliest tenth is far calmer than traffic."""
    sizes, durations = replace(route, places=route.steady_places).roughness(2, _lag(route, 10))
    implied = 9 * ((sizes / _RAYLEIGH_NINTH_DECILE) ** 2 - noise**2 / 4) / (durations / 2) ** 3
    implied = implied[np.isfinite(implied)]
    if len(implied) < 30:
        return _USUAL_AGILITY
    return _USUAL_AGILITY * float(np.clip(np.quantile(implied, 0.9) / _CALM_AGILITY, 0.01, 1))


def manoeuvres(route: Route) -> np.ndarray:
    """The least agility that each moment needs: any lasting move, and above all a hard one."""
    gentle, hard = (_squared_accelerations(route, _lag(route, s)) for s in _MANOEUVRE_SECONDS)
    excess = (hard - _ORDINARY_ACCELERATION**2).clip(0)
    return np.maximum((10 * gentle).clip(max=_USUAL_AGILITY), _MANOEUVRE_SECONDS[1] * excess)


def _squared_accelerations(route: Route, lag: int) -> np.ndarray:
    """What is kept up near each moment, beyond what the noise there would feign."""
    (bends, durations), (jitter, _) = route.roughness(2, lag), route.roughness(3)
    if len(bends) < 5 or len(jitter) < 5:
        return np.zeros(len(route.steps))
    window = max(_LEAST_WINDOW, 3 * lag) | 1

    def nearby(values: np.ndarray, percentile: float) -> np.ndarray:
        found = scipy.ndimage.percentile_filter(
            np.nan_to_num(values), percentile, window, mode="mirror"
        )
        missing = len(route.steps) - len(values)
        return np.pad(found, (missing // 2, missing - missing // 2), "edge")

    # Reflections come and go, whereas a manoeuvre lasts: hence the low percentile.
    excess = (nearby(bends, 20) ** 2 - (_JITTER_MARGIN * nearby(jitter, 50)) ** 2).clip(0)
    squares = 6 * excess / (nearby(durations, 50) / 2) ** 4
    return scipy.ndimage.maximum_filter1d(squares, window + 2 * lag)


def _lag(route: Route, seconds: float) -> int:
    return max(1, round(seconds / np.median(route.steps)))
