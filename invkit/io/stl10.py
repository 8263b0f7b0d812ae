"""STL-10 (Coates, Lee and Ng 2011), as the completion paper prepares it."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from PIL import Image

from invkit.io.files import FilePath

_STORED_SHAPE = (3, 96, 96)


def read_picture_set(path: FilePath, side: int = 64) -> np.ndarray:
    """Grey 8-bit pictures (N, H, W) from an official ``*_X.bin`` file, or from an ``.npz``.

    The official files are turned grey and resized to `side` bilinearly. An ``.npz`` holds the
    finished pictures under the name ``images``.
    """
    path = Path(path)
    try:
        if path.suffix.lower() == ".npz":
            with np.load(path) as file:
                images = file["images"]
            if images.ndim != 3 or images.dtype != np.uint8:
                raise ValueError(f"images is {images.dtype} {images.shape}, not uint8 (N, H, W)")
            return images
        stored = np.memmap(path, np.uint8, "r").reshape(-1, *_STORED_SHAPE)
    except (OSError, EOFError, KeyError, TypeError, ValueError, BadZipFile) as error:
        raise ValueError(f"cannot read {path} as an STL-10 *_X.bin or an .npz: {error}") from error
    # Each picture is stored by colour, then column, then row.
    greys = (Image.fromarray(np.ascontiguousarray(picture.T)).convert("L") for picture in stored)
    return np.stack([np.asarray(g.resize((side, side), Image.Resampling.BILINEAR)) for g in greys])
