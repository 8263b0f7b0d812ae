"""The orders in which a single-pixel camera shows its patterns."""

from functools import reduce
from numbers import Integral

import numpy as np

from invkit.arrays import Array, Shape, to_numpy, to_tensor
from invkit.checks import require_choice, require_finite


def ranked(sides: Shape, order: str | Array) -> np.ndarray:
    """The flat positions of a frequency grid, most important first."""
    if not isinstance(order, str):
        scores = to_tensor(order, "order")
        if scores.shape != sides:
            raise ValueError(
                f"order has shape {(*scores.shape,)}, but needs scores of shape {sides}"
            )
        require_finite(scores, "order")
        return np.argsort(-to_numpy(scores), axis=None, kind="stable")
    require_choice(order, ("zigzag", "square", "cake", "natural"), "order")
    grid = np.indices(sides).reshape(len(sides), -1)
    diagonal = grid.sum(0)
    keys = {
        "natural": lambda: [np.arange(diagonal.size)],
        "zigzag": lambda: [np.where(diagonal % 2, grid[0], -grid[0]), diagonal],
        "square": lambda: [diagonal, grid.max(0)],
        "cake": lambda: [diagonal, (grid + 1).prod(0)],
    }
    return np.lexsort(keys[order]())


def first(places: np.ndarray, count: int | None) -> np.ndarray:
    """The first `count` of `places`, or all."""
    if count is not None and not (isinstance(count, Integral) and 1 <= count <= len(places)):
        raise ValueError(f"count must be a whole number from 1 to {len(places)}, found {count!r}")
    return places[:count].copy()


def scores_for(sides: Shape, places: Array) -> np.ndarray:
    """Scores under which the flat positions `places` come first, in their own order."""
    scores, places = np.zeros(sides), to_numpy(places)
    if not (np.isin(places, np.arange(scores.size)).all() and len(set(places.flat)) == len(places)):
        raise ValueError(f"the places must be different whole numbers below {scores.size}")
    scores.flat[places.astype(int)] = np.arange(len(places), 0, -1)
    return scores


def natural_index(sides: Shape) -> np.ndarray:
    """For each flat position of the sequency grid, the row of Sylvester's matrix."""

    def rows(side: int) -> np.ndarray:
        bits = side.bit_length() - 1
        gray = np.arange(side) ^ (np.arange(side) >> 1)
        return sum(((gray >> b & 1) << (bits - 1 - b) for b in range(bits)), np.zeros(side, int))

    return reduce(
        lambda done, side: np.add.outer(done * side, rows(side)).ravel(), sides, np.zeros(1, int)
    )
