"""``invkit train``."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import invkit as ik
from invkit.cli.paths import EXISTING_FOLDER, NEW_FILE, require_output

if TYPE_CHECKING:
    from torch import Tensor

_OPTIONS = [
    click.argument("folder", type=EXISTING_FOLDER),
    click.option("-o", "--output", type=NEW_FILE, required=True, help="The .safetensors file."),
    click.option("--steps", type=int, help="Budget in steps, over all resumed runs."),
    click.option("--minutes", type=float, help="Budget in minutes; 10 if there is no other."),
    click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True),
    click.option("--rate", type=float, help="Peak learning rate."),
    click.option("--device", default="cpu", show_default=True, help="Such as cuda."),
    click.option(
        "--checkpoint", type=NEW_FILE, help="Resumed if it exists. [default: OUTPUT.ckpt]"
    ),
]


@click.group()
def train() -> None:
    """Train a network on a folder of pictures."""


def _training_command(command: Callable[..., None]) -> click.Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return train.command()(command)


@_training_command
@click.option("--start-from", help="Weights to go on from: a file, or 'denoiser' for the bundled.")
def denoiser(folder: Path, output: Path, start_from: str | None, **options: Any) -> None:
    """Train the denoiser on the clean pictures in FOLDER."""
    import torch

    from invkit.learned.denoiser_training import PATCH

    plan = _plan(output, **options)
    torch.manual_seed(plan.seed)
    model = ik.load(start_from).requires_grad_() if start_from else ik.DenoisingUNet()
    log = ik.train_denoiser(model, list(_pictures(folder, PATCH)), plan)
    model.save(output, compact=True)
    click.echo(f"wrote {output}: {log.step} steps, {log.scores[-1][1]:.2f} dB on held-out pictures")


def _plan(output: Path, checkpoint: Path | None, **options: Any) -> "ik.TrainingPlan":
    checkpoint = checkpoint or output.with_name(f"{output.name}.ckpt")
    require_output(output, checkpoint if checkpoint.exists() else None)
    require_output(checkpoint)
    given = {name: value for name, value in options.items() if value is not None}
    budget: dict[str, Any] = {} if given.keys() & {"steps", "minutes"} else {"minutes": 10}
    return ik.TrainingPlan(checkpoint=checkpoint, **(given | budget))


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
