"""Arrays as pictures that a web page can hold."""

import base64
import io

import numpy as np
from PIL import Image


def data_uri(content: bytes, kind: str) -> str:
    """An address that holds the image `content` itself."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def picture_uri(shares: np.ndarray, longest: int) -> str:
    """A PNG of (H, W) or (H, W, 3) values from 0 to 1, shrunk if a side is above `longest`."""
    image = Image.fromarray(np.rint(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8))
    image.thumbnail((longest, longest), Image.Resampling.BOX)
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)
    return data_uri(file.getvalue(), "png")
