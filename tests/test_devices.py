"""The same code on every device; CUDA is skipped where there is none."""

import numpy as np
import pytest
import torch
from helpers import noisy, photo, refusal, run, shake, store
from numpy.testing import assert_allclose
from test_operators import OPERATORS
from torch.utils._python_dispatch import TorchDispatchMode

import invkit as ik
from invkit.io.images import read_image
from invkit.solvers.request import Request

X = photo(32)
BLUR, RAYS = ik.Blur(shake(), X.shape), ik.Radon(X.shape, np.arange(0, 180, 9))
PROBLEMS = {
    "least squares": (BLUR, {"prior": ik.Tikhonov(0.01, 1)}),
    "admm": (BLUR, {"prior": ik.TV(0.002) + ik.NonNegative()}),
    "automatic weight": (ik.Identity(X.shape), {"prior": ik.TV()}),
    "primal-dual": (ik.Hadamard(X.shape, 300), {"prior": ik.TV(0.01)}),
    "fista": (ik.Hadamard(X.shape, 300), {"prior": ik.L1(0.01) @ ik.Cosine(X.shape)}),
    "reweighted": (BLUR, {"prior": ik.Tikhonov(0.05, 1), "loss": ik.Cauchy(0.1)}),
    "banded": (ik.CumulativeSum(np.arange(33)), {"prior": ik.TV(0.1)}),
    "active set": (ik.Mixing(X.T[:, :32] + np.eye(32), 32), {"prior": ik.Simplex()}),
    "back-projection": (RAYS, {"solver": ik.FilteredBackProjection()}),
    "sparse views": (RAYS, {"prior": ik.TV(0.1)}),
    "plug-and-play": (BLUR, {"prior": ik.Denoiser()}),
    "dissipating": (BLUR, {"solver": ik.Dissipating(), "noise": 0.01}),
    "restorer": (ik.Downsample(X.shape, 2), {"solver": ik.load("restorer"), "noise": 0}),
    "completion": (ik.Hadamard(X.shape, 300), {"solver": ik.Completion()}),
}


@pytest.mark.parametrize("A", OPERATORS.values(), ids=OPERATORS)
def test_operators(A, device):
    x = np.random.default_rng(0).random((2, *A.in_shape))
    found = A.H @ (A @ torch.tensor(x, device=device))
    assert found.device.type == device
    assert_allclose(found.cpu(), A.H @ (A @ x), atol=1e-6)


@pytest.mark.parametrize(("A", "method"), PROBLEMS.values(), ids=PROBLEMS)
def test_solvers(A, method, device):
    y = noisy(A @ X, 0.01)
    found = ik.solve(A, torch.tensor(y, device=device), **method).x
    assert found.device.type == device
    assert_allclose(found.cpu(), ik.solve(A, y, **method).x, atol=0.02)


@pytest.mark.parametrize("A", OPERATORS.values(), ids=OPERATORS)
def test_operators_keep_to_the_device_of_their_input(A):
    """Tensors on the meta device hold no values, so any detour through the host fails."""
    x = torch.empty(2, *A.in_shape, device="meta")
    assert A.adjoint(A.apply(x)).shape == x.shape


class ReadsBack(TorchDispatchMode):
    """Counts the operations for which a GPU would have to stop and wait."""

    count = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        name = function.__name__.split(".")[0]
        self.count += name in ("_local_scalar_dense", "nonzero", "equal", "is_nonzero")
        return function(*arguments, **options or {})


@pytest.mark.parametrize(
    ("prior", "solver"),
    [
        (ik.TV(0.01) + ik.NonNegative(), ik.ADMM()),
        (ik.TV(0.01), ik.PrimalDual()),
        (ik.L1(0.01), ik.FISTA()),
        (ik.Tikhonov(0.01, 1), ik.ConjugateGradients()),
        (None, ik.Unrolled(BLUR, 30, width=4)),
    ],
)
def test_steps_read_nothing_back(prior, solver, device):
    request = Request(BLUR, torch.tensor(BLUR @ X, device=device), ik.SquaredError(), 0.01)
    running = solver.start(request.problem(request.prior_terms(prior)), None)
    with ReadsBack() as watched:
        for _ in range(20):
            running.step()
    assert watched.count == 0


def test_commands(device):
    store("small.png", X)
    run(f"upscale small.png -o large.png --device {device}")
    assert_allclose(
        read_image("large.png").pixels,
        ik.tasks.upscale(read_image("small.png").pixels).x.clip(0, 255),
        atol=3,
    )
    assert "cannot be used" in refusal("upscale small.png -o large.png --device abacus")
