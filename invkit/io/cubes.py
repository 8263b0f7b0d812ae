"""Hyperspectral cubes and their endmembers, in MATLAB, NumPy, TIFF, ENVI and CSV files."""

import math
import warnings
from pathlib import Path

import h5py
import numpy as np
import scipy.io

from invkit.io.files import FilePath
from invkit.io.images import read_array, require_size
from invkit.io.tables import read_table

_AXIS_NAMES = (
    "wavelength",
    "wavelengths",
    "band",
    "bands",
    "nm",
    "um",
    "lambda",
    "index",
    "channel",
)


def read_cube(path: FilePath) -> np.ndarray:
    """A cube of shape (H, W, bands), with any stored scale undone and NaN where it has no data."""
    path = Path(path)
    if path.suffix.lower() == ".npy":
        cube = read_array(path)
    else:
        try:
            cube = _mat_cube(_mat_variables(path)) if path.suffix.lower() == ".mat" else _envi(path)
        except (OSError, EOFError, ValueError, scipy.io.matlab.MatReadError) as error:
            raise ValueError(f"cannot read {path} as a cube: {error}") from error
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
        try:
            stored = _mat_variables(Path(path))
        except (OSError, ValueError, scipy.io.matlab.MatReadError) as error:
            raise ValueError(f"cannot read {path}: {error}") from error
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
        table = read_table(path)
        spectra = np.delete(table.values, table.columns(*_AXIS_NAMES), axis=1)
        if (
            len(spectra) == bands
            and (np.diff(spectra[:, 0]) > 0).all()
            and spectra[-1, 0] > 20 * np.abs(spectra[:, 1:]).max(initial=0) > 0
        ):
            spectra = spectra[:, 1:]  # Wavelengths without a name.
    if spectra.ndim != 2 or bands not in spectra.shape:
        raise ValueError(f"{path} has shape {spectra.shape}, but the cube has {bands} bands")
    return spectra if len(spectra) == bands else spectra.T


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
    cube = np.array(stored, np.result_type(stored.dtype.newbyteorder("="), np.float32))
    cube[(cube == float(image.metadata.get("data ignore value", "nan"))).all(-1)] = np.nan
    return cube / image.scale_factor
