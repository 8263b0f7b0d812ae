"""Time and peak memory of large solves, each in a process of its own. Linux only."""

import multiprocessing
import time

import numpy as np
from common import added_memory, arguments, camera, header, noisy, row, scene

import invkit as ik


def speeds(size):
    A = ik.CumulativeSum(np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, size + 1)))
    y = noisy(A @ np.sin(np.arange(size) / 100), 3)
    return y.nbytes, lambda: ik.solve(A, y, ik.Tikhonov(1e3, order=2))


def tv(make, weight):
    def problem(side):
        x = np.tile(camera(min(side, 512)), (-(-side // 512),) * 2)
        A = make(x.shape)
        y = noisy(A @ x, 0.02)
        return x.nbytes, lambda: ik.solve(make(x.shape), y, ik.TV(weight))

    return problem


def photo(side):
    x = np.random.default_rng(0).random((side, side * 3 // 2, 3), np.float32)
    return x.nbytes, lambda: ik.tasks.denoise(x)


def shaken(prior):
    def problem(side):
        x, psf = scene((side, side * 3 // 2), colour=True), np.eye(15) / 15
        y = noisy(ik.Blur(psf, x.shape, channel_axis=-1) @ x, 0.01)
        return x.nbytes, lambda: ik.tasks.deblur(y, psf, prior)

    return problem


def completion(side):
    A = ik.Hadamard((side, side), side**2 // 10)
    y = A @ camera(side)
    return 4 * side**2, lambda: ik.solve(A, y, solver=ik.Completion()).std


BOX = np.ones((15, 15)) / 225
CASES = {
    "Tikhonov speeds, 250,000": (speeds, 250_000),
    "Tikhonov speeds, 1,000,000": (speeds, 1_000_000),
    "TV denoising, 3072²": (tv(ik.Identity, 0.01), 3072),
    "TV deblurring, periodic, 3072²": (tv(lambda s: ik.Blur(BOX, s, "periodic"), 0.003), 3072),
    "TV deblurring, valid, 3072²": (tv(lambda s: ik.Blur(BOX, s, "valid"), 0.003), 3072),
    "Completion with its deviation, 512², 10%": (completion, 512),
    "Denoiser, 24 megapixels in colour": (photo, 4000),
    "deblur, 24 megapixels in colour": (shaken(None), 4000),
    "deblur with TV, 24 megapixels in colour": (shaken(ik.TV()), 4000),
}


def measure(name):
    problem, size = CASES[name]
    problem(128)[1]()  # Loads the libraries and kernels.
    size_in_bytes, solve = problem(size)
    started = time.perf_counter()
    added, peak = added_memory(solve)
    seconds = time.perf_counter() - started
    row(name, f"{seconds:.2f} s", f"{added / size_in_bytes:.0f}x", f"{peak / 1e9:.2f} GB")


if __name__ == "__main__":
    chosen = arguments(__doc__, CASES).only
    header("problem", "time", "added memory over the size of x", "whole process")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        pool.map(measure, chosen, chunksize=1)
