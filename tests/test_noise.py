"""Noise as real instruments leave it: uneven, smoothed by the camera, or compressed."""

import io

import numpy as np
import pytest
import scipy.ndimage
import skimage.data
import torch
from helpers import psnr
from PIL import Image

import invkit as ik
from invkit.solvers.noise import ShotNoise, visible_noise

PSF = scipy.ndimage.gaussian_filter(np.pad([[1.0]], 5), 1.5)
PHOTO = skimage.data.camera()[40:296:2, 130:386:2] / np.float32(255)
DISC = np.hypot(*np.indices((96, 96)) - 47.5) < 40
PHANTOM = DISC * (0.5 + skimage.data.gravel()[:192:2, :192:2] / np.float32(510))


def white(clean, sigma):
    return (clean + sigma * np.random.default_rng(0).standard_normal(clean.shape)).astype("f4")


def photons(clean, peak=300):
    return white(np.random.default_rng(1).poisson(peak * clean.clip(0)), 1.5) / peak


def smoothed(clean):
    return clean + scipy.ndimage.gaussian_filter(white(0 * clean, 0.05), 0.8)


def compressed(clean):
    file = io.BytesIO()
    Image.fromarray((255 * white(clean, 0.005)).round().astype("u1")).save(file, "JPEG", quality=75)
    return np.asarray(Image.open(file)) / np.float32(255)


def transmitted(sinogram, flux=3000):
    rate = 4 / sinogram.max()
    counts = np.random.default_rng(0).poisson(flux * np.exp(-rate * sinogram))
    return (-np.log(counts / flux) / rate).astype("f4")


@pytest.mark.parametrize("spoil", [photons, smoothed, compressed])
@pytest.mark.parametrize("prior", [None, ik.TV()])
def test_deblurring_improves_a_photo_whatever_its_noise(spoil, prior):
    photo = spoil(scipy.ndimage.convolve(PHOTO, PSF))
    assert psnr(ik.tasks.deblur(photo, PSF, prior).x, PHOTO) > psnr(photo, PHOTO) + 1


@pytest.mark.parametrize(
    "scene",
    [
        np.random.default_rng(0).random((128, 128)) < 0.01,
        np.kron(np.random.default_rng(0).random((16, 16)), np.ones((8, 8))),
    ],
    ids=["beads", "tiles"],
)
def test_a_blurred_test_target_is_not_taken_for_a_compressed_photo(scene):
    A = ik.Blur(scipy.ndimage.gaussian_filter(np.pad([[1.0]], 4), 1.2), scene.shape)
    clean = A @ scene.astype("f4")
    clean *= 255 / clean.max()
    photo = white(clean, 0.5).round()
    assert visible_noise(A, torch.tensor(photo)[None]).level < 1.5 * (photo - clean).std()


def test_denoising_follows_photon_noise():
    scene = scipy.ndimage.gaussian_filter(PHOTO, 0.7)
    photo = photons(scene)
    assert psnr(ik.tasks.denoise(photo).x, scene) > psnr(photo, scene) + 4.5


@pytest.mark.parametrize("texture", [skimage.data.gravel()[:128, :128] / 255, smoothed(0 * PHOTO)])
def test_an_even_texture_is_not_taken_for_noise(texture):
    photo = white(texture, 0.005)
    assert psnr(ik.tasks.denoise(photo).x, texture) > 38


def test_photon_noise_is_removed_without_darkening_and_in_any_units():
    photo, seen = photons(PHOTO, 40), []
    found = ik.tasks.denoise(photo, callback=lambda step, x: seen.append(x))
    assert found.x.mean() == pytest.approx(PHOTO.mean(), abs=0.003)
    assert found.noise == pytest.approx((photo - PHOTO).std(), rel=0.1)
    assert np.array_equal(seen[-1], found.x)
    assert np.abs(ik.tasks.denoise(1000 * photo + 600).x - 600 - 1000 * found.x).mean() < 1


@pytest.mark.parametrize("mean, read_noise", [(0.02, 0), (0.1, 0.3), (2, 0)])
def test_denoising_a_few_photons_keeps_their_number(mean, read_noise):
    rates = PHOTO * mean / PHOTO.mean()
    counts = white(np.random.default_rng(0).poisson(rates), read_noise)
    found = ik.tasks.denoise(counts)
    assert found.x.sum() == pytest.approx(counts.sum(), rel=0.01)
    assert found.noise == pytest.approx((counts - rates).std(), rel=0.15)
    assert np.std(found.x - rates) < 0.3 * np.std(counts - rates)


def test_demosaicking_follows_photon_noise():
    scene, sensor = skimage.data.astronaut()[:384:2, 100:484:2] / 255, ik.Mosaic((192, 192))
    raw = photons(sensor @ scene, 100)
    even = ik.tasks.demosaic(raw, noise=(raw - sensor @ scene).std())
    assert psnr(ik.tasks.demosaic(raw).x, scene) > psnr(even.x, scene) + 0.2


def test_fur_in_a_clean_mosaic_is_not_taken_for_photon_noise():
    scene, sensor = skimage.data.chelsea()[64:256, 128:320] / 255, ik.Mosaic((192, 192))
    assert visible_noise(sensor, torch.tensor(sensor @ scene)[None]).growth is None


@pytest.mark.parametrize("sigma", [0.01, 0.05])
@pytest.mark.parametrize("A", [ik.Identity(PHOTO.shape), ik.Blur(PSF, PHOTO.shape)], ids=repr)
def test_white_noise_is_taken_as_white(A, sigma):
    seen = visible_noise(A, torch.tensor(white(A @ PHOTO, sigma))[None])
    assert seen.growth is None
    assert float(seen.level) == pytest.approx(sigma, rel=0.12)


def test_items_of_a_batch_keep_their_own_kind_of_noise():
    A = ik.Blur(PSF, PHOTO.shape, "periodic")
    y = np.stack([white(A @ PHOTO, 0.02), photons(A @ PHOTO)])
    together = ik.solve(A, y, ik.Denoiser()).x
    for item, x in zip(y, together, strict=True):
        assert np.std(ik.solve(A, item, ik.Denoiser()).x - x) < 3e-3


@pytest.mark.parametrize(
    "A", [ik.Identity(PHOTO.shape), ik.Blur(PSF, PHOTO.shape, "periodic")], ids=repr
)
def test_a_given_map_of_the_noise_is_used(A):
    deviations = np.full(PHOTO.shape, 0.005)
    deviations[:, :24] = 0.08
    y = white(A @ PHOTO, deviations)
    mean = ik.solve(A, y, ik.Denoiser(), noise=np.sqrt(np.mean(deviations**2)))
    assert psnr(ik.solve(A, y, ik.Denoiser(), noise=deviations).x, PHOTO) > psnr(mean.x, PHOTO) + 3


def test_evening_is_undone_but_for_its_bias():
    curve, y = ShotNoise(*torch.tensor([[2.0], [3.0], [10.0]])), torch.linspace(-50, 900, 99)[None]
    bias = curve.restored(curve.evened(y)) - y
    assert torch.allclose(bias[0, [0, -1]], torch.tensor([0, 3 / 4]), atol=1e-3)


@pytest.mark.parametrize(
    "A",
    [ik.Radon((96, 96), np.arange(0, 180, 2)), ik.FanBeam((96, 96), np.arange(0, 360, 3), 150)],
    ids=repr,
)
def test_a_sinogram_shows_the_noise_of_its_shadow(A):
    clean = A @ PHANTOM
    kinds = [clean, white(clean, 0.3), transmitted(clean)]
    none, even, uneven = visible_noise(A, torch.tensor(np.stack(kinds))).level.tolist()
    assert none < 0.002 * clean.max()
    assert even == pytest.approx(0.3, rel=0.1)
    assert uneven == pytest.approx((kinds[2] - clean).std(), rel=0.25)


def test_ct_is_not_misled_by_the_quiet_air_around_the_object():
    A = ik.Radon(PHANTOM.shape, np.arange(0, 180, 2))
    sinogram = transmitted(A @ PHANTOM)
    found, misled = (
        ik.tasks.ct(sinogram, A.angles, shape=PHANTOM.shape, noise=noise).x
        for noise in (None, sinogram[:, :16].std())
    )
    assert psnr(found, PHANTOM) > psnr(misled, PHANTOM) + 8


def test_edges_finer_than_a_pixel_are_not_fitted_as_ripples():
    fine, angles = skimage.data.shepp_logan_phantom().astype("f4"), np.arange(0, 180, 1.5)
    truth = fine.reshape(80, 5, 80, 5).mean((1, 3))
    A = ik.Radon(truth.shape, angles, detectors=96)
    scan = (ik.Radon(fine.shape, angles, detectors=480) @ fine).reshape(-1, 96, 5).mean(2) / 5
    y = white(np.stack([scan, A @ truth]), 0.02)
    found, ripples = (ik.solve(A, y, ik.Denoiser(), noise=noise) for noise in (None, 0.02))
    assert psnr(found.x[0], truth) > psnr(ripples.x[0], truth) + 2
    assert found.noise[1] == pytest.approx(0.02, rel=0.3)
