"""The colour filter array of a camera."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import ratio, to_shape
from invkit.checks import require_choice
from invkit.kernels import bayer
from invkit.kernels.bridge import is_real_on_cpu, linear_map
from invkit.operators.base import Operator
from invkit.operators.bases import Basis
from invkit.operators.diagonal import Diagonal
from invkit.operators.pixelwise import picked_pixels


class Mosaic(Operator):
    """Keep one colour at each pixel: (H, W, 3) to (H, W).

    Parameters
    ----------
    shape
        (H, W), even or odd.
    pattern
        The colours of the top left 2 x 2 pixels, row by row.

    Examples
    --------
    >>> ik.Mosaic((2, 2), "GRBG") @ np.broadcast_to([1.0, 2.0, 3.0], (2, 2, 3))
    array([[2., 1.],
           [3., 2.]])
    """

    row_gain = 1.0
    keeps_pictures = True

    def __init__(self, shape: Iterable[int], pattern: str = "RGGB") -> None:
        sides = to_shape(shape)
        if len(sides) != 2:
            raise ValueError(f"the shape of a Mosaic is (H, W), without colours; found {sides}")
        require_choice(pattern, ("RGGB", "BGGR", "GRBG", "GBRG"), "pattern")
        super().__init__((*sides, 3), sides, channel_axis=-1)
        self.pattern = pattern
        self._colours = np.reshape(["RGB".index(colour) for colour in pattern], (2, 2))
        self._sites = [
            (slice(row, None, 2), slice(column, None, 2), "RGB".index(colour))
            for (row, column), colour in zip(product((0, 1), (0, 1)), pattern, strict=True)
        ]

    def apply(self, x: Tensor) -> Tensor:
        if is_real_on_cpu(x):
            return linear_map(x, self._pick, self._place)
        raw = x.new_empty(len(x), *self.out_shape)
        for rows, columns, colour in self._sites:
            raw[:, rows, columns] = x[:, rows, columns, colour]
        return raw

    def adjoint(self, y: Tensor) -> Tensor:
        if is_real_on_cpu(y):
            return linear_map(y, self._place, self._pick)
        x = y.new_zeros(len(y), *self.in_shape)
        for rows, columns, colour in self._sites:
            x[:, rows, columns, colour] = y[:, rows, columns]
        return x

    def _pick(self, x: Tensor) -> Tensor:
        raw = x.new_empty(len(x), *self.out_shape)
        bayer.pick(raw.numpy(), x.numpy(force=True), self._colours)
        return raw

    def _place(self, y: Tensor) -> Tensor:
        # Colour planes lie apart in memory, as the compiled solver passes want them.
        planes = y.new_empty(len(y), 3, *self.out_shape)
        bayer.place(planes.numpy(), y.contiguous().numpy(force=True), self._colours)
        return planes.movedim(1, -1)

    def gram(self) -> Operator:
        return picked_pixels(self)

    def weighted_gram(self, weights: Diagonal) -> Diagonal | None:
        if weights.basis != Basis(self.out_shape):
            return None
        spread = self.adjoint(weights.eigenvalues.value.expand(1, *self.out_shape))
        return Diagonal(Basis(self.in_shape), spread[0])

    def norm(self) -> float:
        return 1.0

    def rough_inverse(self, y: Tensor) -> Tensor:
        """Bilinear interpolation of each colour."""
        sparse, known = self.adjoint(y), self.adjoint(torch.ones_like(y[:1].real))
        return ratio(sparse, known, ratio(_smooth(sparse), _smooth(known)))

    def noise_view(self, y: Tensor) -> Tensor | None:
        height, width = (side - side % 2 for side in self.out_shape)
        even = y[:, :height, :width]
        return torch.stack([even[:, rows, columns] for rows, columns, _ in self._sites], dim=1)


def _smooth(x: Tensor) -> Tensor:
    """Filter rows and columns by (1, 2, 1)."""
    planes = torch.nn.functional.pad(x.movedim(-1, 1), (1, 1, 1, 1))
    for _ in range(2):
        planes = planes[..., 1:] + planes[..., :-1]
        planes = planes[..., 1:, :] + planes[..., :-1, :]
    return planes.movedim(1, -1)
