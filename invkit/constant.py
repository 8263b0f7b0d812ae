"""The arrays that operators and priors hold."""

import torch
from torch import Tensor

from invkit.arrays import Array, to_tensor
from invkit.checks import require_finite


class Constant:
    """An operator's own tensor, converted once to each precision and device that it meets."""

    def __init__(self, value: Tensor) -> None:
        self.value = value
        self._copies: dict[tuple[torch.dtype, torch.device], Tensor] = {}

    @classmethod
    def given(cls, values: Array, name: str) -> "Constant":
        """Check and keep a user's array: as a copy, unless gradients are to reach it."""
        value = to_tensor(values, name)
        require_finite(value, name)
        return cls(value if value.requires_grad else value.clone())

    def like(self, x: Tensor) -> Tensor:
        """The value in the precision of `x`, on its device."""
        dtype = x.dtype.to_complex() if self.value.is_complex() else x.dtype.to_real()
        if not (self.value.is_floating_point() or self.value.is_complex()):
            dtype = self.value.dtype
        if self.value.requires_grad:
            return self.value.to(x.device, dtype)
        if (dtype, x.device) not in self._copies:
            self._copies[dtype, x.device] = self.value.to(x.device, dtype).resolve_conj()
        return self._copies[dtype, x.device]
