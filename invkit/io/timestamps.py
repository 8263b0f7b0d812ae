"""Times as people write them, as seconds."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

import numpy as np
from dateutil import parser

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_CLOCK = re.compile(r"\d{1,2}:\d\d:\d\d([.,]\d+)?\s*([ap]m)?\s*(z|utc|[+-][\d:]+)?", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{2,4})\b")
_UNITS = {
    "ns|nsec|nanos(econds?)?": 1e-9,
    "[uµμ]s(ec)?|micros(econds?)?": 1e-6,
    "ms(ecs?)?|millis(ecs?|econds?)?": 1e-3,
    "min(ute)?s?": 60,
    "h|hrs?|hours?": 3600,
    "days": 86_400,
}
_DAY = 86_400
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Timestamps:
    """Seconds, with NaN for an empty cell, and one spelling of each to write back."""

    seconds: np.ndarray
    texts: list[str]


def is_clock(cell: str) -> bool:
    """Whether `cell` is a time of day without a date."""
    return _CLOCK.fullmatch(cell) is not None


def parse_times(cells: list[str], name_words: list[str]) -> Timestamps:
    """Numbers, dates with times, or times of day; `name_words` may give a number's unit."""
    filled = [cell for cell in cells if cell]
    if all(map(_NUMBER.fullmatch, filled)):
        seconds = _from_numbers(
            np.array([c.replace(",", ".") or "nan" for c in cells], float), name_words
        )
        return Timestamps(seconds, [f"{value:.3f}" for value in seconds])
    if all(map(is_clock, filled)):
        seconds = _seconds(_moments([cell and f"1970-01-01 {cell}" for cell in cells], False))
        return Timestamps(_past_midnight(seconds), cells)
    dates = {found.groups() for cell in filled if (found := _DAY_AND_MONTH.match(cell))}
    is_day_first = any(int(first) > 12 or mark == "." for first, mark, _, _ in dates)
    is_month_first = any(int(second) > 12 for _, _, second, _ in dates)
    may_be_year_first = any(mark == "-" and len(last) == 2 for _, mark, _, last in dates)
    is_open = may_be_year_first or (bool(dates) and is_day_first == is_month_first)
    if is_open and len(dates) > 1:
        raise ValueError(
            f"in {filled[0]!r} the order of the day or the month is open; write 2024-03-31"
        )
    moments = _moments(cells, is_day_first)
    texts = cells if is_open else [moment.isoformat() if moment else "" for moment in moments]
    return Timestamps(_seconds(moments), texts)


def _past_midnight(seconds: np.ndarray) -> np.ndarray:
    known = np.isfinite(seconds)
    seconds[known] += _DAY * np.cumsum(np.diff(seconds[known], prepend=0) < -_DAY / 2)
    return seconds


def _from_numbers(numbers: np.ndarray, name_words: list[str]) -> np.ndarray:
    known = np.unique(numbers[np.isfinite(numbers)])
    for pattern, unit in _UNITS.items():
        if any(re.fullmatch(pattern, word) for word in name_words):
            return numbers * unit
    if len(known) < 2:
        return numbers
    size, step = np.median(known), np.median(np.diff(known))
    if 2e4 < size < 8e4 and step < 0.005:
        raise ValueError(
            f"times such as {known[0]} look like a spreadsheet's days; format them as dates"
        )
    if 1.9e13 < size < 2.1e13:
        raise ValueError(
            f"{known[0]:.0f} looks like a date without marks; write 2024-03-31T12:00:00"
        )
    is_like_clock = known[-1] < 240_000 and (known % 100 < 60).all() and (known % 1e4 < 6000).all()
    if (
        is_like_clock
        and step <= 10
        and known[-1] // 100 - known[0] // 100 in range(1, len(known) // 5)
    ):
        hours, minutes = np.divmod(numbers // 100, 100)  # HHMMSS, as receivers write it.
        return _past_midnight(3600 * hours + 60 * minutes + numbers % 100)
    # No clock counts that many seconds, so these are thousandths, millionths or billionths.
    return numbers / 1000 ** int(np.searchsorted([1e11, 1e14, 1e17], size))


def _moments(cells: list[str], is_day_first: bool) -> list[datetime | None]:
    zones: set[str] = set()

    def note_zone(name: str | None, offset: int | None) -> int | None:
        zones.update([name] if name and offset is None else [])
        return offset

    @cache
    def read(cell: str) -> datetime:
        if not re.search(r"\d[:.]\d\d[:.]\d\d|T\d{6}", cell):
            raise ValueError(f"{cell!r:.60} is no time, or has no seconds; remove or complete it")
        cell = re.sub(r"(?<=:59):60\b", ":59.999", cell)  # A leap second.
        try:
            return datetime.fromisoformat(cell)
        except ValueError:
            pass
        # dateutil reads GMT+2 as two hours behind, and the colons of an EXIF date as a time's.
        plain = re.sub(
            r"^(\d{4}):(\d\d):", r"\1-\2-", re.sub(r"(UTC|GMT)(?=[+-])|\(.*\)", "", cell)
        )
        try:
            return parser.parse(
                plain, dayfirst=is_day_first and bool(_DAY_AND_MONTH.match(cell)), tzinfos=note_zone
            )
        except (ValueError, OverflowError) as error:
            raise ValueError(
                f"{cell!r:.60} is no date and time; write 2024-03-31T12:00:00Z"
            ) from error

    moments = [read(cell) if cell else None for cell in cells]
    if len(zones) > 1 or len({moment.tzinfo is None for moment in moments if moment}) > 1:
        raise ValueError(
            "its times mix zones without saying their offsets; write each as +02:00 or Z"
        )
    return [m.astimezone(UTC) if m and m.tzinfo else m for m in moments]


def _seconds(moments: list[datetime | None]) -> np.ndarray:
    return np.array(
        [(m.replace(tzinfo=None) - _EPOCH).total_seconds() if m else np.nan for m in moments]
    )
