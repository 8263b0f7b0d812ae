"""Four jobs on a device, beside plain torch and the least time that their memory traffic allows."""

import argparse

import numpy as np
import scipy.linalg
import torch
from common import best_time, header, noisy, row, scene
from torch.nn import functional as F

import invkit as ik

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cuda")
parser.add_argument("--side", type=int, default=2048, help="a power of two")
options = parser.parse_args()
x = torch.tensor(scene((options.side,) * 2), device=options.device)
blur = ik.Blur(np.eye(15) / 15, x.shape, "periodic")
y = blur @ x + torch.tensor(noisy(np.zeros(x.shape, "f4"), 0.01), device=x.device)
impulse = torch.zeros_like(x)
impulse[0, 0] = 1
transfer, denoiser = torch.fft.rfft2(blur @ impulse), ik.load("denoiser").to(x.device)
target = transfer.conj() * torch.fft.rfft2(y)


def timed(call):
    return best_time(lambda: (call(), x.is_cuda and torch.cuda.synchronize()))


def gradient(u):
    return torch.stack([u.roll(-1, axis) - u for axis in (0, 1)])


def plain_admm(steps, weight=0.002, rho=0.1):
    bend = transfer.abs() ** 2 + rho * torch.fft.rfft2(gradient(impulse)).abs().square().sum(0)
    z, w = gradient(y), torch.zeros(2, *y.shape, device=y.device)
    for _ in range(steps):
        pull = sum(p.roll(1, axis) - p for axis, p in enumerate(z - w))
        v = gradient(torch.fft.irfft2((target + rho * torch.fft.rfft2(pull)) / bend)) + w
        z = v * (1 - weight / rho / v.square().sum(0).sqrt()).clamp(min=0)
        w = v - z


def plain_plug_and_play(steps):
    u = y
    for sigma in np.geomspace(0.2, 0.005, steps):
        tie = 0.24 * (0.01 / sigma) ** 2
        u = torch.fft.irfft2((target + tie * torch.fft.rfft2(u)) / (transfer.abs() ** 2 + tie))
        u = denoiser(u[None, None], sigma)[0, 0]


def plain_radon(angles):
    """Turning the picture and summing its columns, with autograd's adjoint."""
    u = x[None, None].clone().requires_grad_()
    for a in np.radians(angles):
        turn = x.new_tensor([[[np.cos(a), np.sin(a), 0], [-np.sin(a), np.cos(a), 0]]])
        F.grid_sample(u, F.affine_grid(turn, u.shape, False), align_corners=False).sum(
            2
        ).square().sum().backward()


walsh = x.new_tensor(scipy.linalg.hadamard(len(x))) / len(x) ** 0.5
hadamard, radon = ik.Hadamard(x.shape), ik.Radon(x.shape, np.arange(0, 180, 2), len(x))
steps = ik.solve(blur, y, ik.TV(0.002)).steps
# Each with the number of times that it must read or write an array of the picture's size.
JOBS = {
    "TV deblurring": (
        lambda: ik.solve(blur, y, ik.TV(0.002)),
        lambda: plain_admm(steps),
        14 * steps,
    ),
    "Hadamard and back": (
        lambda: hadamard.H @ (hadamard @ x),
        lambda: walsh @ (walsh @ x @ walsh) @ walsh,
        4,
    ),
    "Radon and back": (lambda: radon.H @ (radon @ x), lambda: plain_radon(radon.angles), 2),
    "plug-and-play": (
        lambda: ik.solve(blur, y, ik.Denoiser(), noise=0.01),
        lambda: plain_plug_and_play(16),
        16 * 8,
    ),
}

large = torch.ones(2**26, device=x.device)
spare = large.clone()
one_pass = timed(lambda: spare.copy_(large)) / 2 * x.numel() / large.numel()
header(f"{len(x)}² on {x.device}", "invkit", "plain torch", "bandwidth floor")
for name, (ours, plain, passes) in JOBS.items():
    row(name, *(f"{1e3 * t:.2f} ms" for t in (timed(ours), timed(plain), passes * one_pass)))
