"""The sweep's tasks. A learned peer is timed with untrained weights, which cost the same."""

import math
import time

import numpy as np
import scipy.interpolate
import scipy.optimize
import torch
from common import SIZES, Job, noisy, scene, timing
from PIL import Image

import invkit as ik

PSF = np.eye(11, dtype="f4") / 11
_MOST_PEER_PIXELS = 2**16


def command(words, **arrays):
    """Saves `arrays` as .npy files, and returns the command's `words`."""

    def prepare():
        for name, values in arrays.items():
            np.save(f"{name}.npy", values)
        return words

    return prepare


def in_proportion(timed, share):
    """For a peer that is timed on a `share` of the input, and whose cost is linear."""
    return lambda: timed() / share


def network(sides, depth=None, passes=1):
    """DeepInverse's DnCNN of that `depth`, or else so many `passes` of DPIR's DRUNet."""
    part = [min(side, math.isqrt(_MOST_PEER_PIXELS)) // 8 * 8 for side in sides]

    @timing
    def once():
        from deepinv.models import DnCNN, DRUNet

        model = DnCNN(depth=depth, pretrained=None) if depth else DRUNet(pretrained=None)
        model = model.eval().requires_grad_(False).to(memory_format=torch.channels_last)
        x = torch.rand(1, 3, *part).to(memory_format=torch.channels_last)
        return lambda: model(x, 0.1)

    return in_proportion(once(), math.prod(part) / math.prod(sides) / passes)


def denoise(size):
    y = noisy(scene(size, True), 0.05)
    return Job(
        ik.tasks.denoise,
        y,
        {"DnCNN": network(SIZES[size], 17)},
        command("denoise y.npy -o x.npy", y=y),
    )


def deblur(size):
    y = noisy(ik.Blur(PSF, (*SIZES[size], 3), channel_axis=-1) @ scene(size, True), 0.01)
    words = command("deblur y.npy --psf psf.npy -o x.npy", y=y, psf=PSF)
    return Job(
        lambda y: ik.tasks.deblur(y, PSF), y, {"DPIR": network(SIZES[size], passes=8)}, words
    )


def demosaic(size):
    y = noisy(ik.Mosaic(SIZES[size]) @ scene(size, True), 0.02)
    return Job(
        ik.tasks.demosaic,
        y,
        {"DPIR": network(SIZES[size], passes=8)},
        command("demosaic y.npy -o x.npy", y=y),
    )


def upscale(size):
    y = scene([side // 2 for side in SIZES[size]], True)
    return Job(
        ik.tasks.upscale,
        y,
        {"DnCNN-3": network(SIZES[size], 20)},
        command("upscale y.npy -o x.npy", y=y),
    )


def dejpeg(size):
    Image.fromarray((255 * scene(size, True)).astype("u1")).save("y.jpg", quality=20)

    def run(like):
        return ik.tasks.dejpeg("y.jpg", device=str(like.device))

    return Job(
        run, np.zeros(1), {"DnCNN-3": network(SIZES[size], 20)}, command("dejpeg y.jpg -o x.png")
    )


def ct(size):
    side, angles = SIZES[size][0], np.arange(47) * 180 / 47
    x = scene((side, side)) * (np.hypot(*(np.indices((side, side)) - side / 2)) < 0.45 * side)
    y = noisy(ik.Radon(x.shape, angles, side) @ x, 0.5)
    return Job(lambda y: ik.tasks.ct(y, angles), y, {}, command("ct y.npy -o x.npy", y=y))


def single_pixel(size):
    side = {"small": 64, "usual": 256, "large": 1024}[size]
    A = ik.Hadamard((side, side), side**2 // 10)
    y = noisy(A @ scene((side, side)), 0.01)
    words = command(f"single-pixel y.npy --size {side} --signed -o x.npy", y=y * side)
    return Job(lambda y: ik.tasks.single_pixel(A, y), y, {}, words)


def speed(size):
    times = np.arange({"small": 211, "usual": 10_007, "large": 100_003}[size], dtype=float)
    places = noisy(np.cumsum([8 + 6 * np.sin(times / 31), 5 * np.cos(times / 47)], axis=1), 3)
    fixes, part = np.vstack([times, places / 111e3]), min(len(times), 2000)

    def words():
        np.savetxt("y.csv", fixes.T, "%.8f", ",", header="time,lat,lon")
        return "speed y.csv -o x.csv"

    spline = timing(
        lambda: (
            lambda: [
                scipy.interpolate.make_smoothing_spline(times[:part], p[:part]) for p in places
            ]
        )
    )
    return Job(
        lambda fixes: ik.tasks.speed(*fixes),
        fixes,
        {"SciPy's spline": in_proportion(spline(), part / len(times))},
        words,
    )


def unmix(size):
    rng = np.random.default_rng(0)
    spectra = (0.5 + np.cumsum(rng.normal(0, 0.03, (53, 5)), axis=0)).astype("f4")
    cube = noisy(rng.dirichlet([0.3] * 5, SIZES[size]).astype("f4") @ spectra.T, 0.02)
    stiff = np.vstack([spectra, np.full(5, 1e4)])
    pixels = np.pad(cube.reshape(-1, 53)[:4000], [(0, 0), (0, 1)], constant_values=1e4).astype(
        float
    )
    loop = timing(lambda: lambda: [scipy.optimize.nnls(stiff, pixel) for pixel in pixels])
    peers = {"SciPy's nnls": in_proportion(loop(), 4000 / math.prod(SIZES[size]))}
    return Job(
        lambda cube: ik.tasks.unmix(cube, spectra),
        cube,
        peers,
        command("unmix y.npy --endmembers m.npy -o x.npy", y=cube, m=spectra),
    )


def grab_cut(photo, strokes):
    """OpenCV's mask after five rounds, and its time."""
    import cv2

    labels, started = (
        np.choose(strokes, [cv2.GC_PR_BGD, cv2.GC_BGD, cv2.GC_FGD]).astype("u1"),
        time.perf_counter(),
    )
    cv2.grabCut(photo, labels, None, np.zeros((1, 65)), np.zeros((1, 65)), 5, cv2.GC_INIT_WITH_MASK)
    return labels % 2 == 1, time.perf_counter() - started


def segment(size):
    import skimage.data

    height, width = SIZES[size]
    photo = np.array(Image.fromarray(skimage.data.coffee()).resize((width, height)))
    strokes = np.zeros((height, width), "u1")
    strokes[:, [width // 25, -width // 15]], strokes[height // 9 : -height // 7, width * 4 // 9] = (
        1,
        2,
    )
    words = command("segment y.npy --scribbles s.npy -o x.png", y=photo, s=strokes)
    return Job(
        lambda photo: ik.tasks.segment(photo, strokes),
        photo,
        {"OpenCV's GrabCut": lambda: grab_cut(photo, strokes)[1]},
        words,
    )


JOBS = {
    job.__name__: job
    for job in (denoise, deblur, demosaic, upscale, dejpeg, ct, single_pixel, speed, unmix, segment)
}
