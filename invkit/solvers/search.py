"""Minimising a costly function of one number in few evaluations."""

import math
from collections.abc import Generator

_MOST_TRIALS = 14
_HIGHEST = 20
_GROWTH = 1.5
_NEGLIGIBLE = 2e-3


def minimise(lowest: float) -> Generator[float, float, float]:
    """Yield points, receive the values there, and return the minimiser above `lowest` < 0.

    The search starts at 0 and expects a parabola to fit over a distance of about 1. An infinite
    value means that the point is too low.
    """
    values: dict[float, float] = {}
    point, stride = 0.0, 1.0
    while True:
        values[point] = yield point
        points = sorted(values)
        best = min(points, key=values.__getitem__)
        if values[best] == math.inf:
            best = points[-1]
        index = points.index(best)
        if len(values) == _MOST_TRIALS or not lowest < best < _HIGHEST:
            return best
        if index in (0, len(points) - 1):
            if len(points) >= 4 and _has_levelled_off(values, best, points[-2 if index else 1]):
                return best
            point = best + stride if index else max(best - stride, lowest)
            stride *= _GROWTH if len(points) >= 2 else 1
            continue
        left, right = points[index - 1], points[index + 1]
        further = max(left, right, key=lambda side: abs(side - best))
        steeper = max(left, right, key=values.__getitem__)
        if abs(further - best) > _GROWTH and not _has_levelled_off(values, best, further):
            point = (best + further) / 2
        elif abs(steeper - best) > 0.5 and values[steeper] - values[best] > abs(values[best]):
            point = (best + steeper) / 2  # So steep a wall is no part of a parabola.
        else:
            return _vertex(values, left, best, right)


def _has_levelled_off(values: dict[float, float], best: float, neighbour: float) -> bool:
    """Whether the last move gained nothing, although an earlier one did."""
    gained = max((v for v in values.values() if v < math.inf), default=0) - values[best]
    small = _NEGLIGIBLE * max(abs(values[best]), gained * (best > neighbour))
    return values[neighbour] - values[best] <= small < gained


def _vertex(values: dict[float, float], left: float, middle: float, right: float) -> float:
    fall = (values[left] - values[middle]) / (middle - left)
    rise = (values[right] - values[middle]) / (right - middle)
    share = fall / (fall + rise) if 0 < fall + rise < math.inf else 0.5
    return (left + middle) / 2 + share * (right - left) / 2
