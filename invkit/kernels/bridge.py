"""When a compiled twin may run, and how gradients pass through code that torch cannot see."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import torch
from torch import Tensor

LinearFunction = Callable[[Tensor], Tensor]

# No "nnan" or "ninf": a NaN must come out as a NaN, for the driver to report.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def _compiled(function: Callable[..., Any], parallel: bool) -> Any:
    compile_with = partial(
        numba.njit, nogil=True, fastmath=_FAST_MATH, error_model="numpy", parallel=parallel
    )
    try:
        return compile_with(cache=True)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written to.
        return compile_with(cache=False)(function)


serial, parallel = partial(_compiled, parallel=False), partial(_compiled, parallel=True)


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
