"""Hyperspectral cubes and their endmembers, in MATLAB, NumPy, ENVI and CSV files."""

import math
import re
import warnings
from pathlib import Path

import h5py
import numpy as np
import scipy.io

from invkit.io.files import FilePath, reading
from invkit.io.images import read_array, require_size
from invkit.io.tables import read_table

_NO_MATERIAL = re.compile(
    r"(wave ?(length|number)s?|wv?l|lambda|bands?|channel|index|fwhm|nm|um|microns?)( in)?( .?m)?"
)


def read_cube(path: FilePath) -> np.ndarray:
    """A cube of shape (H, W, bands), with any stored scale undone and NaN where it has no data."""
    path = Path(path)
    if path.suffix.lower() == ".npy":
        cube = read_array(path)
    else:
        with reading(path, "a cube"):
            cube = _mat_cube(_mat_variables(path)) if path.suffix.lower() == ".mat" else _envi(path)
    if cube.ndim != 3:
        raise ValueError(f"{path} has shape {cube.shape}, but a cube is (H, W, bands)")
    return cube


def envi_files(path: FilePath) -> list[Path]:
    """The files that may belong with `path`: a header and its data differ only in their ends."""
    path = Path(path)
    ends = ("", ".hdr", ".HDR", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip")
    names = [path.with_suffix("").name + end for end in ends] + [f"{path.name}.hdr"]
    return [other for name in names if (other := path.with_name(name)).is_file()]


def read_endmembers(path: FilePath, bands: int) -> np.ndarray:
    """Spectra as the columns of a (bands, k) array, whichever way the file holds them."""
    suffix = Path(path).suffix.lower()
    if suffix == ".mat":
        with reading(path, "endmembers"):
            stored = _mat_variables(Path(path))
        found = {
            n: v
            for n, v in stored.items()
            if v.ndim == 2 and 1 < min(v.shape) <= max(v.shape) == bands
        }
        if len(found) != 1:
            raise ValueError(
                f"{path} must hold one matrix of {bands} bands by endmembers; found {list(found)}"
            )
        (spectra,) = found.values()
    elif suffix == ".npy":
        spectra = read_array(path)
    else:
        spectra = _table_spectra(path, bands)
    if spectra.ndim != 2 or bands not in spectra.shape:
        raise ValueError(f"{path} has shape {spectra.shape}, but the cube has {bands} bands")
    return spectra if len(spectra) == bands else spectra.T


def _table_spectra(path: FilePath, bands: int) -> np.ndarray:
    """The columns, or else the rows, but for those that list the bands themselves."""
    table = read_table(path)
    is_upright = len(table.values) == bands
    spectra, names = (table.values, table.names) if is_upright else (table.values.T, [])
    if len(spectra) != bands:
        return table.values
    if named := [n for n, words in enumerate(names) if _NO_MATERIAL.fullmatch(" ".join(words))]:
        # Materials may be called band 1, band 2 and so on; the bands' own columns are alone.
        alone = [n for n in named if names.count(names[n]) == 1]
        return np.delete(spectra, alone, axis=1)
    steps = np.diff(spectra[:, 0])
    is_even = (
        bands > 7 and steps.all() and np.mean(np.abs(steps / np.median(steps) - 1) < 0.3) > 0.8
    )
    if is_even and names and names[0]:
        raise ValueError(
            f"the column {' '.join(names[0])!r} of {path} rises as evenly as wavelengths do; name "
            "it wavelength, or put a column of wavelengths before it"
        )
    return spectra[:, 1:] if is_even else spectra


def _mat_variables(path: Path) -> dict[str, np.ndarray]:
    if h5py.is_hdf5(path):  # From version 7.3 on, with the axes reversed.
        with h5py.File(path, "r") as file:
            sets = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
            require_size((sum(item.size for item in sets.values()),))
            stored = {name: item[()].T for name, item in sets.items()}
    else:
        require_size((sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(path)),))
        stored = scipy.io.loadmat(path)
    return {n: v for n, v in stored.items() if isinstance(v, np.ndarray) and v.dtype.kind in "iuf"}


def _mat_cube(stored: dict[str, np.ndarray]) -> np.ndarray:
    """The largest 3-D array, or a matrix of bands by pixels whose sides are stored beside it."""
    numbers = {name.lower(): value.item() for name, value in stored.items() if value.size == 1}
    largest = [v for v in stored.values() if v.size == max(other.size for other in stored.values())]
    if len(largest) != 1:
        raise ValueError(f"it must hold one largest array; its variables are {list(stored)}")
    (cube,) = largest
    pairs = (("nrow", "ncol"), ("h", "w"), ("lines", "cols"), ("rows", "cols"))
    sides = next(
        ([int(numbers[n]) for n in pair] for pair in pairs if numbers.keys() >= {*pair}), None
    )
    if cube.ndim == 2 and sides and math.prod(sides) in cube.shape:
        cube = (cube.T if cube.shape[1] == math.prod(sides) else cube).reshape(
            *sides, -1, order="F"
        )
    elif cube.ndim != 3:
        raise ValueError(f"its array has shape {cube.shape}, and no nRow and nCol give its sides")
    return cube / np.float32(numbers["maxvalue"]) if numbers.get("maxvalue") else cube


def _envi(path: Path) -> np.ndarray:
    from spectral import SpyException
    from spectral.io import envi

    header = next((file for file in envi_files(path) if file.suffix.lower() == ".hdr"), None)
    if header is None:
        raise ValueError("it is no .mat or .npy file, and has no ENVI header (.hdr) beside it")
    try:
        with warnings.catch_warnings(
            action="ignore"
        ):  # About the letter case of the header's keys.
            image = envi.open(header, None if path == header else path)
        require_size(image.shape)
        stored = image.open_memmap(interleave="bip")
    except (SpyException, KeyError, AttributeError, TypeError) as error:
        raise ValueError(f"its header does not describe a cube that is there: {error}") from error
    if np.shape(stored) != image.shape:
        raise ValueError(f"its data file is too short for the shape {image.shape}")
    cube = np.array(stored, np.result_type(stored.dtype.newbyteorder("="), np.float32))

    def listed(key: str, default: float) -> np.ndarray:
        return np.array(image.metadata.get(key, default), cube.dtype)

    cube[(cube == listed("data ignore value", np.nan)) | (listed("bbl", 1) == 0)] = np.nan
    return (
        cube * listed("data gain values", 1) + listed("data offset values", 0)
    ) / image.scale_factor
