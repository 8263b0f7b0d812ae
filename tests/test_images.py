import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms, ImageOps

from invkit.io.files import atomic_write
from invkit.io.images import Picture, read_image, write_image

rng = np.random.default_rng(0)


@pytest.mark.parametrize("has_alpha", [False, True])
@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3)])
@pytest.mark.parametrize(
    ("name", "dtype"), [("a.png", "u1"), ("a.PNG", "u2"), ("a.tif", "u2"), ("a.tiff", "f4")]
)
def test_depth_and_alpha_are_kept(tmp_path, name, dtype, shape, has_alpha):
    pixels, alpha = (rng.integers(0, 2**16, s).astype(dtype) for s in (shape, shape[:2]))
    write_image(
        tmp_path / name, pixels, Picture(pixels, len(shape) == 3, alpha if has_alpha else None)
    )
    found = read_image(tmp_path / name)
    assert_array_equal(found.pixels, pixels, strict=True)
    assert_array_equal(found.alpha, alpha if has_alpha else None)


@pytest.mark.parametrize("shape", [(3, 5, 7), (6, 5, 3)])
def test_a_volume_is_not_taken_for_colours(tmp_path, shape):
    volume = rng.random(shape)
    write_image(tmp_path / "a.tif", volume, Picture(volume))
    found = read_image(tmp_path / "a.tif")
    assert not found.has_colours
    assert_array_equal(found.pixels, volume)


def test_a_tinted_stack_keeps_its_intensities(tmp_path):
    stack, greens = rng.integers(0, 9, (4, 5, 7), "u1"), np.outer([0, 256, 0], range(256))
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="palette", colormap=greens.astype("u2"))
    assert_array_equal(read_image(tmp_path / "a.tif").pixels, stack)


def test_values_are_clipped_and_not_wrapped(tmp_path):
    write_image(tmp_path / "a.png", np.array([[-3, 260, 7.6]]), Picture(np.zeros((1, 3), "u1")))
    assert_array_equal(read_image(tmp_path / "a.png").pixels, [[0, 255, 8]])


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_turned_upright(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(rng.integers(0, 256, (5, 7, 3), "u1")).save(tmp_path / name, exif=exif)
    with Image.open(tmp_path / name) as image:
        assert_array_equal(read_image(tmp_path / name).pixels, ImageOps.exif_transpose(image))


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.png", "P"), ("a.tif", "P"), ("a.bmp", "P"), ("a.jpg", "CMYK"), ("a.png", "1")],
)
def test_other_modes_become_what_they_show(tmp_path, name, mode):
    Image.fromarray(rng.integers(0, 256, (5, 7, 3), "u1")).convert(mode).save(tmp_path / name)
    with Image.open(tmp_path / name) as image:
        assert_array_equal(
            read_image(tmp_path / name).pixels, image.convert("L" if mode == "1" else "RGB")
        )


@pytest.mark.parametrize(
    ("name", "dtype"), [("a.png", "u1"), ("a.png", "u2"), ("a.tif", "u1"), ("a.jpg", "u1")]
)
def test_the_colour_profile_is_kept(tmp_path, name, dtype):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    pixels = np.zeros((5, 7, 3), dtype)
    write_image(tmp_path / name, pixels, Picture(pixels, True, profile=profile))
    assert read_image(tmp_path / name).profile == profile


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.npy", "a.jpg"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_broken_files_are_named(tmp_path, name, kept):
    path, pixels = tmp_path / name, rng.integers(0, 256, (50, 70), "u1")
    write_image(path, pixels, Picture(pixels))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        read_image(path)


def test_oversized_files_are_refused_unread(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", shape=(30_000, 30_000), dtype="u1")
    with pytest.raises(ValueError, match="limit"):
        read_image(tmp_path / "a.tif")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), atomic_write(path) as scratch:
        scratch.write_text("ne")
        raise OSError("disk full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
