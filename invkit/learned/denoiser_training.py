"""What the denoiser learns from: patches, noise, the loss and the validation score."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from invkit.learned.patches import Patches, to_grey
from invkit.learned.training import TrainingLog, TrainingPlan, train
from invkit.learned.unet import DenoisingUNet

PATCH = 64
BATCH = 24
_GREY_SHARE = 0.625
_MAX_SIGMA = 0.32
_VALIDATION_SIGMA = 25 / 255


def train_denoiser(
    model: DenoisingUNet, pictures: Sequence[Tensor], plan: TrainingPlan
) -> TrainingLog:
    """Train `model` on clean pictures; every 40th is held out to report the PSNR at 25/255.

    Parameters
    ----------
    pictures
        At least two, each of shape (1 or 3, H, W) with values from 0 to 1 and sides of at least 64.
    """
    patches = Patches(pictures, PATCH)

    def loss(rng: np.random.Generator) -> Tensor:
        clean = patches.draw(BATCH, rng)
        grey = round(_GREY_SHARE * BATCH)
        parts = to_grey(clean[:grey]), clean[grey:]
        return sum((_weighted_error(model, p.to(plan.device), rng) for p in parts), torch.zeros(()))

    def validate() -> float:
        rng = np.random.default_rng(0)
        colour = [picture[None].to(plan.device) for picture in patches.held_out]
        errors = [
            _squared_error(model, clean, clean.new_tensor([_VALIDATION_SIGMA]), rng)
            for clean in (*colour, *map(to_grey, colour))
        ]
        return float(-10 * torch.cat(errors).log10().mean())

    return train(model, loss, validate, plan)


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
