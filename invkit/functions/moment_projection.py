"""The nearest mask whose sums against 1, row, column and squared radius meet some inequalities."""

from functools import lru_cache

import numpy as np
import scipy  # Its slow parts load on first use.
import torch
from torch import Tensor

from invkit.arrays import to_numpy
from invkit.constant import Constant

_MOST_TRIALS = 400
_TOLERANCE = 1e-9


@lru_cache(maxsize=2)
def moment_basis(sides: tuple[int, ...]) -> Constant:
    """1, row, column and their squared length, from the middle and of the order of 1."""
    r, c = (
        (axis.ravel() - (n - 1) / 2) / (max(sides) / 2)
        for axis, n in zip(np.indices(sides), sides, strict=True)
    )
    return Constant(torch.tensor(np.stack([r**0, r, c, r**2 + c**2])))


def nearest_mask(v: Tensor, low: Tensor, high: Tensor, basis: Tensor, rows: np.ndarray) -> Tensor:
    """The projection is `v` less a multiple of each inequality's weights, clipped."""
    weights, limits, count = rows[:, :4], rows[:, 4], len(v)
    low, high = low.double(), high.double()
    multipliers = _multipliers(v.detach(), low, high, basis, weights, limits)
    moved = v - v.new_tensor(multipliers @ weights) @ basis
    mask = moved.clamp(low, high)
    if not (v.requires_grad and multipliers.any()):
        return mask
    # The multipliers follow v so as to keep the tight inequalities tight.
    tight = (v.new_tensor(weights[multipliers > 0]) @ basis) * ((moved > low) & (moved < high))
    change = tight @ (mask - mask.detach()) / count
    return (
        mask
        - torch.linalg.pinv(tight @ tight.T / count, rtol=1e-12, hermitian=True) @ change @ tight
    )


def _multipliers(
    v: Tensor, low: Tensor, high: Tensor, basis: Tensor, weights: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """Damped Newton steps up the dual function, which is concave and piecewise quadratic."""

    def measure(multipliers: np.ndarray) -> tuple[float, np.ndarray, Tensor]:
        moved = torch.addmv(v, basis.T, v.new_tensor(multipliers @ weights), alpha=-1)
        mask = moved.clamp(low, high)
        excess = weights @ to_numpy(basis @ mask) / len(v) - limits
        return float(mask @ (mask / 2 - v)) / len(v) + multipliers @ excess, excess, mask == moved

    multipliers, damping = np.zeros(len(limits)), 1e-4
    height, excess, is_free = measure(multipliers)
    # No mask costs more than this, so a dual value above it proves that none is allowed.
    ceiling = float(torch.maximum(low * (low / 2 - v), high * (high / 2 - v)).mean()) + 1e-9
    for _ in range(_MOST_TRIALS):
        if height > ceiling:
            break
        if np.where(multipliers > 0, np.abs(excess), excess).max() <= _TOLERANCE:
            return multipliers
        free = basis[:, is_free]
        bend = weights @ to_numpy(free @ free.T) @ weights.T / len(v) + damping * np.eye(
            len(limits)
        )
        root = np.linalg.cholesky(bend).T
        trial = scipy.optimize.nnls(root, root @ multipliers + np.linalg.solve(root.T, excess))[0]
        if (found := measure(trial))[0] >= height - 1e-13 * abs(height):
            multipliers, (height, excess, is_free), damping = trial, found, max(damping / 10, 1e-13)
        else:
            damping = 10 * damping + 1e-7
    if excess.max() <= 1e3 * _TOLERANCE:
        return multipliers
    raise ValueError(
        "no mask meets all these bounds on its moments, beside any strokes; widen them"
    )
