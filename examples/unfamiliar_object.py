"""What networks keep of an object unlike any that they were trained on; two minutes.

Writes unfamiliar_object.png.
"""

import numpy as np
from common import gallery, noisy, phantoms, plan

import invkit as ik

A, noise = ik.Radon((64, 64), np.arange(0, 180, 10)), 0.05
truth, place = phantoms(1, seed=1)[0], np.s_[24:40, 24:40]
pattern = 0.25 * (-1) ** (np.indices((16, 16)) // 4).sum(0)
truth[place] = 0.5 + pattern
y, row = noisy(A @ truth, noise), {"truth": truth}

solvers = {"unconstrained": ik.DirectNet(A), "dissipating": ik.Dissipating(ik.DirectionNet(A, 3))}
for (name, solver), steps in zip(solvers.items(), (2000, 500), strict=True):
    ik.train_solver(solver, A, plan(steps), images=phantoms(400), noise=noise)
    x = ik.solve(A, y, solver=solver, noise=noise).x
    kept = np.sum(x[place] * pattern) / np.sum(pattern**2)
    residual = np.sqrt(np.mean((A @ x - y) ** 2)) / noise
    row[f"{name}\n{kept:.0%} of its contrast, residual {residual:.1f}"] = x
print(*row, sep="\n")
gallery("unfamiliar_object.png", row)
