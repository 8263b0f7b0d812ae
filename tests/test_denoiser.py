"""The bundled denoiser, and plug-and-play with it and with users' own."""

import numpy as np
import pytest
import torch
from helpers import gaussian, noisy, photo, psnr, shake
from numpy.testing import assert_allclose
from skimage.restoration import denoise_nl_means

import invkit as ik
from invkit.learned import tiling

GREY, COLOUR = photo(128), photo(128, colour=True)
BLUR = ik.Blur(shake(), (128, 128), "periodic")
BLURRED = noisy(BLUR @ GREY, 0.02)


@pytest.mark.parametrize(
    ("A", "truth", "sigma", "margin"),
    [
        (ik.Identity(GREY.shape), GREY, 0.1, 1.0),
        (ik.Identity(COLOUR.shape, -1), COLOUR, 0.1, 2.0),
        (ik.Identity(GREY.shape), GREY, 0.3, 1.0),
        (BLUR, GREY, 0.02, 1.0),
        (ik.Blur(gaussian(), COLOUR.shape, "valid", -1), COLOUR, 0.01, 0.5),
        (ik.Mosaic(GREY.shape), COLOUR, 0.02, 2.0),
        (ik.Hadamard(GREY.shape, 1600), GREY, 0.01, 0.3),
    ],
)
def test_it_beats_tv(A, truth, sigma, margin):
    y = noisy(A @ truth, sigma)
    found = ik.solve(A, y, ik.Denoiser())
    assert psnr(found.x, truth) > psnr(ik.solve(A, y, ik.TV()).x, truth) + margin
    assert found.converged is None


@pytest.mark.parametrize(("is_tracked", "within"), [(True, 1e-4), (False, 4e-3)])
def test_scale_and_offset_do_not_matter(is_tracked, within):
    y = torch.tensor(noisy(COLOUR, 0.05), dtype=torch.float64, requires_grad=is_tracked)
    moved, plain = (ik.tasks.denoise(values).x.detach() for values in (37 * y - 500, y))
    assert_allclose((moved + 500) / 37, plain, atol=within)


def test_tiles_leave_no_seams(monkeypatch):
    # Tracked, so that it runs in float32 and rounding cannot hide a seam.
    y = torch.tensor(noisy(photo(512)[:205, :333], 0.2), requires_grad=True)
    whole = ik.tasks.denoise(y, noise=0.2).x.detach()
    monkeypatch.setattr(tiling, "_SIDE", 64)
    assert_allclose(ik.tasks.denoise(y, noise=0.2).x.detach(), whole, atol=2e-4)


@pytest.mark.parametrize(
    ("shape", "channel_axis"),
    [
        ((700,), None),
        ((10, 40, 40), None),
        ((40, 40, 2), -1),
        ((3, 40, 40), 0),
        ((6, 20, 20, 3), 3),
    ],
)
@pytest.mark.parametrize("phase", [1, 1j])
def test_any_layout_is_denoised(shape, channel_axis, phase):
    ramp = np.broadcast_to(np.linspace(0, 1, shape[0]).reshape(-1, *[1] * (len(shape) - 1)), shape)
    y = np.stack([noisy(ramp, 0.1), noisy(ramp, 0.1, seed=1)]) * phase
    found = ik.solve(ik.Identity(shape, channel_axis), y, ik.Denoiser(), noise=0.15)
    assert psnr(found.x, ramp * phase) > 26


def test_outliers_under_the_absolute_loss():
    rng = np.random.default_rng(0)
    y = np.where(rng.random(GREY.shape) < 0.2, rng.integers(0, 2, GREY.shape), GREY).astype("f4")
    learned, tv = (ik.tasks.denoise(y, p, loss=ik.AbsoluteError()).x for p in (None, ik.TV()))
    assert psnr(learned, GREY) > psnr(tv, GREY) + 1


@pytest.mark.parametrize("A", [ik.Identity(GREY.shape), BLUR], ids=repr)
def test_photon_counts_under_the_poisson_loss(A):
    counts = np.random.default_rng(0).poisson(30 * (A @ GREY)).astype("f4")
    learned, tv = (
        ik.solve(A, counts, p, loss=ik.Poisson()).x / 30 for p in (ik.Denoiser(), ik.TV())
    )
    assert psnr(learned, GREY) > psnr(tv, GREY)


def test_constraints_hold():
    x = ik.solve(BLUR, BLURRED - 0.3, ik.Denoiser() + ik.NonNegative()).x
    assert x.min() == 0


def test_a_larger_weight_smooths_more():
    gentle, firm = (ik.solve(BLUR, BLURRED, ik.Denoiser(weight=w)).x for w in (0.3, 4))
    assert ik.TV()(firm) < 0.9 * ik.TV()(gentle)


@pytest.mark.parametrize("scheme", ["hqs", "admm", "gradient", "averaged", "convergent"])
def test_every_scheme_restores(scheme):
    found = ik.solve(BLUR, BLURRED, ik.Denoiser(), solver=ik.PlugAndPlay(scheme))
    assert psnr(found.x, GREY) > psnr(ik.solve(BLUR, BLURRED, ik.TV()).x, GREY)
    assert found.converged is (True if scheme == "convergent" else None)


@pytest.mark.parametrize("model", [None, lambda image, sigma: 3 * image[::-1] + 1])
def test_the_convergent_scheme_settles_for_any_denoiser(model):
    path = []
    found = ik.solve(
        *(BLUR, BLURRED.astype("f8"), ik.Denoiser(model)),
        solver=ik.PlugAndPlay("convergent", steps=8),
        tol=1e-6,
        callback=lambda _, x: path.append(x),
    )
    moves = np.linalg.norm(np.diff(path, axis=0), axis=(1, 2)) / 128
    assert found.converged
    assert moves[-5:].sum() < 1e-5


def test_a_function_is_a_denoiser():
    seen = []

    def means(image, sigma):
        seen.append((image.min(), image.max(), sigma))
        return denoise_nl_means(image, 5, 4, h=0.8 * sigma, sigma=sigma)

    found = ik.solve(BLUR, 4000 * BLURRED + 100, ik.Denoiser(means))
    assert psnr((found.x - 100) / 4000, GREY) > psnr(BLURRED, GREY) + 4
    assert np.abs(np.median(seen, axis=0)[:2] - [0, 1]).max() < 0.3


def test_a_module_is_a_denoiser():
    class Smoother(torch.nn.Module):
        def forward(self, x, sigma):
            assert x.shape == (1, 3, 128, 128)
            assert float(sigma) == pytest.approx(0.1, rel=0.5)
            return torch.nn.functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False)

    y = noisy(COLOUR, 0.1)
    assert psnr(ik.tasks.denoise(y, ik.Denoiser(Smoother())).x, COLOUR) > 22
    assert_allclose(ik.tasks.denoise(y, ik.Denoiser(torch.nn.Identity())).x, y, atol=1e-6)


def test_gradients_pass_through():
    y = torch.tensor(BLURRED[:16, :16], dtype=torch.float64, requires_grad=True)
    A = ik.Blur(gaussian(), (16, 16))
    ik.solve(A, y, ik.Denoiser(), noise=0.02).x.sum().backward()
    assert float(y.grad.mean()) == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize(
    ("prior", "solver", "words"),
    [
        (ik.Denoiser(lambda image, sigma: image * np.nan), None, "NaN"),
        (ik.Denoiser(lambda image, sigma: np.moveaxis(image, -1, 0)), None, r"\(3, 128, 128\)"),
        (ik.Denoiser(lambda image, sigma: None), None, "denoiser's result"),
        (ik.Denoiser(torch.nn.Flatten()), None, "shape"),
        (ik.Denoiser(), ik.ADMM(), "PlugAndPlay"),
        (ik.TV(1), ik.PlugAndPlay(), "one Denoiser"),
        (ik.Denoiser() + ik.TV(), None, "weight"),
        (ik.Denoiser() + ik.TV(1), ik.PlugAndPlay("gradient"), "hqs"),
    ],
)
def test_bad_denoisers(prior, solver, words):
    with pytest.raises(ValueError, match=words):
        ik.tasks.denoise(COLOUR, prior, solver=solver)


HOLES = np.random.default_rng(0).random((64, 64)) < 0.5


@pytest.mark.parametrize(
    "A",
    [
        ik.Mask(255.0 * HOLES),
        ik.as_operator(ik.Mask(HOLES).to_pylops()),
        ik.stack([ik.Mask(HOLES), ik.Mask(HOLES)]),
        ik.Blur(gaussian(), (64, 64), "zero"),
        ik.as_operator(ik.Blur(shake(), (64, 64)).to_pylops()),
    ],
    ids=repr,
)
@pytest.mark.parametrize("offset", [0, 100])
def test_holes_and_dark_borders_are_not_taken_for_detail(A, offset):
    truth = photo(64, dtype="f8") + offset
    sigma = 0.01 * A.norm()
    y = noisy(A @ truth, sigma)
    learned, tv = (ik.solve(A, y, prior, noise=sigma).x for prior in (ik.Denoiser(), ik.TV()))
    assert psnr(learned, truth) > psnr(tv, truth) - 0.3


def test_a_module_is_left_as_it_was():
    module = torch.nn.Sequential(torch.nn.BatchNorm2d(1), torch.nn.Dropout())
    assert_allclose(ik.tasks.denoise(GREY, ik.Denoiser(module)).x, GREY, atol=1e-4)
    assert module.training
    assert module[0].num_batches_tracked == 0


def test_sigma_is_passed_by_name():
    def shrink(image, patch_size=7, sigma=0.0):
        return image * (patch_size == 7 and sigma > 0)

    assert_allclose(ik.tasks.denoise(GREY, ik.Denoiser(shrink), noise=0.1).x, GREY, atol=1e-6)
