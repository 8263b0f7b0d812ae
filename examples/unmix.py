"""Three materials in a noisy cube, shown as red, green and blue. Writes unmix.png."""

import numpy as np
from common import ellipse, gallery, noisy, psnr

import invkit as ik

spectra = 0.5 + 0.1 * np.sin(np.outer(np.linspace(0, 1, 60), [3, 7, 12]))
cover = np.dstack([ellipse(96, 0.4, 0.4, 0.3, 0.25), ellipse(96, 0.6, 0.65, 0.2, 0.3)])
cover = np.dstack([cover, ~cover.any(-1)])
truth = cover / cover.sum(-1, keepdims=True)
cube = noisy(truth @ spectra.T, 0.1)

found = {
    "each pixel": ik.tasks.unmix(cube, spectra).x,
    "with TV": ik.tasks.unmix(cube, spectra, ik.TV()).x,
}
scores = {name: psnr(x, truth) for name, x in found.items()}
print(scores)
gallery("unmix.png", {"one band": cube[..., 20]} | found | {"truth": truth})
