"""The sweep's solves. Iterative peers get just the steps that reach invkit's own objective."""

import time
from functools import partial

import numpy as np
import pylops
import pyproximal
import scipy.fft
from common import SIZES, Job, astra_projector, noisy, scene, scico_admm, timing
from pyproximal.optimization.cls_primaldual import PrimalDual
from skimage.restoration import denoise_tv_chambolle, wiener

import invkit as ik

PSF = np.eye(11, dtype="f4")[::-1] / 11
MOST_SECONDS = 20
_best_settings = {}


def job(A, y, prior=None, solver=None, **peers):
    """Each of `peers` is given the test of whether an estimate is as good as invkit's."""

    def run(y):
        return ik.solve(A, y, prior, solver=solver)

    def objective(x):
        x = np.reshape(x, (-1, *A.in_shape))
        terms = [] if prior is None else prior.terms(ik.Domain.of(A))
        penalty = sum(float(term.value(ik.arrays.to_tensor(x, "x")).sum()) for term in terms)
        return np.square(A @ x - y, dtype=float).sum() / 2 + penalty

    # Half of the solve's own tolerance is the peer's to spend.
    found = run(y)
    goal = objective(found.x) * (
        1 + (found.error if np.ndim(found.error) == 0 and found.error else 0) / 2 + 1e-6
    )
    return Job(run, y, {name: peer(lambda x: objective(x) <= goal) for name, peer in peers.items()})


def stepping(name, iterates, settings):
    """A peer whose ``iterates(setting)`` are timed until one is good; it keeps its best setting.

    One that is stopped unfinished, after `MOST_SECONDS`, is reported with that time.
    """

    def seconds(is_good):
        best = MOST_SECONDS, settings[0]
        for setting in [_best_settings[name]] if name in _best_settings else settings:
            spent, due, started = 0.0, 1, time.perf_counter()
            for step, x in enumerate(iterates(setting), 1):
                spent += time.perf_counter() - started
                if spent > best[0] or (step >= due and is_good(x)):
                    break
                due, started = (
                    max(due, step + step // 12 + 1) if step >= due else due,
                    time.perf_counter(),
                )
            best = min(best, (spent, setting))
        if best[0] > 0.2:  # Long enough to say something of the larger size.
            _best_settings[name] = best[1]
        return best[0]

    return lambda is_good: partial(seconds, is_good)


def direct(make):
    return lambda is_good: timing(make)()


def flat(forward, adjoint, shape, y):
    return pylops.FunctionOperator(
        lambda x: forward(x.reshape(shape)).ravel(),
        lambda z: adjoint(z.reshape(y.shape)).ravel(),
        y.size,
        np.prod(shape),
        dtype="f4",
    )


def valid_blur(shape, y):
    """Real FFTs of a quick size on two threads, which beat PyLops's own convolution."""
    canvas = [scipy.fft.next_fast_len(side, real=True) for side in shape]
    placed = np.pad(PSF, [(0, side - len(PSF)) for side in canvas])
    transfer = scipy.fft.rfft2(np.roll(placed, 1 - len(PSF), (0, 1)))

    def convolve(factors, kept, x):
        spectrum = scipy.fft.rfft2(x, canvas, workers=2) * factors
        return scipy.fft.irfft2(spectrum, canvas, workers=2)[: kept[0], : kept[1]]

    return flat(
        partial(convolve, transfer, y.shape), partial(convolve, transfer.conj(), shape), shape, y
    )


def differences(shape, rank=2):
    along = (pylops.FirstDerivative(shape, -1 - a, kind="forward", dtype="f4") for a in range(rank))
    return pylops.VStack(list(along), forceflat=True, dtype="f4")


def primal_dual(name, model, norm, y, start, weight, steps):
    """PyProximal's, with the operator scaled to the gradient's norm, which speeds it up."""
    gain = np.float32(2 / norm)
    stacked = pylops.VStack([gain * model, differences(start.shape)], forceflat=True, dtype="f4")
    terms = [pyproximal.L2(b=gain * y.ravel(), sigma=float(gain) ** -2), pyproximal.L21(2, weight)]
    dual = pyproximal.VStack(terms, nn=[y.size, 2 * start.size])

    def iterates(tau):
        solver, sizes = PrimalDual(), {"tau": np.float32(tau), "mu": np.float32(1 / (12 * tau))}
        state = solver.setup(pyproximal.Box(), dual, stacked, start.ravel(), niter=10**5, **sizes)
        while True:
            state = solver.step(*state)
            yield state[0]

    return stepping(name, iterates, steps)


def wiener_filter(size):
    A = ik.Blur(PSF, SIZES[size], "periodic")
    y, impulse = noisy(A @ scene(size), 0.01), np.ones((1, 1), "f4")
    return job(
        A,
        y,
        ik.Tikhonov(0.01),
        **{"scikit-image": direct(lambda: lambda: wiener(y, PSF, 0.01, impulse, clip=False))},
    )


def smooth_deblurring(size, solver=None):
    A = ik.Blur(PSF, SIZES[size], "valid")
    y = noisy(A @ scene(size), 0.01)
    model, start = valid_blur(A.in_shape, y), np.pad(y, len(PSF) // 2, "edge").ravel()
    stacked = pylops.VStack([model, np.float32(0.1) * differences(A.in_shape)], dtype="f4")

    def iterates(_):
        cgls = pylops.optimization.cls_basic.CGLS(stacked)
        x = cgls.setup(np.pad(y.ravel(), (0, 2 * start.size)), start.copy(), niter=10**5, tol=0)
        while True:
            yield (x := cgls.step(x))

    return job(A, y, ik.Tikhonov(0.01, 1), solver, PyLops=stepping("cgls", iterates, [0]))


def tv_denoising(size, is_volume=False):
    sides = {"small": (13, 17, 19), "usual": (59, 61, 67), "large": (131, 137, 139)}[size]
    x = (
        np.stack([np.roll(scene(sides[1:]), n, 1) for n in range(sides[0])])
        if is_volume
        else scene(size)
    )
    y = noisy(x, 0.07)

    def chambolle(is_good):
        def seconds():
            steps = 8
            while True:
                started = time.perf_counter()
                x = denoise_tv_chambolle(y, 0.05, eps=0, max_num_iter=steps)
                if (spent := time.perf_counter() - started) > MOST_SECONDS / 4 or is_good(x):
                    return spent / 1.5  # It may have arrived just after the last count.
                steps = steps * 3 // 2

        return seconds

    return job(ik.Identity(y.shape), y, ik.TV(0.05), **{"scikit-image": chambolle})


def tv_deblurring(size):
    A = ik.Blur(PSF, SIZES[size], "valid")
    y = noisy(A @ scene(size), 0.01)
    start = np.pad(y, len(PSF) // 2, "edge")
    return job(
        A,
        y,
        ik.TV(0.002),
        PyProximal=primal_dual("blur", valid_blur(A.in_shape, y), 1, y, start, 0.002, [2, 1, 4]),
    )


def periodic_tv_deblurring(size):
    A = ik.Blur(PSF, SIZES[size], "periodic")
    y = noisy(A @ scene(size), 0.01)

    def by_scico(is_good):
        def seconds():
            iterates, settings = scico_admm(y, PSF, 0.002)
            for setting in settings:  # Compiles it.
                next(iterates(setting))
            # JAX computes in the background, and each step must end within its timing.
            return stepping("scico", lambda s: map(np.asarray, iterates(s)), settings)(is_good)()

        return seconds

    return job(A, y, ik.TV(0.002), SCICO=by_scico)


def single_pixel_batch(size):
    rows = {"small": 1, "usual": 8, "large": 25}[size]
    x = scene((64 * rows,) * 2).reshape(rows, 64, rows, 64).swapaxes(1, 2).reshape(-1, 64, 64)
    A = ik.Hadamard((64, 64), 500)
    y = noisy(A @ x, 0.01)
    model = flat(A.__matmul__, A.H.__matmul__, x.shape, y)
    return job(
        A,
        y,
        ik.TV(0.005),
        PyProximal=primal_dual("hadamard", model, 1, y, A.H @ y, 0.005, [1, 0.5, 2]),
    )


def sparse_spikes(size):
    A = ik.Blur(PSF, SIZES[size], "valid")
    y = noisy(A @ (np.random.default_rng(0).random(A.in_shape) < 0.02).astype("f4"), 0.01)

    def iterates(_):
        fista = pylops.optimization.cls_sparsity.FISTA(valid_blur(A.in_shape, y))
        x = fista.setup(y.ravel(), eps=0.02, alpha=1, niter=10**5, tol=0)
        z = x.copy()
        while True:
            x, z, _ = fista.step(x, z)
            yield x

    return job(A, y, ik.L1(0.01), PyLops=stepping("fista", iterates, [0]))


def sparse_views(size, views=47):
    x = scene(size)
    A = ik.Radon(x.shape, np.arange(views) * 180 / views)
    y = noisy(A @ x, 0.5)

    def on_astra(is_good):
        def seconds():
            projector, start = (
                astra_projector(A),
                ik.solve(A, y, solver=ik.FilteredBackProjection("hann")).x,
            )
            model = flat(projector.FP, projector.BP, x.shape, y)
            return primal_dual("ct", model, A.norm(), y, start, 3.0, [0.003, 0.001])(is_good)()

        return seconds

    return job(A, y, ik.TV(3.0), **{"PyProximal on ASTRA": on_astra})


def back_projection(size):
    x = scene(size)
    A = ik.Radon(x.shape, np.arange(0, 180, 1.1))

    def by_astra():
        projector = astra_projector(A)
        return lambda: projector.reconstruct("FBP", y)

    y = A @ x
    return job(A, y, solver=ik.FilteredBackProjection(), ASTRA=direct(by_astra))


def unrivalled(size, solver):
    A = ik.Blur(PSF, SIZES[size], "periodic")
    y, made = noisy(A @ scene(size), 0.01), solver(A)
    return Job(lambda y: ik.solve(A, y, solver=made, noise=0.01), y, {})


JOBS = {
    "LeastSquares, periodic blur": wiener_filter,
    "ConjugateGradients, valid blur": smooth_deblurring,
    "GradientDescent, valid blur": partial(smooth_deblurring, solver=ik.GradientDescent()),
    "PrimalDual, TV denoising": tv_denoising,
    "PrimalDual, TV denoising, 3-D": partial(tv_denoising, is_volume=True),
    "PrimalDual, TV, batch of Hadamard": single_pixel_batch,
    "ADMM, TV deblurring": tv_deblurring,
    "ADMM, TV deblurring, periodic": periodic_tv_deblurring,
    "L1 deblurring": sparse_spikes,
    "ADMM, TV, 47 views": sparse_views,
    "FilteredBackProjection": back_projection,
    "Dissipating, deblurring": partial(unrivalled, solver=lambda A: ik.Dissipating()),
    "Unrolled, deblurring": partial(unrivalled, solver=ik.Unrolled),
}
