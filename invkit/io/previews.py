"""Arrays as pictures that a web page can hold."""

import base64
import io
from collections.abc import Mapping
from html import escape

import numpy as np
from PIL import Image


def data_uri(content: bytes, kind: str) -> str:
    """An address that holds the image `content` itself."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def stretched(values: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    """With the range of `like`, by default their own, as 0 to 1."""
    like = values if like is None else like
    return ((values - like.min()) / (np.ptp(like) or 1)).clip(0, 1)


def picture_uri(shares: np.ndarray, longest: int) -> str:
    """A PNG of (H, W) or (H, W, 3) values from 0 to 1, shrunk if a side is above `longest`."""
    image = Image.fromarray(np.rint(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8))
    image.thumbnail((longest, longest), Image.Resampling.BOX)
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)
    return data_uri(file.getvalue(), "png")


def summary_html(x: np.ndarray, facts: Mapping[str, object]) -> str:
    """A table of those `facts` that are known, beside `x` if that is a picture."""
    rows = f"<tr><th>x</th><td>{x.dtype} {x.shape}</td></tr>"
    for name, value in facts.items():
        text = f"{value:.4g}" if isinstance(value, float) else str(value)
        rows += "" if value is None else f"<tr><th>{name}</th><td>{escape(text)}</td></tr>"
    preview = ""
    if x.ndim >= 2 and x.shape[2:] in ((), (3,)) and min(x.shape[:2]) > 4:
        values = (np.abs(x) if np.iscomplexobj(x) else x).astype(float)
        uri = picture_uri(stretched(values), 384)
        style = "min-width:160px;image-rendering:pixelated"
        preview = f'<img alt="the estimate" src="{uri}" style="{style}">'
    style = "display:flex;gap:1em;align-items:start"
    return f'<div style="{style}">{preview}<table>{rows}</table></div>'
