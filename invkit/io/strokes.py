"""Scribbles, as a label image or as strokes of two colours."""

import numpy as np
from PIL import Image, ImageColor

from invkit.io.files import FilePath
from invkit.io.images import Picture, read_image

_SAME_COLOUR = 48
_LEAST_SHARE = 0.02


def read_scribbles(path: FilePath, photo: Picture, object_colour: str | None = None) -> np.ndarray:
    """0 for unmarked, 1 for background and 2 for object.

    The file holds those labels, or strokes of two colours on a plain or transparent ground or on
    the photo itself, of which `object_colour` is nearer to the object's.
    """
    strokes = read_image(path)
    if not strokes.is_flat or strokes.pixels.shape[:2] != photo.pixels.shape[:2]:
        raise ValueError(
            f"{path} has shape {strokes.pixels.shape}, but the photo {photo.pixels.shape}; the "
            "strokes must have the photo's size"
        )
    for labels in (strokes.pixels, *_palette_indices(path, object_colour)):
        flat = np.atleast_3d(labels)
        if labels.max() == 2 and np.isin(labels, (0, 1, 2)).all() and (flat == flat[..., :1]).all():
            return flat[..., 0].astype(np.uint8)
    rgb = _as_rgb(strokes)
    is_marked = _marked(rgb, strokes, photo)
    colours = _two_colours(rgb[is_marked], path)
    names = " and ".join("#{:02x}{:02x}{:02x}".format(*colour) for colour in colours)
    if object_colour is None:
        raise ValueError(f"{path} has strokes in {names}; say which is the object with --object")
    misses = np.linalg.norm(colours - _parse_colour(object_colour), axis=1)
    if misses.min() > 0.7 * misses.max():
        raise ValueError(f"{object_colour!r} is not clearly one of the strokes' colours, {names}")
    labels = np.zeros(is_marked.shape, np.uint8)
    # Soft edges of a brush are neither colour, and stay unmarked.
    for colour, label in zip(colours[misses.argsort()], (2, 1), strict=True):
        labels[is_marked & (np.abs(rgb - colour).max(-1) <= _SAME_COLOUR)] = label
    return labels


def _palette_indices(path: FilePath, object_colour: str | None) -> list[np.ndarray]:
    """Labelling tools store labels as indices, and only tint them with the palette."""
    if object_colour is not None or not str(path).lower().endswith(".png"):
        return []
    with Image.open(path) as image:
        # A paint program's palette is in no telling order, so only the labellers' usual one counts.
        is_labels = (image.getpalette() or [])[:9] == [0, 0, 0, 128, 0, 0, 0, 128, 0]
        return [np.asarray(image)] if is_labels else []


def _as_rgb(picture: Picture) -> np.ndarray:
    pixels = np.atleast_3d(picture.pixels)
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else max(pixels.max(), 1)
    return np.broadcast_to(np.rint(pixels * (255 / white)).astype(np.int16), (*pixels.shape[:2], 3))


def _marked(rgb: np.ndarray, strokes: Picture, photo: Picture) -> np.ndarray:
    if (
        strokes.alpha is not None
        and (is_solid := strokes.alpha > strokes.alpha.max() / 2).mean() < 0.8
    ):
        return is_solid
    grounds = np.median(rgb[::3, ::3], axis=(0, 1)), _as_rgb(photo)
    return min((np.abs(rgb - ground).max(-1) > _SAME_COLOUR for ground in grounds), key=np.sum)


def _two_colours(marked: np.ndarray, path: FilePath) -> np.ndarray:
    """The commonest colour, and the commonest that is unlike it."""
    found: list[np.ndarray] = []
    rest = marked
    while len(rest) and len(found) < 3:
        codes = (rest // 8) @ [1024, 32, 1]
        is_usual = codes == np.bincount(codes).argmax()
        if len(found) == 2 and is_usual.sum() < max(_LEAST_SHARE * len(marked), 0.3 * len(rest)):
            break
        found.append(np.median(rest[is_usual], axis=0).astype(int))
        rest = rest[np.abs(rest - found[-1]).max(-1) > _SAME_COLOUR]
    if len(found) != 2:
        raise ValueError(
            f"{path} must hold the labels 0, 1 and 2, or strokes of two colours; found "
            f"{'more' if len(found) > 2 else len(found)} colour(s)"
        )
    return np.array(found)


def _parse_colour(text: str) -> np.ndarray:
    try:
        return np.array(
            ImageColor.getrgb(f"rgb({text})" if "," in text and "(" not in text else text)[:3]
        )
    except ValueError as error:
        raise ValueError(f"{text!r} is no colour; write it as red, #ff0000 or 255,0,0") from error
