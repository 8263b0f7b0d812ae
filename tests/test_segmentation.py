from pathlib import Path

import numpy as np
import pytest
from helpers import ellipses, noisy, photo, psnr, refusal, run, store
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw

import invkit as ik
from invkit.io.images import Picture, read_image
from invkit.io.strokes import read_scribbles


def blob(x=0, y=0, a=22, b=15, side=80):
    return ellipses(side, [(1, x, y, a, b, 0)]) > 0.5


def scene(mask, noise=0.05, seed=0):
    return noisy(np.where(mask[..., None], [0.7, 0.45, 0.3], [0.35, 0.5, 0.4]), noise, seed)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


TRUTH = blob()
STROKES = np.zeros((80, 80), "u1")
STROKES[4, 5:75], STROKES[75, 5:75], STROKES[40, 28:42] = 1, 1, 2


@pytest.mark.parametrize(
    "picture", [scene(TRUTH), 900 * scene(TRUTH)[..., 0], (255 * scene(TRUTH)).astype("u1")]
)
def test_segment(picture):
    found = ik.tasks.segment(picture, STROKES)
    assert found.x.dtype == bool and iou(found.x, TRUTH) > 0.96
    assert found.converged and found.gap <= 1e-5


@pytest.mark.parametrize("zoom", [1, 9])
def test_stroked_pixels_keep_their_label(zoom):
    picture, strokes = (a.repeat(zoom, 0).repeat(zoom, 1) for a in (scene(TRUTH), STROKES))
    strokes[35 * zoom, 45 * zoom], strokes[10, 3] = 1, 2
    found = ik.tasks.segment(picture, strokes).x
    assert_array_equal(found[strokes > 0], strokes[strokes > 0] == 2)


@pytest.mark.parametrize("sides", [(1, 2), (5, 7), (37, 45)])
def test_tiny_and_flat(sides):
    strokes = np.zeros(sides)
    strokes[0, 0], strokes[-1, -1] = 1, 2
    assert ik.tasks.segment(np.ones(sides), strokes).x[[0, -1], [0, -1]].tolist() == [False, True]


def test_moments_hold_and_part_twins():
    left, right = blob(-14, a=14), blob(14, a=15)
    strokes = STROKES * (np.arange(80) < 34) | (STROKES == 1)
    picture, known = scene(left | right), ik.MaskMoments.of(left)
    bounds = ik.Moments(
        (0.9 * known.area, 1.1 * known.area), tuple(known.centroid), (None, known.variance)
    )
    found = ik.tasks.segment(picture, strokes, moments=bounds)
    relaxed = ik.MaskMoments.of(found.relaxed)
    assert 0.899 < relaxed.area / known.area < 1.101 and relaxed.variance < 1.001 * known.variance
    assert_allclose(relaxed.centroid, known.centroid, atol=1e-3)
    assert found.moments.area == found.x.sum()
    assert iou(found.x, left) > 0.85 > 0.6 > iou(ik.tasks.segment(picture, strokes).x, left)


@pytest.mark.parametrize(
    "bounds",
    [
        {"area": (7000, None)},
        {"area": (None, 5)},
        {"area": (500, 400)},
        {"centroid": ((100, 110), None)},
        {"area": 3000, "variance": (None, 20)},
    ],
)
def test_impossible_moments(bounds):
    with pytest.raises(ValueError, match="no mask meets"):
        ik.tasks.segment(scene(TRUTH), STROKES, moments=ik.Moments(**bounds))


def test_a_shape_prior_restores_a_hidden_part():
    rng = np.random.default_rng(0)
    examples = [
        blob(*rng.uniform(-5, 5, 2), *rng.uniform([19, 12], [25, 18]), 64) for _ in range(30)
    ]
    picture = scene(TRUTH & ~np.isin(np.arange(80), range(45, 55)))
    shapes = ik.ShapeFamily.fit(examples, align=True)
    assert iou(ik.tasks.segment(picture, STROKES).x, TRUTH) < 0.8
    assert iou(ik.tasks.segment(picture, STROKES, shapes=shapes).x, TRUTH) > 0.88


def test_strokes_carry_through_frames():
    truth = np.stack([blob(-6 + 3 * t, t) for t in range(6)])
    frames = np.stack([scene(mask, 0.1, t) for t, mask in enumerate(truth)])
    frames[3] = scene(truth[3] & (np.arange(80) < 45), 0.1)  # Half of it flickers out.
    strokes = np.zeros(truth.shape)
    strokes[0] = STROKES
    alone, together = (ik.tasks.segment(frames, strokes, consistency=c).x for c in (0, 1))
    assert min(map(iou, together, truth)) > 0.8 > iou(alone[3], truth[3])


def test_consistency_helps_single_pixel_video():
    video, rng = (
        np.stack([photo(32) + 0.4 * blob(t - 8, 5, 3, 3, 32) for t in range(6)]),
        np.random.default_rng(0),
    )
    fineness = np.indices((32, 32)).sum(0) + 3
    A = ik.PerFrame(ik.Hadamard((32, 32), 200, rng.random((32, 32)) / fineness**2) for _ in video)
    y, flat = noisy(A @ video, 0.003), ik.TV(0.002, axes=(1, 2))
    alone, together = (ik.solve(A, y, prior).x for prior in (flat, flat + ik.Consistency()))
    assert psnr(together, video) > psnr(alone, video) + 1


def painted(ground):
    return np.where(
        STROKES[..., None] > 0, np.choose(STROKES[..., None], [0, [0, 0, 255], [255, 0, 0]]), ground
    ).astype("u1")


@pytest.mark.parametrize("kind", ["labels", "black", "white", "photo", "clear", "palette"])
def test_command(kind):
    store("photo.png", scene(TRUTH))
    strokes = {
        "labels": STROKES,
        "white": painted(255),
        "photo": painted(read_image("photo.png").pixels),
        "clear": np.dstack([painted(90), 255 * STROKES.clip(0, 1)]),
    }.get(kind, painted(0))
    image = Image.fromarray(strokes)
    (image.quantize() if kind == "palette" else image).save("strokes.png")
    if kind != "labels":
        assert "#0000ff and #ff0000" in refusal("segment photo.png --scribbles strokes.png")
    assert "gap" in run("segment photo.png --scribbles strokes.png --object red").output
    assert iou(read_image("photo-mask.png").pixels == 255, TRUTH) > 0.96
    assert read_image("photo-mask-overlay.png").has_colours


def test_command_with_priors():
    store("photo.png", scene(TRUTH))
    Image.fromarray(STROKES).save("strokes.png")
    Path("shapes").mkdir()
    for n in range(3):
        store(f"shapes/{n}.png", blob(a=20 + n, side=60 + n))
    run("segment photo.png --scribbles strokes.png -o mask.png --area 0 800 --shapes shapes")
    assert 600 < read_image("mask.png").pixels.sum() / 255 < 950


def test_bad_input():
    for strokes, words in (
        (STROKES.T[:70], r"\(70, 80\)"),
        (STROKES == 1, "both"),
        (100 * STROKES, "both"),
    ):
        with pytest.raises(ValueError, match=words):
            ik.tasks.segment(scene(TRUTH), strokes)


@pytest.mark.parametrize("name", ["strokes.jpg", "strokes.png"])
@pytest.mark.parametrize("colours", [("red", "blue"), ("blue", "red"), ("lime", "black")])
def test_soft_and_compressed_strokes(name, colours):
    image = Image.new("RGB", (1800, 1200), "white")
    for ends, colour in zip(
        ((100, 90, 1700, 130), (100, 1100, 1700, 1000), (600, 600, 1100, 640)),
        (1, 1, 0),
        strict=True,
    ):
        ImageDraw.Draw(image).line(ends, colours[colour], 15)
    image.reduce(3).save(name)
    photo = Picture(np.zeros((400, 600), "u1"))
    labels = read_scribbles(name, photo, colours[0].replace("lime", "green"))
    assert set(labels[150:250].flat) == {0, 2} and set(labels[:100].flat) == {0, 1}
    assert (labels == 2).any(0)[210:350].mean() > 0.5
    with pytest.raises(ValueError, match="not clearly"):
        read_scribbles(name, photo, "yellow")


def test_a_variance_follows_a_moving_object():
    truth = np.stack([blob(-8 + 4 * t, a=10, b=10) for t in range(5)])
    strokes = np.pad(
        (STROKES * (np.arange(80) < 38) | (STROKES == 1))[None], [(0, 4), (0, 0), (0, 0)]
    )
    found = ik.tasks.segment(scene(truth), strokes, moments=ik.Moments(variance=(None, 70)))
    assert min(map(iou, found.x, truth)) > 0.85
