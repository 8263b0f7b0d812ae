"""The sensor data of a camera's raw file, through rawpy."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from invkit.io.files import FilePath, reading
from invkit.io.images import require_size

# LibRaw's code for how the camera was held, as an EXIF orientation.
_ORIENTATIONS = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}
_SRGB_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)


@dataclass(frozen=True)
class RawFrame:
    """A Bayer mosaic, and what the camera noted of it.

    Attributes
    ----------
    black
        For the top left 2 x 2 pixels.
    to_srgb
        From the balanced colours of the sensor to linear sRGB.
    """

    mosaic: np.ndarray
    pattern: str
    black: np.ndarray
    white: float
    white_balance: tuple[float, ...]
    to_srgb: np.ndarray
    orientation: int


def read_dump(path: FilePath, shape: tuple[int, int]) -> np.ndarray:
    """A mosaic stored without a header, in 8 bits or little-endian 16."""
    require_size(shape)
    size, pixels = Path(path).stat().st_size, shape[0] * shape[1]
    if size not in (pixels, 2 * pixels):
        raise ValueError(
            f"{path} has {size:,} bytes, which is not 1 or 2 for each pixel of {shape}"
        )
    return np.fromfile(path, f"<u{size // pixels}").reshape(shape)


def read_raw(path: FilePath) -> RawFrame:
    """Read any Bayer file that LibRaw knows."""
    # LibRaw would guess a camera from the size of such a file, and return noise.
    with Path(path).open("rb") as file:
        if Path(path).suffix.lower() in (".raw", ".bin", ".dat") and file.read(2) not in (
            b"II",
            b"MM",
        ):
            raise ValueError(f"{path} has no header; give its --shape, and its pattern and levels")
    try:
        import rawpy
    except ImportError as error:
        raise ValueError(
            f"{path} is no picture; camera raw files need rawpy, the extra 'raw'"
        ) from error
    with reading(path, "a camera raw file"), rawpy.imread(str(path)) as raw:
        require_size((raw.sizes.raw_height, raw.sizes.raw_width))
        if raw.raw_pattern is None or raw.raw_pattern.shape != (2, 2) or raw.color_desc != b"RGBG":
            raise ValueError("its sensor has no Bayer pattern")
        sites = raw.raw_colors_visible[:2, :2]
        gains = np.array(raw.camera_whitebalance[:3])
        gains = gains if (gains > 0).all() else np.array(raw.daylight_whitebalance[:3])
        from_srgb = raw.rgb_xyz_matrix[:3] @ _SRGB_TO_XYZ
        to_srgb = raw.color_matrix[:, :3]
        if from_srgb.any():
            to_srgb = np.linalg.inv(from_srgb / from_srgb.sum(1, keepdims=True))
        return RawFrame(
            raw.raw_image_visible.copy(),
            "".join("RGBG"[site] for site in sites.flat),
            np.array(raw.black_level_per_channel)[sites],
            raw.white_level,
            tuple(gains / gains[1]) if gains.all() else (1.0, 1.0, 1.0),
            to_srgb if to_srgb.any() else np.eye(3),
            _ORIENTATIONS.get(raw.sizes.flip, 1),
        )
