"""The weight and the noise level that `solve` finds by itself."""

import numpy as np
import pytest
from helpers import gaussian, noisy, photo, psnr, shake

import invkit as ik

GREY, COLOUR = photo(128), photo(128, colour=True)


def shortfall(A, y, truth, prior, found, **options):
    """How many dB a weight up to eight times larger or smaller would have gained."""
    weights = found.weight * 2.0 ** np.arange(-3, 3.1, 0.5)
    copies = np.broadcast_to(y, (len(weights), *y.shape))
    return max(psnr(x, truth) for x in ik.solve(A, copies, prior(weights), **options).x) - psnr(
        found.x, truth
    )


@pytest.mark.parametrize("sigma", [0.01, 0.1])
@pytest.mark.parametrize(
    ("A", "truth"),
    [
        (ik.Identity(GREY.shape), GREY),
        (ik.Blur(shake(), GREY.shape, "periodic"), GREY),
        (ik.Blur(gaussian(), GREY.shape), GREY),
        (ik.Hadamard(GREY.shape, 3000), GREY),
        (ik.Mosaic(GREY.shape), COLOUR),
    ],
)
def test_tv_weight_is_near_the_best(A, truth, sigma):
    y = noisy(A @ truth, sigma)
    assert shortfall(A, y, truth, ik.TV, ik.solve(A, y, ik.TV())) < 0.25


@pytest.mark.parametrize("order", [0, 1, 2])
def test_tikhonov_weight_is_near_the_best(order):
    A = ik.Blur(shake(), GREY.shape, "periodic")
    y = noisy(A @ GREY, 0.02)
    found = ik.solve(A, y, ik.Tikhonov(order=order))
    assert shortfall(A, y, GREY, lambda w: ik.Tikhonov(w, order), found) < 0.5


def test_speed_weight_is_near_the_best():
    A = ik.CumulativeSum(np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 401)))
    truth = np.repeat([0.0, 1, 0.4, 0.7], 100)
    y = noisy(A @ truth, 0.3)
    found = ik.solve(A, y, ik.TV())
    assert psnr(found.x, truth) > 28


@pytest.mark.parametrize("loss", [ik.AbsoluteError(), ik.Huber()], ids=repr)
@pytest.mark.parametrize("A", [ik.Identity(GREY.shape), ik.Blur(gaussian(), GREY.shape)], ids=repr)
def test_robust_losses_get_a_sound_weight(A, loss):
    rng = np.random.default_rng(0)
    y = noisy(A @ GREY, 0.01)
    y = np.where(rng.random(y.shape) < 0.2, rng.integers(0, 2, y.shape), y).astype("f4")
    found = ik.solve(A, y, ik.TV(), loss=loss)
    assert psnr(found.x, GREY) > 25
    assert shortfall(A, y, GREY, ik.TV, found, loss=loss) < 0.7


@pytest.mark.parametrize("peak", [5, 200])
@pytest.mark.parametrize("A", [ik.Identity(GREY.shape), ik.Blur(gaussian(), GREY.shape)], ids=repr)
def test_poisson_loss_gets_a_sound_weight(A, peak):
    counts = np.random.default_rng(0).poisson(A @ (peak * GREY)).astype("f4")
    found = ik.solve(A, counts, ik.TV(), loss=ik.Poisson())
    assert shortfall(A, counts, peak * GREY, ik.TV, found, loss=ik.Poisson()) < 0.5
    rescaled = ik.solve(A, counts / 7.3, ik.TV(), loss=ik.Poisson())
    assert psnr(7.3 * rescaled.x, peak * GREY) > psnr(found.x, peak * GREY) - 1


@pytest.mark.parametrize("sigma", [0.01, 0.1])
@pytest.mark.parametrize(
    ("A", "truth"),
    [
        (ik.Identity(GREY.shape), GREY),
        (ik.Blur(shake(), COLOUR.shape, "valid", -1), COLOUR),
        (ik.Hadamard(GREY.shape), GREY),
        (ik.Identity((20, 32, 32)), np.ones((20, 1, 1), "f4") * GREY[:32, :32]),
        (ik.Identity(4000), np.sin(np.arange(4000) / 30)),
    ],
)
def test_noise_is_estimated(A, truth, sigma):
    assert ik.solve(A, noisy(A @ truth, sigma), ik.TV()).noise == pytest.approx(sigma, rel=0.16)


def test_clipped_and_blank_parts_do_not_hide_the_noise():
    y = noisy(1.6 * GREY, 0.03).clip(0, 1)
    y[:20] = 0
    assert ik.tasks.denoise(y, ik.TV()).noise == pytest.approx(0.03, rel=0.12)


def test_clean_drawing_is_left_alone():
    drawing = np.pad(np.ones((30, 20)), 20)
    assert psnr(ik.tasks.denoise(drawing, ik.TV()).x, drawing) > 70


@pytest.mark.parametrize("prior", [ik.TV(), ik.TV() + ik.NonNegative(), ik.Denoiser()], ids=repr)
@pytest.mark.parametrize("loss", [ik.AbsoluteError(), ik.Huber()], ids=repr)
@pytest.mark.parametrize(("height", "share"), [(1, 0.05), (10, 0.01), (30, 0.05), (65535, 0.01)])
def test_hot_pixels_of_any_height_are_removed(height, share, loss, prior):
    truth = photo(64)
    y = np.where(np.random.default_rng(0).random(truth.shape) < share, height, noisy(truth, 0.01))
    assert psnr(ik.tasks.denoise(y, prior, loss=loss, max_steps=1500).x, truth) > 23


def test_the_search_may_split_a_problem_otherwise_than_the_solve():
    A = ik.Radon((16, 16), np.arange(0, 180, 6))
    y = noisy(A @ photo(16), 0.02)
    found = ik.solve(A, y, ik.TV(), noise=0.02)
    assert found.converged
    assert psnr(found.x, ik.solve(A, y, ik.TV(found.weight)).x) > 40
