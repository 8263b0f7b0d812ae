"""Linear completion, completion networks, and what ties them to their patterns."""

import pickle

import numpy as np
import pylops
import pytest
import skimage.data
import torch
from helpers import dense, gaussian, noisy, photo, psnr
from numpy.testing import assert_allclose

import invkit as ik
from invkit.io.stl10 import read_picture_set
from invkit.learned import completion
from invkit.learned.structured_gaussian import StructuredGaussian, natural_spectrum

rng = np.random.default_rng(0)
SOURCES = [
    torch.from_numpy(getattr(skimage.data, name)() / 127.5 - 1) for name in ("camera", "coins")
]
VIEWS = ik.Views(
    [[tile for s in SOURCES for tile in s.unfold(0, 48, 24).unfold(1, 48, 24).flatten(0, 1)]],
    (16, 16),
)
IMAGES, TESTS = VIEWS.draw(1500, rng).numpy(), VIEWS.draw(100, rng).double().numpy()
HAAR = pylops.signalprocessing.DWT2D((16, 16), wavelet="haar", level=2)
PATTERNS = {
    "hadamard": ik.patterns_by_variance(IMAGES, 30),
    "cosine": ik.patterns_by_variance(IMAGES, 30, ik.Cosine),
    "fourier": ik.patterns_by_variance(IMAGES, 16, ik.Fourier),
    "wavelet": ik.as_operator(
        pylops.Restriction(256, np.flatnonzero(np.indices((16, 16)).max(0) < 6)) @ HAAR, (16, 16)
    ),
}
A = PATTERNS["hadamard"]
FITTED = ik.Completion.fit(A, IMAGES)


def test_patterns_are_those_of_highest_variance():
    variances = (ik.Hadamard((16, 16)) @ IMAGES).var(0)
    assert_allclose((A @ IMAGES).var(0), np.sort(variances)[::-1][:30], rtol=1e-4)


def test_the_formula_of_the_paper(monkeypatch):
    monkeypatch.setattr(completion, "_SAMPLE_SHARES", (1.0,))
    fitted, matrix = ik.Completion.fit(A, IMAGES), dense(A)
    mean = fitted.mean.numpy().ravel().astype("f8")
    rest = IMAGES.reshape(-1, 256) - mean
    covariance, y = rest.T @ rest / len(rest), A @ TESTS[0]
    for noise in [None, 0.3, rng.uniform(0.01, 1, 30)]:
        variances = np.diag(np.broadcast_to(0 if noise is None else noise**2, 30))
        gain = covariance @ matrix.T @ np.linalg.inv(matrix @ covariance @ matrix.T + variances)
        found = ik.solve(A, y, solver=fitted, noise=noise)
        assert_allclose(found.x.ravel(), mean + gain @ (y - matrix @ mean), atol=1e-4)
        assert_allclose(
            found.std.ravel() ** 2, np.diag(covariance - gain @ matrix @ covariance), atol=1e-5
        )


@pytest.mark.parametrize("noise", [0.0, 0.5, rng.uniform(0.01, 1, (1, 30))])
def test_structured_completion_is_the_same_formula(noise):
    spectrum, matrix, y = natural_spectrum(A), dense(A), torch.from_numpy(A @ TESTS[:1])
    cosines = dense(ik.Cosine((16, 16)))
    covariance = cosines.T @ np.diag(spectrum.flatten()) @ cosines
    variances = np.broadcast_to(np.square(noise), (1, 30)).copy()
    gain = (
        covariance
        @ matrix.T
        @ np.linalg.inv(matrix @ covariance @ matrix.T + np.diag(variances[0]))
    )
    prior = StructuredGaussian(A, spectrum, torch.from_numpy(TESTS))
    assert_allclose(
        prior.complete(y, torch.from_numpy(variances))[0].ravel(), gain @ y[0].numpy(), atol=2e-3
    )
    expected = np.trace(covariance - gain @ matrix @ covariance)
    assert float(prior.error_variance(torch.from_numpy(variances)).sum()) == pytest.approx(
        expected, rel=0.15
    )


@pytest.mark.parametrize("A", PATTERNS.values(), ids=PATTERNS)
def test_any_patterns_are_completed(A):
    y, padded = A @ TESTS, ik.solve(A, A @ TESTS).x
    for solver in ik.Completion.fit(A, IMAGES), ik.Completion():
        found = ik.solve(A, y, solver=solver, noise=0)
        assert psnr(found.x, TESTS) > psnr(padded, TESTS) + (
            -1e-6 if isinstance(A, ik.Cosine) else 0.1
        )
        assert_allclose(A @ found.x, y, atol=2e-3)
        assert 0.88 < np.mean(np.abs(found.x - TESTS) < 1.96 * found.std) < 0.995


@pytest.mark.parametrize(
    "A",
    [
        ik.Hadamard((128, 128), 1600),
        ik.Mask(rng.random((128, 128)) < 0.3),
        ik.Blur(gaussian(), (128, 128), "periodic"),
        ik.Mosaic((128, 128)),
    ],
    ids=repr,
)
def test_the_untrained_prior_serves_any_operator_and_units(A):
    truth = photo(128, len(A.in_shape) == 3)
    y = noisy(A @ truth, 0.01)
    found = ik.solve(A, y, solver=ik.Completion(), noise=0.01)
    assert psnr(found.x, truth) > 23
    assert 0.88 < np.mean(np.abs(found.x - truth) < 1.96 * found.std) < 0.995
    assert_allclose(
        ik.solve(A, 255 * y, solver=ik.Completion(), noise=2.55).x / 255, found.x, atol=3e-3
    )


def test_bad_pixels_are_weighed_down():
    truth, is_bad = photo(64), rng.random((64, 64)) < 0.3
    A, noise = ik.Mask(rng.random((64, 64)) < 0.8), np.where(is_bad, 1.0, 0.01)
    assert (
        psnr(ik.solve(A, noisy(A @ truth, noise), solver=ik.Completion(), noise=noise).x, truth)
        > 24
    )


def test_a_large_fit_forms_nothing_dense(monkeypatch):
    monkeypatch.setattr(completion, "_MOST_DENSE_ENTRIES", 0)
    fitted = ik.Completion.fit(A, IMAGES)
    assert sum(buffer.numel() for buffer in fitted.buffers()) == 2 * 256
    scores = [psnr(ik.solve(A, A @ TESTS, solver=solver).x, TESTS) for solver in (fitted, FITTED)]
    assert scores[0] > scores[1] - 0.2


@pytest.mark.parametrize("solver", [FITTED, ik.Completion()])
def test_completion_is_differentiable_and_pickles(solver):
    y = torch.tensor(A @ TESTS[0], requires_grad=True)
    found = ik.solve(A, y, solver=solver)
    found.x.sum().backward()
    assert_allclose(y.grad, A @ np.ones((16, 16)), atol=0.01)
    assert pickle.loads(pickle.dumps(ik.solve(A, y.detach(), solver=solver))).std.shape == (16, 16)


def test_photon_pairs():
    pairs, truths = ik.PatternPairs(A), (TESTS + 1) / 2
    ik.testing.check_operator(pairs)
    assert set(np.unique(dense(pairs).round(9))) == {0, 1}
    y, noise = pairs.signed(rng.poisson(3 * (pairs @ truths).clip(min=0) + 40))
    assert np.std((y - 3 * A @ truths) / noise) == pytest.approx(1, rel=0.05)
    y, noise = 2 * y / 3 - A @ np.ones((16, 16)), 2 * noise / 3
    exact, naive = (
        psnr(ik.solve(A, y, solver=FITTED, noise=level).x, TESTS) for level in (noise, None)
    )
    assert exact > naive + 1


@pytest.mark.parametrize("name", ["hadamard", "fourier", "wavelet"])
def test_a_network_trains_stays_consistent_and_is_stored(name, tmp_path):
    A, plan = PATTERNS[name], ik.TrainingPlan(steps=120, rate=4e-3, progress=False)
    torch.manual_seed(0)
    net = ik.CompletionNet.around(A, IMAGES, width=24, stages=2, blocks=1)
    ik.train_completion(net, VIEWS.draw, torch.from_numpy(IMAGES[:50]), plan, batch=32)
    found = ik.solve(A, A @ TESTS, solver=net)
    assert found.converged is None
    assert psnr(found.x, TESTS) > psnr(ik.solve(A, A @ TESTS, solver=net.linear).x, TESTS)
    assert_allclose(A @ found.x, A @ TESTS, atol=1e-6)
    net.save(tmp_path / "net.safetensors")
    assert_allclose(
        ik.solve(A, A @ TESTS, solver=ik.load(tmp_path / "net.safetensors")).x, found.x, atol=1e-6
    )


@pytest.mark.parametrize("name", ["hadamard", "cosine", "fourier"])
def test_a_stored_completion_knows_its_operator(name, tmp_path):
    ik.Completion.fit(PATTERNS[name], IMAGES).save(tmp_path / "linear.safetensors")
    assert_allclose(
        ik.load(tmp_path / "linear.safetensors").operator @ TESTS, PATTERNS[name] @ TESTS
    )


@pytest.mark.parametrize(("first", "count"), [("pinv", 8129), ("comp", 8129), ("free", 1_376_193)])
def test_the_networks_of_the_paper(first, count, tmp_path):
    A, images = ik.Hadamard((64, 64), 333), rng.random((3, 64, 64), "f4")
    net = ik.PaperNet.around(A, images, first=first)
    assert sum(p.numel() for p in net.parameters() if p.requires_grad) == count
    net.save(tmp_path / "net.safetensors")
    y = A @ images[0].astype("f8")
    first_layer = ik.solve(A, y, solver=net.linear if first == "comp" else None).x
    assert_allclose(
        ik.solve(A, y, solver=ik.load(tmp_path / "net.safetensors")).x, first_layer, atol=1e-4
    )


def test_the_bundled_network():
    net, truth = ik.load("completion-64-333"), 2 * photo(64) - 1
    A, y = net.operator, net.operator @ truth
    found = ik.solve(A, y, solver=net).x
    assert_allclose(A @ found, y, atol=2e-5)
    assert psnr(found, truth) > psnr(ik.solve(A, y, solver=net.linear).x, truth) + 1
    scores = [
        psnr(ik.solve(A, noisy(y, 0.5), solver=s, noise=0.5).x, truth) for s in (net, net.linear)
    ]
    assert scores[0] > scores[1] + 0.3


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda: ik.solve(ik.Hadamard((16, 16), 40), np.ones(40), solver=FITTED),
            r"\(30,\).*\(40,\)",
        ),
        (
            lambda: ik.solve(ik.Hadamard((16, 16), 30), np.ones(30), solver=FITTED),
            "other measurements",
        ),
        (lambda: ik.solve(A, np.ones(31), solver=FITTED), r"\(31,\).*\(30,\)"),
        (lambda: ik.solve(A, np.ones(30), ik.TV(), solver=FITTED), "its own prior"),
        (lambda: ik.Completion.fit(A, IMAGES[:1]), "at least 2"),
        (lambda: ik.Completion.fit(A, IMAGES[:, 1:]), "images has shape"),
        (lambda: ik.Completion(A), "Completion.fit"),
        (lambda: ik.CompletionNet.around(ik.Identity((6, 6)), IMAGES[:, :6, :6]), "multiples of 4"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_official_stl10_files(tmp_path):
    stored = np.zeros((2, 3, 96, 96), "u1")
    stored[1, 1, :48] = 255  # Columns come first: the left half of the second picture is green.
    stored.tofile(tmp_path / "train_X.bin")
    images = read_picture_set(tmp_path / "train_X.bin")
    assert images.shape == (2, 64, 64)
    assert (images[1, :, :30] == 150).all()
    assert not images[1, :, 34:].any()
    stored.ravel()[:-1].tofile(tmp_path / "cut_X.bin")
    with pytest.raises(ValueError, match="cut_X"):
        read_picture_set(tmp_path / "cut_X.bin")
