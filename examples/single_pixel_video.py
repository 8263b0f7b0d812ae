"""Eight frames from 12% of the patterns each, alone and together. Writes single_pixel_video.png."""

import numpy as np
import skimage.data
from common import ellipse, gallery, noisy, psnr

import invkit as ik

still = skimage.data.camera().reshape(64, 8, 64, 8).mean((1, 3), "f4") / 255
video = np.stack(
    [np.where(ellipse(64, 0.2, 0.55 + 0.04 * t, 0.07, 0.07), 0.1, still) for t in range(8)]
)

# Every frame has the coarse patterns, and a different draw of the finer ones.
rng, fineness = np.random.default_rng(0), np.prod(np.indices((64, 64)) + 2, axis=0)
A = ik.PerFrame(ik.Hadamard((64, 64), 500, rng.lognormal(size=(64, 64)) / fineness) for _ in video)
y, in_space = noisy(A @ video, 0.01), ik.TV(0.003, axes=(1, 2))
best_patterns = ik.Hadamard((64, 64), 500, 1 / fineness)
found = {
    "frame by frame": ik.solve(best_patterns, noisy(best_patterns @ video, 0.01), ik.TV()).x,
    "together": ik.solve(A, y, in_space + ik.Consistency()).x,
}
scores = {name: psnr(x, video) for name, x in found.items()}
print(scores)
gallery(
    "single_pixel_video.png",
    {f"{name}, {scores[name]:.1f} dB": x[4] for name, x in found.items()} | {"truth": video[4]},
)
