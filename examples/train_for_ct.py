"""Every way to train a solver, on one small CT problem; a few minutes. Writes train_for_ct.png.

These phantoms are just what TV expects, and it wins; on patients it does not.
"""

import numpy as np
from common import noisy, phantoms, plan

import invkit as ik

A, noise = ik.Radon((64, 64), np.arange(0, 180, 15)), 0.05
images, tests = phantoms(400), phantoms(8, seed=1)
supervised, data_alone = {"images": images}, {"measurements": noisy(A @ images, noise)}
lessons = {
    "autoencoder": (ik.DirectNet(A), data_alone),
    "unrolled, data alone": (ik.Unrolled(A, 4), data_alone),
    "regulariser": (ik.Unrolled(A, 6, "regulariser", 16), supervised),
    "supervised": (ik.DirectNet(A), supervised),
    "per step": (ik.Unrolled(A, 4, "per-step"), supervised),
    "shared": (ik.Unrolled(A, 4), supervised),
    "dissipating": (ik.Dissipating(ik.DirectionNet(A, 3)), supervised),
}
methods = {"filtered": ik.FilteredBackProjection("hann"), "TV": ik.TV()}
for name, (solver, examples) in lessons.items():
    ik.train_solver(solver, A, plan(300), noise=noise, **examples)
    methods[name] = {"solver": solver, "noise": noise}

trained = ik.compare(A, noisy(A @ tests, noise), methods, truth=tests)
print(trained)
trained.save("train_for_ct.png")
