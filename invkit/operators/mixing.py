"""The same matrix at every pixel."""

from collections.abc import Iterable

import torch
from torch import Tensor

from invkit.arrays import Array, on_parts, to_shape, widen
from invkit.operators.base import Operator
from invkit.operators.matrix import Matrix


class Mixing(Operator):
    """From k abundances to a spectrum at each pixel: (*sides, k) to (*sides, bands).

    Parameters
    ----------
    spectra
        Real, of shape (bands, k).

    Examples
    --------
    >>> ik.Mixing([[1.0, 0.0], [1.0, 2.0], [0.0, 4.0]], 1) @ [[0.5, 0.5]]
    array([[0.5, 1.5, 2. ]])
    """

    def __init__(self, spectra: Array, sides: int | Iterable[int]) -> None:
        self.pixel_matrix = self.spectra = Matrix.checked(spectra)
        if self.spectra.value.is_complex():
            raise ValueError("the spectra of a Mixing must be real")
        (bands, count), sides = self.spectra.value.shape, to_shape(sides, "sides")
        super().__init__((*sides, count), (*sides, bands), channel_axis=-1)

    def apply(self, x: Tensor) -> Tensor:
        return on_parts(lambda part: part @ self.spectra.like(x).T, x)

    def adjoint(self, y: Tensor) -> Tensor:
        return _projected(y, self.spectra.like(y).T)

    def norm(self) -> float:
        return float(torch.linalg.matrix_norm(widen(self.spectra.value.detach()), 2))

    def rough_inverse(self, y: Tensor) -> Tensor:
        return _projected(y, torch.linalg.pinv(self.spectra.like(y), rtol=1e-4))


def _projected(y: Tensor, rows: Tensor) -> Tensor:
    """Each spectrum times a few `rows`: twice as quick if each of those lies together."""
    return on_parts(lambda part: part @ rows.contiguous().T, y)
