"""A family of shapes, learned from example masks (after Cremers 2006)."""

from dataclasses import dataclass

import numpy as np
import scipy  # Its slow parts load on first use.
import torch
from torch import Tensor

from invkit.arrays import Array, to_numpy, to_tensor
from invkit.checks import require_count, require_finite
from invkit.constant import Constant
from invkit.functions.base import Domain, Term
from invkit.functions.constraints import Constraint
from invkit.functions.moments import MaskMoments

_WIDEST_DEVIATION = 2.5


@dataclass(frozen=True, eq=False)
class ShapeFamily(Constraint):
    """The mean of some masks, plus as much of their main variations as they showed themselves.

    Examples
    --------
    >>> bars = np.array([np.outer(np.arange(8) < n, np.ones(4)) for n in (2, 4, 6)])
    >>> ik.project(ik.ShapeFamily.fit(bars), np.zeros((1, 8, 4)))[0, :, 0].round(1) + 0
    array([1., 1., 0., 0., 0., 0., 0., 0.])
    """

    mean: Constant
    modes: Constant
    limits: Constant

    @classmethod
    def fit(cls, masks: Array, modes: int = 16, align: bool = False) -> "ShapeFamily":
        """Learn from `masks`, of shape (N, H, W); `align` first centres each of them."""
        require_count(modes, "modes")
        given = to_tensor(masks, "masks")
        require_finite(given, "masks")
        if given.ndim != 3 or not given.numel() or not (given > 0).flatten(1).any(1).all():
            raise ValueError(
                f"masks must be (N, H, W), none of them empty; found shape {tuple(given.shape)}"
            )
        examples = to_numpy(given.double().clamp(min=0) / given.amax((1, 2), keepdim=True))
        if align:
            moves = (np.array(examples.shape[1:]) - 1) / 2 - MaskMoments.of(examples).centroid
            examples = np.stack(
                [
                    scipy.ndimage.shift(e, m.round(), order=0)
                    for e, m in zip(examples, moves, strict=True)
                ]
            )
        mean = examples.mean(0)
        _, sizes, directions = np.linalg.svd((examples - mean).reshape(len(examples), -1), False)
        limits = _WIDEST_DEVIATION * sizes[:modes] / np.sqrt(len(examples))
        return cls._of(mean, directions[:modes].reshape(-1, *mean.shape), limits)

    @classmethod
    def _of(cls, *arrays: np.ndarray) -> "ShapeFamily":
        return cls(*(Constant(torch.tensor(array)) for array in arrays))

    def moved_onto(self, evidence: np.ndarray) -> "ShapeFamily":
        """The family in the frame of `evidence`, shifted to where its mean covers most of that."""
        mean, modes = self.mean.value.numpy(), self.modes.value.numpy()
        overlaps = scipy.signal.correlate(evidence, mean, "full", "fft")
        corner = np.unravel_index(overlaps.argmax(), overlaps.shape) - np.array(mean.shape) + 1
        mean, *moved = (
            scipy.ndimage.affine_transform(a, [1, 1], -corner, evidence.shape, order=0)
            for a in (mean, *modes)
        )
        # Modes that lost a part past the border are no longer orthonormal.
        spread = np.reshape(moved, (len(moved), -1)) * self.limits.value.numpy()[:, None]
        _, limits, directions = np.linalg.svd(spread, False)
        return self._of(mean, directions.reshape(-1, *mean.shape), limits)

    def terms(self, domain: Domain) -> list[Term]:
        if domain.shape[-2:] != self.mean.value.shape:
            raise ValueError(
                f"the shapes are {tuple(self.mean.value.shape)}, but the unknown is {domain.shape}"
            )
        return super().terms(domain)

    def project(self, z: Tensor) -> Tensor:
        self._require_real(z)
        mean, modes, limits = self.mean.like(z), self.modes.like(z).flatten(1), self.limits.like(z)
        amounts = ((z - mean).flatten(-2) @ modes.T).clamp(-limits, limits)
        return mean + (amounts @ modes).view(z.shape)
