"""``invkit deblur``, ``denoise``, ``upscale`` and ``dejpeg``: from a picture to a better one."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import invkit as ik
from invkit.cli.arguments import (
    DEVICE,
    EXISTING_FILE,
    account,
    named_prior,
    on_device,
    prior_options,
    with_options,
)
from invkit.cli.batch import Batch, file_options

if TYPE_CHECKING:
    from invkit.io.images import Picture

NOISE = click.option(
    "--noise", type=float, help="Standard deviation in the file's units; estimated."
)
PICTURE_OPTIONS = with_options(
    file_options(),
    prior_options("learned", "tv", "tikhonov", default="a bundled network, and tv for a volume"),
    click.option("--model", type=EXISTING_FILE, help="Weights from 'invkit train denoiser'."),
    DEVICE,
)


def chosen_prior(prior: str | None, weight: float | None, model: Path | None) -> Any:
    """The prior that the options ask for, or None for the task's own default."""
    is_default = prior in (None, "learned") and weight is None and model is None
    return None if is_default else named_prior(prior or "learned", weight, model)


def lossless_suffix(source: Path) -> str:
    """The input's own, unless saving in that format would spoil the result."""
    return source.suffix if source.suffix.lower() in (".png", ".tif", ".tiff", ".npy") else ".png"


def save(output: Path, found: "ik.Solution", like: "Picture") -> str:
    """Write the estimate as `like` was stored, and say how it was reached."""
    from invkit.arrays import to_numpy
    from invkit.io.images import write_image

    write_image(output, to_numpy(found.x), like)
    return account(found)


@click.command()
@PICTURE_OPTIONS
@NOISE
@click.option("--psf", type=EXISTING_FILE, required=True, help="A picture of the blur of a point.")
def deblur(psf: Path, **options: Any) -> None:
    """Sharpen photos or volumes whose blur is known."""
    from invkit.io.images import read_image

    batch = Batch.taken_from(options)
    batch.run(
        partial(_deblur, point=read_image(psf), **options), lossless_suffix, [psf, options["model"]]
    )


@click.command()
@PICTURE_OPTIONS
@NOISE
def denoise(**options: Any) -> None:
    """Remove the noise from photos."""
    Batch.taken_from(options).run(partial(_denoise, **options), lossless_suffix, [options["model"]])


@click.command()
@PICTURE_OPTIONS
@click.option("--factor", type=click.IntRange(1, 16), default=2, show_default=True)
@click.option("--noise", type=float, help="Standard deviation in the file's units.  [default: 0]")
def upscale(**options: Any) -> None:
    """Enlarge pictures."""
    Batch.taken_from(options).run(partial(_upscale, **options), lossless_suffix, [options["model"]])


@click.command()
@PICTURE_OPTIONS
def dejpeg(**options: Any) -> None:
    """Decode JPEG files without their blocks and ringing."""
    Batch.taken_from(options).run(partial(_dejpeg, **options), lambda _: ".png", [options["model"]])


def _read(source: Path, output: Path) -> "Picture":
    from invkit.io.images import read_image, require_writable

    picture = read_image(source)
    require_writable(output, picture)
    return picture


def _deblur(
    source: Path, output: Path, point: "Picture", noise: float | None, device: str, **method: Any
) -> str:
    picture = _read(source, output)
    kernel = point.pixels.mean(-1) if point.has_colours and picture.is_flat else point.pixels
    kernel = kernel if point.alpha is None else kernel * point.alpha.astype(float)
    name = method["prior"] or ("learned" if picture.is_flat or method["model"] else "tv")
    prior = named_prior(name, method["weight"], method["model"])
    found = ik.tasks.deblur(on_device(picture.pixels, device), kernel, prior, noise=noise)
    return f"{name} prior, {save(output, found, picture)}"


def _denoise(source: Path, output: Path, noise: float | None, device: str, **method: Any) -> str:
    picture = _read(source, output)
    found = ik.tasks.denoise(on_device(picture.pixels, device), chosen_prior(**method), noise=noise)
    return save(output, found, picture)


def _upscale(
    source: Path, output: Path, factor: int, noise: float | None, device: str, **method: Any
) -> str:
    import numpy as np

    picture = _read(source, output)
    found = ik.tasks.upscale(
        on_device(picture.pixels, device), factor, chosen_prior(**method), noise=noise
    )
    if (alpha := picture.alpha) is not None:
        shrink = ik.Downsample(found.x.shape[:2], factor)
        smooth = (shrink.H @ alpha.astype(float) * factor**2).clip(alpha.min(), alpha.max())
        smooth = smooth if alpha.dtype.kind == "f" else np.rint(smooth)
        picture = replace(picture, alpha=smooth.astype(alpha.dtype))
    return save(output, found, picture)


def _dejpeg(source: Path, output: Path, device: str, **method: Any) -> str:
    from invkit.io.images import require_writable
    from invkit.io.jpeg import read_jpeg

    file = read_jpeg(source)
    require_writable(output, file.plain)
    return save(output, ik.tasks.dejpeg(file, chosen_prior(**method), device=device), file.plain)
