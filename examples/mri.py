"""Undersampled MRI from a quarter of k-space. Writes mri.png."""

import numpy as np
import skimage.data

import invkit as ik

phantom = skimage.data.shepp_logan_phantom()[::2, ::2].astype("f4")
radius = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, phantom.shape)))
mask = np.random.default_rng(0).random(phantom.shape) < 0.08 / (radius + 0.01)

A = ik.Fourier(phantom.shape, mask)
comparison = ik.compare(A, A @ phantom, {"zero-filled": None, "TV": ik.TV()}, truth=phantom)
print(comparison)
comparison.save("mri.png")
