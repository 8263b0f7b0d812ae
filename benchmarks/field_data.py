"""GPS tracks with measured speed, the Jasper Ridge cube, and photos with scribbles."""

import time

import numpy as np
import scipy.interpolate
import scipy.io
import scipy.optimize
from common import arguments, best_time, header, noisy, row
from sweep_tasks import grab_cut

import invkit as ik
from invkit.io.cubes import read_cube
from invkit.io.images import read_image
from invkit.io.strokes import read_scribbles
from invkit.tasks.track_geometry import Route


def rmse(x, truth):
    return f"{np.sqrt(np.mean((x - truth) ** 2)):.3f}"


def speed(data):
    header("track", "central differences", "default", "TV", "95% band holds")
    for path in sorted((data / "gps").glob("*.csv")):
        table = np.genfromtxt(path, delimiter=",", names=True)
        fixes, truth = [table[name] for name in ("time", "lat", "lon")], table["true_speed_mps"]
        found = ik.tasks.speed(*fixes)
        speeds = Route.of(*fixes).plain_speeds(), found.x, ik.tasks.speed(*fixes, ik.TV()).x
        row(
            path.stem,
            *(rmse(x, truth) for x in speeds),
            f"{np.mean(np.abs(found.x - truth) < 1.96 * found.std):.0%}",
        )
        if len(truth) > 10_000:
            long = np.array(fixes)[:, :10_000]
    route = Route.of(*long)
    spline = [
        best_time(lambda v=v: scipy.interpolate.make_smoothing_spline(route.steps.cumsum(), v), 1)
        for v in (route.places.real, route.places.imag)
    ]
    ours = best_time(lambda: ik.tasks.speed(*long), 10)
    header("fixes", "invkit", "SciPy's spline, each coordinate", "ratio to both")
    row(
        "10,000",
        f"{ours:.3f} s",
        f"{spline[0]:.2f} s, {spline[1]:.2f} s",
        f"{sum(spline) / ours:.0f}x",
    )
    for count in 100_000, 1_000_000:
        times = np.arange(count)
        lat, lon = (
            noisy(np.cumsum([8 + 6 * np.sin(times / 31), 0 * times], axis=1), 3)[::-1] / 111e3
        )
        row(
            f"{count:,}",
            f"{best_time(lambda f=(times, lat, lon): ik.tasks.speed(*f), 1):.2f} s",
            "",
            "",
        )


def unmix(data):
    cube = read_cube(data / "hyperspectral" / "jasperRidge2_R198.mat")
    known = scipy.io.loadmat(data / "hyperspectral" / "Jasper_GT.mat")
    spectra, truth = known["M"], known["A"].T.reshape(100, 100, 4, order="F")
    header("Jasper Ridge", "abundance RMSE", "with free brightness", "spectral angle")
    for name, given in {"given": spectra, "extracted": ik.tasks.find_endmembers(cube, 4)}.items():
        units = [m / np.linalg.norm(m, axis=0) for m in (spectra, given)]
        angles = np.degrees(np.arccos((units[0].T @ units[1]).clip(max=1)))
        pairs = scipy.optimize.linear_sum_assignment(angles)
        found = (ik.tasks.unmix(cube, given[:, pairs[1]], brightness=b).x for b in (False, True))
        row(name, *(rmse(x, truth) for x in found), f"{angles[pairs].mean():.1f}°")
    large = noisy(np.pad(cube, [(0, 412), (0, 412), (0, 0)], "symmetric"), 0.005)
    stiff = np.vstack([spectra, np.full(4, 1e4)])
    pixels = np.pad(large.reshape(-1, 198), [(0, 0), (0, 1)], constant_values=1e4).astype(float)
    started = time.perf_counter()
    exact = [scipy.optimize.nnls(stiff, pixel)[0] for pixel in pixels]
    theirs, ours = time.perf_counter() - started, best_time(lambda: ik.tasks.unmix(large, spectra))
    miss = np.abs(ik.tasks.unmix(large, spectra).x.reshape(-1, 4) - exact).max()
    header("512² of 198 bands", "invkit", "nnls loop", "ratio", "largest difference")
    row("4 endmembers", f"{ours:.3f} s", f"{theirs:.2f} s", f"{theirs / ours:.0f}x", f"{miss:.0e}")


def segment(data):
    def ours(photo, strokes):
        started = time.perf_counter()
        return ik.tasks.segment(photo, strokes).x, time.perf_counter() - started

    ours(np.eye(9), np.eye(9) + 1)
    results = {"invkit": [], "GrabCut": []}
    for path in sorted((data / "scribbles").glob("*-scribbles.png")):
        stem = path.name.removesuffix("-scribbles.png")
        photo = read_image(next(path.parent.glob(f"{stem}.*")))
        truth = np.atleast_3d(read_image(path.with_name(f"{stem}-truth.png")).pixels)[..., 0]
        strokes = read_scribbles(path, photo, "255,255,207")
        for name, method in zip(results, (ours, grab_cut), strict=True):
            mask, seconds = method(np.array(photo.pixels), strokes)
            mask, wanted = mask & (truth != 128), truth > 128
            results[name].append([(mask & wanted).sum() / (mask | wanted).sum(), seconds])
    header("scribbles", "mean IoU", "seconds a photo")
    for name, values in results.items():
        row(name, *(f"{mean:.3f}" for mean in np.mean(values, axis=0)))


PARTS = {part.__name__: part for part in (speed, unmix, segment)}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS, needs_data=True)
    for part in options.only:
        PARTS[part](options.data)
