"""File arguments."""

from pathlib import Path

import click

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)


def require_output(output: Path, *inputs: Path | None) -> None:
    """Refuse, before any work is done, an output that has no folder or is one of the inputs."""
    if not output.parent.is_dir():
        raise ValueError(f"cannot write {output}: the folder {output.parent} does not exist")
    if output.exists() and any(given and output.samefile(given) for given in inputs):
        raise ValueError(f"{output} is an input, and is never overwritten; name another output")
