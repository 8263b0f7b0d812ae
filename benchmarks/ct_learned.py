"""Sparse-view CT on held-out patients: networks beside gradient descent and TV."""

import warnings
from pathlib import Path

import chest
import numpy as np
import torch
from common import arguments, best_weight, header, noisy, psnr, row
from matplotlib.figure import Figure

import invkit as ik

FOLDER = Path("ct-models")
NETWORKS = {
    "unconstrained": (lambda A: ik.DirectNet(A), 4000, "images"),
    "autoencoder": (lambda A: ik.DirectNet(A), 1000, "measurements"),
    "unrolled, shared": (lambda A: ik.Unrolled(A), 1000, "images"),
    "unrolled, per step": (lambda A: ik.Unrolled(A, form="per-step"), 300, "images"),
    "unrolled, regulariser": (
        lambda A: ik.Unrolled(A, form="regulariser", width=16),
        300,
        "images",
    ),
    "unrolled, on measurements": (lambda A: ik.Unrolled(A), 150, "measurements"),
    "dissipating": (lambda A: ik.Dissipating(ik.DirectionNet(A)), 1000, "images"),
}


def trained(name, A, images):
    """The network, from its checkpoint as far as that has come."""
    build, steps, teacher = NETWORKS[name]
    torch.manual_seed(0)
    solver, checkpoint = build(A), FOLDER / f"{name.replace(', ', '-').replace(' ', '-')}.ckpt"
    plan = ik.TrainingPlan(steps=steps, rate=5e-3, checkpoint=checkpoint, validate_every=200)
    if teacher == "images":
        examples = {"images": images, "augment": chest.augment}
    else:
        varied = chest.augment(torch.tensor(images).repeat(10, 1, 1), np.random.default_rng(0))
        examples = {"measurements": noisy(A @ varied.numpy(), chest.NOISE)}
    ik.train_solver(solver, A, plan, noise=chest.NOISE, batch=1, **examples)
    return solver


def best_stop(A, y, truth):
    """Gradient descent's best iterate."""
    best = [np.zeros_like(truth)]

    def keep(step, x):
        best[0] = max(best[0], x, key=lambda estimate: psnr(estimate, truth))

    with warnings.catch_warnings(category=ik.ConvergenceWarning, action="ignore"):
        ik.solve(A, y, solver=ik.GradientDescent(), max_steps=600, callback=keep)
    return best[0]


def best_tv(A, y, truth):
    found = []

    def score(weight):
        found.append(ik.solve(A, y, ik.TV(weight)).x)
        return psnr(found[-1], truth)

    best_weight(score, 0.4)
    return max(found, key=lambda estimate: psnr(estimate, truth))


def with_stranger(image):
    """A slice with a chequered tile in it, as no patient has, and the tile's place."""
    place, changed = np.s_[116:140, 116:140], image.copy()
    changed[place] = 0.5 + 0.25 * (-1) ** (np.indices((24, 24)) // 4).sum(0)
    return changed, place


def warning(A, image, methods):
    strange, place = with_stranger(image)
    y, pattern = noisy(A @ strange, chest.NOISE), strange[place] - 0.5
    header("Method", "PSNR on the tile", "Contrast kept", "Residual over noise")
    figure = Figure((3 * len(methods) + 3, 6.2), layout="constrained")
    estimates = {"truth": strange} | {name: run(y, strange) for name, run in methods.items()}
    for (name, x), (whole, near) in zip(
        estimates.items(), figure.subplots(2, len(estimates)).T, strict=True
    ):
        for axes, view in ((whole, x), (near, x[100:156, 100:156])):
            axes.imshow(view, cmap="gray", vmin=0, vmax=1)
            axes.set_axis_off()
        whole.set_title(name)
        if x is not strange:
            kept = np.sum(x[place] * pattern) / np.sum(pattern**2)
            residual = np.sqrt(np.mean((A @ x - y) ** 2)) / chest.NOISE
            row(name, f"{psnr(x[place], strange[place]):.2f}", f"{kept:.0%}", f"{residual:.2f}")
    figure.savefig("ct-warning.jpg", dpi=80)


def main():
    training, tests = chest.slices(arguments(__doc__, needs_data=True).data)
    A = chest.scanner()
    FOLDER.mkdir(exist_ok=True)

    def by(**options):
        return lambda y, truth: ik.solve(A, y, noise=chest.NOISE, **options).x

    methods = {
        "filtered back-projection": by(solver=ik.FilteredBackProjection("hann")),
        "gradient descent, best stop": lambda y, truth: best_stop(A, y, truth),
        "TV, best weight": lambda y, truth: best_tv(A, y, truth),
        "TV, automatic": by(prior=ik.TV()),
        "plug-and-play": by(prior=ik.Denoiser()),
        "dissipating, untrained": by(solver=ik.Dissipating()),
    } | {name: by(solver=trained(name, A, training)) for name in NETWORKS}
    data = noisy(A @ tests, chest.NOISE)
    header("Method", "PSNR", "Residual over noise")
    for name, run in methods.items():
        found = np.stack([run(y, truth) for y, truth in zip(data, tests, strict=True)])
        score = np.mean([psnr(*pair) for pair in zip(found, tests, strict=True)])
        row(name, f"{score:.2f}", f"{np.sqrt(np.mean((A @ found - data) ** 2)) / chest.NOISE:.2f}")
    shown = ("TV, best weight", "unconstrained", "unrolled, shared", "dissipating")
    warning(A, tests[0], {name: methods[name] for name in shown})


if __name__ == "__main__":
    main()
