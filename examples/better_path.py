"""Why not just minimise the energy? Another way down passes nearer the truth.

Writes better_path.png.
"""

import numpy as np
import skimage.data
from common import noisy, psnr
from matplotlib.figure import Figure

import invkit as ik

truth, noise = skimage.data.camera()[90:218, 190:318] / np.float32(255), 0.01
A = ik.Blur(np.eye(9) / 9, truth.shape)
y = noisy(A @ truth, noise)
figure, scores = Figure((11, 3.6), layout="constrained"), {}
chart, *panels = figure.subplots(1, 3, width_ratios=[1.4, 1, 1])
solvers = {"gradient descent": ik.GradientDescent(), "dissipating": ik.Dissipating()}
for (name, solver), axes in zip(solvers.items(), panels, strict=True):
    path = []
    ik.solve(
        A, y, solver=solver, noise=noise, tol=2, callback=lambda _, x, path=path: path.append(x)
    )
    residuals = [np.sqrt(np.mean((A @ x - y) ** 2)) / noise for x in path]
    chart.plot(residuals, [psnr(x, truth) for x in path], ".-", label=name)
    best = max(path, key=lambda x: psnr(x, truth))
    scores[name] = psnr(best, truth)
    axes.imshow(best, cmap="gray", vmin=0, vmax=1)
    axes.set(title=f"{name}, best: {scores[name]:.1f} dB", xticks=[], yticks=[])
chart.set(xlabel="residual over noise", ylabel="PSNR (dB)", xinverted=True)
chart.legend(loc="upper left")
print(scores)
figure.savefig("better_path.png")
