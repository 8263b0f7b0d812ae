"""Whole jobs, one call each. They take pictures as people hold them, and `solve`'s options."""

from invkit.tasks.deblurring import deblur
from invkit.tasks.denoising import denoise

__all__ = ["deblur", "denoise"]
