"""Denoisers as priors: the bundled network, a torch module, or a function."""

import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from invkit.arrays import Array, on_parts, per_item, to_tensor, white_noise
from invkit.functions import Domain, Prior, Term
from invkit.functions.denoising import Denoising
from invkit.functions.priors import require_weight
from invkit.kernels.bridge import tracks_gradient
from invkit.learned.models import load, placed
from invkit.learned.precision import fast_precision
from invkit.learned.tiling import in_tiles
from invkit.learned.unet import DenoisingUNet
from invkit.operators.pixelwise import as_planes

_STRIP_ROWS = 16
_FAINTEST_NOISE = 0.002  # As a share of the range; the network has seen nothing much fainter.


@dataclass(frozen=True)
class Denoiser(Prior):
    """A denoiser as the prior: plug-and-play.

    Parameters
    ----------
    model
        By default the bundled network. Otherwise the path of weights from ``invkit train``, a
        function ``f(image, sigma)`` of one NumPy picture, or a torch module ``model(x, sigma)`` of
        shape (N, C, H, W). The last two see values scaled to about 0 to 1.
    weight
        Multiplies the strength, which follows from the noise level; 1 by default.

    Examples
    --------
    >>> noisy = np.random.default_rng(0).normal(5.0, 0.1, (32, 32))
    >>> found = ik.solve(ik.Identity((32, 32)), noisy, ik.Denoiser(), noise=0.1)
    >>> bool(found.x.std() < 0.02)
    True
    """

    model: Any = None
    weight: Array | None = None

    def __post_init__(self) -> None:
        require_weight(self.weight)
        if isinstance(self.model, str | PathLike):
            object.__setattr__(self, "model", load(self.model))
        if not (self.model is None or callable(self.model)):
            raise ValueError(
                f"model must be a function f(image, sigma), a torch module or a path, found "
                f"{self.model!r:.60}; a strength is given as weight="
            )

    def terms(self, domain: Domain) -> list[Term]:
        if self.model is None or isinstance(self.model, DenoisingUNet):
            function: Denoising = _OwnNetwork(self.model, domain.channel_axis)
        elif isinstance(self.model, nn.Module):
            function = _Module(self.model, domain.channel_axis)
        else:
            function = _Callable(self.model)
        return [Term.of(function, domain.identity(), 1.0 if self.weight is None else self.weight)]


@cache
def _bundled(device: torch.device) -> nn.Module:
    return load("denoiser").to(device)


class _OfPlanes(Denoising):
    """Lets a denoiser of (N, C, H, W) serve signals and volumes as well as pictures."""

    def __init__(self, channel_axis: int | None) -> None:
        self.channel_axis = channel_axis

    def pictures(self, images: Tensor, sigma: Tensor, turn: int) -> Tensor:
        """Denoise a batch of shape (N, C, H, W)."""
        raise NotImplementedError

    def planes(self, v: Tensor, sigma: Tensor, turn: int) -> Tensor:
        """Denoise a real batch of the domain's shape."""
        planes = as_planes(v, self.channel_axis)
        by_rank = {3: self._signals, 4: self.pictures}.get(planes.ndim, self._volumes)
        clean = by_rank(planes, sigma, turn)
        return clean[:, 0] if self.channel_axis is None else clean.movedim(1, self.channel_axis)

    def _signals(self, signals: Tensor, sigma: Tensor, turn: int) -> Tensor:
        # Copies of the signal, with just that noise added which makes the strip's noise white.
        sigma = sigma * math.sqrt(_STRIP_ROWS)
        extra = white_noise((signals.shape[1], _STRIP_ROWS, signals.shape[2]), signals, seed=turn)
        strips = signals[:, :, None]
        strips = strips + per_item(sigma, strips) * (extra - extra.mean(1, keepdim=True))
        return self.pictures(strips, sigma, 0).mean(2)

    def _volumes(self, volumes: Tensor, sigma: Tensor, turn: int) -> Tensor:
        # Slices across another axis each turn; a thin axis would leave too little to see.
        sides = volumes.shape[2:]
        axes = [a for a in range(len(sides)) if min(sides[:a] + sides[a + 1 :]) >= 16]
        across = 2 + (axes or [sides.index(min(sides))])[turn % max(len(axes), 1)]
        slices = volumes.movedim(across, 1)
        pictures = slices.flatten(0, 1)
        by_rank = self.pictures if pictures.ndim == 4 else self._volumes
        clean = by_rank(pictures, sigma.repeat_interleave(slices.shape[1]), turn)
        return clean.unflatten(0, slices.shape[:2]).movedim(1, across)


def _by_parts(denoise: Callable[[Tensor, Tensor], Tensor], v: Tensor, sigma: Tensor) -> Tensor:
    """Denoise the real and imaginary parts, which have half the variance each."""
    level = sigma / math.sqrt(2) if v.is_complex() else sigma
    return on_parts(lambda part: denoise(part, level), v)


class _OwnNetwork(_OfPlanes):
    """A `DenoisingUNet`, which needs no scaling, and is shown another of 8 views each turn."""

    def __init__(self, network: nn.Module | None, channel_axis: int | None) -> None:
        super().__init__(channel_axis)
        self.network = network

    def denoise(self, v: Tensor, sigma: Tensor, low: Tensor, span: Tensor, turn: int) -> Tensor:
        level = torch.maximum(sigma, _FAINTEST_NOISE * span)
        # The network ignores brightness, but works in single precision.
        ground = per_item(low, v) if v.dtype == torch.float64 else None
        lifted = v if ground is None else v - ground
        clean = _by_parts(lambda part, level: self.planes(part, level, turn), lifted, level)
        clean = clean if ground is None else clean + ground
        if v.is_cpu and torch.equal(level, sigma):
            return clean
        # Faint noise moves the best estimate in proportion to its variance (Tweedie's formula).
        return v + (clean - v) * per_item((sigma / level).square(), v)

    def pictures(self, images: Tensor, sigma: Tensor, turn: int) -> Tensor:
        network = placed(self.network or _bundled(images.device), images.device)
        flipped = [axis for bit, axis in enumerate((-1, -2)) if turn >> bit & 1]

        def view(tile: Tensor, level: Tensor) -> Tensor:
            tile = tile.flip(flipped) if flipped else tile
            seen = tile.mT if turn & 4 else tile
            with fast_precision(tile.device, not torch.is_grad_enabled()):
                clean = network(seen, level)
            clean = clean.mT if turn & 4 else clean
            return clean.flip(flipped) if flipped else clean

        channels = images.shape[1]
        if channels != 3:
            images, sigma = images.flatten(0, 1)[:, None], sigma.repeat_interleave(channels)
        with torch.set_grad_enabled(tracks_gradient(images, sigma)):
            return in_tiles(view, images, sigma).reshape(-1, channels, *images.shape[2:])


def _scaled(
    denoise: Callable[[Tensor, Tensor], Tensor], v: Tensor, sigma: Tensor, low: Tensor, span: Tensor
) -> Tensor:
    """Apply a user's `denoise` to values of about 0 to 1."""
    offset, scale = per_item(low, v), per_item(span, v)
    return _by_parts(
        lambda x, level: denoise((x - offset) / scale, level / span) * scale + offset, v, sigma
    )


def _checked(result: Any, given: Tensor) -> Tensor:
    clean = to_tensor(result, "the denoiser's result")
    if clean.shape != given.shape:
        raise ValueError(
            f"the denoiser returned shape {tuple(clean.shape)} for a picture of shape "
            f"{tuple(given.shape)}; it must keep the shape and the order of the axes"
        )
    if not clean.isfinite().all():
        raise ValueError("the denoiser returned NaN or infinity; it must return finite values")
    return clean.to(given)


def _is_blind(function: Callable[..., Any]) -> bool:
    """Whether it takes the picture alone."""
    kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
    return kinds == [inspect.Parameter.POSITIONAL_OR_KEYWORD]


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Dropout would make results differ, and batch statistics would be overwritten."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


class _Module(_OfPlanes):
    def __init__(self, module: nn.Module, channel_axis: int | None) -> None:
        super().__init__(channel_axis)
        self.module = module
        self.is_blind = _is_blind(module.forward)

    def denoise(self, v: Tensor, sigma: Tensor, low: Tensor, span: Tensor, turn: int) -> Tensor:
        return _scaled(lambda x, level: self.planes(x, level, turn), v, sigma, low, span)

    def pictures(self, images: Tensor, sigma: Tensor, turn: int) -> Tensor:
        like = next(self.module.parameters(), images)
        results = []
        with torch.set_grad_enabled(tracks_gradient(images)), evaluating(self.module):
            for image, level in zip(images.split(1), sigma.split(1), strict=True):
                arguments = [image] if self.is_blind else [image, level]
                results.append(_checked(self.module(*(a.to(like) for a in arguments)), image))
        return torch.cat(results)


@dataclass(frozen=True)
class _Callable(Denoising):
    function: Callable[..., Array]

    def denoise(self, v: Tensor, sigma: Tensor, low: Tensor, span: Tensor, turn: int) -> Tensor:
        if tracks_gradient(v):
            raise ValueError("gradients cannot pass through a NumPy denoiser; use a torch module")
        return _scaled(self._each, v, sigma, low, span)

    def _each(self, images: Tensor, sigma: Tensor) -> Tensor:
        pairs = zip(images, sigma.tolist(), strict=True)
        return torch.stack([_checked(self._call(x.numpy(force=True), s), x) for x, s in pairs])

    def _call(self, image: np.ndarray, sigma: float) -> Array:
        # By name, since in scikit-image it is seldom the second.
        if "sigma" in inspect.signature(self.function).parameters:
            return self.function(image, sigma=sigma)
        return self.function(image) if _is_blind(self.function) else self.function(image, sigma)
