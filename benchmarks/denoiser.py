"""The bundled denoiser by itself and in plug-and-play: quality, and speed against peers."""

import numpy as np
import torch
from common import (
    arguments,
    best_time,
    best_weight,
    camera,
    header,
    noisy,
    pictures,
    psnr,
    row,
    shake_kernels,
)
from torch import nn

import invkit as ik


def quality(data):
    header("set", "sigma 15", "sigma 25", "sigma 50")
    for name in ("set12", "bsd68", "mcmaster"):
        truths = list(enumerate(pictures(data / name)))
        means = (
            np.mean([psnr(ik.tasks.denoise(noisy(x, s, i), noise=s).x, x) for i, x in truths])
            for s in (15 / 255, 25 / 255, 50 / 255)
        )
        row(name, *(f"{mean:.2f}" for mean in means))


def speed(data):
    body = (layer for _ in range(15) for layer in (nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(True)))
    dncnn = nn.Sequential(
        nn.Conv2d(1, 64, 3, padding=1), nn.ReLU(True), *body, nn.Conv2d(64, 1, 3, padding=1)
    )
    dncnn = dncnn.to(memory_format=torch.channels_last).requires_grad_(False)
    header("picture", "invkit", "DnCNN-shaped, float32, channels last", "ratio")
    for side, dtype in [(256, "float32"), (256, "float64"), (512, "float32")]:
        y = noisy(camera(side), 0.1)
        batch, y = torch.from_numpy(y)[None, None], y.astype(dtype)
        ours = best_time(lambda y=y: ik.tasks.denoise(y, noise=0.1))
        theirs = best_time(lambda batch=batch: dncnn(batch))
        row(
            f"{side}², {dtype}",
            f"{1e3 * ours:.0f} ms",
            f"{1e3 * theirs:.0f} ms",
            f"{theirs / ours:.1f}x",
        )


def against_tv(data):
    greys, colours, kernels = (
        pictures(data / "set12"),
        pictures(data / "set3c"),
        shake_kernels(data),
    )

    def blurs(truths):
        # Each picture meets two kernels, and each kernel several pictures.
        for index, x in enumerate(truths * 2):
            kernel = kernels[(index + index // len(truths)) % 8]
            yield ik.Blur(kernel, x.shape, "periodic", -1 if x.ndim == 3 else None), x

    header("problem", "TV at its best weight", "learned", "gain")
    for name, cases, sigma in [
        ("deblurring Set12, 1%", blurs(greys), 0.01),
        ("deblurring Set12, 3%", blurs(greys), 0.03),
        ("deblurring set3c, 1%", blurs(colours), 0.01),
        ("deblurring set3c, 3%", blurs(colours), 0.03),
        ("demosaicking set3c, 1%", [(ik.Mosaic(x.shape[:2]), x) for x in colours], 0.01),
        (
            "Hadamard 10% of Set12, 1%",
            [(ik.Hadamard(x.shape, x.size // 10), x) for x in greys],
            0.01,
        ),
    ]:
        tv, learned = np.mean([_scores(A, x, sigma) for A, x in cases], axis=0)
        row(name, f"{tv:.2f}", f"{learned:.2f}", f"{learned - tv:.2f}")


def _scores(A, truth, sigma):
    y = noisy(A @ truth, sigma)
    tv = best_weight(lambda w: psnr(ik.solve(A, y, ik.TV(w)).x, truth), 2 * sigma**1.5)
    return tv, psnr(ik.solve(A, y, ik.Denoiser()).x, truth)


def against_dpir(data):
    import deepinv

    truth, psf = pictures(data / "set3c")[0], shake_kernels(data)[0]
    A = ik.Blur(psf, truth.shape, "periodic", -1)
    y = noisy(A @ truth, 0.01)
    physics = deepinv.physics.BlurFFT((3, *y.shape[:2]), torch.tensor(psf).float()[None, None])
    network = deepinv.models.DRUNet(pretrained=None).to(memory_format=torch.channels_last)
    dpir, batch = deepinv.optim.DPIR(0.01, network), torch.from_numpy(y).permute(2, 0, 1)[None]
    with torch.no_grad():
        theirs = best_time(lambda: dpir(batch, physics), 1)
    ours = best_time(lambda: ik.solve(A, y, ik.Denoiser()))
    header("problem", "invkit", "DeepInverse's DPIR", "ratio")
    row("deblurring 256², colour", f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}x")


PARTS = {"quality": quality, "speed": speed, "tv": against_tv, "dpir": against_dpir}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS, needs_data=True)
    for part in options.only:
        PARTS[part](options.data)
