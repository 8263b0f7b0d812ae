"""Bounds on a mask's area, centroid and variance (Klodt, Steinbrücker and Cremers 2013)."""

import copy
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import Array, to_numpy, to_tensor
from invkit.functions.base import Domain, Term
from invkit.functions.constraints import Box, Constraint
from invkit.functions.moment_projection import moment_basis, nearest_mask

Bounds = Any
"""A tuple (low, high), of which either may be None, or one value to be met exactly."""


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
        for name, point in {"centroid": centroid, "about": about}.items():
            is_pair = isinstance(point, tuple | list) or getattr(point, "ndim", 0) == 1
            if point is not None and not (is_pair and len(point) == 2):
                raise ValueError(f"{name} must be a tuple (row, column), found {point!r:.60}")
        self.area, self.variance = _bounds(area, "area"), _bounds(variance, "variance")
        self.centroid = [
            _bounds(side, "centroid") for side in ((None, None) if centroid is None else centroid)
        ]
        self.about, self.box = about, Box(0, 1)

    def within(self, box: Box, likely: np.ndarray) -> Self:
        """The same for masks inside `box`, with `likely` centroids of shape (frames, 2)."""
        changed = copy.copy(self)
        changed.box = box
        if self.about is None:
            changed.about = [np.clip(likely[:, n], *ends) for n, ends in enumerate(self.centroid)]
        return changed

    def terms(self, domain: Domain) -> list[Term]:
        if len(domain.shape) < 2 or domain.channel_axis in (-1, -2):
            raise ValueError(f"Moments are of masks of shape (H, W), found {domain.shape}")
        placed = copy.copy(self)
        placed.inequalities = self._inequalities(domain.shape[-2:])
        return [Term.of(placed, domain.identity())]

    def project(self, z: Tensor) -> Tensor:
        self._require_real(z)
        basis = moment_basis(tuple(z.shape[-2:])).like(z[:0].double())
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
            torch.stack([nearest_mask(v.double(), a, b, basis, rows) for v, a, b, rows in parts])
            .to(z.dtype)
            .view(z.shape)
        )

    def _inequalities(self, sides: tuple[int, ...]) -> Tensor:
        """Rows (c, b) of ``c @ sums <= b``, for the sums of the mask times `moment_basis`."""
        unit, middle, count = max(sides) / 2, (np.array(sides) - 1) / 2, np.prod(sides)
        is_placed = any(end is not None for ends in (*self.centroid, self.variance) for end in ends)
        # An empty mask would meet any bound on centroid and variance, by having neither.
        rows: list[list[Any]] = [[-1, 0, 0, 0, -float(is_placed) / count]]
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
                r, c = (
                    (to_numpy(a) - m) / unit for a, m in zip(self._about(), middle, strict=True)
                )
                found.append([r**2 + c**2 - variance / unit**2, -2 * r, -2 * c, 1, 0])
            rows += [[sign * entry for entry in inequality] for inequality in found]
        entries = np.broadcast_arrays(*(np.ravel(entry) for row in rows for entry in row))
        return torch.tensor(np.stack(entries, -1), dtype=torch.float64).view(-1, len(rows), 5)

    def _about(self) -> Any:
        if self.about is not None:
            return self.about
        if any(end is None for ends in self.centroid for end in ends):
            raise ValueError("a variance needs the point that it is about; give centroid or about")
        return [sum(ends) / 2 for ends in self.centroid]


def _bounds(given: Bounds, name: str) -> tuple[Any, Any]:
    ends = given if isinstance(given, tuple) else (given, given)
    if len(ends) != 2:
        raise ValueError(f"{name} must be a value or a tuple (low, high), found {given!r:.60}")
    low, high = (
        None if end is None else to_numpy(to_tensor(end, name)).astype(float) for end in ends
    )
    known = [end for end in (low, high) if end is not None]
    if not all(np.isfinite(end).all() for end in known) or (known and (known[0] > known[-1]).any()):
        raise ValueError(f"no mask meets {name}={given!r:.60}; bounds must be finite and in order")
    return low, high
