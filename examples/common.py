"""Made-up pictures, a grid to show them in, and the length of training."""

import sys

import numpy as np
from matplotlib.figure import Figure

import invkit as ik


def plan(steps, rate=5e-3):
    """So many steps, or as many as the command line says."""
    return ik.TrainingPlan(steps=int(sys.argv[1]) if sys.argv[1:] else steps, rate=rate)


def ellipse(side, row, column, height, width, turn=0.0):
    """A mask; all lengths are shares of the side."""
    y, x = np.indices((side, side)) / side - np.reshape([row, column], (2, 1, 1))
    u, v = y * np.cos(turn) + x * np.sin(turn), x * np.cos(turn) - y * np.sin(turn)
    return (u / height) ** 2 + (v / width) ** 2 < 1


def phantoms(count, side=64, seed=0):
    """Bodies with a few round organs."""
    rng, images = np.random.default_rng(seed), np.zeros((count, 2 * side, 2 * side), "f4")
    for image in images:
        image += 0.5 * ellipse(2 * side, 0.5, 0.5, *rng.uniform(0.35, 0.46, 2))
        for _ in range(5):
            place, size = rng.uniform(0.3, 0.7, 2), rng.uniform(0.04, 0.14, 2)
            image[ellipse(2 * side, *place, *size, rng.uniform(0, np.pi))] = rng.uniform(0, 1)
    return images.reshape(count, side, 2, side, 2).mean((2, 4))


def noisy(clean, sigma, seed=0):
    return clean + sigma * np.random.default_rng(seed).standard_normal(clean.shape, "f4")


def psnr(x, truth):
    return -10 * np.log10(np.mean((x - truth) ** 2))


def iou(mask, truth):
    return np.sum(mask & truth) / np.sum(mask | truth)


def gallery(path, *rows):
    """Save rows of {title: picture from 0 to 1}."""
    columns = max(map(len, rows))
    figure = Figure((2.6 * columns, 2.8 * len(rows)), layout="constrained")
    for line, row in zip(figure.subplots(len(rows), columns, squeeze=False), rows, strict=True):
        for axes, (title, picture) in zip(line, row.items(), strict=False):
            axes.imshow(np.clip(picture * 1.0, 0, 1), cmap="gray", vmin=0, vmax=1)
            axes.set_title(title, fontsize=10)
        for axes in line:
            axes.set_axis_off()
    figure.savefig(path)
