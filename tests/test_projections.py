import numpy as np
import pytest
import torch
from helpers import ellipses
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import invkit as ik

rng = np.random.default_rng(0)
SHAPES = ik.ShapeFamily.fit([ellipses(8, [(1, 0, 0, a, 5 - a, 0)]) for a in (1.5, 2, 2.5, 3.5)], 2)
CENTRE = rng.random((8, 8))
SETS = {
    "area": ik.Moments(area=20),
    "centroid": ik.Moments(centroid=(2.5, (4, 5))),
    "all moments": ik.Moments((10, 30), (3.0, 4.0), (2, 6)),
    "shapes": SHAPES,
    "ball": ik.Ball(CENTRE, 1.5),
    "sphere": ik.Sphere(CENTRE, 9.0),
}


def outputs(device="cpu", seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(0.4, 0.6, (3, 1, 8, 8)), device=device)


@pytest.mark.parametrize("name", [name for name in SETS if name != "sphere"])
def test_the_layer_is_the_prox(name):
    ik.testing.check_prox(SETS[name], (8, 8))
    ik.testing.check_prox(3 * ik.Near(SETS[name]), (8, 8))
    x = outputs()[:, 0]
    assert_allclose(ik.Projection(SETS[name])(x)[1], ik.prox(SETS[name], x[1]), atol=1e-6)


@pytest.mark.parametrize("name", SETS)
def test_gradients(name, device):
    x = outputs(device)[:, 0].requires_grad_()
    assert torch.autograd.gradcheck(
        ik.Projection(SETS[name]), x, eps=1e-4, atol=1e-3, fast_mode=True
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), scale=st.sampled_from([0, 1, 30]))
def test_each_item_gets_its_own_moments(seed, scale):
    rng = np.random.default_rng(seed)
    area, centroid = rng.uniform(3, 25, 3), rng.uniform(2.5, 4.5, (2, 3))
    masks = ik.Projection(ik.Moments)(scale * outputs(seed=seed), area, tuple(centroid))
    found = ik.MaskMoments.of(masks[:, 0])
    assert 0 <= masks.min() <= masks.max() <= 1
    assert_allclose(found.area, area, atol=1e-4)
    assert_allclose(found.centroid, centroid.T, atol=1e-4)


def test_the_removed_noise_is_exact_even_from_the_centre():
    noisy, layer = outputs(), ik.Projection(ik.Sphere)
    for x in outputs(seed=1), noisy.clone().requires_grad_():
        clean = layer(x, noisy, [0.5, 1.0, 20.0])
        assert_allclose((clean - noisy).detach().flatten(1).norm(dim=1), [0.5, 1, 20])
    assert torch.autograd.grad(clean.sum(), x)[0].isfinite().all()


def test_examples_belong_to_their_family():
    example = ellipses(8, [(1, 0, 0, 2, 3, 0)])[None]
    assert np.abs(ik.project(SHAPES, example) - example).mean() < 0.05
    once = ik.project(SHAPES, outputs())
    assert_allclose(ik.project(SHAPES, once), once, atol=1e-12)


def test_bad_input():
    with pytest.raises(ValueError, match="no mask meets"):
        ik.project(ik.Moments(area=65), outputs())
    with pytest.raises(ValueError, match="2 values for 3 masks"):
        ik.project(ik.Moments(area=np.array([5, 6])), outputs())
    with pytest.raises(ValueError, match="one set"):
        ik.project(ik.TV(), outputs())


@pytest.mark.parametrize("weight", [0.1, None])
def test_sets_for_each_item_beside_tv(weight):
    y, areas = outputs()[:, 0].numpy(), np.array([5, 10, 20])
    found = ik.solve(ik.Identity((8, 8)), y, ik.Moments(area=areas) + ik.TV(weight), noise=0.6)
    assert_allclose(found.x.sum((1, 2)), areas, atol=1e-4)
    found = ik.solve(ik.Identity((8, 8)), y, ik.Ball(y, 1.0) + ik.TV(weight), noise=0.6)
    assert (np.linalg.norm(found.x - y, axis=(1, 2)) < 1.0001).all()


def test_an_empty_mask_has_no_centroid():
    mask = ik.project(ik.Moments(centroid=(2, 2)), np.full((1, 8, 8), -3.0))
    assert_allclose(ik.MaskMoments.of(mask).centroid, [[2, 2]], atol=1e-4)
    for bounds in {"centroid": (100, 100)}, {"centroid": (4, 4), "variance": -3}:
        with pytest.raises(ValueError, match="no mask meets"):
            ik.project(ik.Moments(**bounds), outputs())


@pytest.mark.parametrize("seed", range(4))
def test_large_outputs_are_no_sign_of_impossible_bounds(seed):
    x = 1e4 * np.random.default_rng(seed).normal(size=(1, 16, 16))
    mask = ik.project(ik.Moments(40, (5, 9), (None, 20)), x)
    assert mask.sum() == pytest.approx(40, abs=1e-3)
