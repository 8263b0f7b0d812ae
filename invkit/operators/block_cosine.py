"""What a JPEG encoder does before it rounds."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import scipy.fft
import scipy.linalg
import torch
from torch import Tensor

from invkit.arrays import on_parts, to_shape
from invkit.constant import Constant
from invkit.operators.base import Operator

BLOCK = 8
YCBCR_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136286, -0.714136286], [1, 1.772, 0]])

_COSINES = scipy.fft.dct(np.eye(BLOCK), axis=0, norm="ortho")
_WAVES = Constant(torch.tensor(np.kron(_COSINES, _COSINES)))


def _upright_colours() -> np.ndarray:
    """Y, Cb and Cr along perpendicular directions, as near to their own in RGB as that allows."""
    chroma = YCBCR_TO_RGB[:, 1:] - YCBCR_TO_RGB[:, 1:].mean(0)
    directions, stretch = scipy.linalg.polar(chroma)
    return np.column_stack([np.ones(3), directions * stretch.diagonal()])


YCBCR_TO_UPRIGHT = _upright_colours()


class BlockCosine(Operator):
    """The 8 × 8 cosine transform of each component, after any chroma subsampling.

    The result has shape (blocks, 8, 8): the first component's blocks row by row, then the next's.
    Rows are orthonormal, so a component's coefficients are its entry of `scales` times JPEG's.

    Parameters
    ----------
    shape
        (H, W) or (H, W, components), with whole blocks in every component.
    subsampling
        For each component, how many pixels it averages down and across; by default none.
    is_ycbcr
        Whether the three components are luma and chroma. The input then has them along
        perpendicular directions, `YCBCR_TO_UPRIGHT`, which looks like RGB to any prior.

    Examples
    --------
    >>> (ik.BlockCosine((8, 16)) @ np.ones((8, 16)))[:, 0, 0].round(6)
    array([8., 8.])
    """

    row_gain = 1.0

    def __init__(
        self,
        shape: Iterable[int],
        subsampling: Sequence[tuple[int, int]] | None = None,
        is_ycbcr: bool = False,
    ) -> None:
        shape = to_shape(shape)
        components = math.prod(shape[2:])
        self.subsampling = [to_shape(cell) for cell in subsampling or [(1, 1)] * components]
        fits = len(shape) in (2, 3) and len(self.subsampling) == components
        pairs = (zip(shape, cell, strict=False) for cell in self.subsampling)
        if not fits or any(side % (BLOCK * n) for pair in pairs for side, n in pair):
            raise ValueError(
                f"shape must be (H, W) or (H, W, components), in whole blocks of {BLOCK} for each "
                f"subsampling; found {shape} and {self.subsampling}"
            )
        if is_ycbcr and components != 3:
            raise ValueError(f"luma and chroma are 3 components, but the shape is {shape}")
        self.grids = [
            (shape[0] // (BLOCK * v), shape[1] // (BLOCK * h)) for v, h in self.subsampling
        ]
        self.counts = [math.prod(grid) for grid in self.grids]
        super().__init__(shape, (sum(self.counts), BLOCK, BLOCK), -1 if len(shape) == 3 else None)
        colours = YCBCR_TO_UPRIGHT if is_ycbcr else np.eye(components)
        lengths = np.linalg.norm(colours, axis=0)
        self._colours = Constant(torch.tensor(colours / lengths))
        self.scales = (lengths * np.sqrt(np.prod(self.subsampling, axis=1))).tolist()

    def apply(self, x: Tensor) -> Tensor:
        return on_parts(self._analyse, x)

    def adjoint(self, y: Tensor) -> Tensor:
        return on_parts(self._synthesise, y)

    def norm(self) -> float:
        return 1.0

    def _analyse(self, x: Tensor) -> Tensor:
        planes = x.reshape(len(x), -1, len(self.grids)) @ self._colours.like(x)
        blocks = []
        for plane, (rows, columns), (v, h) in zip(
            planes.unbind(-1), self.grids, self.subsampling, strict=True
        ):
            cells = plane.reshape(len(x), rows, BLOCK, v, columns, BLOCK, h)
            means = cells.sum((3, 6)) / math.sqrt(v * h) if v * h > 1 else cells.squeeze((3, 6))
            blocks.append(means.transpose(2, 3).reshape(len(x), -1, BLOCK**2))
        return (torch.cat(blocks, dim=1) @ _WAVES.like(x).T).unflatten(2, (BLOCK, BLOCK))

    def _synthesise(self, y: Tensor) -> Tensor:
        blocks = (y.flatten(2) @ _WAVES.like(y)).split(self.counts, dim=1)
        planes = []
        for part, (rows, columns), (v, h) in zip(blocks, self.grids, self.subsampling, strict=True):
            means = part.reshape(len(y), rows, columns, BLOCK, BLOCK).transpose(2, 3)
            cells = (means / math.sqrt(v * h))[:, :, :, None, :, :, None]
            planes.append(cells.expand(-1, -1, -1, v, -1, -1, h).reshape(len(y), -1))
        return (torch.stack(planes, dim=-1) @ self._colours.like(y).T).reshape(-1, *self.in_shape)
