"""Tables of numbers, as instruments and spreadsheets save them."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from invkit.io.files import FilePath

MOST_BYTES = 2**30
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_SPOILT = re.compile(r"[+-]?(inf(inity)?|#.*[!?]|[\d.,]+(e[+-]?\d+)?)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})")


@dataclass(frozen=True)
class Table:
    """The numbers, with NaN for an empty cell, and the header's names in lower case, if any."""

    values: np.ndarray
    names: list[str]

    def column(self, *spellings: str) -> int | None:
        """The place of the first column that has one of these names."""
        return next((place for place, name in enumerate(self.names) if name in spellings), None)


def read_table(path: FilePath, decimal: str | None = None) -> Table:
    """Read a file with commas, semicolons, tabs, bars or spaces between its numbers.

    Titles above the header, comments, blank rows and columns of text are passed over. `decimal` is
    "." or ",", and is needed only where the file could be read either way.
    """
    if Path(path).stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MOST_BYTES:,} bytes")
    text = Path(path).read_text("utf-8-sig", errors="replace").replace("\N{MINUS SIGN}", "-")
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV, in UTF-8")
    numbered = enumerate(text.splitlines(), 1)
    lines = [(n, line) for n, line in numbered if line.strip(' \t,;|"') and line.lstrip()[0] != "#"]
    try:
        return _parse(lines, decimal)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"cannot read {path}: {error}") from error


def _parse(lines: list[tuple[int, str]], decimal: str | None) -> Table:
    if not lines:
        raise ValueError("it is empty")
    typical = lines[len(lines) * 2 // 3][1].strip()
    marks = ";\t|" + ("" if decimal == "," else ",")
    separator = next((mark for mark in marks if mark in typical), " ")
    if separator == "," and re.search(r"\d,\d+ +[+-]?\d+,\d", typical):
        separator = " "
    split = csv.reader(
        (line.strip(" ") for _, line in lines), delimiter=separator, skipinitialspace=True
    )
    rows = [[cell.strip() for cell in row] for row in split]
    if len(rows) != len(lines):
        raise ValueError("a quote is not closed on its own line")
    usual = rows[len(rows) * 2 // 3]
    numeric = [p for p in range(len(usual)) if any(_has_number(row, p) for row in rows[-20:])]
    first = next((i for i, row in enumerate(rows) if _is_data(row, numeric, len(usual))), None)
    if not numeric or first is None:
        raise ValueError("it has no column of numbers")
    first, header = _find_header(rows, first, numeric)
    for (line, _), row in zip(lines[first:], rows[first:], strict=True):
        if not _is_data(row, numeric, len(usual)):
            raise ValueError(
                f"line {line} is {separator.join(row)!r:.60}, but the other rows have "
                f"{len(numeric)} plain number(s); remove it, or any units and thousands separators"
            )
    cells = np.array([[row[place] for place in numeric] for row in rows[first:]])
    if decimal is None and separator == "," and len(usual) == 2 and not header:
        _refuse_if_split_at_decimals(cells)
    names = (
        [re.sub(r"[^a-z0-9+-]", "", header[place].lower()) for place in numeric] if header else []
    )
    return Table(_numbers(cells, decimal, separator), names)


def _find_header(rows: list[list[str]], first: int, numeric: list[int]) -> tuple[int, list[str]]:
    """Where the data starts, and the names above it, past any row of units."""
    if first == 0 and len(numeric) > 1 and not rows[0][0] and all(row[0] for row in rows[1:]):
        return 1, rows[0]  # Numbers as names, such as wavelengths, over a column of counters.
    # A spoilt first row is data, to be refused with the rest, and no header.
    while first and len(rows[first - 1]) > max(numeric) and _is_spoilt(rows[first - 1], numeric):
        first -= 1
    above = [row for row in rows[:first][-2:] if len(row) > max(numeric)]
    above = above[-1:] if len(numeric) == 1 else above
    return first, max(above, key=lambda row: _name_score(row, numeric), default=[])


def _is_spoilt(row: list[str], numeric: list[int]) -> bool:
    return _SPOILT.fullmatch(row[numeric[0]]) is not None


def _name_score(row: list[str], numeric: list[int]) -> int:
    """Names differ from each other, which units and the blanks beside a title do not."""
    return len({row[p] for p in numeric if row[p] and row[p][0] not in "(["})


def _has_number(row: list[str], place: int) -> bool:
    return place < len(row) and _NUMBER.fullmatch(row[place]) is not None


def _is_data(row: list[str], numeric: list[int], width: int) -> bool:
    if len(row) <= max(numeric, default=0) or any(row[width:]):
        return False
    return all(_NUMBER.fullmatch(row[p]) or row[p].lower() in _MISSING for p in numeric)


def _refuse_if_split_at_decimals(cells: np.ndarray) -> None:
    if (
        cells.shape[1] == 2
        and np.char.isdigit(np.char.lstrip(cells, "+-")).all()
        and np.char.isdigit(cells[:, 1]).all()
    ):
        raise ValueError(
            f"{','.join(cells[0])!r} may be two numbers or one with a decimal comma; add a header, "
            "or give the decimal mark with --decimal"
        )


def _numbers(cells: np.ndarray, decimal: str | None, separator: str) -> np.ndarray:
    with_comma = cells[np.char.find(cells, ",") >= 0]
    has_points = (np.char.find(cells, ".") >= 0).any()
    if len(with_comma) and (has_points or decimal == "."):
        raise ValueError(f"{str(with_comma[0])!r} has a comma; remove any thousands separators")
    if decimal == "," and has_points:
        raise ValueError("it has points, but the decimal mark was given as a comma")
    marked = (
        with_comma if len(with_comma) or separator != ";" else cells[np.char.find(cells, ".") >= 0]
    )
    if decimal is None and len(marked) and all(map(_THOUSANDS.fullmatch, marked)):
        raise ValueError(
            f"the mark in {str(marked[0])!r} may be for decimals or for thousands; remove the "
            "separators, or give the decimal mark with --decimal"
        )
    is_missing = np.isin(np.char.lower(cells), list(_MISSING))
    return np.char.replace(np.where(is_missing, "nan", cells), ",", ".").astype(np.float64)
