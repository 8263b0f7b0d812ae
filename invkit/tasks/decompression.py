"""A JPEG file's picture, without the blocks and ringing."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from invkit.arrays import to_numpy
from invkit.checks import require_device
from invkit.functions import Quantised, Term
from invkit.io.files import FilePath
from invkit.io.images import inks_to_rgb, turn_upright
from invkit.io.jpeg import Component, Jpeg, read_jpeg
from invkit.operators import BlockCosine
from invkit.operators.block_cosine import BLOCK, YCBCR_TO_RGB, YCBCR_TO_UPRIGHT
from invkit.solvers import Solution, solve
from invkit.tasks.defaults import restoring


def dejpeg(
    path: FilePath | Jpeg, prior: Any = None, *, device: str = "cpu", **options: Any
) -> Solution:
    """The best picture among those that compress to exactly this file.

    Parameters
    ----------
    prior
        By default none, but the bundled `Restorer` as the solver.
    **options
        Those of `solve`, but for the loss, which is the file's own quantisation.

    Returns
    -------
    Solution
        Its `x` is upright, grey (H, W) or RGB (H, W, 3), in floats of about 0 to 255. It is not
        clipped, since that would change its coefficients.
    """
    if options.get("loss") is not None:
        raise ValueError("the loss of dejpeg is the file's own quantisation; leave loss out")
    require_device(device)
    file = path if isinstance(path, Jpeg) else read_jpeg(path)
    joined = 3 * file.is_ycbcr
    groups = [file.components[:joined]] * file.is_ycbcr + [[c] for c in file.components[joined:]]
    parts = [_restore(group, file.sides, prior, device, options) for group in groups]
    x = np.concatenate([part.x for part in parts], axis=-1)
    if len(file.components) == 4:
        # Inks are stored as their complements, but luma and chroma describe the inks themselves.
        x[..., joined:] = 255 - x[..., joined:]
        x = inks_to_rgb(x, file.ink_profile)
    x = turn_upright(x, file.orientation, has_samples=True)
    worst = min(parts, key=lambda part: part.converged is not False)
    return replace(worst, x=np.ascontiguousarray(x[..., 0] if x.shape[-1] == 1 else x))


def _restore(
    components: list[Component],
    sides: tuple[int, int],
    prior: Any,
    device: str,
    options: dict[str, Any],
) -> Solution:
    """One plane, or luma and chroma together; `x` is (H, W, 1 or 3)."""
    is_colour, cells = len(components) == 3, [component.cell for component in components]
    units = BLOCK * np.lcm.reduce(cells)
    canvas = (-(-np.array(sides) // units) * units).tolist() + [3] * is_colour
    encoder = BlockCosine(canvas, cells, is_colour)
    centres, steps = [], []
    for component, grid, scale in zip(components, encoder.grids, encoder.scales, strict=True):
        stored, table = (
            component.coefficients[: grid[0], : grid[1]],
            np.float32(scale) * component.table,
        )
        # Blocks that only fill up the canvas are not in the file.
        margins = [(0, want - have) for want, have in zip(grid, stored.shape, strict=False)] + [
            (0, 0)
        ] * 2
        centres.append(np.pad(stored * table, margins, "edge"))
        steps.append(np.pad(np.broadcast_to(table, stored.shape), margins, constant_values=np.inf))
    y, step = (
        torch.from_numpy(
            np.concatenate([a.reshape(-1, BLOCK, BLOCK) for a in arrays], dtype="f4")
        ).to(device)
        for arrays in (centres, steps)
    )
    loss = Quantised(step)
    usual = {"noise": float(components[0].table[:3, :3].mean()) / 6}
    found = solve(encoder, y, loss=loss, **restoring(prior, usual | options))
    x = found.x
    if found.solver != "Restorer":  # Its last step is the data's; a denoiser's is not.
        inside = Term.of(loss.around(y[None], lambda: y), encoder).for_batch(y)
        # A prior pushes coefficients to the ends of their intervals; the truth lies further in.
        x = inside.prox(inside.weight)(x[None])[0]
        x = x + encoder.H @ (y - encoder @ x).where(step.isfinite(), 0) / 2
    x = x[: sides[0], : sides[1]].reshape(*sides, -1)
    if is_colour:
        x = x @ x.new_tensor(YCBCR_TO_RGB @ np.linalg.inv(YCBCR_TO_UPRIGHT)).T
    return replace(found, x=to_numpy(x + 128))
