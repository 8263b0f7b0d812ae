"""A prior that is known only by how it removes noise."""

from torch import Tensor

from invkit.functions.base import Function


class Denoising(Function):
    """A prox with no value."""

    def denoise(self, v: Tensor, sigma: Tensor, low: Tensor, span: Tensor, turn: int) -> Tensor:
        """Remove white noise of each item's level `sigma` from `v`.

        Each item's values run from about `low` to ``low + span``. `turn` counts the calls of one
        solve, so that a denoiser can vary its view and not repeat its own mistakes.
        """
        raise NotImplementedError

    def value(self, z: Tensor) -> Tensor:
        raise ValueError("a Denoiser has no value; it can only be used as the prior of solve")
