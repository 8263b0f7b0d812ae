"""Random patches of clean pictures, to train on."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

_SCALES = (0.75, 0.5)
_HELD_OUT_EVERY = 40
_HELD_OUT_SIDE = 256
_LUMA = torch.tensor([0.299, 0.587, 0.114])[:, None, None]


class Patches:
    """Square colour patches at a few scales, turned and mirrored.

    Parameters
    ----------
    pictures
        At least two, each of shape (1 or 3, H, W) with values from 0 to 1.

    Attributes
    ----------
    held_out
        A corner of every 40th picture, from which no patch is drawn.
    """

    def __init__(self, pictures: Sequence[Tensor], side: int) -> None:
        if len(pictures) < 2 or any(min(picture.shape[1:]) < side for picture in pictures):
            raise ValueError(
                f"training needs at least 2 pictures, all at least {side} x {side}; found "
                f"{len(pictures)}, of sizes {sorted({tuple(p.shape[1:]) for p in pictures})[:3]}"
            )
        corners = (p[:, :_HELD_OUT_SIDE, :_HELD_OUT_SIDE] for p in pictures[::_HELD_OUT_EVERY])
        self.side, self.held_out = side, [corner.expand(3, -1, -1).float() for corner in corners]
        rest = [picture for index, picture in enumerate(pictures) if index % _HELD_OUT_EVERY]
        self.areas = np.array([picture[0].numel() for picture in rest])
        self.pyramids = list(map(self._pyramid, rest))

    def draw(self, count: int, rng: np.random.Generator) -> Tensor:
        """A batch of shape (count, 3, side, side)."""
        chosen = rng.choice(len(self.areas), count, p=self.areas / self.areas.sum())
        return torch.stack([self._busy_patch(self.pyramids[index], rng) for index in chosen])

    def _pyramid(self, picture: Tensor) -> list[Tensor]:
        """Smaller copies have detail down to the single pixel, which large photos lack."""
        scales = [scale for scale in _SCALES if scale * min(picture.shape[1:]) >= self.side]
        shrink = partial(interpolate, picture[None].float(), mode="bicubic", antialias=True)
        return [picture, *(shrink(scale_factor=scale)[0] for scale in scales)]

    def _busy_patch(self, pyramid: list[Tensor], rng: np.random.Generator) -> Tensor:
        """Often the busier of two, since flat patches have little to teach."""
        picture = pyramid[rng.integers(len(pyramid))]
        patches = [self._patch(picture, rng) for _ in range(rng.integers(1, 3))]
        return max(patches, key=lambda patch: float(patch[1, ::2].diff().abs().sum()))

    def _patch(self, picture: Tensor, rng: np.random.Generator) -> Tensor:
        top, left = rng.integers(np.array(picture.shape[1:]) - self.side + 1)
        patch = picture[:, top : top + self.side, left : left + self.side].float().expand(3, -1, -1)
        patch = patch.rot90(int(rng.integers(4)), (1, 2))
        return patch.flip(2) if rng.random() < 0.5 else patch


def to_grey(pictures: Tensor) -> Tensor:
    """The luma of a batch (N, 3, H, W), as (N, 1, H, W)."""
    return (pictures * _LUMA.to(pictures)).sum(1, keepdim=True)
