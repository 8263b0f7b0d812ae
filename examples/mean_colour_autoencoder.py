"""An autoencoder whose first three latent values are the mean colour. Does editing them work?

It takes about a minute. Writes mean_colour_autoencoder.png.
"""

import numpy as np
import skimage.data
import torch
from common import gallery, plan
from torch import nn

import invkit as ik

photos = [skimage.data.coffee(), skimage.data.rocket(), skimage.data.chelsea()]


def tiles(sources, count, rng):
    """Crops of 32 x 32 pixels, at half size and with their channels in any order."""
    found = []
    for index in rng.integers(len(sources), size=count):
        top, left = rng.integers(np.array(sources[index].shape[:2]) - 64)
        found.append(sources[index][top : top + 64 : 2, left : left + 64 : 2, rng.permutation(3)])
    return torch.tensor(np.stack(found) / np.float32(255)).movedim(-1, 1)


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv2d(3, 48, 4, 4), nn.GELU(), nn.Conv2d(48, 8, 4, 2, 1))
        self.decoder = nn.Sequential(
            nn.ConvTranspose2d(11, 48, 4, 2, 1), nn.GELU(), nn.ConvTranspose2d(48, 3, 8, 4, 2)
        )

    def forward(self, x, edit=0.0):
        colour = (x.mean((2, 3)) + edit)[..., None, None].expand(-1, -1, 4, 4)
        return self.decoder(torch.cat([colour, self.encoder(x).float()], dim=1)).float()


def trained(is_encouraged):
    torch.manual_seed(0)
    model = Autoencoder()

    def loss(rng):
        x = tiles(photos, 32, rng)
        value = (model(x) - x).square().mean()
        if is_encouraged:
            edit = torch.tensor(rng.uniform(-0.3, 0.3, (32, 3))).float()
            value = value + (model(x, edit) - x - edit[..., None, None]).square().mean()
        return value

    ik.train(model, loss, lambda: float(loss(np.random.default_rng(1))), plan(1500))
    return model.requires_grad_(False)


rng, rows = np.random.default_rng(2), []
tests, edits = (
    tiles([skimage.data.astronaut()], 200, rng),
    torch.tensor(rng.uniform(-0.25, 0.25, (200, 3))).float(),
)
for name, model in {"merely given": trained(False), "encouraged": trained(True)}.items():
    moved = (model(tests, edits) - model(tests)).mean((2, 3))
    share, miss = (
        (moved * edits).sum() / edits.square().sum(),
        (moved - edits).square().mean().sqrt(),
    )
    print(f"{name}: the mean follows {share:.0%} of an edit, and misses by {miss:.3f}")
    shown = {"input": tests, f"{name}: decoded": model(tests)}
    shown |= {
        f"more {c}": model(tests, 0.25 * e)
        for c, e in zip(("red", "green", "blue"), torch.eye(3), strict=True)
    }
    rows.append({title: x[3].movedim(0, -1).numpy() for title, x in shown.items()})
gallery("mean_colour_autoencoder.png", *rows)
