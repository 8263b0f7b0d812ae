"""What `solve` returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple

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
        """For `Completion` and `speed`, the standard deviation of each entry of `x`."""
        return self.find_std() if self.find_std else None

    def _repr_html_(self) -> str:
        """For Jupyter: the figures, beside the estimate if that is a picture."""
        from invkit.io.previews import summary_html

        shown = {part.name: getattr(self, part.name) for part in fields(self) if part.repr}
        return summary_html(to_numpy(self.x), shown)


def verdict(solutions: Iterable[Solution]) -> bool | None:
    """What `converged` is for all of them together."""
    found = {solution.converged for solution in solutions}
    return False if False in found else None if None in found else True
