"""Time to the same objective value: `solve` with defaults, against peers at their best settings.

A peer is given the step size, out of a grid, that needs the fewest iterations, and is then timed
for just that many, with no stopping test.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pylops
import pyproximal
import scipy.fft
import skimage.data
from common import arguments, best_time, camera, header, noisy, row, scico_admm, shake_kernels
from skimage.restoration import denoise_tv_chambolle

import invkit as ik


@dataclass
class Case:
    name: str
    A: ik.Operator
    y: np.ndarray
    weight: float
    boundary: str = "reflect"
    accuracy: float = 1e-3

    @property
    def prior(self):
        return ik.TV(self.weight, self.boundary)

    @property
    def shape(self):
        return self.y.shape[: -len(self.A.out_shape)] + self.A.in_shape

    def objective(self, x):
        x = np.asarray(x).reshape(self.shape)
        differences = ik.Gradient(self.A.in_shape, boundary=self.boundary) @ x
        lengths = np.sqrt(np.square(differences).sum(-3))
        misfit = np.square(self.A @ x - self.y).sum(dtype="f8")
        return misfit / 2 + self.weight * lengths.sum(dtype="f8")

    @cached_property
    def minimum(self):
        exact = ik.solve(self.A, self.y.astype("f8"), self.prior, tol=self.accuracy / 20)
        return self.objective(exact.x)

    def is_reached(self, x):
        return self.objective(x) <= self.minimum * (1 + self.accuracy)


def fewest_steps(case, iterates, settings):
    """The quickest of `settings`, and its steps; ``iterates(setting)`` yields the estimates."""
    best = (3000, None)
    for setting in settings:
        due = 1
        for step, x in enumerate(itertools.islice(iterates(setting), best[0] - 1), 1):
            if step >= due:
                due = step + 1 + step // 30
                if case.is_reached(x):
                    best = (step, setting)
                    break
    return best


def timed(case, iterates, settings):
    steps, setting = fewest_steps(case, iterates, settings)
    return best_time(
        lambda: np.asarray(next(itertools.islice(iterates(setting), steps - 1, None)))
    ), steps


def scikit_image(case):
    def run(steps):
        return denoise_tv_chambolle(case.y, case.weight, eps=0, max_num_iter=steps)

    low, high = 1, 64
    while not case.is_reached(run(high)):
        low, high = high, 2 * high
    while high - low > high // 30:
        middle = (low + high) // 2
        low, high = (low, middle) if case.is_reached(run(middle)) else (middle, high)
    return best_time(lambda: run(high)), high


def scico(case, psf=None):
    return timed(case, *scico_admm(case.y, np.ones((1, 1)) if psf is None else psf, case.weight))


def pyproximal_primal_dual(case, forward, adjoint, start):
    from pyproximal.optimization.cls_primaldual import PrimalDual

    shape, size = case.shape, start.size

    def flat(function, before):
        return lambda x: function(x.reshape(before)).ravel()

    model = pylops.FunctionOperator(
        flat(forward, shape), flat(adjoint, case.y.shape), case.y.size, size, dtype="f4"
    )
    if case.boundary == "periodic":
        differences = ik.Gradient(shape, boundary="periodic").to_pylops("f4")
    else:
        axes = (
            pylops.FirstDerivative(shape, axis, kind="forward", dtype="f4") for axis in (-2, -1)
        )
        differences = pylops.VStack(list(axes), forceflat=True, dtype="f4")
    stacked = pylops.VStack([model, differences], forceflat=True, dtype="f4")
    terms = [pyproximal.L2(b=case.y.ravel()), pyproximal.L21(2, case.weight)]
    dual = pyproximal.VStack(terms, nn=[case.y.size, 2 * size])

    def iterates(tau):
        solver = PrimalDual()
        steps = {"tau": np.float32(tau), "mu": np.float32(1 / (9 * tau)), "niter": 3000}
        x, ahead, p = solver.setup(pyproximal.Box(), dual, stacked, start.ravel(), **steps)
        while True:
            x, ahead, p = solver.step(x, ahead, p)
            yield x

    return timed(case, iterates, [2, 4, 1, 8])


def by_fft(case, psf):
    """Real FFTs on two threads, which are quicker than PyLops's own convolution."""
    shape, kept = case.shape, tuple(map(slice, case.y.shape))
    origin = np.array(psf.shape) // 2 if case.A.wraps else np.array(psf.shape) - 1
    padded = np.pad(psf, [(0, n - k) for n, k in zip(shape, psf.shape, strict=True)])
    transfer = scipy.fft.rfft2(np.roll(padded, -origin, (0, 1))).astype("c8")

    def convolve(x, factors):
        return scipy.fft.irfft2(scipy.fft.rfft2(x, shape, workers=2) * factors, shape, workers=2)

    conjugate = transfer.conj()
    return (lambda x: convolve(x, transfer)[kept]), (lambda y: convolve(y, conjugate))


def denoising(data):
    A, y = ik.Identity((512, 512)), noisy(camera(), 0.1)
    case = Case("denoising, 512²", A, y, 0.1, accuracy=1e-4)
    yield case, "scikit-image", scikit_image(case)
    case = Case("denoising, 512², periodic", A, y, 0.1, "periodic", 1e-4)
    yield case, "SCICO", scico(case)


def deblurring(data):
    psf = shake_kernels(data)[0]
    for boundary, wrap in [("periodic", "periodic"), ("valid", "reflect")]:
        A = ik.Blur(psf, (512, 512), boundary)
        case = Case(f"deblurring, 512², {boundary}", A, noisy(A @ camera(), 0.01), 0.002, wrap)
        start = np.pad(case.y, (512 - len(case.y)) // 2, "edge")
        yield case, "PyProximal", pyproximal_primal_dual(case, *by_fft(case, psf), start)
        if A.wraps:
            yield case, "SCICO", scico(case, psf)


def hadamard(data):
    grey = [camera(), skimage.data.astronaut().mean(-1, "f4") / 255]
    grey += [getattr(skimage.data, name)() / np.float32(255) for name in ("moon", "brick")]
    tiles = np.reshape(grey, (4, 8, 64, 8, 64)).swapaxes(2, 3).reshape(256, 64, 64)
    for name, x in [("256²", camera(256)), ("256 of 64²", tiles), ("64²", camera(64))]:
        A = ik.Hadamard(x.shape[-2:], x.shape[-1] ** 2 // 10)
        case = Case(f"Hadamard, 10%, {name}", A, noisy(A @ x, 0.01), 0.005)
        peer = pyproximal_primal_dual(case, A.__matmul__, A.H.__matmul__, A.H @ case.y)
        yield case, "PyProximal", peer


PARTS = {"denoising": denoising, "deblurring": deblurring, "hadamard": hadamard}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS, needs_data=True)
    header("problem", "invkit", "its excess", "peer", "peer's time", "ratio")
    for part in options.only:
        for case, peer, (seconds, steps) in PARTS[part](options.data):
            ours = best_time(lambda case=case: ik.solve(case.A, case.y, case.prior), 10)
            found = ik.solve(case.A, case.y, case.prior)
            row(
                case.name,
                f"{1e3 * ours:.1f} ms, {found.steps} steps",
                f"{case.objective(found.x) / case.minimum - 1:.1e}",
                peer,
                f"{1e3 * seconds:.0f} ms, {steps} steps",
                f"{seconds / ours:.1f}x",
            )
