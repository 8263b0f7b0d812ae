"""Scribbles, as a label image or as strokes of two colours."""

import numpy as np
from PIL import Image, ImageColor

from invkit.io.files import FilePath
from invkit.io.images import Picture, read_image

_SAME_COLOUR = 48
_LEAST_SHARE = 0.15
_FURTHEST_NAMED = 210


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
    is_marked, ground = _marked(rgb, strokes, photo)
    marked = rgb[is_marked]
    colours = _two_colours(marked, np.broadcast_to(ground, rgb.shape)[is_marked], path)
    names = " and ".join("#{:02x}{:02x}{:02x}".format(*colour) for colour in colours)
    if object_colour is None:
        raise ValueError(f"{path} has strokes in {names}; say which is the object with --object")
    misses = np.linalg.norm(_vivid(colours) - _vivid(_parse_colour(object_colour)), axis=1)
    if misses.min() > min(0.7 * misses.max(), _FURTHEST_NAMED):
        raise ValueError(f"{object_colour!r} is not clearly one of the strokes' colours, {names}")
    # Soft edges of a brush are neither colour, and stay unmarked.
    is_like = np.abs(marked[:, None] - colours[misses.argsort()]).max(-1) <= _SAME_COLOUR
    labels = np.zeros(is_marked.shape, np.uint8)
    labels[is_marked] = np.select(list(is_like.T), [2, 1])
    return labels


def _vivid(colours: np.ndarray) -> np.ndarray:
    """At full brightness unless nearly black, since "green" names every shade of it."""
    brightest = colours.max(-1, keepdims=True)
    return colours * np.where(brightest > 100, 255 / brightest.clip(1), 1)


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


def _marked(rgb: np.ndarray, strokes: Picture, photo: Picture) -> tuple[np.ndarray, np.ndarray]:
    """Where the strokes are, and what they were drawn on."""
    if (
        strokes.alpha is not None
        and (is_solid := strokes.alpha > strokes.alpha.max() / 2).mean() < 0.8
    ):
        return is_solid, np.full(3, 128)
    grounds = np.median(rgb[::3, ::3], axis=(0, 1)), _as_rgb(photo)
    found = [(np.abs(rgb - ground).max(-1) > _SAME_COLOUR, ground) for ground in grounds]
    return min(found, key=lambda pair: pair[0].sum())


def _two_colours(marked: np.ndarray, ground: np.ndarray, path: FilePath) -> np.ndarray:
    """The commonest colour, and the commonest that is no blend of it with the ground or black."""
    found: list[np.ndarray] = []
    rest, under = marked.astype(float), ground.astype(float)
    while len(rest) > _LEAST_SHARE * len(marked) * (len(found) == 2) and len(found) < 3:
        # Blends are weaker than the paint itself, which is looked for among the stronger half.
        strength = np.abs(rest - under).sum(1)
        strong = rest[strength >= np.median(strength)]
        codes = (strong // 16) @ [256, 16, 1]
        colour = np.median(strong[codes == np.bincount(codes.astype(int)).argmax()], axis=0)
        found.append(colour.astype(int))
        is_other = _distance_from_blends(rest, colour, under) > _SAME_COLOUR
        is_other &= _distance_from_blends(rest, colour, 0.55 * colour) > _SAME_COLOUR
        rest, under = rest[is_other], under[is_other]
    if len(found) != 2:
        raise ValueError(
            f"{path} must hold the labels 0, 1 and 2, or strokes of two clear colours; found "
            f"{'more' if len(found) > 2 else len(found)}. Thin strokes need PNG, not JPEG"
        )
    return np.array(found)


def _distance_from_blends(colours: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    way = other - one
    shares = ((colours - one) * way).sum(-1) / (way * way).sum(-1).clip(1)
    return np.abs(colours - one - shares.clip(0, 1)[:, None] * way).max(-1)


def _parse_colour(text: str) -> np.ndarray:
    try:
        return np.array(
            ImageColor.getrgb(f"rgb({text})" if "," in text and "(" not in text else text)[:3]
        )
    except ValueError as error:
        raise ValueError(f"{text!r} is no colour; write it as red, #ff0000 or 255,0,0") from error
