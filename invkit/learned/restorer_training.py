"""What the restorer learns from: patches that were mosaicked, shrunk or compressed."""

import io
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from invkit.arrays import per_item
from invkit.functions import Quantised, SquaredError
from invkit.learned.patches import Patches, to_grey
from invkit.learned.precision import full_precision
from invkit.learned.restorer import FACTORS, Restorer
from invkit.learned.training import TrainingLog, TrainingPlan, train
from invkit.operators import BlockCosine, Downsample, Mosaic, Operator
from invkit.operators.block_cosine import YCBCR_TO_RGB, YCBCR_TO_UPRIGHT
from invkit.solvers.driver import drive
from invkit.solvers.problem import Problem
from invkit.solvers.request import Request

PATCH = 72  # A multiple of every factor; the others need less.
_SIDE = 64
_STRONGEST_NOISE = 0.12
_SUBSAMPLINGS = ((2, 2), (2, 2), (2, 2), (1, 1), (1, 2), (2, 1))

Lesson = tuple[Problem, Tensor]


def train_restorer(model: Restorer, pictures: Sequence[Tensor], plan: TrainingPlan) -> TrainingLog:
    """Train `model` on pictures as `train_denoiser` takes them, reporting its jobs' mean PSNR."""
    patches = Patches(pictures, PATCH)

    def draw(count: int, side: int, rng: np.random.Generator) -> Tensor:
        clean = patches.draw(count, rng)[..., :side, :side]
        # Swapped channels stand in for the strong colours that photos have too few of.
        clean = clean[:, rng.permutation(3)] if rng.random() < 0.3 else clean
        return clean.to(plan.device)

    def loss(rng: np.random.Generator) -> Tensor:
        factor, cell = int(rng.choice([2, 2, 3, 4, 4])), _SUBSAMPLINGS[rng.integers(6)]
        small = draw(7, PATCH if factor == 3 else _SIDE, rng)
        packed = draw(6, _SIDE, rng)
        qualities = (5 + 93 * rng.random(6) ** 1.8).astype(int)
        with full_precision(small.device):
            lessons = [
                _mosaicked(draw(6, _SIDE, rng), _levels(6, 0.4, rng), rng),
                _shrunk(_sometimes_grey(small, 0.15, rng), factor, _levels(7, 0.12, rng) / 2, rng),
                _compressed(_sometimes_grey(packed, 0.5, rng), qualities, cell, rng),
            ]
            errors = torch.cat([_errors(model, *lesson, rng) for lesson in lessons])
        return (errors + 3e-5).log().mean()

    def validate() -> float:
        rng, errors = np.random.default_rng(0), []
        for picture in patches.held_out:
            clean = picture[None, :, : len(picture[0]) // 48 * 48, : picture.shape[2] // 48 * 48]
            clean, none = clean.to(plan.device), np.zeros(1)
            lessons = [_mosaicked(clean, none, rng), _compressed(clean, [10], (2, 2), rng)]
            lessons += [_shrunk(clean, factor, none, rng) for factor in FACTORS[::2]]
            errors += [_errors(model, *lesson, None) for lesson in lessons]
        return float(-10 * torch.cat(errors).log10().mean())

    return train(model, loss, validate, plan)


def _errors(
    model: Restorer, problem: Problem, truth: Tensor, rng: np.random.Generator | None
) -> Tensor:
    # A picture's range says only roughly how strong the detail in one of its patches is.
    spans = (
        None if rng is None else torch.tensor(rng.uniform(0.6, 1.3, len(truth))).to(truth.device)
    )
    x = drive(model.run(problem, spans), problem).end.x
    white = 255 if isinstance(problem.operator, BlockCosine) else 1
    return ((x - truth) / white).square().flatten(1).mean(1)


def _levels(count: int, noisy_share: float, rng: np.random.Generator) -> np.ndarray:
    return _STRONGEST_NOISE * rng.random(count) ** 2.5 * (rng.random(count) < noisy_share)


def _sometimes_grey(clean: Tensor, share: float, rng: np.random.Generator) -> Tensor:
    return to_grey(clean) if rng.random() < share else clean


def _as_held(clean: Tensor) -> Tensor:
    return clean[:, 0] if clean.shape[1] == 1 else clean.movedim(1, -1)


def _measured(A: Operator, truth: Tensor, noise: np.ndarray, rng: np.random.Generator) -> Lesson:
    y = A.apply(truth)
    y = y + per_item(y.new_tensor(noise), y) * y.new_tensor(rng.standard_normal(y.shape))
    return Request(A, y, SquaredError(), noise).problem([]), truth


def _mosaicked(clean: Tensor, noise: np.ndarray, rng: np.random.Generator) -> Lesson:
    return _measured(Mosaic(clean.shape[2:]), _as_held(clean), noise, rng)


def _shrunk(clean: Tensor, factor: int, noise: np.ndarray, rng: np.random.Generator) -> Lesson:
    truth = _as_held(clean)
    return _measured(_downsample(truth.shape[1:], factor), truth, noise, rng)


@cache
def _downsample(shape: tuple[int, ...], factor: int) -> Downsample:
    return Downsample(shape, factor, channel_axis=-1 if len(shape) == 3 else None)


def _compressed(
    clean: Tensor,
    qualities: Sequence[int] | np.ndarray,
    cell: tuple[int, int],
    rng: np.random.Generator,
) -> Lesson:
    truth = 255 * _as_held(clean) - 128
    if has_colours := truth.ndim == 4:
        truth = truth @ truth.new_tensor(YCBCR_TO_UPRIGHT @ np.linalg.inv(YCBCR_TO_RGB)).T
    A = BlockCosine(truth.shape[1:], [(1, 1), cell, cell] if has_colours else None, has_colours)
    tables = np.stack([_tables(int(quality)) for quality in qualities])[:, : len(A.counts)]
    steps = truth.new_tensor((tables * np.reshape(A.scales, (-1, 1, 1))).repeat(A.counts, axis=1))
    y = (A.apply(truth) / steps).round() * steps
    return Request(A, y, Quantised(steps), None).problem([]), truth


@cache
def _tables(quality: int) -> np.ndarray:
    """The usual steps of luma and both chromas at `quality`."""
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG", quality=quality)
    tables = Image.open(file).quantization  # type: ignore[attr-defined]
    return np.reshape([tables[0], tables[1], tables[1]], (3, 8, 8))
