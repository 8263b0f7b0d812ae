"""Why not just minimise the energy? It may have many minimisers.

Writes choosing_a_minimiser.png.
"""

import numpy as np
import skimage.data
from common import gallery, psnr

import invkit as ik

truth = skimage.data.camera()[90:218, 190:318] / np.float32(255)
A = ik.Mask(np.random.default_rng(0).random(truth.shape) < 0.3)
solvers = {"gradient descent": ik.GradientDescent(), "dissipating": ik.Dissipating()}
row, scores = {"truth": truth}, {}
for name, solver in solvers.items():
    x = ik.solve(A, A @ truth, solver=solver, noise=0).x
    scores[name], energy = psnr(x, truth), np.sum((A @ (x - truth)) ** 2) / 2
    row[f"{name}\n{scores[name]:.1f} dB, energy {energy:.0e}"] = x
print(scores)
gallery("choosing_a_minimiser.png", row)
