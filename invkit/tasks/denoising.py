"""Removing noise from a picture."""

from typing import Any

from invkit.arrays import Array
from invkit.learned import Denoiser
from invkit.operators import Identity
from invkit.solvers import Solution, solve
from invkit.tasks.pictures import picture_layout


def denoise(image: Array, prior: Any = None, **options: Any) -> Solution:
    """Remove white noise, whose level is estimated unless `noise` is given.

    Parameters
    ----------
    image
        (H, W) or (H, W, 3), in any units.
    prior
        The bundled `Denoiser` by default.
    **options
        Those of `solve`.

    Examples
    --------
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> round(ik.tasks.denoise(noisy).noise)
    10
    """
    identity = Identity(*picture_layout(image, "image"))
    return solve(identity, image, Denoiser() if prior is None else prior, **options)
