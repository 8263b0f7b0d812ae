"""Watching a solve, step by step, without charging it for the time that takes."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from invkit.arrays import Array, to_numpy, to_tensor
from invkit.operators import Operator
from invkit.report.metrics import psnr

MOST_TRACED = 12


class Point(NamedTuple):
    """The relative residuals and PSNRs of the first items of a batch, after so many steps."""

    step: int
    residuals: np.ndarray
    psnrs: np.ndarray | None


class Tracer:
    """A callback for `solve` that notes a `Point` at ever wider intervals, then calls `also`."""

    def __init__(
        self,
        operator: Operator,
        y: Array,
        truth: np.ndarray | None,
        also: Callable[[int, Array], object] | None,
    ) -> None:
        self.operator, self.also, self.seconds = operator, also, 0.0
        self.y = to_numpy(to_tensor(y, "y"))
        self.truth = truth
        self.points: list[Point] = []

    def __call__(self, step: int, x: Array) -> None:
        started = time.perf_counter()
        if not self.points or step > 1.1 * self.points[-1].step:
            items = x.reshape(-1, *self.operator.in_shape)[:MOST_TRACED]
            misses, sizes = self.misfits(items)
            self.points.append(
                Point(step, misses / np.where(sizes > 0, sizes, 1), self._psnrs(items))
            )
        self.seconds += time.perf_counter() - started
        if self.also is not None:
            self.also(step, x)

    def misfits(self, items: Array) -> tuple[np.ndarray, np.ndarray]:
        """``|A x - y|`` and ``|y|`` for the first so many `items`."""
        operator = self.operator
        fit = to_numpy(operator @ items).reshape(-1, *operator.out_shape)
        y = self.y.reshape(-1, *operator.out_shape)[: len(fit)]
        y = y if operator.measured is None else np.where(to_numpy(operator.measured), y, 0)
        misses, sizes = (np.linalg.norm(a.reshape(len(fit), -1), axis=1) for a in (fit - y, y))
        return misses, sizes

    def _psnrs(self, items: Array) -> np.ndarray | None:
        if (
            self.truth is None
            or self.truth.shape[-len(self.operator.in_shape) :] != self.operator.in_shape
        ):
            return None
        truths = self.truth.reshape(-1, *self.operator.in_shape)
        return np.array([psnr(x, truths[n % len(truths)]) for n, x in enumerate(to_numpy(items))])
