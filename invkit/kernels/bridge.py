"""When a compiled twin may run, and how gradients pass through code that torch cannot see."""

from collections.abc import Callable
from typing import Any

import numba
import torch
from torch import Tensor

LinearFunction = Callable[[Tensor], Tensor]

# No "nnan" or "ninf": a NaN must come out as a NaN, for the driver to report.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
serial = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
parallel = numba.njit(
    cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy", parallel=True
)


def is_real_on_cpu(x: Tensor) -> bool:
    """Whether compiled code can read `x`."""
    return x.is_cpu and not x.is_complex()


def tracks_gradient(*tensors: Tensor) -> bool:
    """Whether autograd is recording what happens to any of `tensors`."""
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def linear_map(x: Tensor, apply: LinearFunction, adjoint: LinearFunction) -> Tensor:
    """`apply(x)`, differentiable any number of times because its derivative is `adjoint`."""
    return (
        _LinearMap.apply(x, apply, adjoint)
        if tracks_gradient(x)
        else apply(x.detach() if x.requires_grad else x)
    )


class _LinearMap(torch.autograd.Function):
    @staticmethod
    def forward(x: Tensor, apply: LinearFunction, adjoint: LinearFunction) -> Tensor:
        return apply(x.detach()).detach()  # A view could not be changed in place later.

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, ctx.forward_map, ctx.adjoint_map = inputs
        ctx.is_real = not x.is_complex()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        pulled = linear_map(gradients[0], ctx.adjoint_map, ctx.forward_map)
        return pulled.real if ctx.is_real else pulled, None, None
