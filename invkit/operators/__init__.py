"""Linear forward models, and the algebra that combines them."""

from invkit.operators.base import Operator  # isort: skip (the others are built on it)
from invkit.operators.algebra import stack
from invkit.operators.banded import Banded
from invkit.operators.block_cosine import BlockCosine
from invkit.operators.blur import Blur
from invkit.operators.cumulative_sum import CumulativeSum
from invkit.operators.diagonal import Diagonal
from invkit.operators.downsample import Downsample
from invkit.operators.foreign import as_operator
from invkit.operators.frames import PerFrame
from invkit.operators.gradient import Gradient
from invkit.operators.matrix import Matrix
from invkit.operators.mixing import Mixing
from invkit.operators.mosaic import Mosaic
from invkit.operators.pattern_pairs import PatternPairs
from invkit.operators.pixelwise import Crop, Identity, Mask, Part
from invkit.operators.tomography import FanBeam, Radon
from invkit.operators.transforms import Cosine, Fourier, Hadamard

__all__ = [
    "Banded",
    "BlockCosine",
    "Blur",
    "Cosine",
    "Crop",
    "CumulativeSum",
    "Diagonal",
    "Downsample",
    "FanBeam",
    "Fourier",
    "Gradient",
    "Hadamard",
    "Identity",
    "Mask",
    "Matrix",
    "Mixing",
    "Mosaic",
    "Operator",
    "Part",
    "PatternPairs",
    "PerFrame",
    "Radon",
    "as_operator",
    "stack",
]
