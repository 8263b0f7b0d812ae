"""A sign of life from inside long computations, for whoever asks for one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_QUIET_SECONDS = 3
_counter: ContextVar[tqdm | None] = ContextVar("counter", default=None)


def bar(label: str, unit: str, total: int | None = None, is_wanted: bool = True) -> tqdm:
    """A counter on standard error that appears only once the work has taken a while."""
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(
        desc=label,
        total=total,
        unit=f" {unit}",
        delay=_QUIET_SECONDS,
        mininterval=interval,
        leave=False,
        disable=not is_wanted,
    )


@contextmanager
def shown(label: str) -> Iterator[None]:
    """Count the steps of all solves in this block."""
    with bar(label, "steps") as counter:
        token = _counter.set(counter)
        try:
            yield
        finally:
            _counter.reset(token)


def tick() -> None:
    """Note one more step."""
    if (counter := _counter.get()) is not None:
        counter.update()
