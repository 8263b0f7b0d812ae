"""Removing noise from a picture."""

from typing import Any

from invkit.arrays import Array
from invkit.operators import Identity
from invkit.solvers import Solution, solve
from invkit.solvers.blockwise import is_lazy
from invkit.tasks.defaults import usual_prior
from invkit.tasks.pictures import each_frame, frame_shape, picture_layout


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
    if is_lazy(image):
        shape = frame_shape(image)
        return each_frame(denoise, image, shape, shape, prior=prior, **options)
    identity = Identity(*picture_layout(image, "image"))
    return solve(identity, image, usual_prior(prior, options), **options)
