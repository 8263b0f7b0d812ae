"""The quantised coefficients that a JPEG file stores."""

import threading
from dataclasses import dataclass
from pathlib import Path

import jpeglib
import numpy as np
from PIL import ExifTags, Image

from invkit.io.files import FilePath, reading
from invkit.io.images import Picture, read_image

# jpeglib keeps its state in globals.
_LOCK = threading.Lock()


@dataclass(frozen=True)
class Component:
    """Whole numbers of shape (rows, columns, 8, 8), their steps, and the pixels a sample covers."""

    coefficients: np.ndarray
    table: np.ndarray
    cell: tuple[int, int]


@dataclass(frozen=True)
class Jpeg:
    """A file's components as stored, and its plain decoding.

    Attributes
    ----------
    is_ycbcr
        Whether the first three components are luma and chroma.
    ink_profile
        The colour profile of a file with four components.
    """

    components: list[Component]
    sides: tuple[int, int]
    is_ycbcr: bool
    plain: Picture
    orientation: int
    ink_profile: bytes | None


def read_jpeg(path: FilePath) -> Jpeg:
    """Read a baseline, progressive or arithmetic-coded file of 8 bits."""
    # Decoding it first refuses what is too large or cut short, which libjpeg would fill with grey.
    plain = read_image(path)
    with Image.open(path) as image:
        if image.format not in ("JPEG", "MPO"):
            raise ValueError(f"{path} is a {image.format} file, and has no JPEG coefficients")
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        profile = image.info.get("icc_profile")
        is_ycck = image.mode == "CMYK" and image.info.get("adobe_transform") == 2
    with reading(path, "JPEG coefficients"), _LOCK, jpeglib.version("turbo210"):
        file = jpeglib.read_dct(str(Path(path)))
        stored = [file.Y, file.Cb, file.Cr, file.K][: file.num_components]
        tables = [file.qt[number] for number in file.quant_tbl_no[: len(stored)]]
    samples = np.reshape(file.samp_factor, (-1, 2))[: len(stored)]
    cells, rest = np.divmod(samples.max(0), samples)
    if rest.any():
        raise ValueError(
            f"{path} samples its components in the fractional ratios {samples.tolist()}"
        )
    parts = zip(stored, tables, cells.tolist(), strict=True)
    return Jpeg(
        [Component(values, table.clip(1), (v, h)) for values, table, (v, h) in parts],
        (file.height, file.width),
        is_ycck or (len(stored) == 3 and file.jpeg_color_space.name == "JCS_YCbCr"),
        plain,
        orientation,
        profile if len(stored) == 4 else None,
    )
