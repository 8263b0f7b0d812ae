"""Whole jobs, one call each. They take pictures as people hold them, and `solve`'s options."""

from invkit.tasks.deblurring import deblur
from invkit.tasks.denoising import denoise
from invkit.tasks.single_pixel_imaging import single_pixel

__all__ = ["deblur", "denoise", "single_pixel"]
