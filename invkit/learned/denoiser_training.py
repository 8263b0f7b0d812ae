"""What the denoiser learns from: patches, noise, the loss and the validation score."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from invkit.learned.training import TrainingLog, TrainingPlan, train
from invkit.learned.unet import DenoisingUNet

PATCH = 64
BATCH = 24
_SCALES = (0.75, 0.5)
_GREY_SHARE = 0.625
_MAX_SIGMA = 0.32
_VALIDATION_SIGMA = 25 / 255
_VALIDATION_SIDE = 256
_LUMA = torch.tensor([0.299, 0.587, 0.114])[:, None, None]


def train_denoiser(
    model: DenoisingUNet, pictures: Sequence[Tensor], plan: TrainingPlan
) -> TrainingLog:
    """Train `model` on clean pictures; every 40th is held out to report the PSNR at 25/255.

    Parameters
    ----------
    pictures
        At least two, each of shape (1 or 3, H, W) with values from 0 to 1 and sides of at least 64.
    """
    if len(pictures) < 2 or any(min(picture.shape[1:]) < PATCH for picture in pictures):
        raise ValueError(
            f"training needs at least 2 pictures, all at least {PATCH} x {PATCH}; found "
            f"{len(pictures)}, of sizes {sorted({tuple(p.shape[1:]) for p in pictures})[:3]}"
        )
    held_out = [p[:, :_VALIDATION_SIDE, :_VALIDATION_SIDE] for p in pictures[::40]]
    rest = [picture for index, picture in enumerate(pictures) if index % 40]
    areas = np.array([picture[0].numel() for picture in rest])
    pyramids = list(map(_pyramid, rest))

    def loss(rng: np.random.Generator) -> Tensor:
        chosen = rng.choice(len(rest), BATCH, p=areas / areas.sum())
        clean = torch.stack([_busy_patch(pyramids[index], rng) for index in chosen])
        grey = round(_GREY_SHARE * BATCH)
        parts = to_grey(clean[:grey]), clean[grey:]
        return sum((_weighted_error(model, p.to(plan.device), rng) for p in parts), torch.zeros(()))

    def validate() -> float:
        rng = np.random.default_rng(0)
        colour = [picture.expand(3, -1, -1)[None].float().to(plan.device) for picture in held_out]
        errors = [
            _squared_error(model, clean, clean.new_tensor([_VALIDATION_SIGMA]), rng)
            for clean in (*colour, *map(to_grey, colour))
        ]
        return float(-10 * torch.cat(errors).log10().mean())

    return train(model, loss, validate, plan)


def _pyramid(picture: Tensor) -> list[Tensor]:
    """Smaller copies have detail down to the single pixel, which large photos lack."""
    scales = [scale for scale in _SCALES if scale * min(picture.shape[1:]) >= PATCH]
    shrink = partial(interpolate, picture[None].float(), mode="bicubic", antialias=True)
    return [picture, *(shrink(scale_factor=scale)[0] for scale in scales)]


def _busy_patch(pyramid: list[Tensor], rng: np.random.Generator) -> Tensor:
    """Often the busier of two, since flat patches have little to teach."""
    picture = pyramid[rng.integers(len(pyramid))]
    patches = [_patch(picture, rng) for _ in range(rng.integers(1, 3))]
    return max(patches, key=lambda patch: float(patch[1, ::2].diff().abs().sum()))


def _patch(picture: Tensor, rng: np.random.Generator) -> Tensor:
    top, left = rng.integers(np.array(picture.shape[1:]) - PATCH + 1)
    patch = picture[:, top : top + PATCH, left : left + PATCH].float().expand(3, -1, -1)
    patch = patch.rot90(int(rng.integers(4)), (1, 2))
    return patch.flip(2) if rng.random() < 0.5 else patch


def to_grey(pictures: Tensor) -> Tensor:
    """The luma of a batch (N, 3, H, W), as (N, 1, H, W)."""
    return (pictures * _LUMA.to(pictures)).sum(1, keepdim=True)


def _squared_error(
    model: DenoisingUNet, clean: Tensor, sigma: Tensor, rng: np.random.Generator
) -> Tensor:
    noise = torch.from_numpy(rng.standard_normal(clean.shape, np.float32)).to(clean)
    return (
        (model(clean + sigma[:, None, None, None] * noise, sigma) - clean).square().mean((1, 2, 3))
    )


def _weighted_error(model: DenoisingUNet, clean: Tensor, rng: np.random.Generator) -> Tensor:
    # Low levels are drawn more often: plug-and-play spends most of its steps there.
    sigma = clean.new_tensor(0.004 + _MAX_SIGMA * rng.random(len(clean)) ** 1.7)
    # The error grows about as sigma ** 1.2, so this gives every level the same say.
    return (_squared_error(model, clean, sigma, rng) / sigma**1.2).sum() * (30 / BATCH)
