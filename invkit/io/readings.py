"""The files of a single-pixel camera: the index of its patterns, and its readings."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np

from invkit.io.files import FilePath, atomic_write
from invkit.io.images import read_array
from invkit.io.tables import read_table

_INDEX_COLUMNS = ("size", "row", "column", "sign")
_COUNTERS = ("frame", "index", "pattern", "sample", "number", "no", "id", "unnamed")
_LABELS = ("time", "t", "elapsed", "timestamp", "date", *_INDEX_COLUMNS)
_FEWEST_TO_BE_A_CLOCK = 8


class Index(NamedTuple):
    """The side of the patterns, their flat places on the sequency grid, and how they were shown."""

    size: int
    places: np.ndarray
    is_paired: bool


def write_index(path: FilePath, index: Index, files: list[str]) -> None:
    """One line for each frame: its file, and its pattern's sequencies and sign."""
    signs = (1, -1) if index.is_paired else (1,)
    frames = [
        (index.size, *divmod(int(place), index.size), s) for place in index.places for s in signs
    ]
    with atomic_write(path) as scratch, scratch.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("frame", "file", *_INDEX_COLUMNS))
        writer.writerows(
            (n, name, *frame) for n, (name, frame) in enumerate(zip(files, frames, strict=True))
        )


def read_index(path: FilePath) -> Index:
    """Undo `write_index`."""
    table = read_table(path)
    columns = [place for name in _INDEX_COLUMNS for place in table.columns(name)[:1]]
    if len(columns) < len(_INDEX_COLUMNS):
        raise ValueError(
            f"{path} needs the columns {', '.join(_INDEX_COLUMNS)}; found {table.names}"
        )
    size, row, column, sign = table.values[:, columns].T
    places, is_paired = row * size + column, bool((sign == -1).any())
    shown = places[::2] if is_paired else places
    if not (
        (size == size[0]).all()
        and np.isin([row, column], np.arange(min(size[0], 2**14))).all()
        and len(set(shown)) == len(shown)
        and np.array_equal(places, np.repeat(shown, 1 + is_paired))
        and np.array_equal(sign, np.resize([1, -1] if is_paired else [1], len(sign)))
    ):
        raise ValueError(
            f"{path} must list different patterns of one size, each with sign 1, or 1 then -1"
        )
    return Index(int(size[0]), shown.astype(int), is_paired)


def read_readings(path: FilePath, decimal: str | None = None) -> tuple[np.ndarray, bool]:
    """Readings as (frames, channels), and whether the file says that they are pairs.

    Columns that count the frames or give their time are dropped. Columns named positive and
    negative become alternate rows.
    """
    if Path(path).suffix.lower() == ".npy":
        values = read_array(path)
        if values.ndim not in (1, 2) or not values.size:
            raise ValueError(f"{path} has shape {values.shape}, not (frames) or (frames, channels)")
        return values.reshape(len(values), -1).astype(np.float64), False
    table = read_table(path, decimal)
    values, counters = table.values, table.columns(*_COUNTERS)
    if len(values) == 1 and not table.names:
        return values.T, False
    labels = table.columns(*_LABELS)
    if not (counters or labels) and _is_a_clock(values):
        (
            counters
            if (values[:, 0] % 1 == 0).all() and np.diff(values[:, 0]).min() == 1
            else labels
        ).append(0)
    counters = [place for place in counters if (values[:, place] % 1 == 0).all()]
    if counters:
        values = _in_order(values, values[:, counters[0]], path)
    positive = table.columns("positive", "pos", "plus", "+")
    negative = table.columns("negative", "neg", "minus", "-")
    if len(positive) != len(negative):
        raise ValueError(
            f"{path} has {len(positive)} positive columns and {len(negative)} negative"
        )
    if positive:
        return np.stack([values[:, positive], values[:, negative]], 1).reshape(
            -1, len(positive)
        ), True
    values = np.delete(values, counters + labels, axis=1)
    if not values.size:
        raise ValueError(f"{path} has only frame numbers or times, and no column of readings")
    return values, False


def _is_a_clock(values: np.ndarray) -> bool:
    """Whether the first of several columns rises throughout, as readings never do."""
    steps = np.diff(values[:, 0])
    counts = values[0, 0] in (0, 1) and (steps == 1).all()
    return values.shape[1] > 1 and bool(
        counts or (len(values) >= _FEWEST_TO_BE_A_CLOCK and (steps > 0).all())
    )


def _in_order(values: np.ndarray, counter: np.ndarray, path: FilePath) -> np.ndarray:
    numbers, repeats = np.unique(counter, return_counts=True)
    if (np.diff(numbers) != 1).any() or set(repeats) not in ({1}, {2}):
        raise ValueError(
            f"the frame numbers in {path} have a gap or a repeat; give a lost reading as nan"
        )
    return values[np.argsort(counter, kind="stable")]
