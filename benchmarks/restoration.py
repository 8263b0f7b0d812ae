"""Demosaicking, upscaling, JPEG and untrained Dissipating on the standard test sets."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
from common import arguments, header, noisy, pictures, psnr, row, shake_kernels
from PIL import Image

import invkit as ik

METHODS = {"default": None, "Denoiser()": ik.Denoiser()}


def eight_bit(x):
    return np.rint(255 * x).clip(0, 255).astype("u1")


def score(found, truths, border, luma=False):
    """The mean PSNR of 8-bit results."""

    def seen(x):
        x = eight_bit(x)[border : len(x) - border, border : x.shape[1] - border] / 255
        return x @ np.array([65.481, 128.553, 24.966]) / 255 if luma else x

    scores = [psnr(seen(x), seen(truth)) for x, truth in zip(found, truths, strict=True)]
    return f"{np.mean(scores):.2f}"


def demosaic(data):
    truths = pictures(data / "mcmaster")
    header("McMaster", "noise of 255", "PSNR")
    for sigma in 0, 10:
        raws = [noisy(ik.Mosaic(x.shape[:2]) @ x, sigma / 255) for x in truths]
        row("default", sigma, score([ik.tasks.demosaic(raw).x for raw in raws], truths, 10))


def upscale(data):
    header("Set5", "bicubic", *METHODS)
    for factor in 2, 3, 4:
        truths = [
            x[: len(x) // factor * factor, : x.shape[1] // factor * factor]
            for x in pictures(data / "set5")
        ]
        small = [
            Image.fromarray(eight_bit(x)).resize(
                (x.shape[1] // factor, len(x) // factor), Image.BICUBIC
            )
            for x in truths
        ]
        results = [
            [
                np.asarray(y.resize((factor * y.width, factor * y.height), Image.BICUBIC)) / 255
                for y in small
            ]
        ]
        results += [
            [ik.tasks.upscale(np.asarray(y), factor, prior).x / 255 for y in small]
            for prior in METHODS.values()
        ]
        row(f"x{factor}", *(score(found, truths, factor, luma=True) for found in results))


def dejpeg(data):
    header("JPEG", "quality", "plain", "default")
    with tempfile.TemporaryDirectory() as folder:
        for name in "classic5", "set3c":
            truths = pictures(data / name)
            for quality in 10, 30, 50, 75, 90, 95:
                paths = [Path(folder, f"{index}.jpg") for index in range(len(truths))]
                for x, path in zip(truths, paths, strict=True):
                    Image.fromarray(eight_bit(x)).save(path, quality=quality)
                plain, ours = (
                    [read(path) / 255 for path in paths]
                    for read in (
                        lambda p: np.asarray(Image.open(p)),
                        lambda p: ik.tasks.dejpeg(p).x,
                    )
                )
                row(name, quality, score(plain, truths, 0), score(ours, truths, 0))


def dissipating(data):
    header("Set12 under camera shake", "gradient descent, best stop", "Dissipating()")
    for sigma in 0.01, 0.03:
        scores = []
        for truth, psf in zip(pictures(data / "set12"), shake_kernels(data) * 2, strict=False):
            A, path = ik.Blur(psf, truth.shape), []
            y = noisy(A @ truth, sigma)
            with warnings.catch_warnings(category=ik.ConvergenceWarning, action="ignore"):
                ik.solve(
                    A,
                    y,
                    solver=ik.GradientDescent(),
                    max_steps=60,
                    callback=lambda _, x, path=path, truth=truth: path.append(psnr(x, truth)),
                )
            scores.append([max(path), psnr(ik.solve(A, y, solver=ik.Dissipating()).x, truth)])
        row(f"noise {sigma:.0%}", *(f"{mean:.2f}" for mean in np.mean(scores, axis=0)))


PARTS = {part.__name__: part for part in (demosaic, upscale, dejpeg, dissipating)}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS, needs_data=True)
    for part in options.only:
        PARTS[part](options.data)
