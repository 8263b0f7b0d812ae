"""``invkit train``."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import invkit as ik
from invkit.cli.arguments import DEVICE, NEW_FILE, require_output, with_options

if TYPE_CHECKING:
    from torch import Tensor

    from invkit.learned.training import TrainingLog

_OPTIONS = [
    click.argument("folder", type=click.Path(exists=True, path_type=Path)),
    click.option("-o", "--output", type=NEW_FILE, required=True, help="The .safetensors file."),
    click.option("--steps", type=int, help="Budget in steps, over all resumed runs."),
    click.option("--minutes", type=float, help="Budget in minutes; 10 if there is no other."),
    click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True),
    click.option("--rate", type=float, help="Peak learning rate."),
    DEVICE,
    click.option(
        "--checkpoint", type=NEW_FILE, help="Resumed if it exists. [default: OUTPUT.ckpt]"
    ),
]


@click.group()
def train() -> None:
    """Train a network on a folder of pictures."""


@train.command()
@with_options(*_OPTIONS)
@click.option("--start-from", help="Weights to go on from: a file, or 'denoiser' for the bundled.")
def denoiser(folder: Path, output: Path, start_from: str | None, **options: Any) -> None:
    """Train the denoiser on the clean pictures in FOLDER."""
    import torch

    from invkit.learned.denoiser_training import PATCH

    plan = _plan(output, [folder.resolve().name, start_from], **options)
    require_output(output, start_from)
    torch.manual_seed(plan.seed)
    model = ik.load(start_from).requires_grad_() if start_from else ik.DenoisingUNet()
    log = ik.train_denoiser(model, list(_pictures(folder, PATCH)), plan)
    _finish(model, log, output)


@train.command()
@with_options(*_OPTIONS)
@click.option("--start-from", default="denoiser", show_default=True, help="A denoiser or restorer.")
def restorer(folder: Path, output: Path, start_from: str, **options: Any) -> None:
    """Train the network for demosaic, upscale and dejpeg on the clean pictures in FOLDER."""
    import torch

    from invkit.learned.restorer_training import PATCH

    plan = _plan(output, [folder.resolve().name, start_from], **options)
    require_output(output, start_from)
    torch.manual_seed(plan.seed)
    model = ik.load(start_from)
    if isinstance(model, ik.DenoisingUNet):
        network, model = model, ik.Restorer(**model.config)
        model.network = network
    if not isinstance(model, ik.Restorer):
        raise ValueError(
            f"--start-from needs a denoiser or a restorer; found {type(model).__name__}"
        )
    log = ik.train_restorer(model.requires_grad_(), list(_pictures(folder, PATCH)), plan)
    _finish(model, log, output)


@train.command()
@with_options(*_OPTIONS)
@click.option(
    "--size", type=click.IntRange(4, 1024), default=64, show_default=True, help="Pixels a side."
)
@click.option(
    "--count", type=click.IntRange(min=1), default=333, show_default=True, help="Patterns."
)
@click.option(
    "--patterns",
    type=click.Choice(["hadamard", "cosine", "fourier"]),
    default="hadamard",
    show_default=True,
)
@click.option(
    "--also",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="More pictures to mix in.",
)
def completion(
    folder: Path,
    output: Path,
    size: int,
    count: int,
    patterns: str,
    also: tuple[Path, ...],
    **options: Any,
) -> None:
    """Train a completion network, and choose its patterns, on the pictures in FOLDER.

    FOLDER may also be an STL-10 *_X.bin file, or an .npz with 8-bit grey 'images'.
    """
    import numpy as np
    import torch

    plan = _plan(
        output, [*(p.resolve().name for p in (folder, *also)), size, count, patterns], **options
    )
    require_output(output, folder, *also)
    own, *others = (_grey_pictures(source, size) for source in (folder, *also))
    held_out, own = own[::25], [picture for index, picture in enumerate(own) if index % 25]
    shape, rng = (size, size), np.random.default_rng(plan.seed)
    if len(own) >= 1000 and all(picture.shape == shape for picture in (*own, *held_out)):
        examples, checks = (
            torch.stack([v for p in own for v in (p, p.flip(1))]),
            torch.stack(held_out),
        )
    else:
        examples, checks = (
            ik.Views([own], shape).draw(8000, rng),
            ik.Views([held_out], shape).draw(256, rng),
        )
    torch.manual_seed(plan.seed)
    A = ik.patterns_by_variance(examples, count, getattr(ik, patterns.title()))
    network = ik.CompletionNet.around(A, examples)
    log = ik.train_completion(network, ik.Views([own, *others], shape).draw, checks, plan)
    _finish(network, log, output)


def _grey_pictures(source: Path, size: int) -> list["Tensor"]:
    """At least two pictures from -1 to 1."""
    import torch

    from invkit.io.stl10 import read_picture_set
    from invkit.learned.patches import to_grey

    if source.is_dir():
        pictures = [to_grey(p.expand(3, -1, -1)[None])[0, 0] for p in _pictures(source, size)]
    else:
        pictures = list(torch.from_numpy(read_picture_set(source, size)) / 255)
    if len(pictures) < 2:
        raise ValueError(f"training needs at least 2 pictures, but {source} has {len(pictures)}")
    return [2 * picture - 1 for picture in pictures]


def _finish(model: Any, log: "TrainingLog", output: Path) -> None:
    model.save(output, compact=True)
    click.echo(f"wrote {output}: {log.step} steps, {log.scores[-1][1]:.2f} dB on held-out pictures")


def _plan(
    output: Path, run: list[Any], checkpoint: Path | None, **options: Any
) -> "ik.TrainingPlan":
    checkpoint = checkpoint or output.with_name(f"{output.name}.ckpt")
    require_output(output, checkpoint)
    require_output(checkpoint)
    given = {name: value for name, value in options.items() if value is not None}
    budget: dict[str, Any] = {} if given.keys() & {"steps", "minutes"} else {"minutes": 10}
    return ik.TrainingPlan(checkpoint=checkpoint, label=" ".join(map(str, run)), **(given | budget))


def _pictures(folder: Path, smallest: int) -> Iterator["Tensor"]:
    """The usable pictures in and below `folder`, as (1 or 3, H, W) from 0 to 1."""
    import numpy as np
    import torch

    from invkit.io.images import SUFFIXES, read_image

    for path in sorted(p for p in folder.rglob("*") if p.suffix.lower() in SUFFIXES):
        try:
            picture = read_image(path)
            pixels = np.atleast_3d(picture.pixels).astype(np.float32)
            if not (
                picture.is_flat and min(pixels.shape[:2]) >= smallest and np.isfinite(pixels).all()
            ):
                raise ValueError(
                    f"{path} is no finite picture of at least {smallest} pixels a side"
                )
        except ValueError as error:
            click.echo(f"skipped: {error}", err=True)
            continue
        # Floats, and 12-bit data in 16-bit files, say nothing of their white by their type.
        white = 255 if picture.pixels.dtype == np.uint8 else np.abs(pixels).max() or 1
        yield torch.from_numpy(pixels / np.float32(white)).permute(2, 0, 1)
