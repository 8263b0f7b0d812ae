"""``invkit ct``."""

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
)
from invkit.cli.batch import Batch, file_options

if TYPE_CHECKING:
    import numpy as np


@click.command()
@file_options()
@prior_options(
    "learned", "tv", "tikhonov", "fbp", default="learned; fbp is filtered back-projection"
)
@click.option("--angles", type=EXISTING_FILE, help="A column of degrees, as text or .npy.")
@click.option(
    "--arc", type=float, help="Degrees over which the views are spread evenly.  [default: 180]"
)
@click.option("--center", type=float, help="The detector under the axis; found from the data.")
@click.option(
    "--rows", type=click.IntRange(min=0), nargs=2, metavar="FIRST STOP", help="Only these slices."
)
@click.option(
    "--every", type=click.IntRange(min=1), default=1, help="Use only every so many views."
)
@click.option("--size", type=click.IntRange(1, 16384), help="Pixels a side; as many as detectors.")
@click.option("--distance", type=float, help="For a fan: from source to axis, in pixels.")
@click.option(
    "--pitch", type=float, default=1.0, help="The detectors' spacing at the axis, in pixels."
)
@click.option("--noise", type=float, help="Standard deviation of a line integral; estimated.")
@DEVICE
def ct(**options: Any) -> None:
    """Reconstruct slices from Data Exchange scans, or from sinograms with a row for each view."""
    Batch.taken_from(options).run(partial(_ct, **options), lambda _: ".tif", [options["angles"]])


def _ct(
    source: Path,
    output: Path,
    prior: str | None,
    weight: float | None,
    angles: Path | None,
    arc: float | None,
    center: float | None,
    rows: tuple[int, int] | None,
    every: int,
    size: int | None,
    device: str,
    **options: Any,
) -> str:
    import numpy as np

    from invkit.arrays import to_numpy
    from invkit.io.images import Picture, require_size, require_writable, write_image
    from invkit.operators.tomography import require_placing

    sinograms, degrees = _read(source, slice(*rows or [None]), angles, arc)
    require_placing(center, options["pitch"])
    side = size or max(1, round(sinograms.shape[-1] * options["pitch"]))
    shape = (side, side) if len(sinograms) == 1 else (len(sinograms), side, side)
    require_size(shape, "; choose some --rows")
    keeps_values = output.suffix.lower() in (".tif", ".tiff", ".npy")
    like = Picture(np.broadcast_to(np.float32(0) if keeps_values else np.uint8(0), shape))
    require_writable(output, like)
    if center is None:
        center = ik.tasks.find_axis(sinograms, degrees, is_fan=options["distance"] is not None)
    if prior == "fbp":
        options["solver"] = ik.FilteredBackProjection()
    else:
        options["prior"] = named_prior(prior or "learned", weight)
    # A few slices at a time, which bounds the memory.
    x, group, worst = (
        np.empty((len(sinograms), side, side), np.float32),
        max(1, 2**21 // side**2),
        None,
    )
    for first in range(0, len(x), group):
        views: Any = sinograms[first : first + group, ::every]
        views = views if device == "cpu" else on_device(views, device)
        found = ik.tasks.ct(
            views, degrees[::every], center=center, shape=(size, size) if size else None, **options
        )
        x[first : first + group] = to_numpy(found.x)
        worst = worst if worst and worst.converged is False else found
    assert worst is not None
    write_image(output, (x if keeps_values else 255 * x / (x.max() or 1)).reshape(shape), like)
    return (
        f"{len(x)} slice(s), {len(degrees[::every])} views, axis at {center:.2f}, {account(worst)}"
    )


def _read(
    source: Path, rows: slice, angles: Path | None, arc: float | None
) -> tuple["np.ndarray", "np.ndarray"]:
    """Sinograms (slices, views, detectors), and their angles."""
    import numpy as np

    from invkit.io import scans
    from invkit.io.images import read_array, read_image
    from invkit.io.tables import read_table

    if source.suffix.lower() in scans.SUFFIXES:
        scan = scans.read_scan(source, rows)
    else:
        picture = read_image(source)
        if picture.has_colours or picture.pixels.ndim not in (2, 3) or not picture.pixels.size:
            raise ValueError(f"a sinogram is grey, 2-D or a stack; found {picture.pixels.shape}")
        scan = scans.Scan(picture.pixels.reshape(-1, *picture.pixels.shape[-2:])[rows], None)
    views, degrees = scan.sinograms.shape[1], scan.angles
    if angles:
        degrees = np.squeeze(
            read_array(angles) if angles.suffix.lower() == ".npy" else read_table(angles).values
        )
    elif arc is not None or degrees is None:
        degrees = np.arange(views) * (180 if arc is None else arc) / views
    if degrees.shape != (views,) or not len(scan.sinograms):
        raise ValueError(
            f"it has {len(scan.sinograms)} slice(s) of {views} views, and the angles have shape "
            f"{degrees.shape}; there must be one for each view"
        )
    return scan.sinograms, degrees
