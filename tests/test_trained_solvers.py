import numpy as np
import pytest
import torch
from helpers import noisy
from numpy.testing import assert_allclose, assert_array_equal

import invkit as ik

rng = np.random.default_rng(0)
A = ik.Blur(np.ones(5) / 5, 32)
STEPS = np.repeat(rng.random((220, 4)), 8, axis=1).astype("f4")
TRUTH, DATA = STEPS[:20], noisy(A @ STEPS, 0.01)
SOLVERS = {
    "direct": lambda A: ik.DirectNet(A, width=8),
    "shared": lambda A: ik.Unrolled(A, np.int64(2), width=8),
    "per-step": lambda A: ik.Unrolled(A, 2, "per-step", 8),
    "regulariser": lambda A: ik.Unrolled(A, 4, "regulariser", 8),
    "dissipating": lambda A: ik.Dissipating(ik.DirectionNet(A, 1, 8)),
}


def plan(steps, **options):
    return ik.TrainingPlan(steps=steps, rate=0.02, progress=False, **options)


def made(name, operator=A):
    torch.manual_seed(0)
    return SOLVERS[name](operator)


def estimate(solver):
    return ik.solve(A, DATA[:20], solver=solver, noise=0.01).x


@pytest.mark.parametrize("name", SOLVERS)
def test_supervised_training_helps_and_is_saved(name):
    solver = made(name)
    before = np.std(estimate(solver) - TRUTH)
    ik.train_solver(solver, A, plan(120), images=STEPS[20:], noise=0.01, batch=8)
    found = estimate(solver)
    assert np.std(found - TRUTH) < 0.9 * before
    solver.save("solver.safetensors")
    assert_allclose(estimate(ik.load("solver.safetensors")), found, atol=1e-6)
    assert_allclose(ik.solve(A, 64 * DATA[3], solver=solver, noise=0.64).x, 64 * found[3], atol=0.3)


@pytest.mark.parametrize("name", ["direct", "shared", "per-step", "regulariser"])
def test_measurements_alone_teach_it_to_explain_new_ones(name):
    solver = made(name)
    before = np.std(A @ estimate(solver) - DATA[:20])
    ik.train_solver(solver, A, plan(80), measurements=DATA[20:], batch=8)
    assert np.std(A @ estimate(solver) - DATA[:20]) < 0.85 * before


def test_the_learned_energy_falls_and_is_a_prior():
    solver, path = made("regulariser"), []
    ik.train_solver(solver, A, plan(60), images=STEPS[20:], noise=0.01)
    solver.weights.lengths.data += 3  # Far too long.
    y = DATA[0].astype(float)

    def energy(x):
        return np.sum((A @ x - y) ** 2) / 2 + solver.prior(x)

    found = ik.solve(A, y, solver=solver, callback=lambda _, x: path.append(energy(x)))
    assert (np.diff(path) < 0).all()
    assert found.history[-1].objective == pytest.approx(path[-1])
    solver.save("solver.safetensors")
    assert energy(ik.solve(A, y, ik.load("solver.safetensors").prior).x) <= path[-1] * 1.001


@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize(
    "operator",
    [
        ik.Radon((9, 11), [0, 50, 100]),
        ik.Mosaic((5, 7)),
        ik.Fourier((6, 8), rng.random((6, 8)) < 0.6),
        ik.Blur(rng.random((2, 2, 2)), (5, 6, 7)),
    ],
    ids=["radon", "colour", "complex", "volume"],
)
def test_any_operator_can_be_trained_for(name, operator, device):
    solver, images = made(name, operator), rng.random((4, *operator.in_shape))
    ik.train_solver(solver, operator, plan(2, device=device), images=images, noise=0.01, batch=2)
    solver.save("solver.safetensors")
    solver = ik.load("solver.safetensors")
    y = (operator @ torch.tensor(images[0], device=device)).requires_grad_()
    x = ik.solve(operator, y, solver=solver, noise=0.01).x
    assert x.shape == operator.in_shape
    assert torch.autograd.grad(x.abs().sum(), y)[0].abs().sum().isfinite()


def test_lagged_training_resumes_exactly():
    whole, broken = made("dissipating"), made("dissipating")
    ik.train_solver(whole, A, plan(26), images=STEPS, noise=0.01)
    calls = iter(range(24))

    def interrupting(batch, rng):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return batch

    legs = plan(26, checkpoint="run.ckpt", validate_every=22)
    with pytest.raises(KeyboardInterrupt):
        ik.train_solver(broken, A, legs, images=STEPS, noise=0.01, augment=interrupting)
    ik.train_solver(resumed := made("dissipating"), A, legs, images=STEPS, noise=0.01)
    assert_array_equal(estimate(resumed), estimate(whole))


def test_bad_input():
    with pytest.raises(ValueError, match="trained for"):
        ik.solve(ik.Blur(np.ones(3) / 3, 32), DATA[0], solver=made("shared"))
    with pytest.raises(ValueError, match="either images or measurements"):
        ik.train_solver(made("shared"), A, plan(1))
    with pytest.raises(ValueError, match="must have weights"):
        ik.train_solver(ik.Dissipating(), A, plan(1), images=STEPS)
    with pytest.raises(ValueError, match="regulariser"):
        _ = made("shared").prior
