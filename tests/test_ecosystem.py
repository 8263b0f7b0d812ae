"""PyLops, PyProximal and SciPy: as inputs, as hosts, and as an independent oracle."""

import numpy as np
import pylops
import pyproximal
import pytest
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
import torch
from helpers import dense, noisy, objective, photo, psnr, shake
from numpy.testing import assert_allclose

import invkit as ik

rng = np.random.default_rng(0)
X = photo(32, dtype=np.float64)
M = rng.normal(size=(30, 12))


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        torch.tensor,
        scipy.sparse.csr_array,
        scipy.sparse.linalg.aslinearoperator,
        pylops.MatrixMult,
    ],
)
def test_any_matrix_is_an_operator(convert):
    y = rng.normal(size=30)
    assert_allclose(ik.solve(convert(M), y).x, np.linalg.lstsq(M, y)[0], atol=1e-10)
    assert_allclose(
        ik.solve(convert(M), y, ik.NonNegative()).x, scipy.optimize.nnls(M, y)[0], atol=1e-3
    )


@pytest.mark.parametrize(
    "foreign",
    [
        pylops.signalprocessing.DWT2D((8, 8), wavelet="db2", level=1),
        pylops.signalprocessing.FFT2D((4, 6)),
        pylops.Restriction((5, 7), [0, 3], axis=0),
    ],
)
def test_pylops_operators_conform(foreign):
    ik.testing.check_operator(foreign)


def test_blur_and_gradient_agree_with_pylops():
    theirs = pylops.signalprocessing.Convolve2D(X.shape, shake(), offset=(4, 4))
    assert_allclose(ik.Blur(shake(), X.shape, "zero") @ X, theirs @ X, atol=1e-12)
    assert_allclose(ik.Gradient(X.shape) @ X, pylops.Gradient(X.shape, kind="forward") @ X)
    y = noisy(theirs @ X, 0.01)
    found, flat = (ik.solve(theirs, data, ik.TV()).x for data in (y, y.ravel()))
    assert_allclose(found, flat)
    assert psnr(found, X) > psnr(y, X) + 8


def test_tv_deblurring_agrees_with_pyproximal():
    blur = pylops.signalprocessing.Convolve2D(X.shape, shake(), offset=(4, 4))
    y, n = noisy(blur @ X, 0.02), X.size
    theirs = pyproximal.optimization.primaldual.PrimalDual(
        pyproximal.Box(-10, 10),
        pyproximal.VStack([pyproximal.L2(b=y.ravel()), pyproximal.L21(2, 0.01)], nn=[n, 2 * n]),
        pylops.VStack([blur, pylops.Gradient(X.shape, kind="forward")]),
        y.ravel(),
        tau=1.0,
        mu=0.11,
        niter=1500,
    ).reshape(X.shape)
    A = ik.Blur(shake(), X.shape, "zero")
    ours = ik.solve(A, y, ik.TV(0.01), tol=1e-6).x
    assert objective(A, y, ours, ik.TV(0.01)) == pytest.approx(
        objective(A, y, theirs, ik.TV(0.01)), 1e-4
    )


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (pyproximal.L1(2.0), ik.L1(2.0)),
        (pyproximal.Box(0, 0.1), ik.Box(0, 0.1)),
        (ik.Tikhonov(3.0) + pyproximal.L1(2.0), ik.Tikhonov(3.0) + ik.L1(2.0)),
        (ik.L1(1.0) + pyproximal.Box(0, 0.1), ik.L1(1.0) + ik.Box(0, 0.1)),
    ],
)
def test_pyproximal_functions_are_priors(theirs, ours):
    y = rng.normal(size=(2, 30))
    assert_allclose(ik.solve(M, y, theirs).x, ik.solve(M, y, ours).x, atol=1e-3)


def test_nuclear_norm_completes_a_matrix():
    truth = np.outer(rng.normal(size=20), rng.normal(size=20))
    A = ik.Mask(rng.random((20, 20)) < 0.6)
    assert_allclose(ik.solve(A, A @ truth, pyproximal.Nuclear((20, 20), 1e-2)).x, truth, atol=0.05)


def test_wavelet_sparsity():
    wavelets = pylops.signalprocessing.DWT2D(X.shape, wavelet="haar", level=3)
    y = noisy(X, 0.1)
    found = ik.solve(ik.Identity(X.shape), y, ik.L1(0.1) @ wavelets)
    shrunk = pyproximal.L1(0.1).prox(wavelets @ y.ravel(), 1.0)
    assert_allclose(found.x.ravel(), wavelets.H @ shrunk, atol=2e-3)
    assert psnr(ik.solve(ik.Identity(X.shape), y, ik.L1() @ wavelets).x, X) > psnr(y, X) + 2


def test_ours_export():
    A = ik.Hadamard((4, 8), 11)
    exported = A.to_pylops()
    assert pylops.utils.dottest(exported, rtol=1e-12)
    assert_allclose(exported.todense(), dense(A))
    assert (exported.H @ np.ones(11)).size == 32
    y = rng.normal(size=11)
    assert_allclose(scipy.sparse.linalg.lsqr(A.to_scipy(), y)[0], (A.H @ y).ravel(), atol=1e-10)
    theirs = pyproximal.optimization.primal.ProximalGradient(
        pyproximal.L2(exported, y),
        ik.to_pyproximal(ik.L1(0.05), (4, 8)),
        np.zeros(32),
        tau=1.0,
        niter=500,
    )
    assert objective(A, y, theirs.reshape(4, 8), ik.L1(0.05)) == pytest.approx(
        objective(A, y, ik.solve(A, y, ik.L1(0.05)).x, ik.L1(0.05)), 1e-3
    )
