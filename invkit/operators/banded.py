"""Hermitian operators on vectors that couple near neighbours only."""

import torch
from torch import Tensor

from invkit.operators.base import Operator


class Banded(Operator):
    """A Hermitian `operator` known to be zero further than `width` from its diagonal."""

    def __init__(self, operator: Operator, width: int) -> None:
        super().__init__(operator.in_shape, operator.out_shape)
        self.operator = operator
        self.width = min(width, self.in_shape[0] - 1)

    def apply(self, x: Tensor) -> Tensor:
        return self.operator.apply(x)

    adjoint = apply

    @torch.no_grad()
    def bands(self, device: torch.device) -> Tensor:
        """The lower bands as LAPACK stores them: ``bands[k, j]`` is the entry at (j + k, j)."""
        size, period = self.in_shape[0], 2 * self.width + 1
        bands = torch.zeros(self.width + 1, size, dtype=torch.float64, device=device)
        # Columns a period apart share no row, so one comb reads them all at once.
        for first in range(min(period, size)):
            comb = bands.new_zeros(1, size)
            comb[0, first::period] = 1
            response = self.apply(comb)[0]
            for k in range(self.width + 1):
                bands[k, first : size - k : period] = response[first + k :: period]
        return bands


def gram_bands(operator: Operator) -> Tensor:
    """The `Banded.bands` of the Gram operator, on the CPU; read once unless it is being learned."""
    if "_gram_bands" not in vars(operator) or operator.is_learned:
        gram = Banded(operator.H @ operator, operator.bandwidth or 0)
        vars(operator)["_gram_bands"] = gram.bands(torch.device("cpu"))
    return vars(operator)["_gram_bands"]
