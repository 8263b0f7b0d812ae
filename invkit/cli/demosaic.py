"""``invkit demosaic``."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import invkit as ik
from invkit.cli.arguments import on_device
from invkit.cli.batch import Batch
from invkit.cli.restore import NOISE, PICTURE_OPTIONS, chosen_prior, lossless_suffix, save

if TYPE_CHECKING:
    import numpy as np

    from invkit.io.images import Picture

_SENSOR = ("pattern", "black", "white", "white_balance")


@click.command()
@PICTURE_OPTIONS
@NOISE
@click.option(
    "--pattern",
    type=click.Choice(["RGGB", "BGGR", "GRBG", "GBRG"], case_sensitive=False),
    help="The colours of the top left 2 x 2 pixels.  [default: RGGB]",
)
@click.option("--black", type=float, help="The sensor's value in the dark.  [default: 0]")
@click.option(
    "--white", type=float, help="The value at which it clips, which becomes the output's white."
)
@click.option(
    "--white-balance", type=float, nargs=3, metavar="R G B", help="Factors for the colours."
)
@click.option(
    "--srgb/--linear", default=None, help="The output's curve.  [default: sRGB for camera files]"
)
def demosaic(**options: Any) -> None:
    """Make colour pictures of Bayer mosaics: TIFF, PNG, .npy or a camera's raw files."""
    Batch.taken_from(options).run(
        partial(_demosaic, **options), lossless_suffix, [options["model"]]
    )


def _demosaic(
    source: Path, output: Path, noise: float | None, srgb: bool | None, device: str, **options: Any
) -> str:
    import numpy as np

    from invkit.arrays import to_numpy
    from invkit.io.camera_raw import read_raw
    from invkit.io.images import SUFFIXES, Picture, require_writable, turn_upright

    sensor = {name: value for name in _SENSOR if (value := options.pop(name)) is not None}
    frame = None if source.suffix.lower() in SUFFIXES else read_raw(source)
    if frame is None:
        mosaic, orientation = _read_mosaic(source)
    else:
        sensor = {name: getattr(frame, name) for name in _SENSOR} | sensor
        depth = (
            np.uint16 if output.suffix.lower() in (".png", ".tif", ".tiff", ".npy") else np.uint8
        )
        mosaic, orientation = Picture(frame.mosaic), frame.orientation
    dtype = mosaic.pixels.dtype if frame is None else np.dtype(depth)
    alpha = None if mosaic.alpha is None else turn_upright(mosaic.alpha, orientation, False)
    like = Picture(np.zeros((1, 1, 3), dtype), True, alpha)
    require_writable(output, like)
    found = ik.tasks.demosaic(
        on_device(mosaic.pixels, device), prior=chosen_prior(**options), noise=noise, **sensor
    )
    x, top = to_numpy(found.x), np.iinfo(dtype.str).max if dtype.kind in "iu" else 1
    if "white" in sensor:
        x = x * float(
            top
            / (
                (sensor["white"] - np.max(sensor.get("black", 0)))
                * min(sensor.get("white_balance", [1]))
            )
        )
    x = x if frame is None else x @ frame.to_srgb.T.astype(x.dtype)
    if srgb or (srgb is None and frame):
        x = top * _srgb_curve(x / top)
    return save(output, replace(found, x=turn_upright(x, orientation, True)), like)


def _read_mosaic(source: Path) -> tuple["Picture", int]:
    """As the sensor saw it, since turning it upright would change the pattern."""
    from invkit.io.images import read_image

    picture = read_image(source).as_stored()
    if picture.has_colours:
        # Saved as RGB, a mosaic is grey, or has one colour at each pixel.
        is_grey = (picture.pixels == picture.pixels[..., :1]).all()
        if not (is_grey or ((picture.pixels != 0).sum(-1) <= 1).all()):
            raise ValueError(f"{source} has colours already; a mosaic has one value a pixel")
        picture = replace(picture, pixels=picture.pixels.max(-1), has_colours=False)
    return picture, picture.orientation


def _srgb_curve(linear: "np.ndarray") -> "np.ndarray":
    import numpy as np

    linear = linear.clip(0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
