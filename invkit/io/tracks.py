"""GPS tracks in GPX, GeoLife and CSV files."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from invkit.io.files import FilePath, atomic_write, reading
from invkit.io.tables import MISSING, Row, read_lines, require_table_size, split_rows
from invkit.io.timestamps import Timestamps, is_clock, parse_times

_PLT_FIX = re.compile(r".*,\d{4}-\d\d-\d\d,")
_MOST_TITLE_LINES = 100
# Each column's usual names. A name that is just one of them comes before one that contains it.
_NAMES = {
    "lat": ("lat", "latitude"),
    "lon": ("lon", "longitude", "lng", "long"),
    "time": ("timestamp", "datetime", "time", "utc", "epoch", "unixtime", "millis", "seconds", "t"),
    "date": ("date", "day"),
    "segment": ("segment", "seg", "trkseg", "trackid", "trip"),
    "offset": ("utcoffset", "tzoffset", "timezone", "tz"),
    "north": ("ns",),
    "east": ("ew",),
}
_FILLERS = {"deg", "degrees", "dd", "gps", "position", "id", "no", "s", "ms", "utc", "unix"}
_DEGREES = re.compile(r"([nsew]?)\s*([+-]?\d+(?:[.,]\d*)?(?:e[+-]?\d+)?)\s*°?\s*([nsew]?)", re.I)


@dataclass(frozen=True)
class Track:
    """Fixes in the file's order, with NaN for what one lacks."""

    times: Timestamps
    lat: np.ndarray
    lon: np.ndarray
    segments: np.ndarray | None = None


def read_track(path: FilePath) -> Track:
    """Read ``.gpx``, GeoLife's ``.plt``, or a table with columns of time and coordinates."""
    require_table_size(path)
    suffix = Path(path).suffix.lower()
    lines = [] if suffix == ".gpx" else read_lines(path)
    with reading(path, "a track"):
        if suffix == ".gpx":
            return _from_gpx(ElementTree.fromstring(Path(path).read_bytes().lstrip()))
        if suffix == ".plt":
            # A file that was cut from another lacks the header.
            first = next((n for n, line in enumerate(lines) if _PLT_FIX.match(line)), len(lines))
            lines = [""] * (first - 1) + ["lat,lon,zero,feet,serial,date,time", *lines[first:]]
        return _from_table(lines)


def write_track(path: FilePath, track: Track, columns: Mapping[str, np.ndarray]) -> None:
    """Write a CSV of the fixes with more `columns`, leaving out fixes that have NaN in those."""
    kept = np.flatnonzero(np.isfinite(list(columns.values())).all(0))
    numbers = [track.lat.round(9), track.lon.round(9), *(v.round(3) for v in columns.values())]
    with atomic_write(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["time", "lat", "lon", *columns])
        times = (track.times.texts[index] for index in kept)
        table.writerows(zip(times, *(values[kept].tolist() for values in numbers), strict=True))


def _from_gpx(root: ElementTree.Element) -> Track:
    kinds = ((".//{*}trkseg", "{*}trkpt"), ("{*}rte", "{*}rtept"), (".", "{*}wpt"))
    for group, point in kinds:
        found = [(n, p) for n, part in enumerate(root.findall(group)) for p in part.findall(point)]
        if found:
            labels, points = zip(*found, strict=True)
            cells = [(p.findtext("{*}time") or "").strip() for p in points]
            # The format says that times are UTC.
            cells = [f"{cell}Z" if re.search(r"T[\d:.]+$", cell) else cell for cell in cells]
            lat, lon = (_degrees([p.get(name, "") for p in points]) for name in ("lat", "lon"))
            return Track(parse_times(cells, []), lat, lon, np.array(labels))
    raise ValueError("it has no points")


def _from_table(lines: list[str]) -> Track:
    start, separator, names = _header(lines)
    places = {role: place for role in _NAMES if (place := _column(names, role)) is not None}
    if not places.keys() & {"time", "date"}:
        raise ValueError("it has no column named time, timestamp or date")
    fixes = _fixes(lines, start, separator, places)
    cells = {role: [_filled(row[place]) for row in fixes] for role, place in places.items()}
    lat, lon = (
        _degrees(_joined(cells[role], cells.get(side)))
        for role, side in (("lat", "north"), ("lon", "east"))
    )
    words = names[places["time" if "time" in places else "date"]]
    segments = np.array(cells["segment"]) if "segment" in cells else None
    return Track(parse_times(_whole_times(cells), words), lat, lon, segments)


def _fixes(lines: list[str], start: int, separator: str, places: dict[str, int]) -> list[Row]:
    """The rows under the header, but for its repeats, units and comments."""
    numbers = [n for n in range(start + 1, len(lines)) if _is_row(lines[n])]
    header, *rows = split_rows([lines[start].lstrip("# "), *(lines[n] for n in numbers)], separator)
    fixes: list[Row] = []
    for number, row in zip(numbers, rows, strict=True):
        if row == header or not (fixes or re.search(r"\d", "".join(row))):
            continue
        if len(row) <= max(places.values()) or any(row[len(header) :]):
            raise ValueError(
                f"line {number + 1} has {len(row)} cells under a header of {len(header)}; mend or "
                "remove it, and quote any cell that holds the separator"
            )
        fixes.append(row)
    if not fixes:
        raise ValueError("it has no rows under its header")
    return fixes


def _whole_times(cells: dict[str, list[str]]) -> list[str]:
    """The times, with any date and zone that have columns of their own."""
    times, dates = cells.get("time") or cells["date"], cells.get("date")
    if dates and dates is not times:
        if any(map(is_clock, times)):
            times = [
                day and time and f"{day} {time}" for day, time in zip(dates, times, strict=True)
            ]
        elif len(set(dates) - {""}) > 1 and all(len(time.split(".")[0]) <= 6 for time in times):
            raise ValueError(
                "its times are bare numbers beside several dates; write them as 23:59:59"
            )
    offsets = cells.get("offset", [])
    if len(set(offsets) - {""}) > 1 and any(re.search(r":\d\d([.,]\d+)?$", t) for t in times):
        if not all(re.fullmatch(r"([+-]\d\d:?\d\d)?", offset) for offset in offsets):
            raise ValueError("its time zone changes; write each zone as +02:00")
        times = [
            t if re.search(r"[+-]\d\d:\d\d$", t) else t and t + o
            for t, o in zip(times, offsets, strict=True)
        ]
    return times


def _joined(cells: list[str], endings: list[str] | None) -> list[str]:
    return (
        [cell and cell + end for cell, end in zip(cells, endings, strict=True)]
        if endings
        else cells
    )


def _is_row(line: str) -> bool:
    return line.strip(' \t,;|"')[:1] not in "#"


def _header(lines: list[str]) -> tuple[int, str, list[Row]]:
    """The line that names both coordinates, its separator, and the words of each name."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        below = next(filter(_is_row, lines[number + 1 : number + 50]), None)
        # A title may mention them too, but then the header is still to come.
        if not _names_both(line) or (below and _names_both(below)):
            continue
        for separator in (mark for mark in ";\t|, " if mark in line and mark in (below or line)):
            (row,) = split_rows([line.strip(" #")], separator)
            if len(row) > 2:
                return number, separator, list(map(_words, row))
    raise ValueError("it has no header that names the columns time, lat and lon")


def _words(text: str) -> Row:
    return re.findall(r"[a-zµμ]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def _names_both(line: str) -> bool:
    return all(set(_words(line)) & set(_NAMES[role]) for role in ("lat", "lon"))


def _column(names: list[Row], role: str) -> int | None:
    for usual in _NAMES[role]:
        exact = [p for p, words in enumerate(names) if usual in ("".join(words), *_bare(words))]
        if exact:
            return _only(exact, names, role)
    if role not in ("lat", "lon", "time"):
        return None
    containing = [p for p, words in enumerate(names) if set(words) & set(_NAMES[role]) - {"t"}]
    return _only(containing, names, role) if containing else None


def _bare(words: Row) -> Row:
    telling = [word for word in words if word not in _FILLERS]
    return telling if len(telling) == 1 else []


def _only(places: list[int], names: list[Row], role: str) -> int:
    shortest = [p for p in places if len(names[p]) == min(len(names[q]) for q in places)]
    if len(shortest) > 1:
        found = " and ".join(repr(" ".join(names[place])) for place in shortest)
        raise ValueError(f"the columns {found} could each be the {role}; remove or rename one")
    return shortest[0]


def _filled(cell: str) -> str:
    return "" if cell.lower() in MISSING else cell.lstrip("'").rstrip("'")


def _degrees(cells: list[str]) -> np.ndarray:
    def read(cell: str) -> float:
        if not (found := _DEGREES.fullmatch(cell.strip())):
            raise ValueError(f"{cell!r:.40} is no coordinate in decimal degrees")
        is_negative = (found[1] + found[3]).lower() in ("s", "w")
        number = float(found[2].replace(",", "."))
        return -abs(number) if is_negative else number

    return np.array([read(cell) if cell else np.nan for cell in cells])
