"""Dask arrays, solved lazily, one block of items at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from invkit.arrays import Array, Shape, to_numpy, to_tensor
from invkit.solvers.solution import Solution, verdict

_PER_ITEM = ("weight", "noise", "error", "gap")


def is_lazy(values: Array) -> bool:
    """Whether `values` is a Dask array."""
    return hasattr(values, "__dask_graph__") and hasattr(values, "to_delayed")


def _summarised(name: str) -> Any:
    return property(lambda self: getattr(self._summary, name))


class LazySolution(Solution):
    """A `Solution` whose `x` is a Dask array.

    Reading any other field solves all blocks, once, and keeps only the figures. `compute` gets
    both in one pass.
    """

    converged, steps, solver, weight, noise, error, gap = map(
        _summarised, ("converged", "steps", "solver", *_PER_ITEM)
    )
    _figures: Any

    def __init__(self, x: Array, figures: Any) -> None:
        vars(self).update(x=x, _figures=figures)

    def compute(self, **options: Any) -> Solution:
        """The solution in memory; `options` are those of ``dask.compute``."""
        import dask

        x, summary = dask.compute(self.x, self._figures, **options)
        return replace(summary, x=x)

    @cached_property
    def _summary(self) -> Solution:
        return self._figures.compute()

    def __repr__(self) -> str:
        return f"LazySolution(x={self.x!r})"

    def _repr_html_(self) -> str:
        return self.x._repr_html_()


def solve_blocks(
    function: Callable[..., Solution],
    data: Array,
    rank: int,
    like: np.ndarray,
    options: dict[str, Any],
    one_by_one: bool = False,
) -> LazySolution:
    """``function(block, **options)`` for each block of `data`, whose last `rank` axes are one item.

    `like` has the shape and type of one item's result. With `one_by_one`, the function is given
    single items. A `noise` or `x0` that has the data's leading axes is cut up with it.
    """
    import dask
    import dask.array

    require_blocks(data, rank)
    if options.get("callback") is not None:
        raise ValueError("blocks of a Dask array are solved elsewhere, so there can be no callback")
    lead = data.ndim - rank
    data, batch = data.rechunk(dict.fromkeys(range(lead, data.ndim), -1)), data.shape[:lead]
    shapes: dict[str, list[Shape]] = {"noise": [batch, data.shape], "x0": [batch + like.shape]}
    cut = {n: options[n] for n in shapes if lead and np.shape(options.get(n, "")) in shapes[n]}
    # One node for all blocks, so that an operator or a network is sent to each worker once.
    # All are wrapped alike, since Dask mixes up keywords that are of different kinds.
    node = partial(dask.delayed, traverse=False)
    shared = {name: node(value) for name, value in options.items() if name not in cut}
    solver = node(partial(_solve_block, function, rank if one_by_one else None, list(cut)))
    blocks, figures = data.to_delayed().reshape(data.numblocks[:lead]), []
    pieces = np.empty(blocks.shape + (1,) * like.ndim, object)
    places = dask.array.core.slices_from_chunks(data.chunks[:lead])
    for index, place in zip(np.ndindex(blocks.shape), places, strict=True):
        own = {name: node(dask.array.asarray(value)[place]) for name, value in cut.items()}
        found = solver(blocks[index], **shared, **own)
        shape = tuple(part.stop - part.start for part in place) + like.shape
        pieces[index + (0,) * like.ndim] = dask.array.from_delayed(found.x, shape, like.dtype)
        figures.append((place, dask.delayed(replace)(found, x=None)))
    return LazySolution(dask.array.block(pieces.tolist()), dask.delayed(_joined)(figures, batch))


def require_blocks(data: Array, rank: int) -> None:
    """Refuse a Dask array that cannot be cut into items of `rank` axes."""
    if np.isnan(data.shape).any() or not data.size or data.ndim < rank:
        raise ValueError(
            f"the Dask array has shape {data.shape}; it must be known and not empty, and end in "
            f"the {rank} axes of one item"
        )


def _solve_block(
    function: Callable[..., Solution],
    rank: int | None,
    cut: list[str],
    block: np.ndarray,
    **options: Any,
) -> Solution:
    if rank is None:
        found = function(block, **options)
        numbers = {name: getattr(found, name) for name in _PER_ITEM}
        return Solution(to_numpy(found.x), found.converged, found.steps, found.solver, **numbers)
    batch, parts = block.shape[: block.ndim - rank], []
    for index in np.ndindex(batch):
        own = options | {name: options[name][index] for name in cut}
        parts.append((index, _solve_block(function, None, [], block[index], **own)))
    x = np.stack([part.x for _, part in parts])
    return replace(_joined(parts, batch), x=x.reshape(batch + x.shape[1:]))


def _joined(parts: Sequence[tuple[Any, Solution]], batch: Shape) -> Solution:
    """The figures of all `parts`, each of which is given with its place in the batch."""
    solutions = [solution for _, solution in parts]
    numbers: dict[str, Any] = {}
    for name in _PER_ITEM:
        if all(getattr(solution, name) is not None for solution in solutions):
            values = np.empty(batch)
            for place, solution in parts:
                values[place] = getattr(solution, name)
            numbers[name] = values if batch else float(values)
    return Solution(
        x=None,
        converged=verdict(solutions),
        steps=max(solution.steps for solution in solutions),
        solver=", ".join(dict.fromkeys(solution.solver for solution in solutions)),
        **numbers,
    )


def result_like(shape: Shape, data: Array) -> np.ndarray:
    """An array, without memory, of `shape` and the precision that `data` is solved in."""
    return np.broadcast_to(to_numpy(to_tensor(np.zeros((), data.dtype), "y")), shape)
