"""What `solve` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from html import escape
from typing import NamedTuple

import numpy as np

from invkit.arrays import Array, to_numpy


class ConvergenceWarning(UserWarning):
    """A solver ran out of steps before it met its tolerance."""


class Record(NamedTuple):
    """The objective and the relative error after so many steps, shaped like the batch."""

    step: int
    objective: Array
    error: Array


@dataclass(frozen=True)
class Solution:
    """An estimate, and how it was reached.

    Numbers that belong to an item are floats, or for a batch arrays of the batch's shape.

    Attributes
    ----------
    x
        The estimate: a NumPy array or a tensor, as the data was.
    converged
        Whether every item met the tolerance; None for a fixed schedule, which seeks no optimum.
    steps
        The steps that the slowest item took, not counting the search for a weight.
    solver
        The algorithm's name.
    weight
        The weight that was chosen or, if none was left open, that of the first weighted prior.
    noise
        The noise level, if it was given or had to be estimated.
    error
        How far the objective is above its minimum, as a share of it. It is an estimate.
    gap
        The same as a proven bound, where the problem has a finite duality gap.
    history
        A `Record` for each time that progress was measured. Direct methods leave none.
    """

    x: Array = field(repr=False)
    converged: bool | None
    steps: int
    solver: str
    weight: Array | None = None
    noise: Array | None = None
    error: Array | None = field(default=None, repr=False)
    gap: Array | None = None
    history: tuple[Record, ...] = field(default=(), repr=False)
    find_std: Callable[[], Array] | None = field(default=None, repr=False)

    @cached_property
    def std(self) -> Array | None:
        """For `Completion` and `speed`, the standard deviation of each entry of `x`; found on first use."""
        return self.find_std() if self.find_std else None

    def _repr_html_(self) -> str:
        """For Jupyter: the figures, beside the estimate if that is a picture."""
        from invkit.io.previews import picture_uri

        x = to_numpy(self.x)
        shown = {"x": f"{x.dtype} {x.shape}"} | {
            f.name: getattr(self, f.name) for f in fields(self) if f.repr
        }
        texts = {
            name: f"{value:.4g}" if isinstance(value, float) else str(value)
            for name, value in shown.items()
            if value is not None
        }
        rows = "".join(
            f"<tr><th>{name}</th><td>{escape(text)}</td></tr>" for name, text in texts.items()
        )
        preview = ""
        if x.ndim >= 2 and x.shape[2:] in ((), (3,)) and min(x.shape[:2]) > 4:
            values = (np.abs(x) if np.iscomplexobj(x) else x).astype(float)
            uri = picture_uri((values - values.min()) / (np.ptp(values) or 1), 384)
            preview = f'<img alt="the estimate" src="{uri}" style="min-width:160px;image-rendering:pixelated">'
        return f'<div style="display:flex;gap:1em;align-items:start">{preview}<table>{rows}</table></div>'
