"""``invkit deblur`` and ``invkit denoise``."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import invkit as ik
from invkit.cli.arguments import EXISTING_FILE, NEW_FILE, require_output, with_options

if TYPE_CHECKING:
    from invkit.io.images import Picture

_OPTIONS = [
    click.argument("image", type=EXISTING_FILE),
    click.option("-o", "--output", type=NEW_FILE, required=True, help="Keeps the input's depth."),
    click.option(
        "--prior",
        type=click.Choice(["learned", "tv", "tikhonov"], case_sensitive=False),
        help="By default learned for a picture, and tv for a volume.",
    ),
    click.option("--weight", type=float, help="The prior's weight; chosen from the data."),
    click.option("--noise", type=float, help="Standard deviation in the file's units; estimated."),
    click.option("--model", type=EXISTING_FILE, help="Weights from 'invkit train denoiser'."),
]


@click.command()
@with_options(*_OPTIONS)
@click.option("--psf", type=EXISTING_FILE, required=True, help="A picture of the blur of a point.")
def deblur(psf: Path, **options: Any) -> None:
    """Sharpen a photo or a volume whose blur is known."""
    from invkit.io.images import read_image

    require_output(options["output"], psf)
    point = read_image(psf)

    def task(picture: "Picture", prior: Any, noise: float | None) -> "ik.Solution":
        kernel = point.pixels.mean(-1) if point.has_colours and picture.is_flat else point.pixels
        kernel = kernel if point.alpha is None else kernel * point.alpha.astype(float)
        return ik.tasks.deblur(picture.pixels, kernel, prior, noise=noise)

    _restore(task, **options)


@click.command()
@with_options(*_OPTIONS)
def denoise(**options: Any) -> None:
    """Remove the noise from a photo."""

    def task(picture: "Picture", prior: Any, noise: float | None) -> "ik.Solution":
        return ik.tasks.denoise(picture.pixels, prior, noise=noise)

    _restore(task, **options)


def _restore(
    task: Callable[["Picture", Any, float | None], "ik.Solution"],
    image: Path,
    output: Path,
    prior: str | None,
    weight: float | None,
    noise: float | None,
    model: Path | None,
) -> None:
    from invkit.io.images import read_image, require_writable, write_image

    require_output(output, image, model)
    picture = read_image(image)
    require_writable(output, picture)
    prior = prior or ("learned" if picture.is_flat or model else "tv")
    if model and prior != "learned":
        raise ValueError(f"--model is for the learned prior, but --prior is {prior}")
    priors = {
        "learned": lambda: ik.Denoiser(model, weight),
        "tv": lambda: ik.TV(weight),
        "tikhonov": lambda: ik.Tikhonov(weight, order=1),
    }
    found = task(picture, priors[prior](), noise)
    write_image(output, found.x, picture)
    facts = [f"{prior} prior", f"weight {found.weight:.3g}", f"{found.steps} steps"]
    facts += [] if found.noise is None else [f"noise {found.noise:.3g}"]
    facts += {True: ["converged"], False: ["not converged"], None: []}[found.converged]
    click.echo(f"wrote {output}: {', '.join(facts)}")
