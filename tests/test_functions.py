import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import invkit as ik
from invkit.functions.penalties import Divergence, Magnitudes, RoundedMagnitudes, Squares

CENTRE = torch.arange(30.0, dtype=torch.float64).reshape(1, 6, 5) % 4
FUNCTIONS = [
    ik.L1(0.4),
    ik.TV(0.3),
    ik.TV(0.3, "periodic"),
    *(ik.Tikhonov(0.7, order) for order in range(3)),
    ik.NonNegative(),
    ik.Box(-0.2, np.linspace(0, 1, 5)),
    ik.Simplex(),
    ik.Simplex(axis=0),
    ik.L1(0.2) + ik.NonNegative(),
    2 * ik.TV(0.1) + ik.Box(0, 1),
    ik.L1(0.3) @ ik.Cosine((6, 5)),
    ik.L1(0.3) @ ik.Gradient((6, 5)),
    Squares(CENTRE),
    Magnitudes(CENTRE),
    RoundedMagnitudes(torch.tensor([0.5]), CENTRE),
    Divergence(CENTRE),
]


@pytest.mark.parametrize("f", FUNCTIONS, ids=lambda f: repr(f)[:30])
def test_prox_minimises_its_definition(f):
    ik.testing.check_prox(f)


def test_colour_prox():
    ik.testing.check_prox(ik.TV(0.3), (4, 5, 3), channel_axis=-1)


def test_conformance_suite_finds_a_wrong_prox():
    class Timid(Magnitudes):
        def prox(self, v, step):
            return super().prox(v, step / 2)

    with pytest.raises(ik.testing.ConformanceError):
        ik.testing.check_prox(Timid())


def test_values():
    assert ik.TV(1)([0, 1, 0, 1]) == 3
    assert ik.TV(1, "periodic")([0, 1, 0, 1]) == 4
    assert ik.TV(1)([[0, 3], [4, 4]]) == 5 + 1
    assert ik.TV(1)([[[0, 0], [3, 4]]], channel_axis=-1) == 5
    assert ik.Tikhonov(2, order=1)([0, 1, 3]) == 5
    assert ik.Tikhonov(2, order=2)([1, 3, 5, 7]) == 0
    assert (0.5 * ik.L1())([3 + 4j]) == 2.5
    assert ik.NonNegative()([1, 0]) == 0
    assert ik.NonNegative()([1, -1]) == np.inf


def test_prox_of_a_step():
    found = ik.prox(ik.TV(0.5), [0, 0, 0, 0, 1, 1, 1, 1])
    assert_allclose(found, [0.125] * 4 + [0.875] * 4, atol=1e-4)


@pytest.mark.parametrize("scale", [1, 1e4, 1e-4])
def test_simplex_does_not_depend_on_scale(scale):
    found = ik.solve(scale * np.eye(3), scale * np.array([0.9, 0.6, -0.2]), ik.Simplex())
    assert_allclose(found.x, [0.65, 0.35, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ik.TV(-1), "weight"),
        (lambda: ik.L1(np.nan), "weight"),
        (lambda: ik.TV(boundary="zero"), "periodic"),
        (lambda: ik.Tikhonov(order=3), "order"),
        (lambda: ik.Box(1, 0), "low <= high"),
        (lambda: ik.Huber(0), "delta"),
        (lambda: -1 * ik.TV(), "factor"),
        (lambda: ik.TV() + 3, "prior"),
        (lambda: (ik.L1() @ ik.Identity(4))(np.ones(3)), r"\(3,\)"),
        (lambda: ik.Denoiser()(np.ones((8, 8))), "no value"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()
