"""A lab's day: patterns out, readings in."""

import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from helpers import noisy, photo, psnr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import invkit as ik
from invkit.cli import main
from invkit.io.readings import read_readings

SCENE = photo(32, dtype="f8")
A = ik.Hadamard((32, 32), 300, "cake")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command):
    return CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)


@pytest.mark.parametrize(("sigma", "offset"), [(0, 0), (0.05, 0), (0.02, 0.3), (0, -50)])
def test_noise_and_offset_are_found(sigma, offset):
    y = noisy(A @ SCENE, sigma)
    assert psnr(ik.tasks.single_pixel(A, y + offset).x, SCENE) > psnr(A.H @ y, SCENE) + 1


def test_lost_readings_and_a_lost_mean():
    y = A @ (SCENE - SCENE.min())
    y[[0, 17, 200]] = np.nan
    x = ik.tasks.single_pixel(A, y).x
    assert x.min() == 0
    assert psnr(x - x.mean(), SCENE - SCENE.mean()) > 28


def test_clean_photos_are_not_taken_for_noisy():
    tiles = np.concatenate(
        [
            photo(side).reshape(-1, 32, side // 32, 32).swapaxes(1, 2).reshape(-1, 32, 32)
            for side in (128, 256)
        ]
    )
    assert (
        psnr(ik.tasks.single_pixel(A, A @ tiles).x, tiles)
        > psnr(ik.solve(A, A @ tiles, solver=ik.Completion()).x, tiles) - 0.3
    )


@pytest.mark.parametrize("sigma", [0, 0.01])
def test_a_flat_field_has_no_offset(sigma):
    assert_allclose(ik.tasks.single_pixel(A, noisy(A @ np.ones((32, 32)), sigma)).x, 1, atol=0.03)


def test_a_lost_reading_stays_in_its_channel():
    y = np.tile(A @ (1 + SCENE), (6, 1))
    y[1, 0], y[2, 50:60], y[3] = np.nan, np.nan, np.nan
    with pytest.warns(UserWarning, match=r"\[3\]"):
        x = ik.tasks.single_pixel(A, y).x
    assert psnr(x[[0, 2, 4]], 1 + SCENE) > 25
    assert (x[1].min(), np.abs(x[3]).max()) == (0, 0)


def test_counts_under_the_poisson_loss():
    counts = np.random.default_rng(0).poisson(500 * (ik.PatternPairs(A) @ SCENE).clip(min=0))
    x = ik.tasks.single_pixel(A, counts, ik.TV(1e-3), loss=ik.Poisson()).x
    assert psnr(x / 500, SCENE) > 22


def test_a_spectrum_is_one_batch():
    cube = np.linspace(1, 50, 12)[:, None, None] * SCENE
    counts = np.random.default_rng(0).poisson(100 * (ik.PatternPairs(A) @ cube).clip(min=0) + 20)
    found = ik.tasks.single_pixel(A, counts.reshape(3, 4, 600))
    assert (found.solver, found.std.shape) == ("Completion", (3, 4, 32, 32))
    assert psnr(found.x[-1, -1] / 5000, SCENE) > psnr(A.H @ (A @ SCENE), SCENE) + 0.5


def test_the_bundled_network_is_used_in_any_order_and_units():
    places = ik.load("completion-64-333").operator.sequencies
    shuffled, scene = ik.Hadamard.at((64, 64), np.sort(places)), photo(64)
    y = shuffled @ (900 * scene + 40)
    y[-1] = np.nan
    found = ik.tasks.single_pixel(shuffled, y)
    assert found.solver == "CompletionNet"
    assert psnr((found.x - 40) / 900, scene) > psnr(shuffled.H @ (shuffled @ scene), scene) + 2


def test_the_wrong_number_of_readings():
    with pytest.raises(ValueError, match=r"299 readings.*300"):
        ik.tasks.single_pixel(A, np.ones(299))


@pytest.mark.parametrize("kind", ["--paired", "--signed"])
def test_from_patterns_to_picture(kind):
    run(f"patterns --size 32 --count 300 --order cake --scale 2 {kind} -o frames")
    frames = np.array(
        [np.array(Image.open(path))[::2, ::2] for path in sorted(Path("frames").glob("*.png"))]
    )
    shown = frames if kind == "--paired" else 2 * frames - 1
    np.savetxt("readings.csv", np.tensordot(shown, SCENE))
    assert run("single-pixel readings.csv --index frames/index.csv -o a.tif").exit_code == 0
    assert run(f"single-pixel readings.csv --size 32 --order cake {kind} -o b.npy").exit_code == 0
    assert_allclose(tifffile.imread("a.tif"), np.load("b.npy"))
    assert psnr(np.load("b.npy"), SCENE) > psnr(A.H @ (A @ SCENE), SCENE) + 1


def test_a_grid_of_coefficients_and_several_channels():
    corner, grid = ik.Hadamard((32, 32), 400, "square"), np.zeros((32, 32))
    grid.flat[corner.sequencies] = 32 * (corner @ SCENE)
    np.savetxt("grid.txt", grid)
    assert "400 patterns" in run("single-pixel grid.txt --grid -o a.png").output
    np.savetxt("cube.csv", np.outer(32 * (A @ SCENE), [1, 2, 3, 4, 5]), delimiter=",")
    run("single-pixel cube.csv --size 32 --order cake -o cube.tif")
    assert psnr(tifffile.imread("cube.tif")[4] / 5, SCENE) > 25


def test_training_on_ones_own_pictures():
    for side in (32, 64, 128):
        Image.fromarray(np.uint8(255 * photo(side))).save(f"{side}.png")
    assert (
        run("train completion . --size 16 --count 40 --steps 2 -o own.safetensors").exit_code == 0
    )
    run("patterns --model own.safetensors -o frames")
    np.savetxt("readings.csv", ik.PatternPairs(ik.load("own.safetensors").operator) @ photo(16))
    output = run(
        "single-pixel readings.csv --index frames/index.csv --model own.safetensors -o a.tif"
    ).output
    assert "CompletionNet" in output


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n-2\n3e1\n",
        "\ufeffCamera run 7, dark room\r\n\r\nReading\r\n1.5\r\n\N{MINUS SIGN}2\r\n30\r\n",
        "frame;value\n0;1,5\n1;-2\n2;30\n",
        '"Frame","File","Value"\n2,c.png,"30"\n0,a.png,"1,5"\n1,b.png,-2\n,,\n',
        "# a comment\n1 1.5\n2   -2\n3 30\n",
        "time\tvalue\t\n0.1\t1.5\t\n0.2\t-2\t\n0.3\t30\t\n",
        "1.5,-2,30\n",
        "Exposure,20\nFrame No.,Time (ms),I\n0,5,1.5\n\n1,9,-2\n2,13,30\n",
        "# time value\n0.1 1.5\n0.3 -2\n0.4 30\n",
        "file,500\n00.png,1.5\n01.png,-2\n02.png,30\n",
        "date,value\n2026-01-01 12:00:01,1.5\n2026-01-01 12:00:02,-2\n2026-01-01 12:00:03,30\n",
        "frame,value\n,(V)\n0,1.5\n1,-2\n2,30\n",
        ",450.5\n0,1.5\n1,-2\n2,30\n",
        "value\n1,5\n-2\n30\n",
    ],
)
def test_readings_as_people_save_them(text):
    Path("a.csv").write_text(text, "utf-8", newline="")
    assert_array_equal(read_readings("a.csv")[0], [[1.5], [-2], [30]])


def test_pairs_in_two_columns_and_lost_readings():
    Path("a.csv").write_text("Negative (V),Positive (V)\n1,9\n,4\n")
    values, is_paired = read_readings("a.csv")
    assert is_paired
    assert_array_equal(values.ravel(), [9, 1, 4, np.nan])


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("1,5\n2,25\n", "--size 2", "--decimal"),
        ("a;b\n1.200;5\n-3.400;6\n", "--size 2", "thousands"),
        ("1\n2 V\n-3\n4\n5\n", "--size 4", "line 2"),
        ("frame,value\n0,1\n2,-1\n", "--size 2", "gap"),
        ("frame,value\n0,#DIV/0!\n1,-1\n2,3\n", "--size 2", "line 2"),
        ("frame,value\n0,10.5 V\n1,-3 V\n", "--size 2", "units"),
        ("1\n-2\n\n3\n-4\n", "--size 4", "line 3"),
        ("0\n9\n-2\n-3\n", "--size 4", "--count"),
        ("9.5,0.1\n4.5,5.1\n", "--size 2 --paired", "--count"),
        ("5\n4\n", "--size 2", "--paired"),
        ("5\n4\n3\n", "--size 2 --paired", "3 readings"),
        ("1\n-1\n", "--model completion-64-333", "2 readings, but 333"),
        ("1\n-1\n", "--size 3", "2 and 4"),
        ("1\n-1\n", "", "--size"),
        ("", "--size 2", "empty"),
        ("a\0b\0", "--size 2", "UTF-8"),
    ],
)
def test_bad_readings(text, options, words):
    Path("a.csv").write_text(text)
    result = run(f"single-pixel a.csv {options} -o a.tif")
    assert (result.exit_code, words in result.output) == (2, True), result.output
