import numpy as np
import pytest
import scipy.io
import scipy.optimize
import torch
from helpers import noisy, refusal, run
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import invkit as ik
from invkit.io.cubes import read_cube, read_endmembers

rng = np.random.default_rng(0)
SPECTRA = 0.6 + np.cumsum(rng.normal(0, 0.05, (30, 4)), axis=0)
SHARES = (
    np.vstack([np.eye(4), rng.dirichlet([0.4] * 4, 12)]).reshape(4, 4, 4).repeat(5, 0).repeat(6, 1)
)
CUBE = SHARES @ SPECTRA.T


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), count=st.integers(1, 14), brightness=st.booleans())
def test_equal_to_an_exact_solution_at_each_pixel(seed, count, brightness):
    rng = np.random.default_rng(seed)
    spectra = 1 + np.cumsum(rng.normal(0, 0.03, (20, count)), axis=0)
    cube = noisy(rng.dirichlet([0.3] * count, (15, 20)) @ spectra.T, 0.05)
    found = ik.tasks.unmix(cube, spectra, brightness=brightness)
    stiff = 0 if brightness else 1e5
    matrix = np.vstack([spectra, np.full(count, stiff)])
    expected = [
        scipy.optimize.nnls(matrix, np.r_[pixel, stiff])[0] for pixel in cube.reshape(-1, 20)
    ]
    assert found.converged
    assert_allclose((found.x * found.brightness[..., None]).reshape(-1, count), expected, atol=1e-6)
    assert_allclose(found.x.sum(-1), 1, atol=1e-8)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e4])
def test_constraints_do_not_depend_on_scale(scale):
    found = ik.tasks.unmix(scale * np.array([[[0.9, 0.6, -0.2]]]), scale * np.eye(3))
    assert_allclose(found.x, [[[0.65, 0.35, 0]]], atol=1e-9)


def test_spectra_that_are_not_independent():
    doubled = np.column_stack([SPECTRA, SPECTRA[:, 0], SPECTRA.mean(1)])
    found = ik.tasks.unmix(CUBE, doubled)
    assert found.converged and found.x.min() >= 0
    assert_allclose(found.x.sum(-1), 1, atol=1e-6)
    assert_allclose(found.x @ doubled.T, CUBE, atol=1e-4)


def test_priors_and_shade():
    def error(*arguments, **options):
        return np.std(ik.tasks.unmix(*arguments, **options).x - SHARES)

    cube, shade = noisy(CUBE, 0.05), rng.uniform(0.3, 1, (20, 24, 1))
    assert error(cube, SPECTRA, ik.TV()) < 0.7 * error(cube, SPECTRA)
    assert error(shade * CUBE, SPECTRA, brightness=True) < 1e-6
    sparse, plain = (ik.tasks.unmix(cube, SPECTRA, ik.L1(weight)).x for weight in (1.0, 0.0))
    assert np.count_nonzero(sparse) < 0.8 * np.count_nonzero(plain)


def test_gradients():
    cube = torch.tensor(noisy(CUBE[::7, ::9], 0.02), requires_grad=True)
    assert torch.autograd.gradcheck(lambda c: ik.tasks.unmix(c, SPECTRA).x, cube, fast_mode=True)


def test_endmembers_are_found():
    found = ik.tasks.unmix(noisy(CUBE, 0.003)).endmembers
    assert_allclose(found, SPECTRA[:, np.argsort(-SPECTRA.sum(0))], atol=0.005)


def write_envi(interleave, order):
    axes = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave]
    values = np.rint(1e4 * CUBE)
    values[0, 0] = -9999
    values.transpose(axes).astype("<>"[order] + "i2").tofile("cube.img")
    with open("cube.hdr", "w") as file:
        file.write(
            f"ENVI\nSamples = 24\nlines = 20\nbands = 30\ndata type = 2\n"
            f"interleave = {interleave}\n"
            f"byte order = {order}\nreflectance scale factor = 10000\ndata ignore value = -9999\n"
        )


@pytest.mark.parametrize(
    ("interleave", "order", "name"),
    [("bsq", 0, "cube.hdr"), ("bil", 1, "cube.img"), ("bip", 0, "cube.hdr")],
)
def test_command_on_envi(interleave, order, name):
    write_envi(interleave, order)
    np.savetxt(
        "spectra.csv",
        np.column_stack([400 + np.arange(30), SPECTRA]),
        delimiter=";",
        header="Wavelength (nm);a;b;c;d",
        comments="",
    )
    assert "4 materials" in run(f"unmix {name} --endmembers spectra.csv -o shares.npy").output
    found = np.load("shares.npy")
    assert np.isnan(found[0, 0]).all()
    assert_allclose(found[1:], SHARES[1:], atol=1e-3)


def test_matlab_files():
    flat = (5000 * CUBE).reshape(-1, 30, order="F").T
    scipy.io.savemat("flat.mat", {"Y": flat, "nRow": 20, "nCol": 24, "maxValue": 5000})
    scipy.io.savemat("whole.mat", {"cube": CUBE, "M": SPECTRA.T})
    assert_allclose([read_cube("flat.mat"), read_cube("whole.mat")], [CUBE, CUBE])
    assert_allclose(read_endmembers("whole.mat", 30), SPECTRA)
    run("unmix flat.mat -o shares.tif")
    assert read_endmembers("shares-endmembers.csv", 30).shape == (30, 4)
    scipy.io.savemat("sideless.mat", {"Y": flat})
    assert "nRow" in refusal("unmix sideless.mat -o shares.npy")


def test_bad_input():
    with pytest.raises(ValueError, match="same units"):
        ik.tasks.unmix(5000 * CUBE, SPECTRA)
    with pytest.raises(ValueError, match=r"\(4, 30\).*\(20, 24, 30\)"):
        ik.tasks.unmix(CUBE, SPECTRA.T)
    with pytest.raises(ValueError, match=r"nan at index \(0, 0, 29\)"):
        ik.tasks.unmix(np.where(np.arange(30) == 29, np.nan, CUBE), SPECTRA)
    with pytest.raises(ValueError, match="ask for fewer"):
        ik.tasks.unmix(CUBE, 6)


@pytest.mark.parametrize("header", ["", "wl,a,b,river channel,d", "microns,band 1,band 2,c,d"])
@pytest.mark.parametrize("wavelengths", [np.linspace(0.4, 2.5, 30), np.arange(30) * 10 + 400])
def test_wavelengths_are_no_material(header, wavelengths):
    table = np.column_stack([wavelengths, SPECTRA])
    np.savetxt(
        "spectra.csv", table if header else table.T, delimiter=",", header=header, comments=""
    )
    assert_allclose(read_endmembers("spectra.csv", 30), SPECTRA)


def test_bad_bands_are_left_out():
    write_envi("bip", 0)
    np.memmap("cube.img", "<i2", shape=CUBE.shape)[..., 5] = 30_000
    with open("cube.hdr", "a") as file:
        file.write("bbl = {" + ",".join("10"[band == 5] for band in range(30)) + "}\n")
    np.save("spectra.npy", SPECTRA)
    run("unmix cube.hdr --endmembers spectra.npy -o shares.npy")
    assert_allclose(np.load("shares.npy")[1:], SHARES[1:], atol=1e-3)
