"""A slice from 24 views. Writes ct_sparse_views.png."""

import numpy as np
import skimage.data
from common import noisy

import invkit as ik

phantom = skimage.data.shepp_logan_phantom().reshape(100, 4, 100, 4).mean((1, 3), "f4")
A = ik.Radon(phantom.shape, np.arange(0, 180, 7.5))
methods = {"filtered": ik.FilteredBackProjection(), "TV": ik.TV(), "learned": ik.Denoiser()}
comparison = ik.compare(A, noisy(A @ phantom, 0.1), methods, truth=phantom)
print(comparison)
comparison.save("ct_sparse_views.png")
