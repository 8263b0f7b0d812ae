"""Writing files so that none is left half done, and naming those that cannot be read."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

FilePath = str | PathLike[str]


@contextmanager
def atomic_write(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path with the same name, which replaces `path` once the block succeeds."""
    path = Path(path)
    if not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {path.parent} does not exist; create it")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        scratch = Path(folder, path.name)
        yield scratch
        scratch.replace(path)


@contextmanager
def reading(path: FilePath, kind: str) -> Iterator[None]:
    """Turn a failure into a ValueError that names the file: libraries raise anything at damage."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"cannot read {path} as {kind}: {error}") from error
