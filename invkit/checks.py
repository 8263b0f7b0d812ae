"""Refusing bad arguments, with a message that names them and what was found."""

import math
from collections.abc import Iterable
from numbers import Integral

import torch
from torch import Tensor

from invkit.arrays import Array, to_tensor


def require_finite(values: Tensor, name: str, remedy: str = "replace it") -> None:
    """Refuse NaN and infinity, saying where the first one is."""
    if not values.detach().sum().isfinite() and not (finite := values.isfinite()).all():
        where = tuple((~finite).nonzero()[0].tolist())
        raise ValueError(f"{name} has {values[where].item()} at index {where}; {remedy}")


def require_choice(value: object, choices: Iterable[str], name: str) -> None:
    """Refuse a word that is not among `choices`."""
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; found {value!r}")


def require_count(value: object, name: str) -> None:
    """Refuse anything but a whole number of at least 1."""
    if not (isinstance(value, Integral) and int(value) >= 1):
        raise ValueError(f"{name} must be a whole number of at least 1, found {value!r:.60}")


def require_device(device: str) -> None:
    """Refuse a device that torch cannot use."""
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"the device {device!r} cannot be used here: {error}") from error


def require_non_negative(value: Array, name: str) -> None:
    """Refuse anything but finite real numbers of at least zero."""
    number = to_tensor(value, name)
    if number.is_complex() or not ((number >= 0) & (number < math.inf)).all():
        raise ValueError(f"{name} must be finite and not negative; found {value!r:.60}")
