"""Moments, a learned shape and consistency in time, before and after.

Writes segment_with_priors.png.
"""

import numpy as np
from common import ellipse, gallery, iou, noisy

import invkit as ik

SIDE = 96
strokes = np.zeros((SIDE, SIDE), "u1")
strokes[[4, -5], 5:-5], strokes[48, 24:36] = 1, 2
rows, scores = [], {}


def painted(mask, noise=0.05):
    return noisy(np.where(mask[..., None], [0.7, 0.45, 0.3], [0.35, 0.5, 0.4]), noise)


def show(name, photo, before, after, truth):
    scores[name] = iou(before, truth), iou(after, truth)
    rows.append({name: photo, "without": before, "with": after})


one = ellipse(SIDE, 0.5, 0.33, 0.2, 0.18)
twins, known = painted(one | ellipse(SIDE, 0.5, 0.66, 0.2, 0.18)), ik.MaskMoments.of(one)
bounds = ik.Moments(
    area=(0.9 * known.area, 1.1 * known.area), variance=(None, known.variance), about=known.centroid
)
show(
    "moments",
    twins,
    ik.tasks.segment(twins, strokes).x,
    ik.tasks.segment(twins, strokes, moments=bounds).x,
    one,
)

sizes = np.random.default_rng(0).uniform([0.14, 0.26], [0.22, 0.34], (40, 2))
family = ik.ShapeFamily.fit([ellipse(SIDE, 0.5, 0.5, *size) for size in sizes])
whole = ellipse(SIDE, 0.5, 0.45, 0.18, 0.3)
hidden = painted(whole & ~ellipse(SIDE, 0.4, 0.55, 0.4, 0.07, 0.3))
show(
    "shape",
    hidden,
    ik.tasks.segment(hidden, strokes).x,
    ik.tasks.segment(hidden, strokes, shapes=family).x,
    whole,
)

moving = np.stack([ellipse(SIDE, 0.5, 0.33 + 0.015 * t, 0.2, 0.18) for t in range(12)])
seen = moving.copy()
seen[8] ^= ellipse(SIDE, 0.4, 0.62, 0.25, 0.1, 0.5)  # Something flits past in one frame.
frames, first_only = painted(seen, 0.15), np.pad(strokes[None], [(0, 11), (0, 0), (0, 0)])
alone, together = (ik.tasks.segment(frames, first_only, consistency=c).x for c in (0, 1))
show("frame 9 of a video", frames[8], alone[8], together[8], moving[8])

print(scores)
gallery("segment_with_priors.png", *rows)
