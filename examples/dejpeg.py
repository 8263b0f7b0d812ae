"""A JPEG of quality 10, decoded plainly and by invkit. Writes dejpeg.png."""

import numpy as np
import skimage.data
from common import gallery, psnr
from PIL import Image

import invkit as ik

scene = skimage.data.astronaut()[60:188, 160:288]
Image.fromarray(scene).save("coarse.jpg", quality=10)
found = {
    "plain": np.asarray(Image.open("coarse.jpg")) / 255,
    "invkit": ik.tasks.dejpeg("coarse.jpg").x / 255,
}
scores = {name: psnr(x, scene / 255) for name, x in found.items()}
print(scores)
gallery("dejpeg.png", found | {"truth": scene / 255})
