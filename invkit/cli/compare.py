"""``invkit compare``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import invkit as ik
from invkit.cli.arguments import (
    DEVICE,
    EXISTING_FILE,
    NEW_FILE,
    failure,
    named_prior,
    on_device,
    require_output,
)

if TYPE_CHECKING:
    import numpy as np

_METHODS = ("least-squares", "tikhonov", "tv", "learned", "dissipating")


@click.command()
@click.argument("images", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("-o", "--output", type=NEW_FILE, default="report.html", show_default=True)
@click.option(
    "--problem",
    type=click.Choice(["denoise", "deblur", "demosaic", "upscale", "single-pixel", "ct"]),
    help="By default deblur if there is a --psf, and else denoise.",
)
@click.option(
    "--psf", type=EXISTING_FILE, help="The blur; by default a diagonal stroke of 9 pixels."
)
@click.option(
    "--noise",
    type=click.FloatRange(min=0),
    default=0.02,
    show_default=True,
    help="As a share of the data's range.",
)
@click.option(
    "--method",
    "methods",
    type=click.Choice(_METHODS),
    multiple=True,
    help="By default all but dissipating.",
)
@DEVICE
def compare(
    images: tuple[Path, ...],
    output: Path,
    problem: str | None,
    psf: Path | None,
    noise: float,
    methods: tuple[str, ...],
    device: str,
) -> None:
    """Degrade clean IMAGES, restore them by several methods, and write a page on the results."""
    import numpy as np

    from invkit import progress
    from invkit.io.images import read_image
    from invkit.report.tabulation import aligned, table
    from invkit.tasks.psf import prepare_psf

    require_output(output, psf, *images)
    if output.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"cannot write {output}: the report is a page, so end the name in .html")
    if psf and problem not in (None, "deblur"):
        raise ValueError(f"--psf is for deblurring, but --problem is {problem}")
    kernel = prepare_psf(np.atleast_3d(read_image(psf).pixels).mean(-1) if psf else np.eye(9))
    chosen = {name: _method(name) for name in methods or _METHODS[:4]}
    comparisons, rng = {}, np.random.default_rng(0)
    for path in dict.fromkeys(images):
        try:
            picture = read_image(path)
            if not picture.is_flat:
                raise ValueError(f"{path} is a volume, and not a picture")
            A, truth = _posed(
                problem or ("deblur" if psf else "denoise"), picture.pixels.astype("f4"), kernel
            )
            y = A @ truth
            span = np.ptp(y if A.keeps_pictures or A.has_views else truth)
            y = y + np.float32(noise * span) * rng.standard_normal(y.shape, "f4")
            with progress.shown(path.name):
                comparisons[path.name if path.name not in comparisons else str(path)] = ik.compare(
                    A, on_device(y, device), chosen, truth
                )
        except Exception as error:  # Whatever one file does, the others go on.
            click.echo(failure(path, error), err=True)
    if comparisons:
        ik.save_report(comparisons, output)
        click.echo(f"{aligned(table(list(comparisons.values())))}\nwrote {output}")
    if len(comparisons) < len(set(images)):
        click.get_current_context().exit(2)


def _method(name: str) -> Any:
    if name == "dissipating":
        return ik.Dissipating()
    # Without a prior, iterating to the end would take long and only amplify noise.
    return {"tol": 0.05, "max_steps": 200} if name == "least-squares" else named_prior(name)


def _posed(problem: str, image: "np.ndarray", kernel: Any) -> tuple["ik.Operator", "np.ndarray"]:
    """The operator, and the part of `image` that it takes."""
    colour = -1 if image.ndim == 3 else None
    if problem == "denoise":
        return ik.Identity(image.shape, colour), image
    if problem == "deblur":
        return ik.Blur(kernel, image.shape, "periodic", colour), image
    if problem == "demosaic":
        if colour is None:
            raise ValueError("demosaicking needs a colour picture")
        return ik.Mosaic(image.shape[:2]), image
    if problem == "upscale":
        even = image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2]
        return ik.Downsample(even.shape, 2, channel_axis=colour), even
    grey = image.mean(-1) if colour else image
    if problem == "ct":
        return ik.Radon(grey.shape, range(0, 180, 3)), grey
    part = grey[tuple(slice(1 << side.bit_length() - 1) for side in grey.shape)]
    return ik.Hadamard(part.shape, max(1, part.size // 10)), part
