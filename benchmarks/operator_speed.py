"""Forward plus adjoint in float32, against the fastest peer, and the bare FFTs where they apply."""

import deepinv.physics
import numpy as np
import pylops
import scipy.fft
import scipy.ndimage
import scipy.signal
import torch
from common import best_time, header, row
from spyrit.core.meas import HadamSplit2d

import invkit as ik

rng = np.random.default_rng(0)
SIDE = 2048
PICTURE = rng.random((SIDE, SIDE), "f4")


def with_pylops(operator, x):
    return lambda: operator.rmatvec(operator.matvec(x.ravel()))


def with_deepinv(physics, x):
    batch = torch.from_numpy(x)
    return lambda: physics.A_adjoint(physics.A(batch))


def bare_ffts(x, pairs):
    tensor = torch.from_numpy(x)
    there, back = (
        (torch.fft.fftn, torch.fft.ifftn)
        if tensor.is_complex()
        else (torch.fft.rfftn, torch.fft.irfftn)
    )
    return lambda: [back(there(tensor)).shape for _ in range(pairs)]


def blurs():
    for taps, boundary in [
        (5, "reflect"),
        (5, "zero"),
        (31, "periodic"),
        (31, "valid"),
        (31, "reflect"),
    ]:
        psf = rng.random((taps, taps), "f4")
        padding = {"periodic": "circular", "zero": "constant"}.get(boundary, boundary)
        kernel, batch = torch.from_numpy(psf)[None, None], PICTURE[None, None]
        physics = deepinv.physics.Blur(kernel, padding, use_fft=taps > 5)
        peers = {"DeepInverse": with_deepinv(physics, batch)}
        if boundary == "periodic":
            peers["DeepInverse, FFT"] = with_deepinv(
                deepinv.physics.BlurFFT(batch.shape[1:], kernel), batch
            )
        elif boundary == "valid":
            peers["SciPy"] = lambda k=psf: scipy.signal.fftconvolve(
                scipy.signal.fftconvolve(PICTURE, k, "valid"), k[::-1, ::-1]
            )
        elif boundary == "zero":
            peers["PyLops"] = with_pylops(
                pylops.signalprocessing.Convolve2D(PICTURE.shape, psf, (2, 2), dtype="f4"), PICTURE
            )
            peers["SciPy"] = lambda k=psf: scipy.ndimage.correlate(
                scipy.ndimage.convolve(PICTURE, k, mode="constant"), k, mode="constant"
            )
        A = ik.Blur(psf, PICTURE.shape, boundary)
        yield (
            f"Blur {taps}x{taps}, {boundary}, 2048²",
            A,
            PICTURE,
            peers,
            bare_ffts(PICTURE, 2) if taps > 5 else None,
        )


def hadamards():
    for count, side in [(1, 1024), (1000, 64)]:
        x, patterns = rng.random((count, 1, side, side), "f4"), side**2 // 10
        camera = deepinv.physics.SinglePixelCamera(patterns, (1, side, side), ordering="zig_zag")
        peers = {"DeepInverse": with_deepinv(camera, x)}
        if side == 64:  # At 1024² SPyRiT runs out of memory.
            split, batch = HadamSplit2d(side, patterns), torch.from_numpy(x)
            peers["SPyRiT"] = lambda s=split, b=batch: s.fast_pinv(s.measure_H(b))
        yield (
            f"Hadamard 10%, {count} of {side}²",
            ik.Hadamard((side, side), patterns),
            x,
            peers,
            None,
        )


def transforms():
    mask, z = rng.random(PICTURE.shape) < 0.25, PICTURE.astype("c8")
    fft = pylops.signalprocessing.FFT2D(z.shape, engine="scipy", dtype="c8")
    sampled = pylops.Restriction(z.size, np.flatnonzero(mask), dtype="c8") @ fft
    parts = np.stack([PICTURE, PICTURE])[None]
    peers = {
        "PyLops": with_pylops(sampled, z),
        "DeepInverse": with_deepinv(deepinv.physics.MRI(torch.tensor(mask).float()), parts),
    }
    yield "Fourier 25%, 2048²", ik.Fourier(z.shape, mask), z, peers, bare_ffts(z, 1)
    peers = {"PyLops": with_pylops(pylops.signalprocessing.DCT(z.shape, dtype="f4"), PICTURE)}

    def bare():
        return scipy.fft.idctn(scipy.fft.dctn(PICTURE, workers=2), workers=2)

    yield "Cosine, 2048²", ik.Cosine(z.shape), PICTURE, peers, bare


def others():
    colour = rng.random((SIDE, SIDE, 3), "f4")
    A, planar = ik.Mosaic(PICTURE.shape), np.ascontiguousarray(colour.transpose(2, 0, 1))[None]
    places = np.flatnonzero(A.H @ np.ones_like(PICTURE))
    peers = {
        "PyLops": with_pylops(pylops.Restriction(colour.size, places, dtype="f4"), colour),
        "DeepInverse": with_deepinv(deepinv.physics.Demosaicing(planar.shape[1:]), planar),
    }
    yield "Mosaic, 2048²", A, colour, peers, None
    tv, batch = deepinv.models.TVDenoiser, torch.from_numpy(PICTURE)[None, None]
    peers = {
        "PyLops": with_pylops(pylops.Gradient(PICTURE.shape, kind="forward", dtype="f4"), PICTURE),
        "DeepInverse": lambda: tv.nabla_adjoint(tv.nabla(batch)),
    }
    yield "Gradient, 2048²", ik.Gradient(PICTURE.shape), PICTURE, peers, None
    line = PICTURE.ravel()
    peers = {"PyLops": with_pylops(pylops.CausalIntegration(line.size, dtype="f4"), line)}
    yield "CumulativeSum, 4 million", ik.CumulativeSum(np.arange(line.size + 1)), line, peers, None
    weights = (rng.random(PICTURE.shape) < 0.5).astype("f4")
    masking = deepinv.physics.Inpainting((1, SIDE, SIDE), torch.from_numpy(weights)[None])
    peers = {
        "PyLops": with_pylops(pylops.Diagonal(weights, dtype="f4"), PICTURE),
        "DeepInverse": with_deepinv(masking, PICTURE[None, None]),
    }
    yield "Mask, 2048²", ik.Mask(weights), PICTURE, peers, None
    peers = {"PyLops": with_pylops(pylops.MatrixMult(PICTURE, dtype="f4"), PICTURE[0])}
    yield "Matrix, 2048 x 2048", ik.Matrix(PICTURE), PICTURE[0], peers, None


if __name__ == "__main__":
    header("operator", "invkit", "fastest peer", "ratio", "over bare FFTs")
    for cases in (blurs, hadamards, transforms, others):
        for name, A, x, peers, bare in cases():
            ours = best_time(lambda A=A, x=x: A.H @ (A @ x), 15)
            seconds, peer = min((best_time(call, 15, 0.5), label) for label, call in peers.items())
            over = f"{ours / best_time(bare, 15):.2f}x" if bare else ""
            row(
                name,
                f"{1e3 * ours:.1f} ms",
                f"{peer}, {1e3 * seconds:.1f} ms",
                f"{seconds / ours:.1f}x",
                over,
            )
