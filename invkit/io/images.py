"""Pictures and volumes in PNG, TIFF, JPEG, WebP, BMP and NumPy files, at their own bit depth."""

import io
import math
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from invkit.io.files import FilePath, atomic_write, reading

MOST_VALUES = 2**29
_PNG_HEADER_BYTES = 33
_TIFF = (".tif", ".tiff")
_EIGHT_BIT = (".jpg", ".jpeg", ".webp", ".bmp")
SUFFIXES = (".png", *_TIFF, *_EIGHT_BIT, ".npy")


@dataclass(frozen=True)
class Picture:
    """A file's pixels, upright and of their stored type, and what should be saved with them.

    Attributes
    ----------
    has_colours
        Whether the last axis of `pixels` is red, green and blue.
    orientation
        The EXIF orientation that was undone.
    """

    pixels: np.ndarray
    has_colours: bool = False
    alpha: np.ndarray | None = None
    profile: bytes | None = None
    orientation: int = 1

    def as_stored(self) -> "Picture":
        """The picture before it was turned upright."""
        back = {6: 8, 8: 6}.get(self.orientation, self.orientation)
        alpha = None if self.alpha is None else turn_upright(self.alpha, back, False)
        return replace(self, pixels=turn_upright(self.pixels, back, self.has_colours), alpha=alpha)

    @property
    def is_flat(self) -> bool:
        """Whether it is a picture, and not a volume or a line."""
        return self.pixels.ndim == 2 + self.has_colours


def read_image(path: FilePath) -> Picture:
    """Read a picture or a volume of at most `MOST_VALUES` values."""
    path = Path(path)
    read = {".npy": _read_array, **dict.fromkeys(_TIFF, _read_tiff)}.get(path.suffix.lower())
    with reading(path, "an image"):
        return (read or _read_photo)(path)


def require_size(shape: tuple[int, ...], remedy: str = "") -> None:
    """Refuse an array of more than `MOST_VALUES` values."""
    if math.prod(shape) > MOST_VALUES:
        raise ValueError(
            f"its shape {shape} has more than the limit of {MOST_VALUES:,} values{remedy}"
        )


def read_array(path: FilePath) -> np.ndarray:
    """The real numbers of a ``.npy`` file."""
    with reading(path, "an array"):
        stored = np.lib.format.open_memmap(path, "r")
        require_size(stored.shape)
        return _assemble(np.array(stored), has_samples=False).pixels


def _read_array(path: Path) -> Picture:
    values = read_array(path)
    return _assemble(values, values.ndim == 3 and values.shape[-1] == 3)


def _read_tiff(path: Path) -> Picture:
    with tifffile.TiffFile(path) as file:
        series, page = file.series[0], file.pages.first
        require_size(series.shape)
        kinds = tifffile.PHOTOMETRIC
        # In a microscope's stack, a palette only tints the intensities for display.
        is_tinted = page.photometric == kinds.PALETTE and series.ndim > 2
        if not (is_tinted or page.photometric in (kinds.MINISBLACK, kinds.RGB)):
            return _read_photo(path)
        has_samples = "S" in series.axes
        values = series.asarray()
        values = np.moveaxis(values, series.axes.index("S"), -1) if has_samples else values
        if page.extrasamples[:1] == (tifffile.EXTRASAMPLE.ASSOCALPHA,):
            values = _without_premultiplication(values)
        return _assemble(values, has_samples, page.tags.valueof("Orientation", 1), page.iccprofile)


def _without_premultiplication(values: np.ndarray) -> np.ndarray:
    is_whole, alpha = values.dtype.kind in "iu", values[..., -1:]
    opaque = np.iinfo(values.dtype).max if is_whole else 1
    colours = values[..., :-1] * (opaque / np.where(alpha > 0, alpha, opaque))
    colours = np.rint(colours).clip(max=opaque) if is_whole else colours
    return np.concatenate([colours.astype(values.dtype), alpha], axis=-1)


def _read_photo(path: Path) -> Picture:
    # Given a name, Pillow maps some TIFF files into memory, and then ignores their orientation.
    with path.open("rb") as file, Image.open(file) as image:
        require_size((*image.size, len(image.getbands())))
        if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:  # MPO adds only previews.
            raise ValueError("it has several frames; save one, or a grey TIFF stack")
        # A profile of inks does not describe the RGB that they are turned into.
        profile = None if image.mode == "CMYK" else image.info.get("icc_profile")
        if image.format == "PNG":  # Pillow would cut 16-bit colour to 8 bits.
            values = imagecodecs.png_decode(path.read_bytes())
        elif image.mode == "CMYK":
            rgb = inks_to_rgb(np.asarray(image), image.info.get("icc_profile"))
            values = np.rint(rgb).astype(np.uint8)
        else:
            mode = "L" if Image.getmodebase(image.mode) == "L" else "RGB"
            is_deep = image.mode.startswith(("I", "F"))
            alpha = "A" if image.has_transparency_data else ""
            values = np.asarray(image if is_deep else image.convert(mode + alpha))
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return _assemble(values, values.ndim == 3, orientation, profile)


def _assemble(
    values: np.ndarray, has_samples: bool, orientation: int = 1, profile: bytes | None = None
) -> Picture:
    if values.dtype == bool:
        values = values * np.uint8(255)
    if values.dtype.kind not in "iuf":
        raise ValueError(f"it holds {values.dtype} values, not real numbers")
    values = turn_upright(values, orientation, has_samples)
    if not has_samples:
        return Picture(values, profile=profile, orientation=orientation)
    count = values.shape[-1]
    alpha = values[..., -1] if count in (2, 4) else None
    if count > 4:
        raise ValueError(f"it has {count} samples a pixel; grey, RGB and alpha are supported")
    return Picture(
        values[..., :3] if count >= 3 else values[..., 0], count >= 3, alpha, profile, orientation
    )


def turn_upright(values: np.ndarray, orientation: int, has_samples: bool) -> np.ndarray:
    """Undo an EXIF orientation."""
    rows, columns = (-3, -2) if has_samples else (-2, -1)
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(rows, columns)
    mirrored = [rows] * (orientation in (3, 4, 7, 8)) + [columns] * (orientation in (2, 3, 6, 7))
    return np.flip(values, tuple(mirrored))


def inks_to_rgb(inks: np.ndarray, profile: bytes | None) -> np.ndarray:
    """CMYK from 0 to 255 as float sRGB, through the inks' own colour `profile` if there is one."""
    if not profile:
        return (255 - inks[..., :3].clip(0, 255)) * (
            1 - inks[..., 3:].clip(0, 255) / np.float32(255)
        )
    rounded = np.rint(inks).clip(0, 255).astype(np.uint8)
    image = Image.frombytes("CMYK", rounded.shape[1::-1], rounded.tobytes())
    try:
        rgb = ImageCms.profileToProfile(
            image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    except ImageCms.PyCMSError as error:
        raise ValueError(f"its colour profile is damaged: {error}") from error
    return np.asarray(rgb, np.float32)


def require_writable(path: FilePath, like: Picture) -> None:
    """Refuse a file name whose format could not hold a picture such as `like` whole."""
    suffix, dtype = Path(path).suffix.lower(), like.pixels.dtype
    if suffix not in SUFFIXES:
        raise ValueError(f"cannot write {path}: the name must end in one of {', '.join(SUFFIXES)}")
    if suffix in _TIFF or (suffix == ".npy" and like.alpha is None):
        return
    keeps_depth = dtype == np.uint8 or (dtype == np.uint16 and suffix == ".png")
    if not (like.is_flat and keeps_depth and (like.alpha is None or suffix in (".png", ".webp"))):
        raise ValueError(
            f"cannot write {path}: {suffix} cannot hold {dtype} of shape {like.pixels.shape}"
            f"{'' if like.alpha is None else ' with alpha'}; end the name in .tif"
        )


def write_image(path: FilePath, values: np.ndarray, like: Picture) -> None:
    """Write `values` with the type, alpha and profile of `like`, clipping what does not fit."""
    require_writable(path, like)
    dtype, suffix = like.pixels.dtype, Path(path).suffix.lower()
    if dtype.kind in "iu":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = values.astype(dtype)
    if like.alpha is not None:
        colours = values if like.has_colours else values[..., None]
        values = np.concatenate([colours, like.alpha[..., None]], axis=-1)
    with atomic_write(path) as scratch:
        if suffix == ".npy":
            with scratch.open("wb") as file:
                np.save(file, values)
        elif suffix in _TIFF:
            tifffile.imwrite(
                scratch,
                values,
                photometric="rgb" if like.has_colours else "minisblack",
                extrasamples=() if like.alpha is None else ("unassalpha",),
                iccprofile=like.profile,
            )
        elif dtype == np.uint16 and values.ndim == 3:
            _write_deep_png(scratch, values, like.profile)
        else:
            Image.fromarray(values).save(
                scratch, icc_profile=like.profile, quality=95, lossless=True
            )


def _write_deep_png(path: Path, values: np.ndarray, profile: bytes | None) -> None:
    content = imagecodecs.png_encode(np.ascontiguousarray(values))
    with path.open("wb") as file:
        file.write(content[:_PNG_HEADER_BYTES])
        if profile:
            PngImagePlugin.putchunk(file, b"iCCP", b"profile\0\0" + zlib.compress(profile))
        file.write(content[_PNG_HEADER_BYTES:])
