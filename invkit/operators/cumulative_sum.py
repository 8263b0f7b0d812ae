"""Distance travelled, as a function of speed."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from invkit.arrays import Array, on_parts, to_tensor
from invkit.checks import require_finite
from invkit.constant import Constant
from invkit.kernels import running_sum
from invkit.kernels.bridge import linear_map, tracks_gradient
from invkit.operators.base import Operator


class CumulativeSum(Operator):
    """Map the speeds in the n - 1 intervals between `times` to the distances from the first fix.

    Parameters
    ----------
    times
        n times in order, evenly spaced or not. They are differenced in float64.

    Examples
    --------
    >>> ik.CumulativeSum([0, 1, 3]) @ [2.0, 5.0]
    array([ 2., 12.])
    """

    def __init__(self, times: Array) -> None:
        moments = to_tensor(times, "times")
        if moments.ndim != 1 or len(moments) < 2 or moments.is_complex():
            raise ValueError(f"times must list at least 2 numbers, found shape {(*moments.shape,)}")
        require_finite(moments, "times")
        steps = moments.double().diff()
        if (steps < 0).any():
            late = int((steps < 0).nonzero()[0])
            raise ValueError(f"times go back after index {late}; sort the fixes by time")
        super().__init__(len(steps), len(steps))
        self.steps = Constant(steps)
        if steps.all():
            self.banded_inverse = _Slopes(self.steps)

    def apply(self, x: Tensor) -> Tensor:
        steps = self.steps.like(x)
        if x.is_cpu and not tracks_gradient(steps):
            return self._compiled(x, running_sum.from_first, running_sum.from_last)
        return (x * steps).cumsum(-1)

    def adjoint(self, y: Tensor) -> Tensor:
        steps = self.steps.like(y)
        if y.is_cpu and not tracks_gradient(steps):
            return self._compiled(y, running_sum.from_last, running_sum.from_first)
        return y.flip(-1).cumsum(-1).flip(-1) * steps

    @property
    def rough_norm(self) -> float:
        return 2 / math.pi * float(self.steps.value.detach().sum())

    def rough_inverse(self, y: Tensor) -> Tensor | None:
        return self.banded_inverse.apply(y) if self.banded_inverse else None

    def _compiled(self, x: Tensor, *kernels: Callable[..., None]) -> Tensor:
        def run(kernel: Callable[..., None], x: Tensor) -> Tensor:
            values = x.contiguous().numpy(force=True)
            out = np.empty_like(values)
            kernel(out, values, self.steps.like(x).numpy(force=True))
            return torch.from_numpy(out)

        there, back = (partial(run, kernel) for kernel in kernels)
        return on_parts(lambda part: linear_map(part, there, back), x)


class _Slopes(Operator):
    """From distances to speeds."""

    bandwidth = 1

    def __init__(self, steps: Constant) -> None:
        super().__init__(steps.value.shape, steps.value.shape)
        self.steps = steps

    @property
    def rough_norm(self) -> float:
        return 2 / float(self.steps.value.detach().median())

    def apply(self, x: Tensor) -> Tensor:
        return pad(x, (1, 0)).diff() / self.steps.like(x)

    def adjoint(self, y: Tensor) -> Tensor:
        return -pad(y / self.steps.like(y), (0, 1)).diff()
