"""Whole jobs, one call each. They take pictures as people hold them, and `solve`'s options."""

from invkit.tasks.computed_tomography import ct
from invkit.tasks.rotation_axis import find_axis
from invkit.tasks.deblurring import deblur
from invkit.tasks.denoising import denoise
from invkit.tasks.single_pixel_imaging import single_pixel

__all__ = ["ct", "find_axis", "deblur", "denoise", "single_pixel"]
