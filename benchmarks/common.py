"""Timing, test data and tables, shared by the benchmarks."""

import argparse
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import skimage.data

from invkit.io.images import read_image


def best_time(call, repeats=5, patience=3.0):
    """The least of several timings, in seconds, after one call to warm up if that is brief."""
    started = time.perf_counter()
    call()
    first = time.perf_counter() - started
    times = [first] if first > 10 * patience else []
    while len(times) < repeats and sum(times) < patience:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def arguments(description, parts=(), needs_data=False):
    """The command line: the data folder if one is needed, then which `parts` to run."""
    parser = argparse.ArgumentParser(description=description)
    if needs_data:
        parser.add_argument("data", type=Path, help="the folder that docs/benchmarks.md describes")
    if parts:
        parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    return parser.parse_args()


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def pictures(folder):
    """The 8-bit pictures of a folder, as float32 from 0 to 1."""
    return [read_image(path).pixels / np.float32(255) for path in sorted(Path(folder).iterdir())]


def shake_kernels(data):
    with np.load(data / "blur" / "levin09.npz") as file:
        return [file[f"k{index}"] for index in range(8)]


def camera(side=512):
    factor = 512 // side
    return skimage.data.camera().reshape(side, factor, side, factor).mean((1, 3), "f4") / 255


def noisy(clean, sigma, seed=0):
    return clean + sigma * np.random.default_rng(seed).standard_normal(clean.shape, np.float32)


def psnr(x, truth):
    return float(-10 * np.log10(np.mean((x - truth) ** 2, dtype=np.float64)))


def best_weight(score, first):
    """The highest `score(weight)`, from a parabola through the best of a grid of half octaves."""
    scores = {step: score(first * 2 ** (step / 2)) for step in (-1, 0, 1)}
    while (top := max(scores, key=scores.get)) in (min(scores), max(scores)):
        step = top + (1 if top > 0 else -1)
        if abs(top) > 1 and scores[top] - scores[2 * top - step] < 0.002:
            return scores[top]
        scores[step] = score(first * 2 ** (step / 2))
    left, middle, right = (scores[top + offset] for offset in (-1, 0, 1))
    return middle + (right - left) ** 2 / (8 * (2 * middle - left - right))


def added_memory(call):
    """By how many bytes `call` raises the resident memory, and the peak itself. Linux only."""

    def resident(kind):
        return 1024 * int(re.search(rf"{kind}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    call()
    return resident("VmHWM") - before, resident("VmHWM")


# Prime sides; the last has ten times the pixels of the one before.
SIZES = {"small": (61, 67), "usual": (487, 509), "large": (1543, 1607)}


class Job(NamedTuple):
    """A row of the sweep: ``run(data)``, functions that time its peers, and one for its command."""

    run: Callable
    data: np.ndarray
    peers: dict[str, Callable[[], float]]
    command: Callable[[], str] | None = None


def scene(size, colour=False):
    """A photo, mirrored out to that size."""
    height, width = SIZES[size] if isinstance(size, str) else size
    photo = skimage.data.coffee()[100:] / np.float32(255)
    photo = np.pad(photo, [(0, height), (0, width), (0, 0)], "symmetric")[:height, :width]
    return np.ascontiguousarray(photo if colour else photo[..., 1])


def timing(make):
    """Decorates a function that sets a peer up and returns its call, so that it times that call."""
    return lambda *arguments: lambda: best_time(make(*arguments), 30, 0.3)


def astra_projector(A):
    """ASTRA's CPU projector for the geometry of a Radon or FanBeam."""
    import astra

    grid, rays = astra.create_vol_geom(*A.in_shape), (1, A.out_shape[1], np.radians(A.angles))
    if distance := getattr(A, "distance", None):
        fan = astra.create_proj_geom("fanflat", *rays, distance, 0)
        return astra.OpTomo(astra.create_projector("line_fanflat", fan, grid))
    return astra.OpTomo(
        astra.create_projector("linear", astra.create_proj_geom("parallel", *rays), grid)
    )


def scico_admm(y, psf, weight):
    """The iterates of periodic TV deblurring for a setting, and the settings worth trying."""
    import jax.numpy as jnp
    from scico import functional, linop, loss
    from scico.optimize.admm import ADMM, CircularConvolveSolver

    y = jnp.asarray(y)
    centre = [taps // 2 for taps in psf.shape]
    blur = linop.CircularConvolve(jnp.asarray(psf, "f4"), y.shape, h_center=centre)
    solvers = {}

    def iterates(setting):
        if setting not in solvers:  # Built and compiled once, outside the timing.
            solvers[setting] = ADMM(
                f=loss.SquaredL2Loss(y=y, A=blur),
                g_list=[weight * functional.L21Norm()],
                C_list=[linop.FiniteDifference(y.shape, circular=True)],
                rho_list=[setting[0] * weight],
                alpha=setting[1],
                x0=y,
                subproblem_solver=CircularConvolveSolver(),
            )
        solver = solvers[setting]
        solver.x, solver.u_list = y, solver.u_init(y)
        solver.z_list, solver.z_list_old = solver.z_init(y)
        while True:
            solver.step()
            yield solver.x

    return iterates, [(rho, alpha) for rho in (30, 100, 60, 15) for alpha in (1.8, 1.0)]
