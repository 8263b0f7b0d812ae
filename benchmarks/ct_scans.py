"""The projectors and sparse-view TV beside ASTRA, and the two real scans."""

import time

import chest
import numpy as np
import scipy.io
import sweep_solvers
from common import arguments, astra_projector, best_time, header, noisy, row
from matplotlib.figure import Figure
from skimage.filters import threshold_otsu

import invkit as ik
from invkit.io.images import read_image
from invkit.io.scans import read_scan

METHODS = {
    "filtered": {"solver": ik.FilteredBackProjection()},
    "TV": {"prior": ik.TV() + ik.NonNegative()},
    "default": {},
}
shown = {}


def speed(data):
    rows, columns = np.indices((2048, 2048)) / 4 - 255.875
    disc = (np.hypot(rows + 40, columns - 30) < 180).reshape(512, 4, 512, 4).mean((1, 3), "f4")
    header("512², 360 views", "invkit", "its error", "ASTRA", "its error", "ratio")
    for A in ik.Radon(disc.shape, np.arange(360) / 2), ik.FanBeam(disc.shape, np.arange(360), 1000):
        tilt = np.arctan(A.offsets / getattr(A, "distance", np.inf))
        t = np.radians(A.angles)[:, None] - tilt
        s = A.offsets * np.cos(tilt) - 30 * np.cos(t) - 40 * np.sin(t)
        exact, theirs = 2 * np.sqrt((180**2 - s**2).clip(0)), astra_projector(A)
        times = (
            best_time(lambda A=A: A.H @ (A @ disc)),
            best_time(lambda p=theirs: p.BP(p.FP(disc)), 2),
        )
        errors = (
            np.linalg.norm(y - exact) / np.linalg.norm(exact) for y in (A @ disc, theirs.FP(disc))
        )
        cells = [
            cell
            for t, e in zip(times, errors, strict=True)
            for cell in (f"{1e3 * t:.0f} ms", f"{e:.2e}")
        ]
        row(type(A).__name__, *cells, f"{times[1] / times[0]:.0f}x")


def sparse_tv(data):
    y = noisy(chest.scanner() @ chest.slices(data)[1][0], 0.5)
    A, projector = chest.scanner(), astra_projector(chest.scanner())
    model = sweep_solvers.flat(projector.FP, projector.BP, A.in_shape, y)
    start = ik.solve(A, y, solver=ik.FilteredBackProjection("hann")).x
    peer = sweep_solvers.primal_dual(
        "chest", model, A.norm(), y, start, 3.0, [0.003, 0.001, 0.0003, 0.01]
    )
    theirs = sweep_solvers.job(A, y, ik.TV(3.0), peer=peer).peers["peer"]()
    ours = best_time(lambda: ik.solve(chest.scanner(), y, ik.TV(3.0)))
    header("TV, 256², 30 views", "invkit, with set-up", "PyProximal on ASTRA", "ratio")
    row("", f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.0f}x")


def tooth(data):
    scan = read_scan(data / "ct" / "tooth.h5")
    views, angles, few = scan.sinograms[0], scan.angles, np.arange(0, 180, 6)
    rest, axis = np.setdiff1d(np.arange(len(angles)), few), ik.tasks.find_axis(views, angles)
    others = ik.Radon((640, 640), angles[rest], 640, axis)
    header("tooth", "axis", "method", "seconds", "misfit on the other 151 views")
    for kept in slice(None), few:
        for name, options in METHODS.items():
            started = time.perf_counter()
            x = ik.tasks.ct(views[kept], angles[kept], **options).x
            seconds, count = time.perf_counter() - started, len(angles[kept])
            misfit = np.linalg.norm(others @ x - views[rest]) / np.linalg.norm(views[rest])
            found = ik.tasks.find_axis(views[kept], angles[kept])
            row(f"{count} views", f"{found:.2f}", name, f"{seconds:.1f}", f"{misfit:.1%}")
            shown[f"{count} views, {name}"] = x[120:520, 120:520] / 0.01


def limited_angle(data):
    scan = scipy.io.loadmat(data / "ct" / "htc2022_ta_sparse_example.mat", simplify_cells=True)[
        "CtDataLimited"
    ]
    truth = (
        np.atleast_3d(read_image(data / "ct" / "htc2022_ta_full_recon_fbp_seg.png").pixels)[..., 0]
        > 127
    )
    geometry = {"shape": truth.shape, "distance": 410.66 / 0.14832}
    header("60° of a fan", "Matthews correlation with the mask", "IoU")
    for name, options in METHODS.items():
        x = ik.tasks.ct(
            scan["sinogram"].astype("f4"), scan["parameters"]["angles"], **geometry, **options
        ).x
        mask = x > threshold_otsu(x.clip(0))
        row(
            name,
            f"{np.corrcoef(mask.ravel(), truth.ravel())[0, 1]:.3f}",
            f"{(mask & truth).sum() / (mask | truth).sum():.3f}",
        )
        shown[f"60°, {name}"] = x / 0.007


PARTS = {part.__name__: part for part in (speed, sparse_tv, tooth, limited_angle)}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS, needs_data=True)
    for part in options.only:
        PARTS[part](options.data)
    if shown:
        figure = Figure((9, len(shown) + 0.4), layout="constrained")
        for axes, (title, x) in zip(
            figure.subplots(len(shown) // 3, 3).flat, shown.items(), strict=True
        ):
            axes.imshow(x, cmap="gray", vmin=-0.05, vmax=1)
            axes.set(title=title, xticks=[], yticks=[])
        figure.savefig("ct-scans.jpg", dpi=85)
