import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import torch
from helpers import gaussian, noisy, photo, psnr, shake
from numpy.testing import assert_allclose

import invkit as ik
from invkit.tasks.psf import prepare_psf

priors = pytest.mark.parametrize("prior", [None, ik.TV()], ids=["learned", "tv"])
SCENE = photo(256)
FRAME = np.s_[30:200, 40:190]


def photograph(psf, sigma=0.005):
    """A frame cut from a larger blurred scene, as a camera takes it."""
    return noisy(scipy.ndimage.convolve(SCENE, psf)[FRAME], sigma)


@priors
@pytest.mark.parametrize(
    "psf", [shake(), shake()[1:, :-1] / shake()[1:, :-1].sum()], ids=["odd", "even"]
)
def test_deblur_is_aligned_and_does_not_ring_at_the_border(prior, psf):
    blurred, truth = photograph(psf), SCENE[FRAME]
    sharp = ik.tasks.deblur(blurred, 255 * psf, prior).x
    assert psnr(sharp, truth) > psnr(blurred, truth) + 8
    border = np.pad(np.zeros((160, 140), bool), 5, constant_values=True)
    assert psnr(sharp[border], truth[border]) > psnr(blurred[border], truth[border]) + 2


def test_an_inexact_kernel_is_noticed():
    true = shake() * np.random.default_rng(0).uniform(0.3, 1.7, (9, 9))
    blurred = photograph(true / true.sum(), 0.001)
    wary, trusting = (ik.tasks.deblur(blurred, shake(), ik.TV(), noise=s) for s in (None, 0.001))
    assert psnr(wary.x, SCENE[FRAME]) > psnr(trusting.x, SCENE[FRAME]) + 1
    assert ik.tasks.deblur(blurred, true, ik.TV()).noise == pytest.approx(0.001, rel=0.15)


@priors
def test_flat_red_stays_flat_red(prior):
    red = np.broadcast_to(np.uint8([200, 0, 0]), (37, 45, 3))
    assert_allclose(ik.tasks.deblur(red, shake(), prior).x, red, atol=0.4)


@priors
@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (45, 45), (37, 45, 3), (5, 7, 1)])
def test_odd_and_tiny_sizes(shape, prior):
    picture = np.random.default_rng(0).random(shape, "f4")
    for found in ik.tasks.denoise(picture, prior), ik.tasks.deblur(picture, gaussian(), prior):
        assert (found.x.shape, found.x.dtype) == (shape, "f4")


def test_options_are_in_terms_of_the_photo():
    blurred, shapes = torch.from_numpy(photograph(shake())), set()
    found = ik.tasks.deblur(
        blurred, shake(), ik.TV(1e-3), x0=blurred, callback=lambda _, x: shapes.add(x.shape)
    )
    assert shapes == {blurred.shape, found.x.shape}


def bead(offset):
    grid = np.indices((21, 21, 21)) - 10 - np.reshape(offset, (3, 1, 1, 1))
    return np.exp(-np.square(grid).sum(0) / 3)


def test_a_volume_with_a_measured_psf():
    truth = np.zeros((16, 30, 30))
    truth[6:10, 8:20, 10:14] = 100
    blurred = noisy(
        scipy.signal.fftconvolve(truth, bead([0, 0, 0]) / bead([0, 0, 0]).sum(), "same"), 1
    )
    measured = noisy(500 * bead([3, -2, 1]) + 20, 0.5)
    assert psnr(ik.tasks.deblur(blurred, measured).x, truth) > psnr(blurred, truth) + 6


@pytest.mark.parametrize(
    "psf",
    [
        np.ones((11, 11)),
        gaussian(3, 5),
        gaussian(1, 6),
        1 / (1 + np.square(np.indices((15, 15)) - 7).sum(0)),
    ],
)
def test_a_kernels_own_tail_is_no_background(psf):
    assert_allclose(prepare_psf(psf), psf / psf.sum())


@pytest.mark.parametrize(
    ("picture", "psf", "words"),
    [
        (np.ones((3, 20, 20)), np.ones((3, 3)), r"\(H, W, 3\)"),
        (np.ones((20, 20)), np.ones((3, 3, 3)), "D, H, W"),
        (np.ones((20, 20)), np.zeros((3, 3)), "positive sum"),
        (np.full((20, 20), np.inf), np.ones((3, 3)), r"inf at index \(0, 0\)"),
    ],
)
def test_bad_input(picture, psf, words):
    with pytest.raises(ValueError, match=words):
        ik.tasks.deblur(picture, psf)


def test_a_large_photo_gets_its_weight_from_a_typical_part(monkeypatch):
    truth = np.tile(photo(64), (3, 3))
    y, prior = noisy(ik.Blur(shake(), truth.shape) @ truth, 0.02), ik.NonNegative() + ik.TV()
    whole = ik.tasks.deblur(y, shake(), prior)
    monkeypatch.setattr("invkit.tasks.deblurring._SEARCH_SIDE", 64)
    found = ik.tasks.deblur(y, shake(), prior)
    assert found.weight != whole.weight and found.weight == pytest.approx(whole.weight, rel=0.5)
    assert psnr(found.x, truth) > psnr(whole.x, truth) - 0.3


SHAPED = {
    "demosaic": (ik.tasks.demosaic, lambda h, w: (h, w, 3)),
    "upscale": (ik.tasks.upscale, lambda h, w: (2 * h, 2 * w)),
    "ct": (lambda y: ik.tasks.ct(y, np.arange(len(y)) * 180 / len(y)), lambda h, w: (w, w)),
    "unmix": (lambda y: ik.tasks.unmix(y[..., None], np.array([[0, 300]])), lambda h, w: (h, w, 2)),
}


@pytest.mark.parametrize(("task", "shape"), SHAPED.values(), ids=SHAPED)
@pytest.mark.parametrize("sides", [(5, 7), (45, 45), (37, 45)])
def test_odd_sizes_integers_and_nan_in_the_other_tasks(task, shape, sides):
    values = (255 * photo()[: sides[0], : sides[1]] * np.hanning(sides[1])).astype("u1")
    found, floats = task(values).x, values.astype("f4")
    assert (found.shape, found.dtype) == (shape(*sides), "f4")
    np.testing.assert_array_equal(found, task(floats).x)
    np.testing.assert_array_equal(floats, values)
    assert np.isfinite(task(0 * floats).x).all()
    floats[2, 3] = np.nan
    with pytest.raises(ValueError, match=r"nan at index \(2, 3"):
        task(floats)
