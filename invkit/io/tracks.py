"""GPS tracks in GPX, GeoLife and CSV files."""

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from invkit.io.files import FilePath, atomic_write
from invkit.io.tables import MISSING, Row, read_lines, require_table_size, split_rows
from invkit.io.timestamps import Timestamps, is_clock, parse_times

_PLT_HEADER_LINES = 6
_MOST_TITLE_LINES = 100
# Each column's usual names. A name that is just one of them comes before one that contains it.
_NAMES = {
    "lat": ("lat", "latitude"),
    "lon": ("lon", "longitude", "lng", "long"),
    "time": ("timestamp", "datetime", "time", "utc", "epoch", "unixtime", "millis", "seconds", "t"),
    "date": ("date", "day"),
    "segment": ("segment", "seg", "trkseg", "track", "trip"),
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
    try:
        if suffix == ".gpx":
            return _from_gpx(ElementTree.fromstring(Path(path).read_bytes().lstrip()))
        if suffix == ".plt":
            titles = [""] * (_PLT_HEADER_LINES - 1)
            lines = [*titles, "lat,lon,zero,feet,serial,date,time", *lines[_PLT_HEADER_LINES:]]
        return _from_table(lines)
    except (ValueError, LookupError, csv.Error, ElementTree.ParseError) as error:
        raise ValueError(f"cannot read {path} as a track: {error}") from error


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
    numbers = [n for n in range(start + 1, len(lines)) if lines[n].strip(' \t,;|"')[:1] not in "#"]
    rows, needed = split_rows([lines[n] for n in numbers], separator), max(places.values())
    (header,) = split_rows([lines[start].lstrip("# ")], separator)
    fixes: list[Row] = []
    for number, row in zip(numbers, rows, strict=True):
        is_units = (
            not fixes
            and not re.search(r"\d", "".join(row[places["lat"] :][:1]))
            and any(row[places["lat"] :][:1])
        )
        if row == header or is_units:
            continue
        if len(row) <= needed or any(row[len(header) :]):
            raise ValueError(
                f"line {number + 1} has {len(row)} cells under a header of {len(header)}; mend or "
                "remove it, and quote any cell that holds the separator"
            )
        fixes.append(row)
    if not fixes:
        raise ValueError("it has no rows under its header")
    cells = {role: [_filled(row[place]) for row in fixes] for role, place in places.items()}
    role = "time" if "time" in cells else "date"
    times = cells[role]
    if len(cells.keys() & {"time", "date"}) == 2 and any(map(is_clock, times)):
        times = [
            day and time and f"{day} {time}" for day, time in zip(cells["date"], times, strict=True)
        ]
    segments = np.array(cells["segment"]) if "segment" in cells else None
    is_heading = segments is not None and 4 * len(np.unique(segments)) > len(segments)
    return Track(
        parse_times(times, names[places[role]]),
        _degrees(cells["lat"]),
        _degrees(cells["lon"]),
        None if is_heading else segments,  # Receivers call the direction of travel "track" too.
    )


def _header(lines: list[str]) -> tuple[int, str, list[Row]]:
    """The line that names both coordinates, its separator, and the words of each name."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        later = [other for other in lines[number + 1 : number + 50] if other.strip()]
        for separator in ";\t|, ":
            row = next(
                csv.reader([line.strip(" #")], delimiter=separator, skipinitialspace=True), []
            )
            names = [
                re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", n).lower()) for n in row
            ]
            has_both = all(
                any(set(name) & set(_NAMES[r]) for name in names) for r in ("lat", "lon")
            )
            # A title may mention them too, but the rows below it are not split as it is.
            fits = not later or (separator in later[0] and not re.search("lat", later[0], re.I))
            if has_both and len(names) > 2 and fits:
                return number, separator, names
    raise ValueError("it has no header that names the columns time, lat and lon")


def _column(names: list[Row], role: str) -> int | None:
    for usual in _NAMES[role]:
        exact = [p for p, words in enumerate(names) if usual in ("".join(words), *_bare(words))]
        if exact:
            return _only(exact, names, role)
    if role in ("segment", "date"):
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
