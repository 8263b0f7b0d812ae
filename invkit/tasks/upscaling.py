"""More pixels from fewer."""

from typing import Any

from invkit.arrays import Array
from invkit.checks import require_count
from invkit.io.images import require_size
from invkit.learned.restorer import FACTORS
from invkit.operators import Downsample
from invkit.solvers import Solution, solve
from invkit.solvers.blockwise import is_lazy
from invkit.tasks.defaults import restoring
from invkit.tasks.pictures import each_frame, frame_shape, picture_layout


def upscale(
    image: Array,
    factor: int = 2,
    prior: Any = None,
    *,
    kernel: str | Array = "bicubic",
    **options: Any,
) -> Solution:
    """A picture `factor` times as large, which shrinks back to `image`.

    Parameters
    ----------
    image
        (H, W) or (H, W, 3), in any units.
    prior
        By default none, but the bundled `Restorer` as the solver; for factors above 4 and other
        kernels, the bundled `Denoiser`.
    kernel
        How the picture was shrunk, as for `Downsample`.
    **options
        Those of `solve`. `noise` is 0 unless given, since fine detail looks like noise.

    Examples
    --------
    >>> ik.tasks.upscale(np.eye(5, 7), 3).x.shape
    (15, 21)
    """
    require_count(factor, "factor")
    if is_lazy(image):
        small = frame_shape(image)
        large = (factor * small[0], factor * small[1], *small[2:])
        return each_frame(
            upscale, image, small, large, factor=factor, prior=prior, kernel=kernel, **options
        )
    (height, width, *colours), channel_axis = picture_layout(image, "image")
    shape = (factor * height, factor * width, *colours)
    require_size(shape, "; choose a smaller factor")
    sensor = Downsample(shape, factor, kernel, channel_axis=channel_axis)
    if options.get("noise") is None:
        options["noise"] = 0.0
    is_known = sensor.kernel_name == "bicubic" and factor in FACTORS and colours in ([], [3])
    return solve(sensor, image, **restoring(prior, options, is_known))
