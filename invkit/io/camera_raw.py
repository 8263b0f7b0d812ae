"""The sensor data of a camera's raw file, through rawpy."""

from dataclasses import dataclass

import numpy as np

from invkit.io.files import FilePath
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


def read_raw(path: FilePath) -> RawFrame:
    """Read any Bayer file that LibRaw knows."""
    try:
        import rawpy
    except ImportError as error:
        raise ValueError(
            f"{path} is no picture; camera raw files need rawpy, the extra 'raw'"
        ) from error
    try:
        with rawpy.imread(str(path)) as raw:
            require_size((raw.sizes.raw_height, raw.sizes.raw_width))
            if (
                raw.raw_pattern is None
                or raw.raw_pattern.shape != (2, 2)
                or raw.color_desc != b"RGBG"
            ):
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
    except (rawpy.LibRawError, ValueError) as error:
        raise ValueError(f"cannot read {path} as a camera raw file: {error}") from error
