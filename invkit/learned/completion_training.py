"""What completion networks learn from: views of pictures, their readings, and some noise."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from invkit.arrays import Array, Shape, per_item, to_numpy, to_tensor
from invkit.checks import require_finite
from invkit.learned.completion_net import CompletingNetwork
from invkit.learned.training import TrainingLog, TrainingPlan, train
from invkit.operators import Cosine, Fourier, Hadamard, Operator
from invkit.operators.orders import first, ranked

_SHIFT = 4
_ZOOMS = (1.0, 1.3, 1.7, 2.2, 3.0)
_NOISY_SHARE = 0.15
_FAINTEST_NOISE, _STRONGEST_NOISE = 0.02, 1.5


def patterns_by_variance(images: Array, count: int, kind: type = Hadamard) -> Operator:
    """The `count` patterns whose readings vary most over `images`, of shape (N, H, W).

    Parameters
    ----------
    kind
        `Hadamard`, `Cosine` or `Fourier`. Fourier readings are complex, and are chosen from the
        half of the spectrum that a real picture does not repeat.

    Examples
    --------
    >>> stripes = np.arange(20).reshape(-1, 1, 1) * np.tile([1, 1, -1, -1], (4, 1))
    >>> ik.patterns_by_variance(stripes, 1).sequencies
    array([1])
    """
    pictures = to_tensor(images, "images")
    require_finite(pictures, "images")
    if pictures.ndim != 3 or len(pictures) < 2 or kind not in (Hadamard, Cosine, Fourier):
        raise ValueError(
            f"images must be (N, H, W) with N >= 2, and kind Hadamard, Cosine or Fourier; found "
            f"shape {tuple(pictures.shape)} and {kind!r}"
        )
    shape = tuple(pictures.shape[1:])
    whole: Any = kind(shape)
    scores = to_numpy(whole.apply(pictures).var(0))
    if kind is Hadamard:
        scores = scores[np.argsort(whole.sequencies)].reshape(shape)
    if kind is not Fourier:
        return (Hadamard if kind is Hadamard else Cosine)(shape, count, scores)
    places = np.arange(scores.size).reshape(shape)
    scores[np.roll(np.flip(places), 1, (0, 1)) < places] = -1
    return Fourier(shape, np.isin(places, first(ranked(shape, scores), count)), real=True)


class Views:
    """Endless variations of grey pictures at one `shape`: zoomed, shifted, mirrored.

    Parameters
    ----------
    groups
        Sets of pictures of shape (H, W), at least as large as `shape`; each set is drawn from
        equally often.
    """

    def __init__(self, groups: Sequence[Sequence[Tensor]], shape: Shape) -> None:
        self.shape = shape
        self.groups = [[z for picture in group for z in self._zooms(picture)] for group in groups]

    def _zooms(self, picture: Tensor) -> list[np.ndarray]:
        room = min(have / need for have, need in zip(picture.shape, self.shape, strict=True))
        if room < 1:
            raise ValueError(
                f"a picture of shape {tuple(picture.shape)} is smaller than {self.shape}"
            )
        zooms = []
        for zoom in (zoom for zoom in _ZOOMS if zoom <= room):
            sides = [round(side * zoom / room) for side in picture.shape]
            small = F.interpolate(
                picture[None, None].float(), sides, mode="bilinear", antialias=True
            )
            zooms.append(np.pad(small[0, 0].numpy(), _SHIFT, "symmetric"))
        return zooms

    def draw(self, count: int, rng: np.random.Generator) -> Tensor:
        """A batch of shape (count, *shape)."""
        batch = np.empty((count, *self.shape), np.float32)
        for view, (which, down, across, mirror, turn) in zip(
            batch, rng.random((count, 5)), strict=True
        ):
            group = self.groups[rng.integers(len(self.groups))]
            picture = group[int(which * len(group))]
            picture = picture[:, ::-1] if mirror < 0.5 else picture
            # Mostly upright, as pictures come; turned often enough that none is learned by heart.
            if turn < 0.3:
                picture = picture.T if turn < 0.15 and view.shape == view.T.shape else picture[::-1]
            top = int(down * (picture.shape[0] - view.shape[0] + 1))
            left = int(across * (picture.shape[1] - view.shape[1] + 1))
            view[:] = picture[top : top + view.shape[0], left : left + view.shape[1]]
        return torch.from_numpy(batch)


def range_psnr(estimates: Tensor, truths: Tensor) -> Tensor:
    """Each item's PSNR, with its true picture's own range as the peak."""
    peaks = truths.amax((1, 2)) - truths.amin((1, 2))
    return 10 * (peaks.square() / (estimates - truths).square().mean((1, 2))).log10()


def log_error(estimates: Tensor, truths: Tensor) -> Tensor:
    """A loss that follows the mean PSNR; its floor keeps blank pictures from having all the say."""
    return ((estimates - truths).square().mean((1, 2)) + 2e-3).log().mean()


def train_completion(
    network: CompletingNetwork,
    draw: Callable[[int, np.random.Generator], Tensor],
    held_out: Tensor,
    plan: TrainingPlan,
    batch: int = 64,
) -> TrainingLog:
    """Train `network` to raise the PSNR, which it reports on the noiseless `held_out` pictures.

    Parameters
    ----------
    draw
        Returns a batch of pictures of about -1 to 1, as `Views.draw` does. Some are given noise.
    """
    operator = network.operator

    def loss(rng: np.random.Generator) -> Tensor:
        truths = draw(batch, rng).to(plan.device)
        y = operator.apply(truths)
        levels = (
            np.exp(rng.uniform(np.log(_FAINTEST_NOISE), np.log(_STRONGEST_NOISE), batch))
            * operator.rough_norm
        )
        noise = truths.new_tensor(levels * (rng.random(batch) < _NOISY_SHARE))
        draws = torch.randn(y.shape, dtype=y.dtype, generator=_generator(rng)).to(y.device)
        return log_error(network(y + per_item(noise, y) * draws, noise), truths)

    def validate() -> float:
        parts = held_out.to(plan.device).split(64)
        scores = torch.cat([range_psnr(network(operator.apply(part)), part) for part in parts])
        return float(scores[scores.isfinite()].mean())

    return train(network, loss, validate, plan)


def _generator(rng: np.random.Generator) -> torch.Generator:
    return torch.Generator().manual_seed(int(rng.integers(2**62)))
