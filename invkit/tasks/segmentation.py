"""An object's mask from a few strokes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.ndimage
import torch
from torch.nn import functional as F

from invkit.arrays import Array, Shape, in_kind_of, to_numpy, to_tensor
from invkit.checks import require_finite, require_non_negative
from invkit.functions import TV, Box, Consistency, MaskMoments, Moments, Near, Prior, ShapeFamily
from invkit.operators import Identity
from invkit.solvers import Solution, solve
from invkit.tasks.stroke_evidence import joined_to, log_odds, perceived, shrunk

_MOST_PIXELS = 2**16
# The price of a boundary as long as the picture's side, in odds summed over the picture's area.
_LENGTH_COST = 0.06
_EDGE_FLOOR, _EDGE_SHARPNESS = 0.02, 4.0
_SHAPE_WEIGHT, _MOST_DOUBT = 60.0, 1.0
_CONSISTENCY, _MOST_FRAME_ODDS = 1.8, 2.5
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
    """Minimise the evidence against a mask plus its boundary's length, which is cheap at edges.

    Parameters
    ----------
    photo
        (H, W) or (H, W, 3) in any units, or a stack of frames.
    scribbles
        (H, W), or (frames, H, W) for a stack: 0 unmarked, 1 background, 2 object. Marked pixels
        keep their label. Without `prior`, `moments` or `shapes`, parts that touch no stroke are
        dropped.
    prior
        Anything more that is known of the mask, with its weight.
    moments
        Bounds that `relaxed` meets. Unless `about` is given, a variance is about the likely
        object's centroid, as far as its bounds allow.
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
    if not (isinstance(moments, Moments | None) and isinstance(shapes, ShapeFamily | None)):
        raise ValueError("moments must be a Moments(...), and shapes a ShapeFamily.fit(masks)")
    require_non_negative([smoothness, consistency], "each of smoothness and consistency")
    sides, is_plain = frames.shape[2:], prior is None and moments is None and shapes is None
    # What else is known is in the photo's own pixels; without it, a coarser grid does as well.
    pixels = _MOST_PIXELS if is_plain else math.prod(sides)
    colours, marks = perceived(shrunk(frames, pixels)), shrunk(strokes, pixels, keeps_any=True) > 0
    odds = _resized(log_odds(frames, strokes), colours.shape[1:3])
    shape = odds.shape[-np.ndim(scribbles) :]

    length_cost = smoothness * _LENGTH_COST * math.sqrt(odds[0].size)
    edges = TV(length_cost, axes=(-2, -1), pixel_weights=_edge_costs(colours).reshape(shape))
    known = _allowed(marks, odds, moments, shape) + edges
    if len(odds) > 1:
        # No lone frame is so sure of a pixel that it outvotes both of its neighbours.
        odds = odds.clip(-_MOST_FRAME_ODDS, _MOST_FRAME_ODDS)
        known += Consistency(consistency * _CONSISTENCY)
    if shapes is not None:
        if len(odds) > 1:
            raise ValueError("shapes are placed in one photo; for frames give prior=Near(shapes)")
        # Whatever hides the object looks like background, so looks may say little against it.
        odds = odds.clip(-_MOST_DOUBT)
        known += _SHAPE_WEIGHT * Near(shapes.moved_onto(odds[0] - 10 * marks[0, 0]))
    # Squared, where the textbook's cost is linear: the mask is the same, and the gap has a bound.
    target = torch.from_numpy(odds.reshape(shape) + 0.5).to(getattr(photo, "device", "cpu"))
    options.setdefault("tol", _TOLERANCE)
    found = solve(Identity(shape), target, known if prior is None else known + prior, **options)

    relaxed = _resized(to_numpy(found.x).reshape(odds.shape), sides)
    relaxed = np.where(strokes.any(1), strokes[:, 1], relaxed)
    masks = relaxed > 0.5
    for mask, seeds in zip(masks, strokes[:, 1], strict=True):
        if is_plain and seeds.any():
            mask[:] = joined_to(mask, seeds)
    results = {
        name: in_kind_of(photo, torch.from_numpy(a).to(target.device).reshape(np.shape(scribbles)))
        for name, a in {"x": masks, "relaxed": relaxed}.items()
    }
    return Segmentation(**vars(found) | results, moments=MaskMoments.of(results["x"]))


def _allowed(marks: np.ndarray, odds: np.ndarray, moments: Moments | None, shape: Shape) -> Prior:
    """Values from 0 to 1, pinned under the strokes, and within any `moments`."""
    background, foreground = marks[:, 0].reshape(shape), marks[:, 1].reshape(shape)
    pinned = Box(foreground & ~background, foreground | ~background)
    if moments is None:
        return pinned
    likely = MaskMoments.of(joined_to(odds > 0, marks[:, 1]) + 1e-9)
    return moments.within(pinned, likely.centroid)


def _checked(photo: Array, scribbles: Array) -> tuple[np.ndarray, np.ndarray]:
    """RGB frames (N, 3, H, W) from 0 to 1, and strokes (N, 2, H, W) of background and object."""
    picture = to_tensor(photo, "photo").detach().cpu()
    labels = to_numpy(to_tensor(scribbles, "scribbles"))
    sides, colours = picture.shape[: labels.ndim], picture.shape[labels.ndim :]
    if labels.ndim not in (2, 3) or sides != labels.shape or colours not in ((), (1,), (3,), (4,)):
        raise ValueError(
            f"photo has shape {tuple(picture.shape)} and scribbles {labels.shape}, but both must "
            "be (H, W) or (frames, H, W), with colours after that in the photo alone"
        )
    require_finite(picture, "photo")
    picture = picture.abs() if picture.is_complex() else picture
    strokes = np.stack([labels == 1, labels == 2], axis=-3).reshape(-1, 2, *sides[-2:])
    if not strokes.any((0, 2, 3)).all() or strokes.sum() != np.count_nonzero(labels):
        raise ValueError(
            "scribbles must hold both 1 for background and 2 for object, and 0 elsewhere; found "
            f"{np.unique(labels)[:6]}"
        )
    frames = picture.reshape(-1, *sides[-2:], math.prod(colours))[..., :3].movedim(-1, 1)
    low, high = frames.aminmax()
    # Zero is black, unless that would leave a faint pattern on a bright ground.
    black = torch.maximum(low.clamp(max=0), 2 * low - high)
    scaled = ((frames - black) / (high - black).clamp(min=1e-30)).float()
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
