import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.ndimage
import scipy.signal
import torch
from helpers import dense, gaussian
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import invkit as ik
from invkit.operators.cosine_basis import cosine_by_fft

rng = np.random.default_rng(0)
BOUNDARIES = ["reflect", "periodic", "zero", "valid"]
SAMPLED = rng.random((5, 7)) < 0.5

OPERATORS = {
    "identity": ik.Identity((5, 7)),
    "mask": ik.Mask(rng.normal(size=(5, 7))),
    "binary mask": ik.Mask(SAMPLED),
    "crop": ik.Crop((5, 7), (3, 6)),
    "matrix": ik.Matrix(rng.normal(size=(5, 7))),
    "complex matrix": ik.Matrix(rng.normal(size=(5, 7)) + 1j * rng.normal(size=(5, 7))),
    "gradient": ik.Gradient((5, 7)),
    "gradient of a vector": ik.Gradient(9),
    "periodic colour gradient": ik.Gradient((5, 3, 4), channel_axis=1, boundary="periodic"),
    "gradient of a row": ik.Gradient((1, 4)),
    "hadamard": ik.Hadamard((4, 8), count=11),
    "whole hadamard": ik.Hadamard(16),
    "cosine": ik.Cosine((5, 7)),
    "sampled cosine": ik.Cosine((5, 7), count=9),
    "fourier": ik.Fourier((5, 7)),
    "sampled fourier": ik.Fourier((5, 7), SAMPLED),
    "real fourier": ik.Fourier((5, 7), SAMPLED, real=True),
    "mosaic": ik.Mosaic((5, 7), "GBRG"),
    "cumulative sum": ik.CumulativeSum(np.cumsum(rng.random(9))),
    "symmetric blur": ik.Blur(gaussian(1, 1), (5, 7)),
    "kernel larger than the picture": ik.Blur(rng.random((12, 11)), (5, 3)),
    "wrapping kernel": ik.Blur(rng.random((12, 11)), (5, 3), "periodic"),
    **{f"{b} blur": ik.Blur(rng.random((3, 4)), (5, 7), b) for b in BOUNDARIES},
    **{f"{b} line blur": ik.Blur(rng.random(4), 13, b) for b in BOUNDARIES},
    **{f"{b} large blur": ik.Blur(rng.random((10, 11)), (12, 13), b) for b in BOUNDARIES},
    **{f"{b} colour blur": ik.Blur(rng.random((2, 3)), (4, 5, 3), b, -1) for b in BOUNDARIES},
    **{f"{b} volume blur": ik.Blur(rng.random((2, 3, 2)), (3, 4, 5), b) for b in BOUNDARIES},
    "mosaic of a blur": ik.Mosaic((4, 5)) @ ik.Blur(rng.random((3, 3)), (4, 5, 3), channel_axis=2),
    "weighted hadamard": ik.Mask(rng.random(9)) @ (3 * ik.Hadamard((4, 4), 9)),
    "radon": ik.Radon((5, 7), [0, 13, 45, 90, 100, 135, 200, -70], center=3.3),
    "fan": ik.FanBeam((5, 7), [0, 13, 45, 90, 100, 135, 200, -70], 9, pitch=0.7),
    "downsample": ik.Downsample((6, 9), 3),
    "colour downsample": ik.Downsample((4, 3, 8), 2, "box", channel_axis=1),
    "periodic downsample": ik.Downsample((8, 4), 4, rng.random((3, 4)), "periodic"),
    "lopsided downsample": ik.Downsample(10, 2, rng.random(4)),
    "block cosine": ik.BlockCosine((8, 16)),
    "subsampled block cosine": ik.BlockCosine((16, 16, 3), [(1, 1), (2, 2), (1, 2)], True),
    "mixing": ik.Mixing(rng.random((5, 3)), (2, 4)),
    "frames": ik.PerFrame([ik.Mask(SAMPLED), ik.Mask(~SAMPLED)]),
    "gradient along some axes": ik.Gradient((3, 4, 5), axes=(0, -1)),
    "valid blur of awkward sides": ik.Blur(rng.random((3, 4)), (13, 17, 2), "valid", -1),
    "part": ik.Part((3, 4, 2), 1),
    "adjoint": ik.Hadamard((4, 4), 9).H,
    "sum": ik.Blur(rng.random((3, 3)), (5, 7), "periodic") - ik.Identity((5, 7)) / 2,
    "complex multiple": 2j * ik.Blur(rng.random((3, 3)), (5, 7), "periodic"),
    "equal stack": ik.stack([ik.Mask(SAMPLED), ik.Identity((5, 7))]),
    "unequal stack": ik.stack([ik.Blur([1, 2, 4], 9, "valid"), ik.Gradient(9)]),
}


@pytest.mark.parametrize("A", OPERATORS.values(), ids=OPERATORS)
def test_operator_conforms(A):
    ik.testing.check_operator(A, tolerance=1e-12)
    ik.testing.check_operator(pickle.loads(pickle.dumps(A)))


@pytest.mark.parametrize("A", OPERATORS.values(), ids=OPERATORS)
def test_operator_has_second_derivatives(A):
    x = torch.from_numpy(rng.normal(size=A.in_shape)).requires_grad_()
    (gradient,) = torch.autograd.grad((A @ x).abs().square().sum() / 2, x, create_graph=True)
    (curvature,) = torch.autograd.grad(gradient.sum(), x)
    assert_allclose(curvature, (A.gram() @ np.ones(A.in_shape)).real, atol=1e-9)


@pytest.mark.parametrize("A", OPERATORS.values(), ids=OPERATORS)
def test_operator_follows_its_input_to_any_device(A):
    x = torch.empty(2, *A.in_shape, device="meta")
    assert (A.H @ (A @ x)).device == x.device


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("taps", [(3, 3), (4, 5), (2, 2), (11, 12), (1, 6)])
def test_blur_agrees_with_scipy(boundary, taps):
    x, psf = rng.random((20, 17)), rng.random(taps)
    if boundary == "valid":
        expected = scipy.signal.convolve(x, psf, "valid")
    else:
        mode = {"reflect": "reflect", "periodic": "wrap", "zero": "constant"}[boundary]
        expected = scipy.ndimage.convolve(x, psf, mode=mode)
    assert_allclose(ik.Blur(psf, x.shape, boundary) @ x, expected, atol=1e-12)
    learned = torch.tensor(psf, requires_grad=True)  # Takes the FFT path at any size.
    assert_allclose(ik.Blur(learned, x.shape, boundary) @ x, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("shape", "channel_axis"), [((9, 128), None), ((12, 132, 3), 2), ((5, 2, 128), 1)]
)
def test_wide_pictures_take_the_packed_inverse_fft(shape, channel_axis):
    x, psf = rng.random((2, *shape)), rng.random((11, 12))
    kernel = psf if channel_axis is None else np.expand_dims(psf, channel_axis)
    expected = scipy.ndimage.convolve(x, kernel[None], mode="wrap")
    assert_allclose(ik.Blur(psf, shape, "periodic", channel_axis) @ x, expected)


def test_even_kernel_is_centred_as_scipy_does():
    assert_allclose(ik.Blur([1, 2, 3, 4], 6) @ [0, 0, 1, 0, 0, 0], [1, 2, 3, 4, 0, 0])


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_blur_is_twice_differentiable_in_its_kernel(boundary):
    psf, x = (torch.tensor(rng.random(s), requires_grad=True) for s in [(2, 3), (4, 5)])

    def normal(psf, x):
        A = ik.Blur(psf, (4, 5), boundary)
        return A.H @ (A @ x)

    assert torch.autograd.gradcheck(normal, (psf, x))
    assert torch.autograd.gradgradcheck(normal, (psf, x))


def test_blur_follows_a_kernel_that_is_being_learned():
    psf = torch.ones(3, requires_grad=True)
    A = ik.Blur(psf, 8, "periodic")
    before = A @ np.ones(8)
    with torch.no_grad():
        psf *= 2
    assert_allclose(A @ np.ones(8), 2 * before)


def test_operators_are_cut_off_from_the_arrays_they_were_given():
    weights, x = np.ones(3), np.ones(3)
    A = ik.Mask(weights)
    weights[:] = 0
    (ik.Identity(3) @ x)[:] = 5
    assert_allclose(A @ x, 1)


def test_hadamard_orders():
    assert_allclose(ik.Hadamard(4) @ [1, 2, 3, 4], [5, -2, 0, -1])
    assert_allclose(ik.Hadamard(4, order="natural") @ [1, 2, 3, 4], [5, -1, -2, 0])
    assert_allclose(
        dense(ik.Hadamard((4, 8), order="natural")), scipy.linalg.hadamard(32) / 32**0.5
    )

    def sequencies(order):
        patterns = dense(ik.Hadamard((8, 16), order=order)).reshape(-1, 8, 16)
        lines = patterns[:, :, 0], patterns[:, 0]
        return np.array([np.count_nonzero(np.diff(line), axis=1) for line in lines])

    assert sequencies("zigzag")[:, :6].T.tolist() == [
        [0, 0],
        [0, 1],
        [1, 0],
        [2, 0],
        [1, 1],
        [0, 2],
    ]
    assert (np.diff(sequencies("square").max(0)) >= 0).all()
    assert (np.diff((sequencies("cake") + 1).prod(0)) >= 0).all()
    scores = rng.random((8, 16))
    assert (np.diff(scores[*sequencies(scores)]) < 0).all()


def test_large_hadamard_keeps_no_patterns():
    tracemalloc.start()
    A = ik.Hadamard((512, 512), count=333)
    y = A @ np.ones((512, 512), np.float32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert_allclose(y, [512] + [0] * 332, atol=1e-3)


def test_transforms_agree_with_scipy():
    x = rng.random((5, 7))
    assert_allclose(ik.Fourier((5, 7), SAMPLED) @ x, scipy.fft.fft2(x, norm="ortho")[SAMPLED])
    for inverse, transform in [(False, scipy.fft.dctn), (True, scipy.fft.idctn)]:
        in_torch = cosine_by_fft(torch.from_numpy(x), (-2, -1), inverse)
        assert_allclose(in_torch, transform(x, norm="ortho"), atol=1e-14)


@pytest.mark.parametrize("pattern", ["RGGB", "BGGR", "GRBG", "GBRG"])
def test_mosaic_patterns(pattern):
    raw = ik.Mosaic((3, 3), pattern) @ np.broadcast_to([0, 1, 2], (3, 3, 3))
    cell = np.reshape(["RGB".index(colour) for colour in pattern], (2, 2))
    assert_allclose(raw, np.tile(cell, (2, 2))[:3, :3])


def test_cumulative_sum_keeps_unix_times_exact():
    times = 1.7e9 + np.array([0, 0.25, 1.0])
    assert_allclose(ik.CumulativeSum(times) @ np.float32([4, 8]), [1, 7])


def test_structure_survives_algebra():
    periodic = [ik.Blur(rng.random((3, 3)), (6, 6), "periodic") for _ in range(2)]
    wrapped = ik.Gradient((6, 6), boundary="periodic")
    for A in [
        2 * periodic[0] @ periodic[1] + ik.Identity((6, 6)),
        ik.stack([*periodic, wrapped, ik.Identity((6, 6))]),
        ik.stack([ik.Blur(gaussian(), (6, 6)), 0.1 * ik.Gradient((6, 6))]),
        ik.Mask(rng.random(9)) @ ik.Hadamard((4, 4), 9),
        ik.Mosaic((4, 4)) @ ik.Mask(rng.random((4, 4, 3))),
    ]:
        assert isinstance(A.gram(), ik.Diagonal), A
    assert isinstance(ik.stack([ik.Mask(rng.random(9)), ik.Gradient(9)]).gram(), ik.Banded)


def test_norm_of_a_black_box_is_not_underestimated():
    A = ik.as_operator(scipy.sparse.diags(np.linspace(0.01, 1, 900)))
    assert 1 <= A.norm() <= 1.003
    assert 1e-9 <= (1e-9 * A).norm() <= 1.003e-9


@pytest.mark.parametrize(
    ("given_type", "returned"),
    [
        ("u1", "f4"),
        ("i2", "f4"),
        (">u2", "f4"),
        ("?", "f4"),
        ("f4", "f4"),
        ("i4", "f8"),
        ("f8", "f8"),
    ],
)
def test_types(given_type, returned):
    x = np.array([1, 0, 1], given_type)[::-1]
    x.flags.writeable = False
    found = ik.Gradient(3) @ x
    assert found.dtype == returned
    assert_allclose(found, [[-1, 1, 0]])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ik.Hadamard((64, 100)), "64 and 128"),
        (lambda: ik.Hadamard(8, count=9), "count"),
        (lambda: ik.Hadamard(8, order="spiral"), "zigzag"),
        (lambda: ik.Identity((5, 7)) @ np.ones((7, 5)), r"\(7, 5\).*\(5, 7\)"),
        (lambda: ik.Identity((0, 3)), "positive"),
        (lambda: ik.Blur(np.ones((3, 3)), (8, 8, 3)), "channel_axis"),
        (lambda: ik.Blur([1, np.nan], 8), "psf has nan"),
        (lambda: ik.Blur(np.ones(9), 8, "valid"), "as large as"),
        (lambda: ik.Mosaic((4, 4), "RGBG"), "RGGB"),
        (lambda: ik.CumulativeSum([0, 2, 1]), "sort"),
        (lambda: ik.Identity(3) @ ik.Identity(4), "compose"),
        (lambda: ik.Identity(3) + ik.Identity(4), "add"),
        (lambda: ik.Identity(3) * np.ones(3), "A @ x"),
        (lambda: ik.stack([]), "stack"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_conformance_suite_finds_faults():
    class Doubling(ik.Operator):
        def apply(self, x):
            return 2 * x

        adjoint = apply

    class WrongAdjoint(Doubling):
        def adjoint(self, y):
            return y

    class WrongClaim(Doubling):
        row_gain = 1.0

    ik.testing.check_operator(Doubling(4, 4))
    for faulty, words in [(WrongAdjoint, "adjoint"), (WrongClaim, "row_gain")]:
        with pytest.raises(ik.testing.ConformanceError, match=words):
            ik.testing.check_operator(faulty(4, 4))
    with pytest.raises(ValueError, match="adjoint"):
        ik.solve(WrongAdjoint(4, 4), np.ones(4), ik.TV())


@st.composite
def compositions(draw):
    shape = tuple(draw(st.lists(st.integers(1, 6), min_size=1, max_size=3)))
    numbers = np.random.default_rng(draw(st.integers(0, 2**16)))

    def leaf():
        taps = [draw(st.integers(1, 4)) for _ in shape]
        boundary = draw(st.sampled_from(BOUNDARIES[:3]))
        choices = [
            ik.Identity(shape),
            ik.Mask(numbers.integers(0, 2, shape) + (np.prod(shape) == 1)),
            ik.Blur(numbers.normal(size=taps), shape, boundary),
            ik.Cosine(shape),
        ]
        return draw(st.sampled_from(choices))

    A = leaf()
    for _ in range(draw(st.integers(0, 3))):
        A = draw(st.sampled_from([A @ leaf(), leaf() @ A, A + leaf(), -1.5 * A, A.H]))
    return draw(st.sampled_from([A, ik.stack([A, leaf()]), ik.Gradient(shape) @ A]))


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(compositions())
def test_compositions_conform(A):
    if np.abs(dense(A)).max() > 1e-6:
        ik.testing.check_operator(A)


@pytest.mark.parametrize("shape", [(161, 200), (170, 163), (2, 167), (256, 1)])
def test_large_cosine_transforms(shape):
    x = rng.random((2, *shape))
    expected = scipy.fft.dctn(x, axes=(1, 2), norm="ortho")
    assert_allclose(ik.Cosine(shape) @ x, expected, atol=1e-11)
    assert_allclose(ik.Cosine(shape).H @ expected, x, atol=1e-11)


@pytest.mark.parametrize(
    "prior", [ik.TV(0.01), ik.L1(0.01) + ik.Tikhonov(0.1), ik.Tikhonov(0.1, 1)]
)
def test_a_padded_canvas_leaves_the_minimum_alone(prior):
    A = ik.Blur(rng.random((3, 4)) / 6, (29, 31), "valid")
    y, plain = rng.random(A.out_shape), ik.Matrix(dense(A), A.in_shape, A.out_shape)
    found, expected = (ik.solve(B, y, prior, tol=1e-6).history[-1].objective for B in (A, plain))
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("boundary", ["valid", "zero"])
@pytest.mark.parametrize("side", [12, 40, 400])
def test_the_norm_of_a_blur_is_a_tight_bound(boundary, side):
    A = ik.Blur([0.1, 0.5, 0.2, 0.7], side, boundary)
    assert 1 - 1e-9 <= A.norm() / np.linalg.norm(dense(A), 2) < 1.004
