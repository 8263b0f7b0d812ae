"""CT scans in the Data Exchange layout of HDF5, as line integrals."""

from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
import scipy.ndimage

from invkit.io.files import FilePath, reading
from invkit.io.images import require_size

SUFFIXES = (".h5", ".hdf5", ".hdf", ".nxs")
_DEAD_GAIN = 0.1
_LEAST_TRANSMISSION = 1e-4


@dataclass(frozen=True)
class Scan:
    """Sinograms of shape (slices, angles, detectors), and their angles in degrees if stored."""

    sinograms: np.ndarray
    angles: np.ndarray | None


def read_scan(path: FilePath, rows: slice = slice(None)) -> Scan:
    """Those `rows` of a scan, corrected by its flat and dark fields, with dead pixels filled in.

    A scan without flat fields is taken to hold line integrals already.
    """
    with reading(path, "a Data Exchange scan"), h5py.File(path, "r") as file:
        return _read(file, rows)


def _read(file: h5py.File, rows: slice) -> Scan:
    stored = file.get("exchange/data")
    if not isinstance(stored, h5py.Dataset) or stored.ndim != 3:
        raise ValueError("it has no exchange/data of angles by rows by detectors")
    data = _frames(stored, rows)
    white, dark = (
        np.median(_frames(field, rows), axis=1, keepdims=True) if field and field.size else None
        for field in (file.get("exchange/data_white"), file.get("exchange/data_dark"))
    )
    if white is not None:
        data = _line_integrals(data, white, np.zeros_like(white) if dark is None else dark)
    elif stored.dtype.kind in "iu" or _text(stored.attrs.get("units")) == "counts":
        raise ValueError("it holds counts, but no exchange/data_white to divide them by")
    theta = file.get("exchange/theta")
    if theta is None:
        return Scan(data, None)
    angles, units = np.ravel(theta[()]).astype(float), _text(theta.attrs.get("units"))
    is_radians = units.startswith("rad") or (not units and np.ptp(angles) <= 2 * np.pi + 1e-3)
    return Scan(data, np.degrees(angles) if is_radians else angles)


def _text(attribute: Any) -> str:
    return "" if attribute is None else "".join(np.ravel(attribute).astype(str)).lower()


def _frames(stored: h5py.Dataset, rows: slice) -> np.ndarray:
    """As (rows, frames, detectors)."""
    axis = 0 if stored.ndim == 2 or _text(stored.attrs.get("axes")).startswith("y") else 1
    count = len(range(stored.shape[axis])[rows])
    if not count:
        raise ValueError(f"it has {stored.shape[axis]} rows, none of which was asked for")
    require_size((count, stored.size // stored.shape[axis]), "; choose some of its rows")
    values = stored[rows] if axis == 0 else stored[:, rows].swapaxes(0, 1)
    return values.astype(np.float32).reshape(count, -1, stored.shape[-1])


def _line_integrals(counts: np.ndarray, white: np.ndarray, dark: np.ndarray) -> np.ndarray:
    gain = np.nan_to_num(white - dark, posinf=0)
    nearby, usual = (
        scipy.ndimage.median_filter(gain, (1, 1, 15)),
        np.median(gain, (1, 2), keepdims=True),
    )
    is_dead = gain <= _DEAD_GAIN * np.maximum(nearby, _DEAD_GAIN * usual).clip(0)
    transmission = (counts - dark) / np.where(is_dead, 1, gain)
    # A real detector has noise, so a pixel that never changes is stuck; in a simulation it is air.
    is_stuck = np.mean(np.diff(counts, axis=1, prepend=-1) == 0, 1, keepdims=True) > 0.8
    is_stuck &= ~scipy.ndimage.binary_opening(is_stuck, np.ones((1, 1, 8)))
    is_stuck &= np.abs(transmission[:, :1] - 1) > 1e-6
    integrals = -np.log(transmission.clip(_LEAST_TRANSMISSION))
    is_lost = is_dead | is_stuck | ~np.isfinite(integrals) | (transmission <= 0)
    # A view that was taken with the beam off is stood in for by the nearest that was not.
    light = np.quantile(np.where(is_lost, 0, transmission), 0.8, axis=(0, 2))
    if len(lit := np.flatnonzero(light > _DEAD_GAIN**2 * np.median(light))) not in (0, len(light)):
        nearest = lit[np.abs(lit - np.arange(len(light))[:, None]).argmin(1)]
        integrals, is_lost = integrals[:, nearest], is_lost[:, nearest]
    places = np.arange(counts.shape[-1])
    for row, view in zip(*np.nonzero(is_lost.any(-1)), strict=True):
        line, lost = integrals[row, view], is_lost[row, view]
        if lost.all():
            raise ValueError(f"view {view} has no live pixel in its row {row}")
        line[lost] = np.interp(places[lost], places[~lost], line[~lost])
    return integrals
