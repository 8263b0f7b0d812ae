"""A noisy Bayer frame, and one that is blurred as well. Writes demosaic.png."""

import numpy as np
import skimage.data
from common import gallery, noisy, psnr

import invkit as ik

scene = skimage.data.astronaut()[60:188, 160:288] / np.float32(255)
sensor = ik.Mosaic(scene.shape[:2])
raw = noisy(sensor @ scene, 0.03)
plain = {"TV": ik.tasks.demosaic(raw, prior=ik.TV()).x, "default": ik.tasks.demosaic(raw).x}
scores = {name: psnr(x, scene) for name, x in plain.items()}

camera = sensor @ ik.Blur(np.eye(7) / 7, scene.shape, channel_axis=-1)
shaken = noisy(camera @ scene, 0.005)
both = {
    "demosaicked": ik.tasks.demosaic(shaken).x,
    "and deblurred": ik.solve(camera, shaken, ik.Denoiser()).x,
}
print(scores)
gallery("demosaic.png", {"mosaic": sensor.H @ raw} | plain, {"shaken": sensor.H @ shaken} | both)
