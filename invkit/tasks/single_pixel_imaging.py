"""From a single-pixel camera's readings to the picture."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from invkit.arrays import (
    Array,
    in_kind_of,
    per_item,
    ratio,
    split_batch,
    to_numpy,
    to_tensor,
    total,
)
from invkit.learned import Completion, CompletionNet, Denoiser, load
from invkit.learned.completion import flat_fit
from invkit.learned.completion_net import CompletingNetwork
from invkit.learned.structured_gaussian import StructuredGaussian, natural_spectrum
from invkit.operators import Hadamard, Mask, Operator, PatternPairs, as_operator
from invkit.solvers import Solution, solve

_MOST_CHANNELS_FOR_DENOISER = 4
_OFFSET_SIGNIFICANCE = 4


def single_pixel(A: Any, y: Array, prior: Any = None, **options: Any) -> Solution:
    """Rebuild the picture behind the readings `y` of the patterns `A`.

    The noise level is estimated, an offset common to all Hadamard readings is removed, and if the
    mean was not measured the darkest pixel is put at zero.

    Parameters
    ----------
    A
        Such as `Hadamard`, with any count and order.
    y
        One reading a pattern, or for Hadamard patterns two, as `PatternPairs` gives them. NaN marks
        one that was lost. Leading axes are channels, such as wavelengths.
    prior, **options
        Those of `solve`. By default the method is the bundled network if these are its patterns,
        else the `Denoiser`, and for more than four channels `Completion`, which is far quicker.

    Returns
    -------
    Solution
        Its `x` has the channels first, as `y` has.

    Examples
    --------
    >>> A, scene = ik.Hadamard((32, 32), count=300), np.pad(np.ones((9, 13)), [(11, 12), (9, 10)])
    >>> bool(np.abs(ik.tasks.single_pixel(A, A @ scene + 5).x - scene).mean() < 0.05)
    True
    """
    patterns = A.patterns if isinstance(A, PatternPairs) else as_operator(A)
    readings, batch = _signed(patterns, to_tensor(y, "y"))
    is_kept = readings.isfinite().all(0)
    if not is_kept.any():
        raise ValueError("y has no reading that is a number in every channel")
    readings = readings.where(is_kept, 0)
    operator = patterns if is_kept.all() else Mask(is_kept) @ patterns
    if operator.row_gain is not None:
        readings, noise = _without_offset(operator, readings)
        options.setdefault("noise", noise.reshape(batch))
    readings = readings.reshape(*batch, *operator.out_shape)
    if prior is None and options.get("solver") is None and options.get("loss") is None:
        if _is_bundled(operator):
            options["solver"] = _network(readings.device)
        elif math.prod(batch) > _MOST_CHANNELS_FOR_DENOISER:
            options["solver"] = Completion()
    if isinstance(options.get("solver"), CompletingNetwork):
        found = _by_network(operator, readings, prior, options)
    else:
        prior = Denoiser() if prior is None and options.get("solver") is None else prior
        found = solve(operator, readings, prior, **options)
    x, ones = found.x, found.x.new_ones(1, *operator.in_shape)
    if not flat_fit(operator, operator.apply(ones), ones).any() and not x.is_complex():
        x = x - x.amin(tuple(range(-len(operator.in_shape), 0)), keepdim=True)
    find_std = found.find_std and partial(_in_kind, y, found.find_std)
    return replace(found, x=in_kind_of(y, x), find_std=find_std)


def _in_kind(given: Array, find: Callable[[], Tensor]) -> Array:
    return in_kind_of(given, find())


def _signed(patterns: Operator, y: Tensor) -> tuple[Tensor, tuple[int, ...]]:
    if isinstance(patterns, Hadamard) and y.ndim and y.shape[-1] != patterns.out_shape[0]:
        count = patterns.out_shape[0]
        if y.shape[-1] != 2 * count:
            raise ValueError(
                f"y has {y.shape[-1]} readings, but {count} patterns need {count} signed ones or "
                f"{2 * count} paired ones, along the last axis"
            )
        y, _ = PatternPairs(patterns).signed(y)
    return split_batch(y, patterns.out_shape, "y")


def _without_offset(operator: Operator, y: Tensor) -> tuple[Tensor, Tensor]:
    """The readings less any offset that is beyond chance, and their noise level."""
    like = operator.adjoint(y[:1])
    prior = StructuredGaussian(operator, natural_spectrum(operator), like)

    def levels(y: Tensor) -> tuple[Tensor, Tensor]:
        return prior.fit_levels(y - operator.apply(flat_fit(operator, y, like)))

    scale, noise = levels(y)
    if any(isinstance(part, Hadamard) for part in operator.product_parts[-1:]) and y.shape[1] >= 16:
        is_seen = prior.spread > 0
        # An offset passes for noise, so the levels are fitted without the likeliest one.
        weights = is_seen / (prior.spread + per_item(noise, y)).where(is_seen, 1)
        offset = is_seen * per_item(total(weights * y) / total(weights), y)
        scale, noise = levels(y - offset)
        weights = is_seen / (prior.spread + per_item(noise, y)).where(is_seen, 1)
        estimate, chance = total(weights * y) / total(weights), (scale / total(weights)).sqrt()
        y = y - is_seen * per_item(estimate * (estimate.abs() > _OFFSET_SIGNIFICANCE * chance), y)
    return y, (scale * noise).sqrt()


@cache
def _network(device: torch.device) -> CompletionNet:
    return load("completion-64-333").to(device)


def _is_bundled(operator: Operator) -> bool:
    fits = (*operator.in_shape, *operator.out_shape) == (64, 64, 333)
    return fits and _are_alike(operator, _network(torch.device("cpu")).operator)


def _are_alike(a: Operator, b: Operator) -> bool:
    """Whether they are the same Hadamard patterns, in any order."""
    if not (isinstance(a, Hadamard) and isinstance(b, Hadamard)):
        return False
    return a.in_shape == b.in_shape and set(a.sequencies) == set(b.sequencies)


def _by_network(operator: Operator, y: Tensor, prior: Any, options: dict[str, Any]) -> Solution:
    """A network knows pictures from about -1 to 1, and its own order of the patterns."""
    rough, known = (operator.H @ y).real, options["solver"].own_operator() or operator
    low, high = rough.amin((-2, -1), keepdim=True), rough.amax((-2, -1), keepdim=True)
    middle, scale = (low + high) / 2, (high - low) / 1.8
    inverse = ratio(torch.ones_like(scale), scale)
    y = (y - operator @ middle.expand_as(rough)) * inverse[..., 0]
    if (noise := options.get("noise")) is not None:
        level = to_tensor(noise, "noise").to(y.device)
        level = level if level.ndim < y.ndim else level.square().mean(-1).sqrt()
        options = options | {"noise": level * inverse[..., 0, 0]}
    if _are_alike(operator, known):
        operator, y = known, known @ (operator.H @ y)
    found = solve(operator, y, prior, **options)
    noise = None if found.noise is None else found.noise * to_numpy(scale[..., 0, 0])
    return replace(found, x=found.x * scale + middle, noise=noise)
