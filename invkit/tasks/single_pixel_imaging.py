"""From a single-pixel camera's readings to the picture."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import Array, in_kind_of, ratio, split_batch, to_tensor
from invkit.functions import SquaredError
from invkit.learned import Completion, CompletionNet, Denoiser, load
from invkit.learned.binding import Bound
from invkit.learned.completion_net import CompletingNetwork
from invkit.operators import Hadamard, Mask, Operator, PatternPairs, as_operator
from invkit.solvers import Solution, solve
from invkit.solvers.blockwise import is_lazy, result_like, solve_blocks
from invkit.solvers.request import Request
from invkit.tasks.raw_readings import fill_lost, noise_and_offset, pair_noise, sees_mean

_MOST_CHANNELS_FOR_DENOISER = 4
_MOST_CHANNELS_FOR_CROSS_VALIDATION = 128


def single_pixel(
    A: Any, y: Array, prior: Any = None, *, remove_offset: bool = True, **options: Any
) -> Solution:
    """Rebuild the picture behind the readings `y` of the patterns `A`.

    The noise level is estimated, and if the mean was not measured the darkest pixel is put at zero.

    Parameters
    ----------
    A
        Such as `Hadamard`, with any count and order.
    y
        One reading a pattern, or for Hadamard patterns two, as `PatternPairs` gives them. NaN marks
        one that was lost. Leading axes are channels, such as wavelengths.
    remove_offset
        Whether to look for an offset common to all signed Hadamard readings. It cannot be told from
        a bright spot in the very first pixel.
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
    rank = len(patterns.out_shape)
    # All blocks of a Dask array go by the whole number of channels, and so choose alike.
    rebuild = partial(_rebuild, patterns, math.prod(np.shape(y)[:-rank]), prior, remove_offset)
    if is_lazy(y):
        like = patterns.H @ result_like(patterns.out_shape, y)
        return solve_blocks(rebuild, y, rank, like, options)
    return rebuild(y, **options)


def _rebuild(
    patterns: Operator, channels: int, prior: Any, remove_offset: bool, y: Array, **options: Any
) -> Solution:
    raw, options = to_tensor(y, "y"), {k: v for k, v in options.items() if v is not None}
    pairs = _pairs_if_any(patterns, raw)
    if pairs and "loss" in options:  # Another loss is about the counts themselves.
        return solve(pairs, y, prior or Denoiser(), **options)
    signed = pairs.signed(raw)[0] if pairs else raw
    readings, batch = split_batch(signed, patterns.out_shape, "y")
    if prior is None and not options.keys() & {"solver", "loss"}:
        options |= _default_solver(patterns, readings, channels)
    is_lost = ~readings.isfinite()
    operator, readings = _without_lost(patterns, readings, options.get("solver"))
    if operator.row_gain is not None:
        noise, offset = noise_and_offset(operator, readings, remove_offset and not pairs)
        readings = readings - offset
        if pairs:
            noise = pair_noise(patterns, raw)
        elif "noise" not in options and channels <= _MOST_CHANNELS_FOR_CROSS_VALIDATION:
            noise = Request(operator, readings, SquaredError(), None).noise()
        options.setdefault("noise", noise.reshape(batch))
    readings = readings.reshape(*batch, *operator.out_shape)
    if isinstance(options.get("solver"), CompletingNetwork):
        found = _by_network(operator, readings, prior, options)
    else:
        prior = Denoiser() if prior is None and "solver" not in options else prior
        found = solve(operator, readings, prior, **options)
    x = found.x.reshape(len(is_lost), -1)
    if not x.is_complex():
        x = x - x.amin(1, keepdim=True) * ~sees_mean(patterns, is_lost, x)[:, None]
    find_std = found.find_std and partial(_in_kind, y, found.find_std)
    return replace(found, x=in_kind_of(y, x.view(found.x.shape)), find_std=find_std)


def _in_kind(given: Array, find: Callable[[], Tensor]) -> Array:
    return in_kind_of(given, find())


def _pairs_if_any(patterns: Operator, y: Tensor) -> PatternPairs | None:
    count = patterns.out_shape[0]
    if not isinstance(patterns, Hadamard) or y.shape[-1:] in [(), (count,)]:
        return None
    if y.shape[-1] != 2 * count:
        raise ValueError(
            f"y has {y.shape[-1]} readings, but {count} patterns need {count} signed ones or "
            f"{2 * count} paired ones, along the last axis"
        )
    return PatternPairs(patterns)


def _default_solver(patterns: Operator, readings: Tensor, channels: int) -> dict[str, Any]:
    fits = (*patterns.in_shape, *patterns.out_shape) == (64, 64, 333)
    if fits and _are_alike(patterns, _network(readings.device).operator):
        return {"solver": _network(readings.device)}
    return {"solver": Completion()} if channels > _MOST_CHANNELS_FOR_DENOISER else {}


def _without_lost(patterns: Operator, y: Tensor, solver: Any) -> tuple[Operator, Tensor]:
    """Readings that all channels lost are left out, if the solver allows; others are filled in."""
    is_kept = y.isfinite().any(0)
    if not is_kept.any():
        raise ValueError("y has no reading that is a number")
    if is_kept.all() or (isinstance(solver, Bound) and solver.trained_for):
        return patterns, fill_lost(patterns, y)
    operator = Mask(is_kept) @ patterns
    return operator, fill_lost(operator, y.where(is_kept, 0))


@cache
def _network(device: torch.device) -> CompletionNet:
    return load("completion-64-333").to(device)


def _are_alike(a: Operator, b: Operator) -> bool:
    """Whether they are the same Hadamard patterns, in any order."""
    if not (isinstance(a, Hadamard) and isinstance(b, Hadamard)):
        return False
    return a.in_shape == b.in_shape and set(a.sequencies) == set(b.sequencies)


def _by_network(operator: Operator, y: Tensor, prior: Any, options: dict[str, Any]) -> Solution:
    """A network knows pictures from about -1 to 1, and its own order of the patterns."""
    request = Request(operator, y, SquaredError(), options.get("noise"))
    rough, known = request.like.real, options["solver"].own_operator() or operator
    low, high = rough.flatten(1).aminmax(dim=1, keepdim=True)
    middle, scale = (low + high) / 2, (high - low) / 1.8
    inverse = ratio(torch.ones_like(scale), scale)
    flat = operator.apply(torch.ones_like(rough[:1])).flatten(1)
    scaled = ((request.y.flatten(1) - middle * flat) * inverse).view(y.shape)
    if request.given_noise is not None:
        options = options | {"noise": (request.given_noise * inverse[:, 0]).view(request.batch)}
    if _are_alike(operator, known):
        operator, scaled = known, known @ (operator.H @ scaled)
    found = solve(operator, scaled, prior, **options)
    x = (found.x.reshape(len(scale), -1) * scale + middle).view(found.x.shape)
    return replace(found, x=x, noise=request.report(request.given_noise))
