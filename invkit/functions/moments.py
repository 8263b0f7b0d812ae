"""Bounds on a mask's area, centroid and variance (Klodt, Steinbrücker and Cremers 2013)."""

import copy
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import scipy  # Its slow parts load on first use.
import torch
from torch import Tensor

from invkit.arrays import Array, Constant, to_numpy, to_tensor
from invkit.functions.base import Domain, Term
from invkit.functions.constraints import Box, Constraint

Bounds = Any
"""A tuple (low, high), of which either may be None, or one value to be met exactly."""

_MOST_TRIALS = 100
_TOLERANCE = 1e-9


class MaskMoments(NamedTuple):
    """In pixels: the centroid as (row, column), and the mean squared distance from it."""

    area: Array
    centroid: Array
    variance: Array

    @classmethod
    def of(cls, mask: Array) -> "MaskMoments":
        """Those of a mask, or of each in a stack; NaN for the centroid of an empty one."""
        values = to_numpy(mask).astype(float)
        places, area = np.indices(values.shape[-2:]), values.sum((-2, -1))
        shares = values / np.where(area > 0, area, np.nan)[..., None, None]
        centroid = np.tensordot(shares, places, ((-2, -1), (1, 2)))
        return cls(
            area, centroid, (shares * (places**2).sum(0)).sum((-2, -1)) - (centroid**2).sum(-1)
        )


class Moments(Constraint):
    """Masks with values from 0 to 1 whose moments lie within bounds. Each is linear in the mask.

    A bound is a tuple (low, high), of which either may be None, or a value to be met exactly. Any
    value may be an array, with an entry for each item or frame. Bounds that no mask meets are
    refused.

    Parameters
    ----------
    area
        The sum of the mask.
    centroid
        A bound for the row, and one for the column.
    variance
        The mean squared distance from the point `about`, by default the middle of `centroid`.

    Examples
    --------
    >>> ik.project(ik.Moments(area=1.5), [[[0.9, 0.1], [0.4, 2.0]]]).round(6)
    array([[[0.5, 0. ],
            [0. , 1. ]]])
    """

    per_item = ("inequalities",)
    inequalities: Tensor

    def __init__(
        self,
        area: Bounds = None,
        centroid: tuple[Bounds, Bounds] | None = None,
        variance: Bounds = None,
        about: Array | None = None,
    ) -> None:
        if centroid is not None and len(centroid) != 2:
            raise ValueError(
                f"centroid must be (row, column), each a value or (low, high); found {centroid}"
            )
        self.area, self.variance = _bounds(area, "area"), _bounds(variance, "variance")
        self.centroid = [
            _bounds(side, "centroid") for side in ((None, None) if centroid is None else centroid)
        ]
        if about is None and all(end is not None for side in self.centroid for end in side):
            about = [sum(side) / 2 for side in self.centroid]
        self.about, self.box = about, Box(0, 1)

    def within(self, box: Box, about: Array) -> Self:
        """The same for masks inside `box`, with `about` standing in if none was given."""
        changed = copy.copy(self)
        changed.box, changed.about = box, about if self.about is None else self.about
        return changed

    def terms(self, domain: Domain) -> list[Term]:
        if len(domain.shape) < 2 or domain.channel_axis in (-1, -2):
            raise ValueError(f"Moments are of masks of shape (H, W), found {domain.shape}")
        placed = copy.copy(self)
        placed.inequalities = self._inequalities(domain.shape[-2:])
        return [Term.of(placed, domain.identity())]

    def project(self, z: Tensor) -> Tensor:
        self._require_real(z)
        basis = _basis(tuple(z.shape[-2:])).like(z[:0].double())
        masks, low, high = (
            a.expand(z.shape).reshape(-1, basis.shape[1])
            for a in (z, self.box.low.like(z), self.box.high.like(z))
        )
        if len(self.inequalities) not in (1, len(z), len(masks)):
            raise ValueError(
                f"the bounds have {len(self.inequalities)} values for {len(masks)} masks"
            )
        table = self.inequalities.repeat_interleave(len(masks) // len(self.inequalities), 0)
        parts = zip(masks, low, high, table.numpy(), strict=True)
        return (
            torch.stack([_nearest(v.double(), a, b, basis, rows) for v, a, b, rows in parts])
            .to(z.dtype)
            .view(z.shape)
        )

    def _inequalities(self, sides: tuple[int, ...]) -> Tensor:
        """Rows (c, b) of ``c @ sums <= b``, where the sums are those of mask times `_basis`."""
        unit, middle, count = max(sides) / 2, (np.array(sides) - 1) / 2, np.prod(sides)
        rows: list[list[Any]] = [[0, 0, 0, 0, 1]]
        for sign, area, row, column, variance in zip(
            (-1, 1), self.area, *self.centroid, self.variance, strict=True
        ):
            found: list[list[Any]] = []
            if area is not None:
                found.append([1, 0, 0, 0, area / count])
            if row is not None:
                found.append([(middle[0] - row) / unit, 1, 0, 0, 0])
            if column is not None:
                found.append([(middle[1] - column) / unit, 0, 1, 0, 0])
            if variance is not None:
                if self.about is None:
                    raise ValueError(
                        "a variance needs the point that it is about; give centroid or about"
                    )
                r, c = ((to_numpy(a) - m) / unit for a, m in zip(self.about, middle, strict=True))
                found.append([r**2 + c**2 - variance / unit**2, -2 * r, -2 * c, 1, 0])
            rows += [[sign * entry for entry in inequality] for inequality in found]
        entries = np.broadcast_arrays(*(np.ravel(entry) for row in rows for entry in row))
        return torch.tensor(np.stack(entries, -1), dtype=torch.float64).view(-1, len(rows), 5)


def _bounds(given: Bounds, name: str) -> tuple[Any, Any]:
    ends = given if isinstance(given, tuple | list) else (given, given)
    if len(ends) != 2:
        raise ValueError(f"{name} must be a value or a tuple (low, high), found {given!r:.60}")
    low, high = (
        None if end is None else to_numpy(to_tensor(end, name)).astype(float) for end in ends
    )
    known = [end for end in (low, high) if end is not None]
    if not all(np.isfinite(end).all() for end in known) or (known and (known[0] > known[-1]).any()):
        raise ValueError(f"no mask meets {name}={given!r:.60}; bounds must be finite and in order")
    return low, high


@lru_cache(maxsize=2)
def _basis(sides: tuple[int, ...]) -> Constant:
    """1, row, column and their squared length, from the middle and of the order of 1."""
    r, c = (
        (axis.ravel() - (n - 1) / 2) / (max(sides) / 2)
        for axis, n in zip(np.indices(sides), sides, strict=True)
    )
    return Constant(torch.tensor(np.stack([r**0, r, c, r**2 + c**2])))


def _nearest(v: Tensor, low: Tensor, high: Tensor, basis: Tensor, rows: np.ndarray) -> Tensor:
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
    for _ in range(_MOST_TRIALS):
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
