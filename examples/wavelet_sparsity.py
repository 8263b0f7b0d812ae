"""Fill in half of a picture, with PyLops's wavelet transform in the prior. Writes wavelets.png."""

import numpy as np
import pylops
import skimage.data

import invkit as ik

rng = np.random.default_rng(0)
picture = skimage.data.camera()[100:228, 180:308] / 255
A = ik.Mask(rng.random(picture.shape) < 0.5)
y = A @ (picture + 0.03 * rng.standard_normal(picture.shape))

wavelets = pylops.signalprocessing.DWT2D(picture.shape, wavelet="db4", level=3)
comparison = ik.compare(A, y, {"as seen": None, "wavelets": ik.L1() @ wavelets}, truth=picture)
print(comparison)
comparison.save("wavelets.png")
