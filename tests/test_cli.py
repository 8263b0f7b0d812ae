import subprocess
import sys

import numpy as np
import pytest
import tifffile
from helpers import noisy, photo, psnr, run, shake, store
from PIL import Image

import invkit as ik
from invkit.io.images import read_image


@pytest.mark.parametrize("options", ["", "--prior tv"])
@pytest.mark.parametrize(("dtype", "colour"), [("u1", False), ("u2", True)])
def test_deblur(dtype, colour, options):
    truth = photo(128, colour)
    blurred = noisy(
        ik.Blur(shake(), truth.shape, channel_axis=2 if colour else None) @ truth, 0.005
    )
    store("photo.png", blurred, dtype)
    store("psf.png", np.dstack([shake() / shake().max()] * 3))
    assert "wrote sharp.png" in run(f"deblur photo.png --psf psf.png -o sharp.png {options}").output
    sharp = read_image("sharp.png").pixels
    assert sharp.dtype == dtype
    assert psnr(sharp / np.iinfo(dtype).max, truth) > psnr(blurred, truth) + 7


def test_deblur_a_volume():
    truth = np.pad(np.ones((4, 8, 8), "f4"), 8)
    blurred = noisy(ik.Blur(np.ones((3, 3, 3)) / 27, truth.shape) @ truth, 0.01)
    tifffile.imwrite("stack.tif", blurred)
    np.save("psf.npy", np.ones((3, 3, 3)))
    assert "tv prior" in run("deblur stack.tif --psf psf.npy -o sharp.tif").output
    assert psnr(tifffile.imread("sharp.tif"), truth) > psnr(blurred, truth) + 10


def test_denoise():
    store("noisy.png", noisy(0.2 + 0.6 * photo(128), 0.04))
    assert "noise 10" in run("denoise noisy.png -o clean.png").output
    assert psnr(read_image("clean.png").pixels / 255, 0.2 + 0.6 * photo(128)) > 33


def test_train_resume_and_use(tmp_path):
    for side in (32, 64, 128):
        store(f"{side}.png", photo(side, colour=side == 64))
    (tmp_path / "broken.jpg").write_text("?")
    first = run("train denoiser . -o mine.safetensors --steps 2 --start-from denoiser")
    assert first.output.count("skipped") == 2
    assert "another run" in run("train denoiser . -o mine.safetensors --steps 3").output
    longer = run("train denoiser . -o mine.safetensors --steps 3 --start-from denoiser")
    assert "3 steps" in longer.output
    assert run("denoise 128.png -o clean.png --model mine.safetensors").exit_code == 0


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("denoise missing.png -o out.png", "missing.png"),
        ("denoise a.png -o ./a.png", "never overwritten"),
        ("deblur a.png --psf b.png -o b.png", "never overwritten"),
        ("denoise a.png -o nowhere/out.png", "does not exist"),
        ("denoise a.png -o out.gif", ".png"),
        ("denoise b.png -o out.jpg", "uint16"),
        ("denoise a.png -o out.png --noise -1", "noise"),
        ("denoise a.png -o out.png --model b.png", "not an invkit model"),
        ("deblur a.png -o out.png", "--psf"),
        ("train denoiser . -o out.safetensors", "at least 2 pictures"),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(tmp_path, command, words):
    store("a.png", photo(16))
    store("b.png", photo(16), "u2")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(command)
    (line,) = [line for line in result.output.splitlines() if not line.startswith("skipped")]
    assert (result.exit_code, words in line) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_demo():
    output = run("demo").output
    scores = [
        float(line[13:].split()[0]) for line in output.splitlines() if line.endswith(("yes", " -"))
    ]
    for plain, tikhonov, tv, learned in np.reshape(scores, (4, 4)):
        assert plain < tikhonov < min(tv, learned)
    with Image.open("demo.png") as picture:
        assert min(picture.size) > 800


def test_help_does_not_wait_for_torch():
    code = "import sys, invkit.cli; sys.exit('torch' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_only_long_runs_show_progress(monkeypatch):
    store("noisy.png", noisy(photo(), 0.05))
    assert run("denoise noisy.png -o clean.png --prior tv").stderr == ""
    monkeypatch.setattr("invkit.progress._QUIET_SECONDS", 0)
    assert "noisy.png: 0 steps" in run("denoise noisy.png -o clean.png --prior tv").stderr
