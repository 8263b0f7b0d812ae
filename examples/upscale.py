"""A picture at three times its size. Writes upscale.png."""

import numpy as np
import skimage.data
from common import gallery, psnr

import invkit as ik

scene = skimage.data.camera()[90:282, 170:362] / np.float32(255)
shrink = ik.Downsample(scene.shape, 3)
small = shrink @ scene
found = {"bicubic": 9 * (shrink.H @ small), "invkit": ik.tasks.upscale(small, 3).x}
scores = {name: psnr(x, scene) for name, x in found.items()}
print(scores)
gallery("upscale.png", {"small": small} | found | {"truth": scene})
