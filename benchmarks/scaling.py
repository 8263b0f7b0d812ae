"""Time and peak memory of large solves, each in a process of its own. Linux only."""

import multiprocessing
import re
import time
from pathlib import Path

import numpy as np
from common import camera, header, noisy, row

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
}


def resident(kind):
    return 1024 * int(re.search(rf"{kind}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure(name):
    problem, size = CASES[name]
    problem(128)[1]()  # Loads the libraries and kernels.
    size_in_bytes, solve = problem(size)
    Path("/proc/self/clear_refs").write_text("5")
    before, started = resident("VmRSS"), time.perf_counter()
    solve()
    seconds, peak = time.perf_counter() - started, resident("VmHWM")
    row(name, f"{seconds:.2f} s", f"{(peak - before) / size_in_bytes:.0f}x", f"{peak / 1e9:.2f} GB")


if __name__ == "__main__":
    header("problem", "time", "added memory over the size of x", "whole process")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        pool.map(measure, CASES, chunksize=1)
