"""How much each pixel looks like the object, judged by the colours and positions of the strokes.

The constants were fitted on 25 photos of the GrabCut set. Lengths are in units of the picture's
side, the root of its area, so that they hold at any resolution.
"""

import math

import numpy as np
import scipy.ndimage
import scipy.sparse
import torch
from scipy.sparse.csgraph import dijkstra
from skimage.color import rgb2lab
from torch.nn import functional as F

_PIXELS = 20_000
_SAMPLES, _NEIGHBOURS = 400, 5
_LIGHTNESS_SHARE, _TEXTURE_SHARE, _PLACE_SHARE = 0.4, 6.0, 30.0
_NOISE_FOR_BLUR = 12.0
_LEAST_SPREAD = 0.08
_BIAS, _BY_LOOKS, _BY_PATH, _BY_DISTANCE, _BY_NEIGHBOURS = 0.9, 1.3, 0.7, -0.35, 1.2


def shrunk(planes: np.ndarray, pixels: int, keeps_any: bool = False) -> np.ndarray:
    """(N, C, H, W) with at most about so many `pixels` a plane: by means, or by maxima."""
    scale = min(1, math.sqrt(pixels / math.prod(planes.shape[2:])))
    height, width = (max(1, round(scale * side)) for side in planes.shape[2:])
    pool = F.adaptive_max_pool2d if keeps_any else F.adaptive_avg_pool2d
    return pool(torch.as_tensor(planes, dtype=torch.float32), (height, width)).numpy()


def perceived(frames: np.ndarray) -> np.ndarray:
    """RGB (N, 3, H, W) from 0 to 1 as Lab (N, H, W, 3), with shading worth less than hue."""
    return rgb2lab(np.moveaxis(frames, 1, -1)) * np.array([_LIGHTNESS_SHARE, 1, 1], "f4")


def log_odds(frames: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    """For RGB frames (N, 3, H, W) and strokes (N, 2, H, W) of background and object.

    The result has a low resolution. A frame without both kinds of stroke learns from the verdict
    on its neighbour.
    """
    colours = perceived(shrunk(frames, _PIXELS))
    marks = shrunk(strokes, _PIXELS, keeps_any=True) > 0
    looks = np.stack([_looks(picture) for picture in colours])
    stroked = [_sample(looks, marks[:, label].reshape(looks.shape[:2])) for label in (0, 1)]
    marked = [n for n, mark in enumerate(marks) if mark[0].any() and mark[1].any()]
    odds = {}
    for n in marked:
        own = [_sample(looks[n], mark.ravel()) for mark in marks[n]]
        first = _BY_LOOKS * _likeness(looks[n], own) + _by_position(colours[n], marks[n])
        odds[n] = first + _BY_NEIGHBOURS * _second_opinion(looks[n], looks[n], first, marks[n])
    unmarked = (n for n in range(len(frames)) if n not in marked)
    for n in sorted(unmarked, key=lambda n: min((abs(n - k) for k in marked), default=0)):
        odds[n] = _BY_LOOKS * _likeness(looks[n], stroked)
        if (near := next((k for k in (n - 1, n + 1) if k in odds), None)) is not None:
            odds[n] += (
                2 * _BY_NEIGHBOURS * _second_opinion(looks[n], looks[near], odds[near], marks[near])
            )
    return np.stack([odds[n] for n in range(len(frames))]).reshape(colours.shape[:3])


def _looks(colours: np.ndarray) -> np.ndarray:
    """Each pixel's colour, and how busy its surroundings are."""
    detail = (colours - scipy.ndimage.gaussian_filter(colours, (0.8, 0.8, 0))) / [
        _LIGHTNESS_SHARE,
        1,
        1,
    ]
    texture = np.sqrt(scipy.ndimage.gaussian_filter((detail**2).sum(-1), 1.5))
    # Noise, unlike texture, is everywhere; where it is strong, a lone pixel's colour says little.
    blur = min(float(np.quantile(texture, 0.05)) / _NOISE_FOR_BLUR, 1.5)
    colours = scipy.ndimage.gaussian_filter(colours, (blur, blur, 0))
    return np.dstack([colours, _TEXTURE_SHARE * np.log(texture + 0.5)]).reshape(-1, 4).astype("f4")


def _sample(looks: np.ndarray, chosen: np.ndarray, count: int = _SAMPLES) -> np.ndarray:
    return np.random.default_rng(0).choice(looks[chosen], count, replace=chosen.sum() < count)


def _likeness(looks: np.ndarray, samples: list[np.ndarray]) -> np.ndarray:
    """The logarithm of how much nearer the nearest samples of the object are than the others."""
    back, front = (_nearness(torch.from_numpy(looks), torch.from_numpy(own)) + 1 for own in samples)
    return (back / front).log().numpy()


def _nearness(looks: torch.Tensor, samples: torch.Tensor) -> torch.Tensor:
    """The mean, over a few groups of the samples, of the distance from the nearest in each."""
    own = samples.square().sum(1, keepdim=True)
    # In chunks that stay in the cache, and with the roots taken last.
    least = [
        torch.addmm(own, samples, part.T, alpha=-2).unflatten(0, (_NEIGHBOURS, -1)).amin(1)
        for part in looks.split(1024)
    ]
    return (torch.cat(least, dim=1) + looks.square().sum(1)).clamp(min=0).sqrt().mean(0)


def _by_position(colours: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Object strokes speak for what can be reached without crossing edges, and is not far away."""
    height, width = marks.shape[1:]
    smooth = scipy.ndimage.gaussian_filter(colours, (1.5, 1.5, 0)).reshape(-1, 3)
    index = np.arange(height * width).reshape(height, width)
    pairs = [(index[:, :-1], index[:, 1:]), (index[:-1], index[1:])]
    pairs += [(index[:-1, :-1], index[1:, 1:]), (index[:-1, 1:], index[1:, :-1])]
    here, there = (np.concatenate([pair[end].ravel() for pair in pairs]) for end in (0, 1))
    lengths = np.repeat(np.sqrt([1, 1, 2, 2]), [pair[0].size for pair in pairs])
    changes = np.linalg.norm(smooth[here] - smooth[there], axis=1)
    costs = (changes / (changes.mean() + 1e-6)) ** 2 / lengths + 0.02 * lengths
    graph = scipy.sparse.csr_array((costs, (here, there)), (index.size,) * 2)
    back, front = (
        dijkstra(graph, False, np.flatnonzero(mark), min_only=True) + 1 for mark in marks
    )
    spread = math.sqrt(max(np.argwhere(marks[1]).var(0).sum(), _LEAST_SPREAD**2 * index.size))
    distance = scipy.ndimage.distance_transform_edt(~marks[1]).ravel() / spread
    return _BIAS + _BY_PATH * np.log(back / front) + _BY_DISTANCE * distance


def _second_opinion(
    looks: np.ndarray, known: np.ndarray, odds: np.ndarray, marks: np.ndarray
) -> np.ndarray:
    """The likeness, in looks and place, to the pixels of `known` that the `odds` are sure of."""
    smooth = scipy.ndimage.gaussian_filter(odds.reshape(marks.shape[1:]), 1.5)
    is_object = joined_to(smooth > 0, marks[1]) if marks[1].any() else smooth > 0
    sure = [(smooth < -1) & ~is_object | marks[0], (smooth > 1) & is_object | marks[1]]
    if not all(pixels.any() for pixels in sure):
        return 0 * odds
    places = (
        np.argwhere(np.ones_like(is_object)).astype("f4") * _PLACE_SHARE / math.sqrt(len(looks))
    )
    samples = [_sample(np.hstack([known, places]), pixels.ravel(), 2 * _SAMPLES) for pixels in sure]
    return _likeness(np.hstack([looks, places]), samples)


def joined_to(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The `seeds`, and the parts of `mask` that touch them."""
    parts, count = scipy.ndimage.label(mask | seeds, np.ones([3] * mask.ndim))
    return (np.bincount(parts[seeds], minlength=count + 1) > 0)[parts]
