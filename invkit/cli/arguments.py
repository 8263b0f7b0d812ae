"""Arguments and messages that several commands share."""

from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import invkit as ik

if TYPE_CHECKING:
    from torch import Tensor

Decorator = Callable[[Any], Any]

# Resolved, since a cluster's workers have other working folders.
EXISTING_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
DEVICE = click.option("--device", default="cpu", show_default=True, help="Such as cuda.")


def with_options(*options: Decorator) -> Decorator:
    """Several click options as one decorator."""
    return lambda command: reduce(lambda f, option: option(f), reversed(options), command)


def prior_options(*names: str, default: str) -> Decorator:
    """``--prior``, which takes those `names`, and ``--weight``."""
    return with_options(
        click.option(
            "--prior", type=click.Choice(names, case_sensitive=False), help=f"By default {default}."
        ),
        click.option("--weight", type=float, help="The prior's weight; chosen from the data."),
    )


def named_prior(name: str, weight: float | None = None, model: Path | None = None) -> Any:
    """The prior that the command line calls `name`."""
    if model and name != "learned":
        raise ValueError(f"--model is for the learned prior, but --prior is {name}")
    if name == "learned":
        return ik.Denoiser(model, weight)
    return (
        ik.Tikhonov(weight, order=1)
        if name == "tikhonov"
        else {"tv": ik.TV, "sparse": ik.L1}[name](weight)
    )


def on_device(values: Any, device: str) -> "Tensor":
    """`values` as a tensor there."""
    from invkit.arrays import to_tensor
    from invkit.checks import require_device

    require_device(device)
    return to_tensor(values, "the input").to(device)


def require_output(outputs: Path | Sequence[Path], *inputs: Path | str | None) -> None:
    """Refuse, before any work is done, an output that has no folder or is one of the inputs."""

    def identity(path: Path) -> tuple[int, int]:
        return path.stat().st_dev, path.stat().st_ino

    read = {identity(Path(path)) for path in inputs if path and Path(path).exists()}
    for output in [outputs] if isinstance(outputs, Path) else outputs:
        if not output.parent.is_dir():
            raise ValueError(f"cannot write {output}: the folder {output.parent} does not exist")
        if output.exists() and identity(output) in read:
            raise ValueError(f"{output} is an input, and is never overwritten; name another output")


def account(found: "ik.Solution") -> str:
    """How a solution was reached, in a few words."""
    import numpy as np

    numbers = {"weight": found.weight, "noise": found.noise}
    facts = [found.solver, f"{found.steps} steps"]
    facts += [
        f"{name} {np.mean(value):.3g}" for name, value in numbers.items() if value is not None
    ]
    return ", ".join(
        facts + {True: ["converged"], False: ["not converged"], None: []}[found.converged]
    )


def one_line(message: str) -> str:
    """An error as it is shown."""
    return f"invkit: {' '.join(message.split())}"


def failure(source: Path, error: Exception) -> str:
    """The line for an input that could not be done."""
    message = str(error) if isinstance(error, ValueError | OSError) else repr(error)
    return one_line(message if source.name in message else f"{source}: {message}")
