import numpy as np
import pytest
import torch
from helpers import dense, noisy, objective, photo, psnr, shake
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import invkit as ik
from invkit.arrays import dot, norm
from invkit.solvers.dissipation import into_cone, into_half_space


def vandal(u, gradient, back):
    u += 100
    return gradient.zero_()


def random_network(seed):
    torch.manual_seed(seed)
    layers = torch.nn.Sequential(torch.nn.Linear(24, 16), torch.nn.Tanh(), torch.nn.Linear(16, 8))
    return lambda *arrays: 5 * layers.double()(torch.cat(arrays, dim=1))


NETWORKS = {
    "zero": lambda u, g, b: 0 * u,
    "ascent": lambda u, g, b: -g,
    "huge": lambda u, g, b: 1e300 * torch.cos(1e3 * u + b),
    "across": lambda u, g, b: 1e6 * g.roll(1, 1),
    "nan": lambda u, g, b: u * torch.nan,
    "infinite": lambda u, g, b: torch.where(g > 0, torch.inf, g),
    "vandal": vandal,
}
quickly = settings(max_examples=4, deadline=None, derandomize=True)


def problem(seed):
    rng = np.random.default_rng(seed)
    return ik.Matrix(rng.normal(size=(14, 8))), rng.normal(size=14) * 10.0 ** rng.integers(-5, 5)


@pytest.mark.parametrize("directions", ["cone", "half-space"])
@pytest.mark.parametrize("name", [*NETWORKS, "random", "untrained"])
@quickly
@given(seed=st.integers(0, 10_000), is_robust=st.booleans())
def test_any_network_descends_to_the_minimum(name, directions, seed, is_robust):
    A, y = problem(seed)
    network = NETWORKS.get(name) or (
        random_network(seed) if name == "random" else ik.DirectionNet(A, 1, 4)
    )
    energy = {"loss": ik.Huber(np.std(y) / 2), "prior": ik.Tikhonov(0.5)} if is_robust else {}
    path = [np.zeros(8)]
    solver = ik.Dissipating(network, directions)
    found = ik.solve(A, y, solver=solver, noise=0, callback=lambda _, x: path.append(x), **energy)
    energies = np.array([objective(A, y, x, **energy) for x in path])
    assert (np.diff(energies) <= 1e-12 * energies[1:]).all()
    best = ik.solve(A, y, tol=1e-13, **energy).x
    assert found.converged
    assert np.linalg.norm(found.x - best) < 1e-3 * np.linalg.norm(best)
    if not is_robust:
        assert np.linalg.norm(A.H @ (A @ found.x - y)) < 1e-4 * np.linalg.norm(A.H @ y)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), scale=st.integers(-100, 3))
def test_the_sets_hold_however_small_the_gradient(seed, scale):
    z, g = torch.randn(2, 5, 7, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    g, least, most = g * 10.0**scale, torch.tensor(0.5), torch.tensor(20.0)
    d = into_cone(z, g, least, most)
    assert (dot(d, g) >= 0.499 * dot(g, g)).all() and (norm(d) <= 20.001 * norm(g)).all()
    assert_allclose(into_cone(3 * g, g, least, most), 3 * g, rtol=1e-9)
    assert (dot(into_half_space(z, g, least), g) >= 0.499 * norm(g)).all()


@pytest.mark.parametrize("network", [None, NETWORKS["zero"]], ids=["denoiser", "zero"])
def test_each_item_stops_at_its_noise_level(network):
    truth, levels = photo(), np.array([0.01, 0.04])
    A = ik.Blur(shake(), truth.shape)
    y = np.stack([noisy(A @ truth, level) for level in levels])
    found = ik.solve(A, y, solver=ik.Dissipating(network), noise=levels)
    shares = np.sqrt(np.mean((A @ found.x - y) ** 2, axis=(1, 2))) / levels
    assert found.converged and (shares > 0.88).all() and (shares <= 1.0001).all()


def test_the_denoiser_beats_the_best_stop_of_gradient_descent():
    truth, scores = photo(128), []
    A = ik.Blur(shake(), truth.shape)
    y = noisy(A @ truth, 0.01)
    with pytest.warns(ik.ConvergenceWarning):
        ik.solve(
            A,
            y,
            solver=ik.GradientDescent(),
            max_steps=150,
            callback=lambda _, x: scores.append(psnr(x, truth)),
        )
    assert psnr(ik.solve(A, y, solver=ik.Dissipating()).x, truth) > max(scores) + 2


def test_the_denoiser_chooses_among_minimisers():
    truth = photo(32, dtype="f8")
    A = ik.Mask(np.random.default_rng(0).random(truth.shape) < 0.5)
    found = ik.solve(A, A @ truth, solver=ik.Dissipating(), noise=0)
    assert_allclose(dense(A) @ found.x.ravel(), (A @ truth).ravel(), atol=1e-5)
    assert psnr(found.x, truth) > 22


def test_bad_input():
    A, y = problem(0)
    with pytest.raises(ValueError, match="smooth"):
        ik.solve(A, y, ik.TV(1.0), solver=ik.Dissipating())
    with pytest.raises(ValueError, match=r"shape \(8,\)"):
        ik.solve(A, y, solver=ik.Dissipating(lambda u, g, b: u[0]), noise=0)
    with pytest.raises(ValueError, match="DirectionNet"):
        ik.Dissipating(vandal).save("solver.safetensors")


def test_outliers_do_not_keep_it_from_stopping():
    truth = photo()
    A = ik.Blur(shake(), truth.shape)
    y = np.where(np.random.default_rng(1).random(truth.shape) < 0.03, 1, noisy(A @ truth, 0.01))
    found = ik.solve(A, y, solver=ik.Dissipating(), loss=ik.Huber(), noise=0.01)
    assert found.steps < 100 and psnr(found.x, truth) > 24
