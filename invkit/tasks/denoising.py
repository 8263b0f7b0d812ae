"""Removing noise from a picture."""

from typing import Any

from invkit.arrays import Array, to_tensor
from invkit.learned import Denoiser
from invkit.operators import Identity
from invkit.solvers import Solution, solve
from invkit.solvers.blockwise import is_lazy
from invkit.solvers.noise import visible_noise
from invkit.tasks.defaults import usual_prior
from invkit.tasks.pictures import each_frame, frame_shape, picture_layout
from invkit.tasks.sensor_noise import is_estimated, solve_evened


def denoise(image: Array, prior: Any = None, **options: Any) -> Solution:
    """Remove noise. Its level, and any growth with brightness, is estimated unless given.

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
    options["prior"] = usual_prior(prior, options)
    if isinstance(options["prior"], Denoiser) and is_estimated(options) and "x0" not in options:
        y = to_tensor(image, "image")
        if (seen := visible_noise(identity, y[None])) and seen.growth:
            return solve_evened(identity, y, seen, image, options)
        options["noise"] = seen and seen.level
    return solve(identity, image, **options)
