"""PyProximal's functions as priors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from invkit.functions.base import Function
from invkit.kernels.bridge import tracks_gradient


class ForeignFunction(Function):
    """An object with ``prox(x, tau)`` on flat NumPy vectors, whose call gives its value."""

    def __init__(self, wrapped: Any) -> None:
        self.wrapped = wrapped

    def value(self, z: Tensor) -> Tensor:
        values = [self.wrapped(row) for row in _rows(z)]
        numbers = [0.0 if _is_verdict(value) else float(np.real(value)) for value in values]
        return z.new_tensor(numbers, dtype=torch.float64)

    def project(self, z: Tensor) -> Tensor:
        is_constraint = _is_verdict(self.wrapped(_rows(z[:1])[0]))
        return self.prox(z, z.real.new_ones(1)) if is_constraint else z

    def prox(self, v: Tensor, step: Tensor) -> Tensor:
        if tracks_gradient(v):
            raise ValueError(
                f"gradients cannot pass through {self!r}; detach the data, or use a built-in prior"
            )
        steps = step.flatten().expand(len(v)).tolist()
        moved = [self.wrapped.prox(row, tau) for row, tau in zip(_rows(v), steps, strict=True)]
        return torch.from_numpy(np.stack(moved)).to(v).reshape(v.shape)

    def __repr__(self) -> str:
        return f"pyproximal.{type(self.wrapped).__name__}"


def _rows(z: Tensor) -> np.ndarray:
    return z.flatten(1).numpy(force=True).copy()


def _is_verdict(value: Any) -> bool:
    """PyProximal's constraints answer a call with whether they hold, not with a number."""
    return isinstance(value, bool | np.bool_)
