"""Demosaicking, upscaling and JPEG decompression."""

from pathlib import Path

import jpeglib
import numpy as np
import pytest
import scipy.fft
import skimage.data
import tifffile
from helpers import dense, noisy, photo, psnr, refusal, run, shake, store
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps

import invkit as ik
from invkit.io.images import read_image

FACE = skimage.data.astronaut()[60:156, 170:266] / np.float32(255)


@pytest.mark.parametrize("pattern", ["RGGB", "BGGR", "GRBG", "GBRG"])
def test_demosaic(pattern):
    sensor = ik.Mosaic(FACE.shape[:2], pattern)
    found = ik.tasks.demosaic(sensor @ FACE, pattern, noise=0).x
    assert psnr(found, FACE) > 37.5
    assert_allclose(sensor @ found, sensor @ FACE, atol=1e-5)
    assert psnr(ik.tasks.demosaic(noisy(sensor @ FACE, 0.04), pattern).x, FACE) > 31


@pytest.mark.parametrize("sides", [(1, 1), (2, 3), (5, 7), (37, 45)])
def test_flat_colour_stays_flat_at_any_size(sides):
    grey, red = np.full(sides, 80, "u1"), np.ones((*sides, 3)) * [200, 0, 0]
    assert_allclose(ik.tasks.upscale(grey, 3).x, np.full(3 * np.array(sides), 80), atol=0.05)
    assert_allclose(ik.tasks.upscale(red, 2).x, red.repeat(2, 0).repeat(2, 1), atol=0.2)
    if min(sides) > 1:
        assert_allclose(ik.tasks.demosaic(grey, "GBRG").x, 80, atol=0.05)
        assert_allclose(ik.tasks.demosaic(ik.Mosaic(sides) @ red).x, red, atol=0.2)


def test_results_scale_with_the_data():
    raw, small = ik.Mosaic((96, 96)) @ FACE.astype(float), FACE[::2, ::2].astype(float)
    assert_allclose(ik.tasks.demosaic(255 * raw).x / 255, ik.tasks.demosaic(raw).x, atol=0.01)
    assert_allclose(ik.tasks.upscale(255 * small).x / 255, ik.tasks.upscale(small).x, atol=0.01)


def test_deblurring_and_demosaicking_at_once():
    camera = ik.Mosaic((96, 96)) @ ik.Blur(shake(), FACE.shape, channel_axis=-1)
    y = noisy(camera @ FACE, 0.005)
    assert psnr(ik.solve(camera, y, ik.Denoiser()).x, FACE) > psnr(ik.tasks.demosaic(y).x, FACE) + 6


def sensor_values(scene):
    return np.rint(
        600 + ik.Mosaic(scene.shape[:2], "GRBG") @ (scene / [2, 1, 1.5]) * 15_000
    ).astype("u2")


def test_a_mosaic_file_with_levels():
    tifffile.imwrite("raw.tif", sensor_values(FACE))
    run(
        "demosaic raw.tif -o rgb.png --pattern grbg --black 600 --white 15600 "
        "--white-balance 2 1 1.5"
    )
    assert psnr(read_image("rgb.png").pixels / 65535, FACE) > 36
    store("colour.png", FACE)
    assert "has colours already" in refusal("demosaic colour.png -o out.png")


def test_a_camera_file():
    pytest.importorskip("rawpy")
    linear = np.where(FACE <= 0.04045, FACE / 12.92, ((FACE + 0.055) / 1.055) ** 2.4)[:, :80]
    from_xyz = np.array(
        [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]]
    ) / [[2], [1], [1.5]]
    tags = [
        (274, "H", 1, 6),
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, (1, 0, 2, 1)),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50714, "H", 1, 600),
        (50717, "H", 1, 15_600),
        (50721, "2i", 9, [n for v in from_xyz.flat for n in (round(v * 1e4), 10_000)]),
        (50728, "2I", 3, (1, 2, 1, 1, 2, 3)),
    ]
    tifffile.imwrite(
        "frame.dng", sensor_values(linear), photometric="cfa", extratags=tags, subfiletype=0
    )
    assert run("demosaic frame.dng -o rgb.tif").exit_code == 0
    assert psnr(tifffile.imread("rgb.tif") / 65535, np.rot90(FACE[:, :80], -1)) > 30
    Path("broken.nef").write_bytes(bytes(999))
    assert "camera raw" in refusal("demosaic broken.nef -o out.tif")


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_downsample_is_aligned_as_pillow(factor):
    x = photo(48)
    for kernel, theirs in ("bicubic", Image.Resampling.BICUBIC), ("box", Image.Resampling.BOX):
        expected = np.asarray(Image.fromarray(x).resize((48 // factor,) * 2, theirs))
        assert_allclose(
            (ik.Downsample(x.shape, factor, kernel) @ x)[2:-2, 2:-2],
            expected[2:-2, 2:-2],
            atol=1e-6,
        )


@pytest.mark.parametrize("order", [0, 1, 2])
@pytest.mark.parametrize(
    "A", [ik.Downsample((12, 18), 3), ik.Downsample((12, 18), 2, shake()[:4], "periodic")]
)
def test_downsample_is_solved_by_a_division(A, order):
    y, prior = np.random.default_rng(0).random(A.out_shape), ik.Tikhonov(0.01, order)
    (term,) = prior.terms(ik.Domain.of(A))
    matrix, penalty = dense(A), dense(term.operator)
    expected = np.linalg.solve(matrix.T @ matrix + 0.01 * penalty.T @ penalty, matrix.T @ y.ravel())
    found = ik.solve(A, y, prior)
    assert found.steps == 1
    assert_allclose(found.x.ravel(), expected, atol=1e-5)


@pytest.mark.parametrize(("factor", "gain"), [(2, 1.8), (3, 1.3), (4, 0.8), (6, 0.3)])
def test_upscale_beats_bicubic_and_shrinks_back(factor, gain):
    A = ik.Downsample(FACE.shape, factor, channel_axis=-1)
    small = A @ FACE
    found = ik.tasks.upscale(small, factor).x
    assert psnr(found, FACE) > psnr(A.H @ small * factor**2, FACE) + gain
    assert_allclose(A @ found, small, atol=1e-5 if factor < 5 else 0.01)


def test_upscale_keeps_depth_and_alpha():
    rgba = np.dstack([FACE[:20, :30], np.tile(np.arange(30) < 15, (20, 1))])
    tifffile.imwrite("small.tif", (65535 * rgba).astype("u2"), photometric="rgb", extrasamples=[2])
    run("upscale small.tif -o large.png --factor 3")
    large = read_image("large.png")
    assert (large.pixels.dtype, large.pixels.shape) == ("u2", (60, 90, 3))
    assert_array_equal(large.alpha[:, [0, 35, 55]], [[65535, 65535, 0]] * 60)


def compress(values, **options):
    Image.fromarray(np.rint(255 * values).astype("u1")).save("photo.jpg", **options)
    return np.asarray(ImageOps.exif_transpose(Image.open("photo.jpg")))


def quantised(plane, table):
    blocks = (plane - 128).reshape(len(plane) // 8, 8, -1, 8).swapaxes(1, 2)
    return np.rint(scipy.fft.dctn(blocks, axes=(2, 3), norm="ortho") / table)


@pytest.mark.parametrize("prior", [None, ik.TV(), ik.Denoiser()], ids=["network", "tv", "denoiser"])
@pytest.mark.parametrize(("subsampling", "cell"), [(0, (1, 1)), (1, (1, 2)), (2, (2, 2))])
def test_the_result_quantises_back_to_the_file(subsampling, cell, prior):
    compress(FACE, quality=20, subsampling=subsampling, progressive=subsampling == 0)
    x, file = ik.tasks.dejpeg("photo.jpg", prior).x.astype(float), jpeglib.read_dct("photo.jpg")
    luma = x @ [0.299, 0.587, 0.114]
    assert_array_equal(quantised(luma, file.qt[0]), file.Y)
    for stored, chroma in (
        (file.Cb, (x[..., 2] - luma) / 1.772),
        (file.Cr, (x[..., 0] - luma) / 1.402),
    ):
        means = chroma.reshape(96 // cell[0], cell[0], -1, cell[1]).mean((1, 3))
        assert_array_equal(quantised(means + 128, file.qt[1]), stored)


@pytest.mark.parametrize("quality", [10, 50, 95])
@pytest.mark.parametrize(
    "truth", [FACE, FACE[:17, :17], FACE[:37, :45, 1]], ids=["colour", "17", "grey"]
)
def test_dejpeg_beats_plain_decoding(truth, quality):
    plain = compress(truth, quality=quality)
    assert psnr(ik.tasks.dejpeg("photo.jpg").x / 255, truth) > psnr(plain / 255, truth)


def test_orientation_profile_and_inks():
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif[274] = 6
    plain = compress(FACE[:50], quality=90, exif=exif, icc_profile=profile)
    run("dejpeg photo.jpg -o clean.png")
    assert psnr(read_image("clean.png").pixels / 255, plain / 255) > 35
    assert read_image("clean.png").profile == profile
    Image.fromarray(plain).convert("CMYK").save("inks.jpg", quality=90)
    assert psnr(ik.tasks.dejpeg("inks.jpg").x / 255, plain / 255) > 35


def test_what_is_no_whole_jpeg_is_refused():
    compress(FACE)
    Path("cut.jpg").write_bytes(Path("photo.jpg").read_bytes()[:1200])
    assert "truncated" in refusal("dejpeg cut.jpg -o out.png")
    store("plain.png", FACE)
    assert "no JPEG coefficients" in refusal("dejpeg plain.png -o out.png")


def test_the_restorer_can_be_trained_and_knows_its_limits():
    Path("photos").mkdir()
    store("photos/a.png", FACE)
    store("photos/b.png", photo(128))
    assert "2 steps" in run("train restorer photos -o mine.safetensors --steps 2").output
    with pytest.raises(ValueError, match="Denoiser"):
        ik.solve(ik.Identity((8, 8)), np.eye(8), solver=ik.load("mine.safetensors"))


def test_a_dump_needs_its_shape_and_wide_integers_keep_their_scale():
    sensor_values(FACE).tofile("frame.raw")
    assert "--shape" in refusal("demosaic frame.raw -o rgb.tif")
    run("demosaic frame.raw --shape 96 96 --pattern GRBG --black 600 -o rgb.tif")
    assert psnr(tifffile.imread("rgb.tif") * [2, 1, 1.5] / 15_000, FACE) > 33
    np.save("wide.npy", np.full((8, 8), 100))
    run("demosaic wide.npy --white 255 -o rgb.npy")
    assert_array_equal(np.load("rgb.npy"), 100)


def test_a_small_clean_frame_is_not_smoothed():
    raw = ik.Mosaic((32, 40)) @ FACE[:32, 20:60]
    assert psnr(ik.tasks.demosaic(raw).x, ik.tasks.demosaic(raw, noise=0).x) > 40


def test_tv_beats_plain_decoding_too():
    plain = compress(FACE, quality=15)
    assert psnr(ik.tasks.dejpeg("photo.jpg", ik.TV()).x / 255, FACE) > psnr(plain / 255, FACE)


@pytest.mark.parametrize(
    ("command", "name", "content"),
    [
        ("upscale", "a.tif", b"II*\0\x08\0\0\0"),
        ("upscale", "a.tif", b"II*\0"),
        ("unmix", "a.mat", b"text"),
        ("ct", "a.h5", b"text"),
    ],
)
def test_damage_is_one_line(command, name, content):
    Path(name).write_bytes(content)
    assert f"cannot read {name}" in refusal(f"{command} {name} -o out.tif")
