"""Speed from a GPS track."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from invkit.arrays import Array, in_kind_of, to_tensor
from invkit.checks import require_non_negative
from invkit.functions import L1, TV, Cauchy, SquaredError, Tikhonov
from invkit.operators import CumulativeSum, Mask, Operator
from invkit.operators.gradient import Difference
from invkit.solvers import Solution, solve
from invkit.solvers.inverse import BandedGrams
from invkit.tasks.track_geometry import Route
from invkit.tasks.track_noise import LEAST_NOISE, agility, manoeuvres, noise_level

_OUTLIER_SCALE = 2.8
_TV_SHARE = 1.2


def speed(
    times: Array,
    lat: Array,
    lon: Array,
    prior: Tikhonov | TV | None = None,
    *,
    segments: Array | None = None,
    noise: float | None = None,
    **options: Any,
) -> Solution:
    """The speed at each fix, in m/s, with its standard deviation as `.std`.

    Velocities are fitted so that their cumulative sum meets the fixes, under the `Cauchy` loss.

    Parameters
    ----------
    times, lat, lon
        Seconds (or ``datetime64``) and degrees, in any order, with repeats and gaps. A fix with NaN
        for any of them is left out, and its speed is NaN.
    prior
        On the acceleration: `Tikhonov`, the default, keeps it smooth, and `TV` mostly zero.
    segments
        A label for each fix. No travel is assumed between fixes with different labels.
    noise
        The standard deviation of each coordinate, in metres; estimated by default.
    **options
        Those of `solve`.

    Examples
    --------
    >>> ik.tasks.speed([0, 1, 1, 2], [0, 0, 0, 0], np.array([0, 1, 1, 2]) / 111_319.5).x.round(2)
    array([1., 1., 1., 1.])
    """
    if not (
        prior is None or isinstance(prior, TV) or (isinstance(prior, Tikhonov) and prior.order < 2)
    ):
        raise ValueError(
            f"prior must be Tikhonov() or TV(), of the acceleration; found {prior!r:.60}"
        )
    route = Route.of(times, lat, lon, segments)
    if noise is not None:
        require_non_negative(noise, "noise")
    noise = noise_level(route) if noise is None else max(float(noise), LEAST_NOISE)
    usual = agility(route, noise)
    agilities = np.maximum(usual, manoeuvres(route))
    given = None if prior is None else prior.weight
    weight = noise**2 / usual if given is None or isinstance(prior, TV) else given

    travel = CumulativeSum(np.concatenate([[0], route.steps.cumsum()]))
    stiffness = ~(route.starts[:-1] | route.starts[1:]) * np.sqrt(usual / agilities[:-1])
    turns = Difference(len(route.steps))
    bends = Mask(stiffness / np.sqrt((route.steps[:-1] + route.steps[1:]) / 2)) @ turns
    is_long = len(route.steps) > 3  # Three fixes show no noise, and cannot outvote one another.
    loss = Cauchy(_OUTLIER_SCALE * noise) if is_long else SquaredError()
    start = np.diff(route.steady_places, prepend=0) / route.steps
    options = {"loss": loss, "x0": start, "noise": noise} | options
    found = solve(travel, route.places, Tikhonov(weight) @ bends, **options)
    misses = np.abs(travel @ found.x - route.places)
    trust = Mask(1 / np.hypot(1, misses / (_OUTLIER_SCALE * noise)))
    variances = noise**2 * _velocity_variances(travel, trust, bends, float(weight))
    if isinstance(prior, TV):
        if given is None:
            given = _TV_SHARE * weight * math.sqrt(usual / np.median(route.steps))
        options |= {"loss": None, "x0": found.x}
        found = solve(
            trust @ travel,
            trust @ route.places,
            L1(given) @ (Mask(stiffness) @ turns),
            **options,
        )
    # Errors in any direction lengthen a velocity, which would read as creeping at a standstill.
    speeds = route.at_moments(np.sqrt((np.abs(found.x) ** 2 - variances * is_long).clip(0)))
    # Within a step, the speed strays from its mean as far as the agility lets it.
    std = np.sqrt(route.at_moments(variances + agilities * route.steps / 6))
    x, deviations = (in_kind_of(times, to_tensor(route.per_fix(v), "x")) for v in (speeds, std))
    return replace(found, x=x, find_std=partial(_same, deviations))


def _same(value: Array) -> Array:
    return value


def _velocity_variances(
    travel: CumulativeSum, trust: Mask, bends: Operator, weight: float
) -> np.ndarray:
    """Those of the Gaussian posterior, along one axis, for noise of 1."""
    assert travel.banded_inverse is not None
    grams = BandedGrams([trust, bends @ travel.banded_inverse])
    own, beside = grams.invert([torch.ones(1), torch.tensor([weight])]).bands()[:2]
    differences = own + np.concatenate([[0], own[:-1] - 2 * beside[:-1]])
    return differences.clip(0) / travel.steps.value.numpy() ** 2
