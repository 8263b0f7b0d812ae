"""Tables of numbers, as instruments and spreadsheets save them."""

import csv
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from invkit.io.files import FilePath

MOST_BYTES = 2**30
_SAMPLE_ROWS = 200
MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
# Also with a unit or thousands separators, or a spreadsheet's error; not a date or a file's name.
_MEANT_AS_NUMBER = re.compile(
    r"[+-]?(inf(inity)?|#.*[!?]|[.,]?\d[\d.,\s]*(?<![.,])(e[+-]?\d+)?\s*[^\W\d]*%?)|\d+\.", re.I
)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_ASK_FOR_DECIMAL = "or give the decimal mark with --decimal"

Row = list[str]


@dataclass(frozen=True)
class Table:
    """The numbers, with NaN for an empty cell, and the words of each column's name, if any."""

    values: np.ndarray
    names: list[list[str]]

    def columns(self, *words: str) -> list[int]:
        """The places of the columns whose names have one of these words, in lower case."""
        return [place for place, name in enumerate(self.names) if set(name) & set(words)]


def read_table(path: FilePath, decimal: str | None = None) -> Table:
    """Read a file with commas, semicolons, tabs, bars or spaces between its numbers.

    Titles above the header, comments, blank rows and columns of text are passed over. `decimal` is
    "." or ",", and is needed only where the file could be read either way.
    """
    lines = read_lines(path)
    try:
        return _parse(lines, decimal)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def require_table_size(path: FilePath) -> None:
    """Refuse a file of more than `MOST_BYTES`."""
    if Path(path).stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MOST_BYTES:,} bytes")


def read_lines(path: FilePath) -> list[str]:
    """The lines of a text file."""
    require_table_size(path)
    text = Path(path).read_text("utf-8-sig", errors="replace").replace("\N{MINUS SIGN}", "-")
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV, in UTF-8")
    return text.splitlines()


def _parse(text: list[str], decimal: str | None) -> Table:
    filled = [n for n, line in enumerate(text) if line.strip(' \t,;|"') or line.strip() == '""']
    kept = [n for n in filled if not re.match(r"\s*#(?!N/A|\S*[!?])", text[n])]
    if not kept:
        raise ValueError("it is empty")
    separator = _separator(text[kept[len(kept) * 2 // 3]].strip(), decimal)
    rows = split_rows([text[n] for n in kept], separator)
    width = len(rows[len(rows) * 2 // 3])
    sample = rows[len(rows) // 3 :: max(1, len(rows) // _SAMPLE_ROWS)]
    numeric = [p for p in range(width) if any(_is_meant_as_number(row, p) for row in sample)]
    first = next((i for i, row in enumerate(rows) if _is_data(row, numeric, width)), None)
    if not numeric or first is None:
        raise ValueError("it has no column of plain numbers; remove any units or thousands marks")
    first, header = _find_header(rows, first, numeric)
    if not header and kept[first] - 1 in set(filled) - set(kept):
        (comment,) = split_rows([text[kept[first] - 1].lstrip("# ")], separator)
        header = comment if len(comment) == width else []
    # A named column stays, even with nothing in it, or those after it would shift.
    empty = [p for p, name in enumerate(header[:width]) if name and _is_empty(sample, p)]
    numeric, rows, lines = sorted({*numeric, *empty}), rows[first:], [n + 1 for n in kept[first:]]
    _refuse_ambiguity(rows, lines, numeric, separator, decimal, bool(header))
    values = [_numbers(row, n, numeric, width) for row, n in zip(rows, lines, strict=True)]
    names = [re.findall(r"[a-z]+|^[+-]$", re.sub(r"[(\[].*", "", name.lower())) for name in header]
    return Table(np.stack(values), [names[place] for place in numeric] if header else [])


def _separator(line: str, decimal: str | None) -> str:
    has_decimal_commas = decimal == "," or re.search(r"\d,\d+ +[+-]?\d+,\d", line)
    return next(
        (mark for mark in ";\t|" + ("" if has_decimal_commas else ",") if mark in line), " "
    )


def split_rows(lines: list[str], separator: str) -> list[Row]:
    """The cells of each line."""
    bare = (line.strip(" ") for line in lines)
    rows = csv.reader(bare, delimiter=separator, skipinitialspace=True)
    cells = [list(map(str.strip, row)) for row in rows]
    if len(cells) != len(lines):
        raise ValueError("a quote is not closed on its own line")
    return cells


def _is_meant_as_number(row: Row, place: int) -> bool:
    return place < len(row) and _MEANT_AS_NUMBER.fullmatch(row[place]) is not None


def _is_empty(rows: list[Row], place: int) -> bool:
    return all(place < len(row) and row[place].lower() in MISSING for row in rows)


def _is_data(row: Row, numeric: list[int], width: int) -> bool:
    if len(row) <= max(numeric, default=0) or any(row[width:]):
        return False
    return all(_NUMBER.fullmatch(row[p]) or row[p].lower() in MISSING for p in numeric)


def _find_header(rows: list[Row], first: int, numeric: list[int]) -> tuple[int, Row]:
    """Where the data starts, and the names above it, past any row of units."""
    if len(rows) > first + 1 and _has_numbers_for_names(rows[first], rows[first + 1 :], numeric):
        return first + 1, rows[first]
    above = [row for row in rows[:first] if len(row) > max(numeric)]
    # A spoilt first row is data, to be refused with the rest, and no header.
    while above and above[-1] is rows[first - 1] and _is_meant_as_number(above[-1], numeric[0]):
        first, above = first - 1, above[:-1]

    def distinct_names(row: Row) -> int:
        return len({row[p] for p in numeric if row[p][:1].isalpha()})

    return first, max(reversed(above[-2:]), key=distinct_names, default=[])


def _has_numbers_for_names(row: Row, later: list[Row], numeric: list[int]) -> bool:
    """As in a row of wavelengths over counters or file names, or the 0, 1, 2 that pandas writes."""
    if len(row) > 2 and row == [str(place) for place in range(len(row))]:
        return True
    if len(row) < 2 or not all(other[0] for other in later):
        return False
    return not row[0] if numeric[0] == 0 else row[0].isalpha() and not later[0][0].isalpha()


def _refuse_ambiguity(
    rows: list[Row],
    lines: list[int],
    numeric: list[int],
    separator: str,
    decimal: str | None,
    has_header: bool,
) -> None:
    gaps = [before + 1 for before, after in pairwise(lines) if after > before + 1]
    if len(rows[0]) == 1 and 0 < len(gaps) < len(lines) - 1:
        raise ValueError(f"line {gaps[0]} may be a lost value or a spacer; write nan, or remove it")
    sample = rows[:: max(1, len(rows) // _SAMPLE_ROWS)]
    if decimal is None and separator == "," and not has_header:
        is_split = (re.fullmatch(r"[+-]?\d+,\d+", ",".join(row)) for row in sample)
        if all(is_split):
            raise ValueError(
                f"{','.join(rows[0])!r} may be two numbers or one with a decimal comma; add a "
                f"header, {_ASK_FOR_DECIMAL}"
            )
    cells = [row[place] for row in sample for place in numeric if place < len(row)]
    commas, points = ([cell for cell in cells if mark in cell] for mark in ",.")
    if (commas and (points or decimal == ".")) or (points and decimal == ","):
        raise ValueError(f"{(commas or points)[0]!r} has a thousands mark; remove those")
    marked = commas or (points if separator == ";" else [])
    if decimal is None and marked and all(map(_THOUSANDS.fullmatch, marked)):
        raise ValueError(
            f"the mark in {marked[0]!r} may be for decimals or for thousands; remove the thousands "
            f"marks, {_ASK_FOR_DECIMAL}"
        )


def _numbers(row: Row, line: int, numeric: list[int], width: int) -> np.ndarray:
    try:
        cells = ["nan" if row[p].lower() in MISSING else row[p].replace(",", ".") for p in numeric]
        values = np.array(cells, np.float64)
        if not (any(row[width:]) or np.isinf(values).any()):
            return values
    except (IndexError, ValueError):
        pass
    raise ValueError(
        f"line {line} has {row!r:.60}, where the others have {len(numeric)} plain number(s); "
        "remove it, or any units and thousands marks"
    )
