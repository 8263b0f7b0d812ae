"""How far the automatic TV weight falls short of the best one, and what choosing it costs."""

import numpy as np
from common import (
    arguments,
    best_time,
    best_weight,
    header,
    noisy,
    pictures,
    psnr,
    row,
    shake_kernels,
)

import invkit as ik

LEVELS = (0.002, 0.01, 0.03, 0.1)


def problems(data):
    greys, kernels = pictures(data / "set12")[:7:2], shake_kernels(data)
    colours = [picture[:256, :256] for picture in pictures(data / "mcmaster")[:4]]
    line = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.6**2))
    shape, gaussian = (256, 256), np.outer(line, line) / line.sum() ** 2
    yield "denoising", [(ik.Identity(shape), x) for x in greys]
    yield (
        "camera shake",
        [(ik.Blur(k, shape, "periodic"), x) for k, x in zip(kernels, greys, strict=False)],
    )
    yield "Gaussian blur", [(ik.Blur(gaussian, shape), x) for x in greys]
    yield "demosaicking", [(ik.Mosaic(shape), x) for x in colours]
    yield "Hadamard, 10%", [(ik.Hadamard(shape, 6553), x) for x in greys]


def measure(A, truth, sigma):
    """The shortfall with the noise estimated and with it given, and the cost in solves."""
    y = noisy(A @ truth, sigma)
    blind, told = ik.solve(A, y, ik.TV()), ik.solve(A, y, ik.TV(), noise=sigma)
    best = best_weight(lambda weight: psnr(ik.solve(A, y, ik.TV(weight)).x, truth), told.weight)
    seconds = [best_time(lambda w=w: ik.solve(A, y, ik.TV(w)), 1) for w in (None, blind.weight)]
    return *(max(0, best - psnr(found.x, truth)) for found in (blind, told)), seconds[0] / seconds[
        1
    ]


def report(name, results):
    results = np.reshape(results, (-1, 3))
    pairs = [f"{column.mean():.2f} / {column.max():.2f}" for column in results.T[:2]]
    row(name, *pairs, f"{np.median(results[:, 2]):.1f} / {results[:, 2].max():.1f}")


if __name__ == "__main__":
    data = arguments(__doc__, needs_data=True).data
    header("problem", "noise estimated: mean / worst dB", "noise given", "cost: median / worst")
    everything = []
    for name, cases in problems(data):
        results = [[measure(A, truth, sigma) for A, truth in cases] for sigma in LEVELS]
        everything += results
        if name == "denoising":
            report("denoising, 0.2%", results[0])
            report("denoising, 1% to 10%", results[1:])
        else:
            report(name, results)
    report("all", everything)
