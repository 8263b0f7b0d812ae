"""Arguments that several commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


def require_output(output: Path, *inputs: Path | str | None) -> None:
    """Refuse, before any work is done, an output that has no folder or is one of the inputs."""
    if not output.parent.is_dir():
        raise ValueError(f"cannot write {output}: the folder {output.parent} does not exist")
    if output.exists() and any(p and Path(p).exists() and output.samefile(p) for p in inputs):
        raise ValueError(f"{output} is an input, and is never overwritten; name another output")


def with_options(*options: Decorator) -> Decorator:
    """Several click options as one decorator."""
    return lambda command: reduce(lambda f, option: option(f), reversed(options), command)
