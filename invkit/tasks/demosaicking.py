"""Full colour from a Bayer sensor."""

import math
from typing import Any

import torch

from invkit.arrays import Array, in_kind_of, to_tensor
from invkit.checks import require_finite
from invkit.operators import Mosaic
from invkit.solvers import Solution, solve
from invkit.solvers.blockwise import is_lazy
from invkit.solvers.noise import visible_noise
from invkit.tasks.defaults import restoring
from invkit.tasks.pictures import each_frame, picture_layout
from invkit.tasks.sensor_noise import is_estimated, solve_evened

# Times a power of this over the frame's side, the range is the detail that passes for noise.
_DETAILED_SIDE = 4.0


def demosaic(
    raw: Array,
    pattern: str = "RGGB",
    prior: Any = None,
    *,
    black: Array = 0.0,
    white: float | None = None,
    white_balance: Array = (1.0, 1.0, 1.0),
    **options: Any,
) -> Solution:
    """An (H, W, 3) picture from the mosaic `raw`, with its noise removed.

    Parameters
    ----------
    pattern
        The colours of the top left 2 x 2 pixels, row by row.
    prior
        By default none, but the bundled `Restorer` as the solver.
    black
        The sensor's value in the dark, or one for each of the top left 2 x 2 pixels.
    white
        The value at which the sensor clips. Such highlights then come out white, and not tinted.
    white_balance
        Factors for red, green and blue.
    **options
        Those of `solve`. `noise` is that of the balanced mosaic, and is estimated if not given.

    Examples
    --------
    >>> found = ik.tasks.demosaic(np.full((5, 7), 700), black=600, white_balance=(2, 1, 1.5))
    >>> found.x[2, 3].round()
    array([200., 100., 150.])
    """
    if is_lazy(raw):
        options |= {"black": black, "white": white, "white_balance": white_balance, "prior": prior}
        return each_frame(
            demosaic, raw, raw.shape[-2:], (*raw.shape[-2:], 3), pattern=pattern, **options
        )
    shape, channel_axis = picture_layout(raw, "raw")
    if channel_axis is not None:
        raise ValueError(f"raw has shape {shape}, which has colours already; a mosaic is (H, W)")
    sensor, y = (
        Mosaic(shape, pattern.upper() if isinstance(pattern, str) else pattern),
        to_tensor(raw, "raw"),
    )
    gains, dark = to_tensor(white_balance, "white_balance").to(y), to_tensor(black, "black").to(y)
    require_finite(dark, "black")
    if (
        gains.shape != (3,)
        or not ((gains > 0) & gains.isfinite()).all()
        or dark.shape not in ((), (2, 2))
    ):
        raise ValueError(
            f"white_balance must be 3 positive factors, and black one number or 2 x 2; found "
            f"{white_balance} and {black}"
        )
    if white is not None and not white > dark.max():
        raise ValueError(f"white must be above black; found {white} and {black}")
    if dark.any() or (gains != 1).any() or white is not None:
        rows, columns = (torch.arange(side, device=y.device) % 2 for side in shape)
        y = (y - dark.expand(2, 2)[rows][:, columns]) * sensor.apply(gains.expand(1, *shape, 3))[0]
        y = y if white is None else y.clamp(max=(white - dark.max()) * gains.min())
    options = restoring(prior, options)
    if is_estimated(options):
        seen = visible_noise(sensor, y[None])
        level = _cautious(float(seen.level), y) if seen else 0.0
        is_free = prior is None and options.get("x0") is None
        if seen and seen.growth and is_free and level > 0.9 * float(seen.level):
            return solve_evened(sensor, y, seen, raw, options)
        options["noise"] = level
    return solve(sensor, in_kind_of(raw, y), **options)


def _cautious(level: float, y: torch.Tensor) -> float:
    """A small frame may have no flat part, and is better left as it is than smoothed on a guess."""
    detail = float(y.detach().max() - y.detach().min()) * (_DETAILED_SIDE**2 / y.numel()) ** 0.75
    return math.sqrt(max(level**2 - detail**2, 0))
