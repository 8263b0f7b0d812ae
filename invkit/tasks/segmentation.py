"""An object's mask from a few strokes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.ndimage
import torch
from torch.nn import functional as F

from invkit.arrays import (
    Array,
    in_kind_of,
    require_finite,
    require_non_negative,
    to_numpy,
    to_tensor,
)
from invkit.functions import TV, Box, Consistency, MaskMoments, Moments, Near, Prior, ShapeFamily
from invkit.operators import Identity
from invkit.solvers import Solution, solve
from invkit.tasks.stroke_evidence import joined_to, log_odds, perceived, shrunk

_MOST_PIXELS = 2**16
# The price of a boundary as long as the picture's side, in odds summed over the picture's area.
_LENGTH_COST = 0.06
_EDGE_FLOOR, _EDGE_SHARPNESS = 0.02, 4.0
_SHAPE_WEIGHT = 60.0
_CONSISTENCY = 0.5
# Most of the objective is the distance of sure odds from 0 and 1, which no mask changes.
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Segmentation(Solution):
    """A `Solution` whose `x` is a mask.

    Attributes
    ----------
    relaxed
        The minimiser, from 0 to 1, which `x` is the upper half of. `gap` is its gap.
    moments
        Those of `x`.
    """

    relaxed: Array = field(default=None, repr=False)
    moments: MaskMoments | None = None


def segment(
    photo: Array,
    scribbles: Array,
    prior: Prior | None = None,
    *,
    moments: Moments | None = None,
    shapes: ShapeFamily | None = None,
    smoothness: float = 1.0,
    consistency: float = 1.0,
    **options: Any,
) -> Segmentation:
    """Minimise the evidence against a mask plus the length of its boundary, which is cheap at edges.

    Parameters
    ----------
    photo
        (H, W) or (H, W, 3) in any units, or a stack of frames.
    scribbles
        (H, W), or (frames, H, W) for a stack: 0 unmarked, 1 background, 2 object. Marked pixels
        keep their label. Without `prior`, `moments` or `shapes`, parts that touch no stroke are dropped.
    prior
        Anything more that is known of the mask, with its weight.
    moments
        Bounds that `relaxed` meets. A variance without a centroid is about the likely object's.
    shapes
        What the object may look like; it is moved to where it fits best.
    smoothness, consistency
        Multiply the cost of the boundary, and that of a change from frame to frame.
    **options
        Those of `solve`.

    Examples
    --------
    >>> photo, scribbles = np.pad(np.ones((6, 8)), 7), np.zeros((20, 22))
    >>> scribbles[1], scribbles[9, 9:12] = 1, 2
    >>> int(ik.tasks.segment(photo, scribbles).moments.area)
    48
    """
    frames, strokes = _checked(photo, scribbles)
    require_non_negative([smoothness, consistency], "each of smoothness and consistency")
    sides, is_plain = frames.shape[2:], prior is None and moments is None and shapes is None
    pixels = _MOST_PIXELS if is_plain else math.prod(sides)
    colours, marks = perceived(shrunk(frames, pixels)), shrunk(strokes, pixels, keeps_any=True) > 0
    odds = _resized(log_odds(frames, strokes), colours.shape[1:3])
    likely = joined_to(odds > 0, marks[:, 1])
    shape = odds.shape[-np.ndim(scribbles) :]
    pinned = Box(
        *(np.reshape(v, shape) for v in (marks[:, 1] & ~marks[:, 0], marks[:, 1] | ~marks[:, 0]))
    )
    length_cost = smoothness * _LENGTH_COST * math.sqrt(odds[0].size)
    terms = [
        pinned
        if moments is None
        else moments.within(pinned, MaskMoments.of(likely.any(0)).centroid),
        TV(length_cost, axes=(-2, -1), pixel_weights=_edge_costs(colours).reshape(shape)),
    ]
    terms += [Consistency(consistency * _CONSISTENCY)] * (len(odds) > 1)
    if shapes is not None:
        if len(odds) > 1:
            raise ValueError(
                "shapes are placed in a single photo; for frames give prior=Near(shapes)"
            )
        terms.append(_SHAPE_WEIGHT * Near(shapes.moved_onto(likely[0] - 0.2 - 2 * marks[0, 0])))
    # Squared, where the textbook's cost is linear: the mask is the same, and the gap has a bound.
    target = to_tensor(odds.reshape(shape) + 0.5, "odds").to(to_tensor(photo, "photo").device)
    found = solve(
        Identity(shape),
        target,
        sum(terms[1:] + [prior] * (prior is not None), terms[0]),
        **{"tol": _TOLERANCE} | options,
    )
    relaxed = np.where(
        strokes.any(1), strokes[:, 1], _resized(to_numpy(found.x).reshape(odds.shape), sides)
    )
    mask = relaxed > 0.5
    if is_plain:  # Across frames, an object may move by more than its own size.
        mask = np.stack(
            [joined_to(m, s) if s.any() else m for m, s in zip(mask, strokes[:, 1], strict=True)]
        )
    mask, relaxed = (
        torch.from_numpy(a).to(target.device).reshape(np.shape(scribbles)) for a in (mask, relaxed)
    )
    results = {"x": in_kind_of(photo, mask), "relaxed": in_kind_of(photo, relaxed)}
    return Segmentation(**vars(found) | results, moments=MaskMoments.of(mask))


def _checked(photo: Array, scribbles: Array) -> tuple[np.ndarray, np.ndarray]:
    """RGB frames (N, 3, H, W) from 0 to 1, and strokes (N, 2, H, W) of background and object."""
    picture, labels = (
        to_tensor(photo, "photo").detach(),
        to_numpy(to_tensor(scribbles, "scribbles")),
    )
    colours = tuple(picture.shape[labels.ndim :])
    if (
        labels.ndim not in (2, 3)
        or picture.shape[: labels.ndim] != labels.shape
        or colours not in ((), (1,), (3,), (4,))
    ):
        raise ValueError(
            f"photo has shape {tuple(picture.shape)} and scribbles {labels.shape}, but they must be "
            "(H, W) or (frames, H, W) alike, with colours after that in the photo alone"
        )
    require_finite(picture, "photo")
    strokes = np.stack([labels == 1, labels == 2], axis=-3).reshape(-1, 2, *labels.shape[-2:])
    if not strokes.any((0, 2, 3)).all() or strokes.sum() != np.count_nonzero(labels):
        raise ValueError(
            f"scribbles must hold 1 for background and 2 for object, both, and 0 elsewhere; found {np.unique(labels)[:6]}"
        )
    frames = (
        picture.cpu().reshape(-1, *labels.shape[-2:], math.prod(colours))[..., :3].movedim(-1, 1)
    )
    low, high = frames.amin().clamp(max=0), frames.amax()
    low = torch.maximum(
        low, 2 * frames.amin() - high
    )  # A faint pattern on a bright ground is stretched.
    scaled = ((frames - low) / (high - low).clamp(min=1e-30)).float()
    return scaled.expand(-1, 3, -1, -1).numpy(), strokes


def _resized(planes: np.ndarray, sides: tuple[int, ...]) -> np.ndarray:
    stack = torch.as_tensor(planes, dtype=torch.float32)[:, None]
    return F.interpolate(stack, sides, mode="bilinear")[:, 0].numpy()


def _edge_costs(colours: np.ndarray) -> np.ndarray:
    """Near 1 in even regions, and near 0 where the colour changes more than it usually does."""
    blur = 0.004 * math.sqrt(colours[0, ..., 0].size)
    smooth = scipy.ndimage.gaussian_filter(colours, (0, blur, blur, 0))
    changes = sum(
        (np.diff(smooth, axis=a, append=smooth.take([-1], a)) ** 2).sum(-1) for a in (1, 2)
    )
    return _EDGE_FLOOR + 1 / (1 + _EDGE_SHARPNESS * changes / (np.mean(changes) + 1e-12))
