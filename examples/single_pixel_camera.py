"""A 64 x 64 picture from 333 readings, by four methods. Writes single_pixel.png."""

import skimage.data

import invkit as ik

scene = skimage.data.camera().reshape(64, 8, 64, 8).mean((1, 3), "f4") / 127.5 - 1
network = ik.load("completion-64-333")
A = network.operator

methods = {
    "zero-padded": None,
    "TV": {"prior": ik.TV(), "loss": ik.Exact()},
    "linear": ik.Completion(),
    "network": network,
}
comparison = ik.compare(A, A @ scene, methods, truth=scene)
print(comparison)
comparison.save("single_pixel.png")
