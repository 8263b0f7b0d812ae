"""The boundary between users' arrays and the tensors used inside, and per-item arithmetic.

Inside the package every tensor has exactly one leading batch axis.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

Array = Any
"""A NumPy array, a tensor, or anything that ``numpy.asarray`` takes."""

Shape = tuple[int, ...]


def to_tensor(values: Array, name: str) -> Tensor:
    """`values` as a float or complex tensor, sharing memory where it can."""
    if not isinstance(values, Tensor):
        if np.ma.is_masked(values):
            raise ValueError(f"{name} has masked entries; fill them, and leave them out with Mask")
        array = np.asarray(values)
        if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
            raise ValueError(f"{name} must be an array of numbers, found {type(values).__name__}")
        values = torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
    if values.is_complex():
        return values
    if values.is_floating_point():
        return values if values.itemsize >= 4 else values.float()
    return values.float() if values.itemsize <= 2 else values.double()


def to_numpy(values: Array) -> np.ndarray:
    """`values` as a NumPy array, cut from any graph and device."""
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)


def in_kind_of(given: Array, result: Tensor) -> Array:
    """`result` as a tensor if `given` is one, and as a NumPy array otherwise."""
    return result if isinstance(given, Tensor) else to_numpy(result)


def to_shape(shape: int | Iterable[int], name: str = "shape") -> Shape:
    """`shape` as a tuple of positive integers."""
    try:
        sides = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        sides = ()
    if not sides or min(sides) < 1:
        raise ValueError(f"{name} must be positive integers, such as (64, 64); found {shape!r:.60}")
    return sides


def split_batch(values: Tensor, shape: Shape, name: str) -> tuple[Tensor, Shape]:
    """`values` with one batch axis before `shape`, and the leading axes that it had."""
    if values.shape[-len(shape) :] != shape:
        raise ValueError(
            f"{name} has shape {tuple(values.shape)}, but the operator needs {shape}; "
            "batch axes go before that, and a colour axis is declared with channel_axis"
        )
    return values.reshape(-1, *shape), tuple(values.shape[: -len(shape)])


def total(values: Tensor) -> Tensor:
    """The sum of each item, in float64."""
    return values.sum(tuple(range(1, values.ndim))).double()


def dot(a: Tensor, b: Tensor) -> Tensor:
    """The real inner product of each item, in float64."""
    return total((a.conj() * b).real)


def norm(values: Tensor) -> Tensor:
    """The Euclidean length of each item, in float64."""
    return dot(values, values).sqrt()


def rms(values: Tensor) -> Tensor:
    """The root mean square of each item, in float64."""
    return norm(values) / math.sqrt(values[0].numel())


def centred(values: Tensor) -> Tensor:
    """Each item less its mean."""
    return values - values.mean(tuple(range(1, values.ndim)), keepdim=True)


def unit_differences(values: Tensor, order: int, axis: int = -1) -> Tensor:
    """Differences of that order, scaled so that white noise keeps its deviation."""
    return values.diff(order, axis) / math.sqrt(math.comb(2 * order, order))


def per_item(numbers: Tensor, like: Tensor) -> Tensor:
    """One number per item, shaped and typed to multiply the batch `like`."""
    return numbers.to(like.real.dtype).reshape(-1, *[1] * (like.ndim - 1))


def ratio(top: Tensor, bottom: Tensor, otherwise: Tensor | float = 0.0) -> Tensor:
    """`top / bottom` where `bottom` is positive, with no NaN in the value or its gradient."""
    usable = bottom > 0
    return torch.where(usable, top / torch.where(usable, bottom, 1), otherwise)


def widen(values: Tensor) -> Tensor:
    """`values` in double precision."""
    return values.to(torch.promote_types(values.dtype, torch.float64))


def on_parts(function: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """Extend a linear `function` of real tensors to complex ones."""
    if values.is_complex():
        return torch.complex(function(values.real), function(values.imag))
    return function(values)


def zeros(shape: Shape, like: Tensor) -> Tensor:
    """Zeros of the type of `like`. NumPy asks for huge pages, which fill several times faster."""
    if like.is_cpu and math.prod(shape) >= 2**22:
        return torch.from_numpy(np.zeros(shape, like.new_empty(0).numpy().dtype))
    return like.new_zeros(shape)


def white_noise(shape: Shape, like: Tensor, seed: int = 0) -> Tensor:
    """The same standard normal draw on every call and device, leaving global seeds alone."""
    generator = torch.Generator().manual_seed(seed)
    single = torch.complex64 if like.is_complex() else torch.float32
    return torch.randn(shape, generator=generator, dtype=single).to(like)
