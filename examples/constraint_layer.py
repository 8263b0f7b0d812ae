"""A small network that finds a faint blob, with and without its known area and centroid.

It takes under a minute. Writes constraint_layer.png.
"""

import numpy as np
import torch
from common import ellipse, gallery, iou, plan
from torch import nn

import invkit as ik


def draw(count, rng):
    """Pictures with two faint blobs, the mask of the one that is wanted, and its moments."""
    shapes = rng.uniform([0.25, 0.25, 0.1, 0.1], [0.75, 0.75, 0.22, 0.22], (count, 2, 4))
    wanted, other = np.array([[ellipse(32, *shape) for shape in pair] for pair in shapes]).swapaxes(
        0, 1
    )
    pictures = wanted + 0.6 * other * ~wanted + rng.normal(0, 0.8, wanted.shape)
    known = ik.MaskMoments.of(wanted)
    return (
        torch.tensor(pictures[:, None]).float(),
        torch.tensor(wanted),
        (known.area, tuple(known.centroid.T)),
    )


def trained(layer):
    torch.manual_seed(0)
    hidden = [
        m for d in (2, 4, 2) for m in (nn.Conv2d(16, 16, 3, padding=d, dilation=d), nn.ReLU())
    ]
    network = nn.Sequential(nn.Conv2d(1, 16, 5, padding=2), nn.ReLU(), *hidden, nn.Conv2d(16, 1, 1))

    def predict(pictures, moments):
        return layer(network(pictures)[:, 0].float().sigmoid(), *moments)

    def loss(rng):
        pictures, masks, moments = draw(16, rng)
        return (predict(pictures, moments) - masks.float()).square().mean()

    ik.train(network, loss, lambda: float(loss(np.random.default_rng(1))), plan(400))
    return predict


pictures, masks, moments = draw(200, np.random.default_rng(2))
row = {"picture": pictures[0, 0].numpy() / 3 + 0.3, "truth": masks[0].numpy()}
for name, layer in {
    "without": lambda x, *_: x,
    "with the layer": ik.Projection(ik.Moments),
}.items():
    found = trained(layer)(pictures, moments).detach().numpy()
    miss = np.abs(found.sum((1, 2)) / moments[0] - 1).mean()
    row[f"{name}\nIoU {iou(found > 0.5, masks.numpy()):.2f}, area off by {miss:.0%}"] = found[0]
print(*row, sep="\n")
gallery("constraint_layer.png", row)
