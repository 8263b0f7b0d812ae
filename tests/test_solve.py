"""The promises of the one call, whatever algorithm it picks."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import gaussian, noisy, photo, psnr, shake
from numpy.testing import assert_allclose, assert_array_equal

import invkit as ik

X = photo(64)
PROBLEMS = {
    "denoise": ik.Identity((64, 64)),
    "deblur": ik.Blur(shake(), (64, 64), "valid"),
    "hadamard": ik.Hadamard((64, 64), 1200),
}
everywhere = pytest.mark.parametrize("A", PROBLEMS.values(), ids=PROBLEMS)
each_prior = pytest.mark.parametrize("prior", [ik.TV(), ik.Tikhonov(order=1)], ids=repr)


@everywhere
@each_prior
@pytest.mark.parametrize("scale", [255, 1e-9, 1e9])
def test_result_is_in_the_units_of_the_data(A, prior, scale):
    y = noisy(A @ X, 0.02)
    assert_allclose(ik.solve(A, scale * y, prior).x / scale, ik.solve(A, y, prior).x, atol=2e-3)


@pytest.mark.parametrize("prior", [ik.TV(), ik.Tikhonov(), ik.Denoiser()], ids=repr)
@pytest.mark.parametrize("scale", [1e-26, 1e22])
def test_units_whose_squares_leave_single_precision(prior, scale):
    A = PROBLEMS["deblur"]
    y = noisy(A @ X, 0.02).astype("f4")
    found = ik.solve(A, np.float32(scale) * y, prior).x
    assert found.dtype == np.float32
    assert np.abs(found / scale - ik.solve(A, y, prior).x).mean() < 2e-3


def test_double_precision_keeps_faint_detail_on_a_bright_ground():
    A = PROBLEMS["denoise"]
    y = noisy(X, 0.05).astype("f8")
    dim, bright = (ik.solve(A, y + ground, ik.Denoiser()).x - ground for ground in (0, 1e9))
    assert_allclose(bright, dim, atol=5e-3)


@pytest.mark.parametrize("loss", [ik.AbsoluteError(), ik.Huber(), ik.Exact()], ids=repr)
def test_other_losses_follow_the_units_too(loss):
    A = PROBLEMS["hadamard"]
    y = noisy(A @ X.astype("f8"), 0.02)
    small, large = (ik.solve(A, c * y, ik.TV(), loss=loss).x / c for c in (1, 255))
    assert_allclose(small, large, atol=1e-5)


def test_tiny_data_is_not_mistaken_for_zero():
    y = 1e-6 * np.array([1, 2, 3])
    for solver in [
        None,
        ik.ConjugateGradients(),
        ik.GradientDescent(),
        ik.FISTA(),
        ik.PrimalDual(),
    ]:
        assert_allclose(ik.solve(ik.Identity(3), y, solver=solver).x, y, rtol=1e-5)


@everywhere
@pytest.mark.parametrize("prior", [ik.TV(), ik.TV(0.01), ik.Tikhonov(order=1)], ids=repr)
def test_each_item_is_solved_as_if_alone(A, prior):
    clean = A @ X.astype("f8")
    items = [
        noisy(clean, 0.005),
        100 * noisy(clean, 0.1),
        0 * clean,
        noisy(A @ X.T.astype("f8"), 0.02),
    ]
    together = ik.solve(A, np.reshape(items, (2, 2, *A.out_shape)), prior)
    assert together.weight.shape == (2, 2)
    for item, x, weight in zip(
        items, together.x.reshape(4, 64, 64), together.weight.flat, strict=True
    ):
        alone = ik.solve(A, item, prior)
        assert_allclose(x, alone.x, atol=1e-6 * np.abs(item).max())
        assert weight == pytest.approx(alone.weight)


@everywhere
@pytest.mark.parametrize(
    "prior", [None, ik.TV(), ik.TV(0.1), ik.L1(), ik.Tikhonov(), ik.Denoiser()]
)
def test_zero_data_gives_zero(A, prior):
    found = ik.solve(A, np.zeros(A.out_shape, "f4"), prior)
    assert found.converged is not False
    assert_allclose(found.x, 0, atol=1e-15)


@pytest.mark.parametrize("A", [*PROBLEMS.values(), ik.Mosaic((37, 45))], ids=repr)
@pytest.mark.parametrize("prior", [ik.TV(), ik.TV(0.1), ik.Tikhonov(order=1), ik.Denoiser()])
def test_a_constant_stays_constant_up_to_the_border(A, prior):
    assert_allclose(ik.solve(A, A @ np.full(A.in_shape, 0.7, "f4"), prior).x, 0.7, atol=1e-3)


@everywhere
def test_a_start_at_the_solution_stays_there(A):
    y = noisy(A @ X.astype("f8"), 0.02)
    solution = ik.solve(A, y, ik.Tikhonov(0.1)).x
    for solver in [ik.ConjugateGradients(), ik.GradientDescent(), ik.FISTA()]:
        assert_allclose(
            ik.solve(A, y, ik.Tikhonov(0.1), solver=solver, x0=solution).x, solution, atol=1e-5
        )


@everywhere
@pytest.mark.parametrize("prior", [None, ik.TV(), ik.NonNegative(), ik.Denoiser()], ids=repr)
def test_calls_leave_no_trace(A, prior):
    y, state = noisy(A @ X, 0.02), torch.get_rng_state()
    y = A @ X + 1 if isinstance(prior, ik.NonNegative) and A is PROBLEMS["denoise"] else y
    kept, options = y.copy(), {"tol": 0.1} if prior is None or isinstance(prior, ik.Box) else {}
    first = ik.solve(A, y, prior, **options).x
    ik.solve(A, 3 * y[::-1], ik.TV(0.1))
    assert_array_equal(ik.solve(A, y, prior, **options).x, first)
    assert_array_equal(y, kept)
    assert not np.shares_memory(first, y)
    assert first.dtype == "f4"
    assert torch.equal(state, torch.get_rng_state())


def test_threads_do_not_disturb_each_other():
    A = PROBLEMS["deblur"]
    data = [noisy(A @ X, 0.02, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda y: ik.solve(A, y, ik.TV(0.003)).x, data))
    assert_allclose(found[3], ik.solve(A, data[3], ik.TV(0.003)).x, atol=1e-5)


def test_integers_are_solved_as_the_same_floats():
    y = (X * 255).astype(np.uint8)
    assert_array_equal(*(ik.solve(PROBLEMS["denoise"], v, ik.TV(9)).x for v in (y, y.astype("f4"))))


def test_a_spent_budget_is_reported():
    A, seen = PROBLEMS["deblur"], []
    with pytest.warns(ik.ConvergenceWarning, match="after 7 steps"):
        found = ik.solve(A, A @ X, ik.TV(1e-3), max_steps=7, callback=lambda *a: seen.append(a))
    assert (found.converged, found.steps) == (False, 7)
    assert [step for step, _ in seen] == list(range(1, 8))
    assert_array_equal(seen[-1][1], found.x)
    assert [record.step for record in found.history] == [7]


@pytest.mark.parametrize(
    ("A", "prior"),
    [(np.ones((2, 1)), None), (np.ones((2, 1)), ik.L1()), (ik.Identity(2), ik.Box(5, 6))],
)
def test_constraints_that_cannot_be_met_are_not_called_converged(A, prior):
    with pytest.warns(ik.ConvergenceWarning, match="constraints"):
        assert not ik.solve(A, [1.0, 2.0], prior, loss=ik.Exact(), max_steps=500).converged


def test_bounds_hold_exactly():
    A = PROBLEMS["deblur"]
    x = ik.solve(A, noisy(A @ X, 0.02), ik.TV() + ik.Box(0.25, 0.5)).x
    assert (x.min(), x.max()) == (0.25, 0.5)


def test_nan_is_located_and_can_be_masked():
    y = X.copy()
    y[3, 9] = np.nan
    with pytest.raises(ValueError, match=r"\(3, 9\).*Mask"):
        ik.solve(PROBLEMS["denoise"], y, ik.TV())
    found = ik.solve(ik.Mask(np.isfinite(y)) @ PROBLEMS["denoise"], y, ik.TV())
    assert psnr(found.x, X) > 45


@pytest.mark.parametrize(
    ("A", "prior"),
    [
        (ik.Identity((6, 6)), lambda w: ik.TV(w)),
        (ik.Blur(gaussian(0.6, 1), (6, 6), "periodic"), lambda w: ik.TV(w) + ik.NonNegative()),
        (ik.Blur(gaussian(0.6, 1), (6, 6)), lambda w: ik.Tikhonov(w, 1)),
        (ik.Hadamard((32, 32), 300), lambda w: ik.Tikhonov(w, 1)),
        (ik.Blur(gaussian(0.6, 1), (6, 6), "zero"), lambda w: ik.L1(w)),
        (ik.CumulativeSum(np.arange(100)), lambda w: ik.Tikhonov(w, 2)),
    ],
)
def test_gradients_reach_data_and_weight(A, prior):
    rng = np.random.default_rng(0)
    y, direction, probe = (torch.tensor(rng.random(s)) for s in [A.out_shape] * 2 + [A.in_shape])

    def result(t):
        return (probe * ik.solve(A, y + t[0] * direction, prior(0.05 + t[1]), tol=1e-9).x).sum()

    t = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    (found,) = torch.autograd.grad(result(t), t)
    nudges = 1e-4 * torch.eye(2, dtype=torch.float64)
    assert_allclose(found, [(result(h) - result(-h)) / 2e-4 for h in nudges], rtol=0.02, atol=2e-3)


def test_gradients_reach_the_kernel():
    y, psf = torch.tensor(photo(8, dtype="f8")), torch.tensor(gaussian(0.7, 1), requires_grad=True)
    for boundary in ["periodic", "reflect"]:
        assert torch.autograd.gradcheck(
            lambda k, b=boundary: ik.solve(ik.Blur(k, (8, 8), b), y, ik.Tikhonov(0.1, 1)).x, (psf,)
        )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"y": np.ones((7, 5))}, r"\(7, 5\).*\(5, 7\)"),
        ({"y": "photo.png"}, "numbers"),
        ({"y": np.ones((0, 5, 7))}, "no item"),
        ({"y": -np.ones((5, 7)), "loss": ik.Poisson()}, "never negative"),
        ({"y": np.full((5, 7), 1j), "prior": ik.NonNegative()}, "complex"),
        ({"prior": ik.TV() + ik.L1()}, "at most one"),
        ({"prior": ik.TV}, "prior"),
        ({"prior": ik.TV([1, 2])}, "weight has shape"),
        ({"prior": ik.Box(np.zeros(3))}, "shape"),
        ({"loss": "l1"}, "loss"),
        ({"solver": "admm"}, "solver"),
        ({"noise": -1}, "noise"),
        ({"tol": -1}, "tol"),
        ({"max_steps": 0}, "max_steps"),
        ({"x0": np.ones(3)}, "x0"),
    ],
)
def test_bad_input(options, words):
    with pytest.raises(ValueError, match=words):
        ik.solve(**{"A": ik.Identity((5, 7)), "y": np.ones((5, 7))} | options)


def test_a_prox_that_fails_is_not_passed_on():
    class Broken(ik.Function):
        def value(self, z):
            return z.sum(1)

        def prox(self, v, step):
            return v * np.nan

    with pytest.raises(ValueError, match="no longer finite"):
        ik.solve(ik.Identity(4), np.ones(4), Broken())


@pytest.mark.parametrize("loss", [ik.Huber(), ik.AbsoluteError(), ik.Poisson()], ids=repr)
@pytest.mark.parametrize("name", ["denoise", "deblur"])
def test_a_blank_item_spoils_nothing(name, loss):
    y = np.abs(noisy(PROBLEMS[name] @ X, 0.02))
    found = ik.solve(PROBLEMS[name], np.stack([y, 0 * y]), ik.TV(), loss=loss)
    assert psnr(found.x[0], X) > 21
    assert_allclose(found.x[1], 0, atol=1e-9)


def test_items_of_very_different_scale_all_converge():
    y = noisy(X, 0.05)
    assert ik.solve(PROBLEMS["denoise"], np.stack([y, 1e-3 * y]), ik.TV(0.05)).steps < 500


@pytest.mark.parametrize("name", ["hadamard", "deblur"])
def test_finished_items_are_dropped_without_a_trace(name):
    A = PROBLEMS[name]
    y = np.stack([noisy(A @ X.astype("f8"), 0.002 * 2**k, k) for k in range(6)])
    weights = 2e-4 * 4.0 ** np.arange(6)
    together = ik.solve(A, y, ik.TV(weights) + ik.NonNegative())
    alone = [ik.solve(A, y[k], ik.TV(weights[k]) + ik.NonNegative()) for k in range(6)]
    assert len({found.steps for found in alone}) > 1
    assert_allclose(together.x, [found.x for found in alone], atol=1e-8)


def test_gradients_reach_the_factor_of_an_operator():
    def size(factor):
        y = torch.tensor(photo(32, dtype="f8"))
        return ik.solve(factor * ik.Identity((32, 32)), y, ik.TV(0.03), tol=1e-6).x.square().sum()

    factor = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    size(factor).backward()
    assert float(factor.grad) == pytest.approx(float(size(0.3001) - size(0.2999)) / 2e-4, rel=1e-2)


def test_an_operator_follows_parameters_that_are_being_learned():
    matrix, factor = torch.eye(3).requires_grad_(), torch.tensor(1.0, requires_grad=True)
    A = factor * ik.Matrix(matrix)
    assert A.norm() == pytest.approx(1)
    with torch.no_grad():
        matrix *= 2
        factor *= 3
    assert A.norm() == pytest.approx(6)


@pytest.mark.parametrize("prior", [None, ik.TV(0.01), ik.L1(0.01)], ids=repr)
def test_an_operator_that_knows_only_float32(prior):
    matrix = torch.randn(30, 20, generator=torch.Generator().manual_seed(0))

    class Product(ik.Operator):
        def apply(self, x):
            return x @ matrix.T

        def adjoint(self, y):
            return y @ matrix

    y = matrix.sum(1)
    assert_allclose(ik.solve(Product(20, 30), y, prior).x, 1, atol=0.01)


def test_two_unknowns():
    lines, baseline = ik.Part((2, 300), 0), ik.Part((2, 300), 1)
    A = ik.Blur(np.hanning(11) / 5, 300) @ lines + baseline
    truth = np.stack([10.0 * (np.arange(300) % 70 == 35), np.linspace(1, 2, 300) ** 2])
    prior = (ik.L1(0.01) + ik.NonNegative()) @ lines + ik.Tikhonov(1e4, order=2) @ baseline
    found = ik.solve(A, noisy(A @ truth, 0.01), prior)
    assert found.converged and np.abs(found.x - truth).max() < 0.5


def test_gradients_reach_the_data_from_a_given_start_under_the_cauchy_loss():
    y = torch.tensor(photo(16), requires_grad=True)
    found = ik.solve(ik.Identity(y.shape), y, ik.TV(0.01), loss=ik.Cauchy(1.0), x0=0 * y.detach())
    found.x.sum().backward()
    # A brighter y gives an equally brighter x.
    assert float(y.grad.mean()) == pytest.approx(1, abs=0.05)
