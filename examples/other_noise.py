"""One denoiser, trained on Gaussian noise alone, under other losses. Writes two pictures."""

import numpy as np
import skimage.data

import invkit as ik

rng = np.random.default_rng(0)
picture = skimage.data.camera()[60:316, 140:396] / np.float32(255)
is_hit = rng.random(picture.shape) < 0.25
cases = {
    "salt_and_pepper": (
        np.where(is_hit, rng.random(picture.shape) < 0.5, picture),
        picture,
        ik.AbsoluteError(),
    ),
    "photon_counts": (rng.poisson(20 * picture).astype("f4"), 20 * picture, ik.Poisson()),
}
for name, (y, truth, loss) in cases.items():
    methods = {
        "as seen": None,
        "TV": {"prior": ik.TV(), "loss": loss},
        "learned": {"prior": ik.Denoiser(), "loss": loss},
    }
    comparison = ik.compare(ik.Identity(y.shape), y, methods, truth)
    print(f"{name}\n{comparison}")
    comparison.save(f"{name}.png")
