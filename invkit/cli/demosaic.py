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
@click.option(
    "--shape",
    type=click.IntRange(min=1),
    nargs=2,
    metavar="H W",
    help="For a dump without a header.",
)
def demosaic(**options: Any) -> None:
    """Make colour pictures of Bayer mosaics: TIFF, PNG, .npy or a camera's raw files."""
    Batch.taken_from(options).run(
        partial(_demosaic, **options), lossless_suffix, [options["model"]]
    )


def _demosaic(
    source: Path,
    output: Path,
    noise: float | None,
    srgb: bool | None,
    shape: tuple[int, int] | None,
    device: str,
    **options: Any,
) -> str:
    import numpy as np

    from invkit.arrays import to_numpy
    from invkit.io.camera_raw import read_dump, read_raw
    from invkit.io.images import SUFFIXES, Picture, require_writable, turn_upright

    sensor = {name: value for name in _SENSOR if (value := options.pop(name)) is not None}
    frame = None if shape or source.suffix.lower() in SUFFIXES else read_raw(source)
    if frame:
        sensor = {name: getattr(frame, name) for name in _SENSOR} | sensor
        mosaic = Picture(frame.mosaic, orientation=frame.orientation)
    else:
        mosaic = Picture(read_dump(source, shape)) if shape else _read_mosaic(source)
    is_shallow = frame and lossless_suffix(output) != output.suffix
    dtype = np.dtype(np.uint8) if is_shallow else mosaic.pixels.dtype
    alpha = None if mosaic.alpha is None else turn_upright(mosaic.alpha, mosaic.orientation, False)
    like = Picture(np.broadcast_to(np.zeros((), dtype), (*mosaic.pixels.shape, 3)), True, alpha)
    require_writable(output, like)
    top = _output_white(dtype, sensor.get("white"))
    if srgb and "white" not in sensor and mosaic.pixels.max() > 1.5 * top:
        raise ValueError("--srgb needs to know which value is white; give --white")

    raw = on_device(mosaic.pixels, device)
    found = ik.tasks.demosaic(raw, prior=chosen_prior(**options), noise=noise, **sensor)
    x = to_numpy(found.x)
    if "white" in sensor:
        span = sensor["white"] - np.max(sensor.get("black", 0))
        x = x * float(top / span / min(sensor.get("white_balance", [1])))
    x = x if frame is None else x @ frame.to_srgb.T.astype(x.dtype)
    if srgb or (srgb is None and frame):
        x = top * _srgb_curve(x / top)
    return save(output, replace(found, x=turn_upright(x, mosaic.orientation, True)), like)


def _output_white(dtype: "np.dtype", white: float | None) -> float:
    """Wide integers have no white of their own, and keep the sensor's."""
    import numpy as np

    if dtype.kind == "f":
        return 1
    return np.iinfo(dtype.str).max if dtype.itemsize <= 2 else white or 1


def _read_mosaic(source: Path) -> "Picture":
    """As the sensor saw it, since turning it upright would change the pattern."""
    from invkit.io.images import read_image

    picture = read_image(source).as_stored()
    if picture.has_colours:
        # Saved as RGB, a mosaic is grey, or has one colour at each pixel.
        is_grey = (picture.pixels == picture.pixels[..., :1]).all()
        if not (is_grey or ((picture.pixels != 0).sum(-1) <= 1).all()):
            raise ValueError(f"{source} has colours already; a mosaic has one value a pixel")
        picture = replace(picture, pixels=picture.pixels.max(-1), has_colours=False)
    return picture


def _srgb_curve(linear: "np.ndarray") -> "np.ndarray":
    import numpy as np

    linear = linear.clip(0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
