"""The sweep's operators: forward plus adjoint."""

from functools import partial

import numpy as np
import pylops
import scipy.fft
import scipy.ndimage
import scipy.signal
import torch
from common import SIZES, Job, astra_projector, scene, timing

import invkit as ik

rng = np.random.default_rng(0)


def job(A, x, **peers):
    return Job(lambda x: A.H @ (A @ x), x, peers)


@timing
def by_pylops(operator, x):
    return lambda: operator.rmatvec(operator.matvec(x.ravel()))


@timing
def by_deepinv(make, planes):
    import deepinv.physics

    physics, batch = make(deepinv.physics), torch.from_numpy(np.ascontiguousarray(planes))
    return lambda: physics.A_adjoint(physics.A(batch))


@timing
def by_opencv(x, psf):
    import cv2

    def correlate(x, kernel):
        return cv2.filter2D(x, -1, kernel, borderType=cv2.BORDER_CONSTANT)

    return lambda: correlate(correlate(x, psf[::-1, ::-1].copy()), psf)


@timing
def by_astra(A, x):
    projector = astra_projector(A)
    return lambda: projector.BP(projector.FP(x))


directly = timing(lambda call: call)


def blur(size, taps, colour=False, dtype="f4"):
    x, psf = scene(size, colour).astype(dtype), rng.random((taps, taps)).astype(dtype)
    A, kernel = (
        ik.Blur(psf, x.shape, "zero", -1 if colour else None),
        np.atleast_3d(psf) if colour else psf,
    )
    convolve = partial(scipy.signal.fftconvolve, mode="same", axes=(0, 1))
    by_scipy = directly(lambda: convolve(convolve(x, kernel), kernel[::-1, ::-1]))
    return job(A, x, OpenCV=by_opencv(x, psf), SciPy=by_scipy)


def periodic_blur(size):
    x, psf = scene(size), rng.random((31, 31), "f4")
    kernel = torch.from_numpy(psf)[None, None]
    peer = by_deepinv(lambda physics: physics.BlurFFT((1, *x.shape), kernel), x[None, None])
    return job(ik.Blur(psf, x.shape, "periodic"), x, DeepInverse=peer)


def volume_blur(size):
    x = rng.random(
        {"small": (13, 17, 19), "usual": (59, 61, 67), "large": (131, 137, 139)}[size], "f4"
    )
    psf, convolve = rng.random((9, 7, 7), "f4"), partial(scipy.signal.fftconvolve, mode="same")
    return job(
        ik.Blur(psf, x.shape, "zero"),
        x,
        SciPy=directly(lambda: convolve(convolve(x, psf), np.flip(psf))),
    )


def hadamard(size, is_batch=False):
    side, count = {"small": (64, 1), "usual": (512, 64), "large": (2048, 640)}[size]
    side, count = (64, count + 1) if is_batch else (side, 1)
    x, patterns = rng.random((count, 1, side, side), "f4"), side**2 // 10

    @timing
    def by_spyrit():
        from spyrit.core.meas import HadamSplit2d

        split, batch = HadamSplit2d(side, patterns), torch.from_numpy(x)
        return lambda: split.fast_pinv(split.measure_H(batch))

    peers = {
        "DeepInverse": by_deepinv(
            lambda p: p.SinglePixelCamera(patterns, x.shape[1:], ordering="sequency"), x
        )
    }
    peers |= {"SPyRiT": by_spyrit()} if side == 64 else {}  # At large sizes it runs out of memory.
    return job(ik.Hadamard((side, side), patterns), x, **peers)


def fourier(size):
    z, mask = scene(size).astype("c8"), rng.random(SIZES[size]) < 0.25
    fft = pylops.signalprocessing.FFT2D(z.shape, engine="scipy", dtype="c8")
    sampled = pylops.Restriction(z.size, np.flatnonzero(mask), dtype="c8") @ fft
    mri = by_deepinv(lambda p: p.MRI(torch.tensor(mask).float()), np.stack([z.real, z.imag])[None])
    return job(ik.Fourier(z.shape, mask), z, PyLops=by_pylops(sampled, z), DeepInverse=mri)


def cosine(size):
    x = scene(size)
    return job(
        ik.Cosine(x.shape), x, PyLops=by_pylops(pylops.signalprocessing.DCT(x.shape, dtype="f4"), x)
    )


def block_cosine(size):
    x = scene([side // 8 * 8 for side in SIZES[size]])
    blocks, options = x.reshape(len(x) // 8, 8, -1, 8), {"axes": (1, 3), "norm": "ortho"}
    return job(
        ik.BlockCosine(x.shape),
        x,
        SciPy=directly(lambda: scipy.fft.idctn(scipy.fft.dctn(blocks, **options), **options)),
    )


def mosaic(size):
    x, A = scene(size, True), ik.Mosaic(SIZES[size])
    picking = pylops.Restriction(x.size, np.flatnonzero(A.H @ np.ones(A.out_shape)), dtype="f4")
    planes = x.transpose(2, 0, 1)[None]
    return job(
        A,
        x,
        PyLops=by_pylops(picking, x),
        DeepInverse=by_deepinv(lambda p: p.Demosaicing(planes.shape[1:]), planes),
    )


def downsample(size):
    x = scene([side // 3 * 3 for side in SIZES[size]], True)
    planes = x.transpose(2, 0, 1)[None]
    peer = by_deepinv(
        lambda p: p.Downsampling(planes.shape[1:], "bicubic", 3, padding="reflect"), planes
    )
    return job(ik.Downsample(x.shape, 3, channel_axis=-1), x, DeepInverse=peer)


def gradient(size):
    x = scene(size)

    @timing
    def by_their_tv():
        from deepinv.models import TVDenoiser

        batch = torch.from_numpy(x)[None, None]
        return lambda: TVDenoiser.nabla_adjoint(TVDenoiser.nabla(batch))

    theirs = pylops.Gradient(x.shape, kind="forward", dtype="f4")
    return job(ik.Gradient(x.shape), x, PyLops=by_pylops(theirs, x), DeepInverse=by_their_tv())


def cumulative_sum(size):
    x = scene(size).ravel().astype(float)
    return job(
        ik.CumulativeSum(np.arange(x.size + 1)),
        x,
        PyLops=by_pylops(pylops.CausalIntegration(x.size), x),
    )


def mask(size):
    x, weights = scene(size), rng.random(SIZES[size], "f4")
    return job(ik.Mask(weights), x, PyLops=by_pylops(pylops.Diagonal(weights, dtype="f4"), x))


def matrix(size):
    entries = scene(size)
    return job(
        ik.Matrix(entries),
        entries[0],
        PyLops=by_pylops(pylops.MatrixMult(entries, dtype="f4"), entries[0]),
    )


def mixing(size):
    x, spectra = scene(size, True), rng.random((31, 3), "f4")
    theirs = pylops.MatrixMult(spectra, otherdims=(x.size // 3,), dtype="f4")
    return job(ik.Mixing(spectra, x.shape[:2]), x, PyLops=by_pylops(theirs, x))


def rays(size, is_fan=False):
    x, angles = scene(size), np.linspace(0, 360, 47, endpoint=False)
    A = ik.FanBeam(x.shape, angles, 2 * len(x)) if is_fan else ik.Radon(x.shape, angles)
    return job(A, x, ASTRA=by_astra(A, x))


JOBS = {
    "Blur 5²": partial(blur, taps=5),
    "Blur 5², colour, float64": partial(blur, taps=5, colour=True, dtype="f8"),
    "Blur 51²": partial(blur, taps=51),
    "Blur 31², periodic": periodic_blur,
    "Blur, 3-D": volume_blur,
    "Hadamard": hadamard,
    "Hadamard, batch of 64²": partial(hadamard, is_batch=True),
    "Fourier": fourier,
    "Cosine": cosine,
    "BlockCosine": block_cosine,
    "Mosaic": mosaic,
    "Downsample, colour": downsample,
    "Gradient": gradient,
    "CumulativeSum, float64": cumulative_sum,
    "Mask": mask,
    "Matrix": matrix,
    "Mixing": mixing,
    "Radon": rays,
    "FanBeam": partial(rays, is_fan=True),
}
