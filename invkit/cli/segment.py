"""``invkit segment``."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import invkit as ik
from invkit.cli.arguments import DEVICE, account, on_device, with_options
from invkit.cli.batch import Batch, companion, file_options

_OVERLAY = "-overlay.png"


@click.command()
@file_options(default="PHOTO-mask.png, here")
@click.option(
    "--scribbles",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    required=True,
    help="Labels 0, 1, 2 or strokes of two colours; or a folder with one for each photo.",
)
@click.option(
    "--object",
    "colour",
    metavar="COLOUR",
    help="The object strokes' colour: green, #00ff00 or 0,255,0.",
)
@click.option(
    "--smoothness", type=float, default=1.0, show_default=True, help="Scales the boundary's cost."
)
@with_options(
    *(
        click.option(
            f"--{name}", type=float, nargs=2, metavar="LOW HIGH", help=f"Bounds on the {what}."
        )
        for name, what in {
            "area": "area, in pixels",
            "row": "centroid's row",
            "column": "centroid's column",
            "variance": "mean squared distance from the centroid",
        }.items()
    )
)
@click.option(
    "--shapes",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of example masks.",
)
@DEVICE
def segment(shapes: Path | None, **options: Any) -> None:
    """Cut an object out of photos, given a few strokes; writes the mask and an overlay.

    For a TIFF or .npy stack of grey frames, the strokes are those of the first frame.
    """
    from invkit.io.images import SUFFIXES

    inputs, strokes = options["inputs"], options["scribbles"]
    options["output"] = options["output"] or (
        f"{inputs[0].stem}-mask{_suffix(inputs[0])}" if len(inputs) == 1 else "masks/"
    )
    batch = Batch.taken_from(options)
    examples = sorted(p for p in shapes.iterdir() if p.suffix.lower() in SUFFIXES) if shapes else []
    if shapes and not examples:
        raise ValueError(f"{shapes} holds no masks")
    area, row, column, variance = map(options.pop, ("area", "row", "column", "variance"))
    moments = (
        ik.Moments(area, (row, column), variance) if area or row or column or variance else None
    )
    job = partial(
        _segment, moments=moments, shapes=_family(examples) if examples else None, **options
    )
    batch.run(
        job,
        _suffix,
        [strokes, *(strokes.iterdir() if strokes.is_dir() else ()), *examples],
        [_OVERLAY],
    )


def _suffix(source: Path) -> str:
    return ".tif" if source.suffix.lower() in (".tif", ".tiff", ".npy") else ".png"


def _family(paths: list[Path]) -> "ik.ShapeFamily":
    import numpy as np

    from invkit.io.images import read_image

    masks = [np.atleast_3d(read_image(path).pixels).max(-1) for path in paths]
    sides = np.max([mask.shape for mask in masks], axis=0)
    padded = [
        np.pad(mask > mask.max() / 2, [(0, extra) for extra in sides - mask.shape])
        for mask in masks
    ]
    return ik.ShapeFamily.fit(np.stack(padded), align=True)


def _segment(
    source: Path, output: Path, scribbles: Path, colour: str | None, device: str, **options: Any
) -> str:
    import numpy as np

    from invkit.arrays import to_numpy
    from invkit.io.images import Picture, read_image, require_writable, write_image
    from invkit.io.strokes import read_scribbles
    from invkit.report.job_figures import overlay

    photo = read_image(source)
    first = photo if photo.is_flat else Picture(photo.pixels[0], photo.has_colours)
    labels = strokes = read_scribbles(_strokes_for(source, scribbles), first, colour)
    if not photo.is_flat:
        labels = np.pad(strokes[None], [(0, len(photo.pixels) - 1), (0, 0), (0, 0)])
    require_writable(output, Picture(labels))
    found = ik.tasks.segment(on_device(photo.pixels, device), labels, **options)
    mask = to_numpy(found.x)
    shown = overlay(first.pixels, mask if photo.is_flat else mask[0], strokes)
    write_image(
        companion(output, _OVERLAY),
        shown,
        Picture(shown, True, profile=photo.profile if photo.has_colours else None),
    )
    write_image(output, 255 * mask, Picture(labels))
    assert found.moments is not None
    area, (row, column), variance = (
        np.reshape(v, (-1, *s))[0] for v, s in zip(found.moments, ((), (2,), ()), strict=True)
    )
    gap = "" if found.gap is None else f", gap {found.gap:.1e}"
    moments = f"area {area:.0f}, centroid ({row:.1f}, {column:.1f}), variance {variance:.0f}"
    return f"{moments}, {account(found)}{gap}"


def _strokes_for(source: Path, scribbles: Path) -> Path:
    if not scribbles.is_dir():
        return scribbles
    stems = (source.stem, f"{source.stem}-scribbles", f"{source.stem}-strokes")
    found = [
        path for path in scribbles.iterdir() if path.stem in stems and not path.samefile(source)
    ]
    if len(found) != 1:
        raise ValueError(
            f"{scribbles} must hold one file named {' or '.join(stems)}; found {len(found)}"
        )
    return found[0]
