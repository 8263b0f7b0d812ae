"""Writing files so that an interrupted run never leaves half of one."""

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
