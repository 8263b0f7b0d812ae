"""The sparse-view problem that the CT benchmarks share."""

import numpy as np
import torch
from torch.nn import functional as F

import invkit as ik

SIDE, VIEWS, NOISE = 256, 30, 0.1
TRAINING_SLICES = 14


def slices(data):
    """Training and test slices, with -1000 to 1000 HU as 0 to 1."""
    hu = np.load(data / "ct" / "chest_slices.npz")["hu"].clip(-1000, 1000)
    small = hu.reshape(-1, SIDE, 512 // SIDE, SIDE, 512 // SIDE).mean((2, 4), "f4") / 2000 + 0.5
    return small[:TRAINING_SLICES], small[TRAINING_SLICES:]


def scanner():
    return ik.Radon((SIDE, SIDE), np.arange(VIEWS) * 180 / VIEWS)


def augment(images, rng):
    """Turn, mirror, stretch and shift each slice, since there are so few."""
    maps = []
    for turn in rng.uniform(0, 2 * np.pi, len(images)):
        rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        stretch = rng.uniform(0.85, 1.2, 2) * [rng.choice([-1, 1]), 1]
        upright = np.eye(2) if rng.random() < 0.5 else rotation
        maps.append(np.column_stack([upright * stretch, rng.uniform(-0.08, 0.08, 2)]))
    grid = F.affine_grid(images.new_tensor(np.stack(maps)), (len(images), 1, SIDE, SIDE), False)
    moved = F.grid_sample(images[:, None], grid, "bicubic", align_corners=False)[:, 0]
    return torch.relu(moved)
