"""Each algorithm reaches the minimum, by itself and against the others."""

import itertools

import numpy as np
import pytest
import torch
from helpers import dense, gaussian, noisy, objective, photo, shake
from numpy.testing import assert_allclose

import invkit as ik

rng = np.random.default_rng(0)


def operators(side):
    shape = (side, side)
    return {
        "identity": ik.Identity(shape),
        "mask": ik.Mask(np.random.default_rng(1).random(shape) < 0.6),
        "hadamard": ik.Hadamard(shape, side**2 // 3),
        "mosaic": ik.Mosaic(shape),
        "symmetric": ik.Blur(gaussian(0.8, 2), shape),
        **{
            b: ik.Blur(shake()[2:7, 1:6] / 0.6, shape, b)
            for b in ["reflect", "periodic", "zero", "valid"]
        },
        "sum": ik.CumulativeSum(np.cumsum(np.random.default_rng(2).uniform(0.5, 1.5, side**2))),
    }


def scene(A):
    if len(A.in_shape) == 1:
        return np.resize(np.repeat([0.2, 0.9, 0.5], A.in_shape[0] // 3), A.in_shape)
    return photo(A.in_shape[0], len(A.in_shape) == 3, np.float64)


@pytest.mark.parametrize("order", [None, 0, 1, 2])
@pytest.mark.parametrize("side", [8, 32])
@pytest.mark.parametrize("name", operators(8))
def test_quadratic_problems_match_dense_algebra(name, side, order):
    A = operators(side)[name]
    if side == 32 and (order is None or name == "mosaic"):
        A = operators(16)[name]
    y = noisy(A @ scene(A), 0.01)
    rows, prior = [dense(A)], None
    if order is not None:
        prior = ik.Tikhonov(0.05, order)
        (term,) = prior.terms(ik.Domain(A.in_shape, A.channel_axis, A.wraps))
        rows.append(0.05**0.5 * dense(term.operator))
    matrix = np.vstack(rows)
    target = np.pad(y.ravel(), (0, len(matrix) - y.size))
    if order is None:
        expected = np.linalg.lstsq(matrix, target)[0]
    else:
        expected = np.linalg.solve(matrix.T @ matrix, matrix.T @ target)
    found = ik.solve(A, y, prior)
    assert found.converged
    assert_allclose(found.x.ravel(), expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("order", [0, 1, 2])
def test_structure_gives_direct_solves(order):
    times = np.cumsum(rng.uniform(0.1, 2, 20_001))
    for A in [
        ik.Blur(shake(), (64, 48), "periodic"),
        ik.Blur(gaussian(), (64, 48, 3), channel_axis=-1),
        ik.CumulativeSum(times),
        ik.Blur([1, 2, 4], 5000, "zero"),
    ]:
        found = ik.solve(A, rng.random(A.out_shape).astype("f4"), ik.Tikhonov(10, order))
        assert (found.steps, found.converged, found.x.dtype) == (1, True, "f4")


def test_conjugate_gradients_find_the_smallest_solution():
    matrix, y = rng.normal(size=(30, 80)), rng.normal(size=30)
    found = ik.solve(matrix, y, solver=ik.ConjugateGradients())
    assert_allclose(found.x, np.linalg.pinv(matrix) @ y, atol=1e-9)


def test_single_precision_inverts_an_ill_conditioned_blur():
    A, x = ik.Blur(gaussian(0.9), (32, 32), "periodic"), photo(32)
    assert_allclose(ik.solve(A, A @ x).x, x, atol=2e-3)


PRIORS = {
    "none": None,
    "tikhonov": ik.Tikhonov(0.05, 1),
    "tv": ik.TV(0.02),
    "l1": ik.L1(0.02),
    "box": ik.Box(0.0, 0.95),
    "tv and positivity": ik.TV(0.02) + ik.NonNegative(),
}
LOSSES = [ik.SquaredError(), ik.AbsoluteError(), ik.Huber(0.02), ik.Poisson(), ik.Exact()]


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)
@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
@pytest.mark.parametrize("name", ["identity", "mask", "hadamard", "mosaic", "valid", "sum"])
def test_every_loss_works_with_every_prior(name, prior, loss):
    A = operators(8)[name]
    truth = scene(A).clip(0, 0.95)
    y = A @ truth if isinstance(loss, ik.Exact) else noisy(A @ truth, 0.02)
    if isinstance(loss, ik.Poisson):
        A = ik.Cosine(A.in_shape, 1) if name == "hadamard" else A  # No other pattern is positive.
        y = np.abs(noisy(A @ truth, 0.02))
    if A.measured is not None:
        y = A @ y
    found = ik.solve(A, y, prior, loss=loss)
    assert found.converged
    assert objective(A, y, found.x, prior, loss) <= 1.002 * objective(A, y, truth, prior, loss)
    if isinstance(loss, ik.Exact):
        assert np.linalg.norm(A @ found.x - y) <= 2e-3 * np.linalg.norm(y)


@pytest.mark.parametrize(
    ("prior", "loss", "solvers"),
    [
        (ik.Tikhonov(0.1, 1), None, "LeastSquares ConjugateGradients GradientDescent FISTA"),
        (ik.Tikhonov(0.1, 1), ik.Huber(0.01), "GradientDescent FISTA"),
        (ik.L1(0.01), None, "FISTA"),
        (ik.Tikhonov(0.1) + ik.Box(0.1, 0.7), None, "FISTA"),
        (ik.TV(0.01), None, ""),
        (ik.TV(0.3), ik.AbsoluteError(), ""),
        (ik.TV(0.02), ik.Poisson(), ""),
    ],
)
@pytest.mark.parametrize("name", ["identity", "periodic", "reflect", "mask"])
def test_all_solvers_reach_one_minimum(name, prior, loss, solvers):
    A = operators(32)[name]
    y = np.abs(noisy(A @ scene(A), 0.02))
    y = y if A.measured is None else A @ y
    values = [
        objective(A, y, ik.solve(A, y, prior, loss=loss, solver=solver, tol=1e-5).x, prior, loss)
        for solver in (getattr(ik, kind)() for kind in ["ADMM", "PrimalDual", *solvers.split()])
    ]
    assert max(values) <= min(values) * (1 + 3e-5)


@pytest.mark.parametrize("name", operators(8))
@pytest.mark.parametrize(("sigma", "weight"), [(0.003, 3e-4), (0.05, 0.03)])
def test_default_stop_is_as_accurate_as_it_says(name, sigma, weight):
    A = operators(64)[name]
    y, prior = noisy(A @ scene(A), sigma), ik.TV(weight)
    y = y if A.measured is None else A @ y
    found = ik.solve(A, y if name == "sum" else y.astype("f4"), prior)
    best = objective(A, y, ik.solve(A, y, prior, tol=2e-5).x, prior)
    excess = objective(A, y, found.x, prior) / best - 1
    assert excess <= (1e-4 if name == "identity" else 1e-3)
    assert (found.gap is not None) == (name in ("identity", "sum"))
    assert found.gap is None or excess <= found.gap


def objectives_along(A, y, prior, solver, steps):
    values = []
    with pytest.warns(ik.ConvergenceWarning):
        ik.solve(
            *(A, y, prior),
            solver=solver,
            tol=0,
            max_steps=steps,
            callback=lambda _, x: values.append(objective(A, y, x, prior)),
        )
    return np.array(values)


def test_accelerated_primal_dual_gains_as_the_square_of_the_steps():
    A = ik.Identity((32, 32))
    values = objectives_along(A, noisy(scene(A), 0.01), ik.TV(0.1), ik.PrimalDual(), 1500)
    excess = values - values.min()
    assert excess[160] < excess[20] / 32


def test_fista_keeps_its_proven_rate():
    A, prior = ik.Blur(gaussian(), (32, 32)), ik.L1(1e-3)
    y = noisy(A @ scene(A), 0.01)
    best = ik.solve(A, y, prior, tol=1e-8).x
    excess = objectives_along(A, y, prior, ik.FISTA(), 400) - objective(A, y, best, prior)
    assert (excess <= 2 * np.sum((y - best) ** 2) / np.arange(2, 402) ** 2).all()


def test_gradient_descent_never_rises_and_converges_linearly():
    A = ik.Blur(gaussian(), (16, 16))
    y, prior = noisy(A @ scene(A), 0.05), ik.Tikhonov(0.05)
    values = objectives_along(A, y, prior, ik.GradientDescent(), 15)
    assert (np.diff(values) <= 0).all()
    excess = values - objective(A, y, ik.solve(A, y, prior).x, prior)
    assert excess[14] < excess[0] * (1 - 0.05 / 1.05) ** 28


@pytest.mark.parametrize("boundary", ["reflect", "periodic"])
@pytest.mark.parametrize(
    ("shape", "channel_axis"),
    [((5000,), None), ((70, 90), None), ((1, 9), None), ((33, 3, 41), 1), ((9, 20, 30), None)],
)
def test_compiled_passes_equal_their_torch_twins(shape, channel_axis, boundary):
    y = torch.from_numpy(rng.random((2, *shape)))
    everywhere = ik.Identity(shape, channel_axis), ik.Mask(rng.uniform(0.5, 1, shape), channel_axis)
    for A in everywhere:
        options = {"tol": 0, "max_steps": 12, "solver": ik.PrimalDual()}
        with pytest.warns(ik.ConvergenceWarning):
            compiled, plain = (
                ik.solve(A, data, ik.TV([0.1, 0.4], boundary), **options)
                for data in (y, y.clone().requires_grad_())
            )
        assert_allclose(compiled.x, plain.x.detach(), atol=1e-11)
        assert_allclose(compiled.error, plain.error, rtol=1e-6)


def test_undersampled_mri():
    x = np.pad(np.ones((12, 8)), [(10, 10), (14, 10)]) * np.exp(0.7j)
    mask = rng.random((32, 32)) < 0.3
    mask[0, 0] = True
    A = ik.Fourier((32, 32), mask)
    assert_allclose(ik.solve(A, A @ x, ik.TV(), loss=ik.Exact()).x, x, atol=0.01)
    for prior, solver in itertools.product([ik.TV(1e-3), ik.Tikhonov(0.1, 1)], [None, ik.ADMM()]):
        assert ik.solve(A, (A @ x).astype("c8"), prior, solver=solver).x.dtype == "c8"
    real = ik.Fourier((32, 32), mask, real=True)
    found = ik.solve(real, real @ np.abs(x), ik.TV(1e-4) + ik.NonNegative())
    assert_allclose(found.x, np.abs(x), atol=0.01)


def test_repeated_times():
    found = ik.solve(ik.CumulativeSum([0, 1, 1, 2]), [1, 1, 2], ik.Tikhonov(order=1))
    assert_allclose(found.x, 1, atol=1e-6)


@pytest.mark.parametrize(
    "solver", [ik.LeastSquares(), ik.ConjugateGradients(), ik.GradientDescent(), ik.FISTA()]
)
def test_solvers_refuse_what_they_cannot_solve(solver):
    with pytest.raises(ValueError, match="leave solver out"):
        ik.solve(ik.Identity(8), np.arange(8), ik.TV(1), solver=solver)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_solution_of_zero_is_seen_to_meet_its_bound(dtype):
    A = ik.Blur(gaussian(), (40, 40))
    found = ik.solve(A, A @ -photo(64, dtype=dtype)[:40, :40], ik.TV(0.1) + ik.NonNegative())
    assert found.converged
    assert found.x.max() < 1e-5


def test_a_flat_solution_is_seen_to_be_reached():
    A = ik.Matrix(np.random.default_rng(0).random((10, 7)))
    y = noisy(A @ np.ones((3, 7)), 0.05)
    found = ik.solve(A, y, ik.TV(5.0), x0=np.ones(7) + 1e-14 * np.arange(7))
    column = A @ np.ones(7)
    assert found.converged
    assert_allclose(found.x, np.outer(y @ column / (column @ column), np.ones(7)), rtol=1e-5)


def test_a_negligible_ridge_does_not_hold_up_the_stop():
    A = ik.Blur(gaussian(), (64, 64))
    y = noisy(A @ photo(), 0.003)
    plain, ridged = (ik.solve(A, y, p) for p in (ik.TV(1e-3), ik.TV(1e-3) + ik.Tikhonov(1e-9)))
    assert ridged.steps == plain.steps
    assert_allclose(ridged.x, plain.x, atol=1e-4)


def test_dark_counts_on_rays_that_miss_the_picture_are_left_out():
    A = ik.Radon((64, 64), np.arange(0, 180, 6))
    light = 5 * (A @ photo()).clip(0)
    counts = np.random.default_rng(0).poisson(light + 0.3)
    found, clean = (
        ik.solve(A, y, ik.TV(0.4), loss=ik.Poisson()) for y in (counts, counts * (light > 0))
    )
    assert found.converged
    assert_allclose(found.x, clean.x, atol=1e-3)


def test_an_objective_of_nothing_but_rounding_counts_as_the_minimum():
    assert ik.tasks.denoise(np.full((3, 70), 102, np.uint8), ik.TV()).converged
    seconds = np.arange(4.0)
    steady = ik.tasks.speed(seconds, 50 + 1e-4 * seconds, np.full(4, 8.0), ik.TV())
    assert steady.converged
    assert_allclose(steady.x, 11.12, atol=0.02)
