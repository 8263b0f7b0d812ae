"""Compare priors on a shaken photo. Writes deblur_photo.png."""

import numpy as np
import skimage.data

import invkit as ik

scene = skimage.data.chelsea()[20:276, 100:356] / np.float32(255)
A = ik.Blur(np.eye(11) / 11, scene.shape, channel_axis=-1)
y = A @ scene + 0.01 * np.random.default_rng(0).standard_normal(scene.shape, "f4")

methods = {"Tikhonov": ik.Tikhonov(order=1), "TV": ik.TV(), "learned": ik.Denoiser()}
comparison = ik.compare(A, y, methods, truth=scene)
print(comparison)
comparison.save("deblur_photo.png")
