"""Whole jobs, one call each. They take pictures as people hold them, and `solve`'s options."""

from invkit.tasks.computed_tomography import ct
from invkit.tasks.deblurring import deblur
from invkit.tasks.decompression import dejpeg
from invkit.tasks.demosaicking import demosaic
from invkit.tasks.denoising import denoise
from invkit.tasks.endmembers import find_endmembers
from invkit.tasks.rotation_axis import find_axis
from invkit.tasks.segmentation import segment
from invkit.tasks.single_pixel_imaging import single_pixel
from invkit.tasks.track_speed import speed
from invkit.tasks.unmixing import unmix
from invkit.tasks.upscaling import upscale

__all__ = [
    "ct",
    "deblur",
    "dejpeg",
    "demosaic",
    "denoise",
    "find_axis",
    "find_endmembers",
    "segment",
    "single_pixel",
    "speed",
    "unmix",
    "upscale",
]
