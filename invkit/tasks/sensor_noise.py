"""Networks learn on white noise, so a sensor's pixels reach them on a scale that makes it so."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from invkit.arrays import Array, in_kind_of, unit_differences
from invkit.operators import Operator
from invkit.solvers import Solution, solve
from invkit.solvers.noise import Noise


def is_estimated(options: dict[str, Any]) -> bool:
    """Whether the arguments of `solve` leave both the noise's level and its kind open."""
    return options.get("noise") is None and options.get("loss") is None


def solve_evened(
    sensor: Operator, y: Tensor, seen: Noise, given: Array, options: dict[str, Any]
) -> Solution:
    """Solve on the scale of `seen.growth`, for a `sensor` that only picks pixels."""
    growth = seen.growth
    assert growth is not None

    def restored(x: Tensor) -> Array:
        # Below about a photon a pixel, no inverse is unbiased for every sensor.
        found = growth.restored(x[None])
        return in_kind_of(given, found[0] + (y - sensor.apply(found)).mean())

    if callback := options.get("callback"):
        options = options | {"callback": lambda step, x: callback(step, restored(x))}
    options = options | {"noise": 1.0}
    found = solve(sensor, growth.evened(y[None])[0], **options)
    # There the curve's floor also exceeds what neighbours differ by.
    level = min(float(seen.level), float(unit_differences(y.detach().double(), 1, 0).std()))
    return replace(found, x=restored(found.x), noise=level)
