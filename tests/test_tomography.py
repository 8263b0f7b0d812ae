import h5py
import numpy as np
import pytest
import tifffile
import torch
from helpers import ellipses, noisy, psnr, refusal, run
from numpy.testing import assert_allclose

import invkit as ik
from invkit.io.scans import read_scan
from invkit.operators.ray_bundles import Bundle

PARTS = [(0.6, 0, 0, 40, 32, 0.3), (0.4, 12, 9, 12, 6, 1.1), (-0.3, -16, -8, 7, 10, 0)]
PHANTOM = ellipses(96, PARTS)
ANGLES = np.r_[np.arange(0, 360, 7.5), -33.3, 400.1]


def chords(t, s):
    """The phantom's exact integrals along ``x cos t + y sin t = s``."""
    total = 0
    for value, x, y, a, b, turn in PARTS:
        reach = (a * np.cos(t - turn)) ** 2 + (b * np.sin(t - turn)) ** 2
        offset = s - x * np.cos(t) - y * np.sin(t)
        total = total + 2 * value * a * b * np.sqrt((reach - offset**2).clip(0)) / reach
    return total


def miss(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(("center", "pitch"), [(None, 1), (61.3, 0.8)])
def test_projections_of_ellipses(center, pitch):
    picture, a = PHANTOM[6:-6], np.radians(ANGLES)[:, None]
    u = (np.arange(140) - (center or 69.5)) * pitch
    assert miss(ik.Radon(picture.shape, ANGLES, 140, center, pitch) @ picture, chords(a, u)) < 0.01
    tilt = np.arctan(u / 150)
    fan = ik.FanBeam(picture.shape, ANGLES, 150, 140, center, pitch)
    assert miss(fan @ picture, chords(a - tilt, 150 * np.sin(tilt))) < 0.01


def test_a_point_lands_where_the_fan_formula_says():
    point, a, (x, y) = np.zeros((41, 41)), np.radians(ANGLES), (12, 7)
    point[20 - y, 20 + x] = 1
    shadows = ik.FanBeam(point.shape, ANGLES, 60, 401, pitch=0.2) @ point
    expected = 60 * (x * np.cos(a) + y * np.sin(a)) / (60 - x * np.sin(a) + y * np.cos(a))
    assert_allclose(shadows @ np.arange(-200, 201) / shadows.sum(1) / 5, expected, atol=0.05)


@pytest.mark.parametrize("is_fan", [False, True])
def test_against_astra(is_fan):
    astra = pytest.importorskip("astra")
    picture, radians = PHANTOM[6:-6].astype("f4"), np.radians(ANGLES)
    if is_fan:
        A, kind = ik.FanBeam(picture.shape, ANGLES, 150, 140), "line_fanflat"
        rays = astra.create_proj_geom("fanflat", 1, 140, radians, 150, 0)
    else:
        A, kind = ik.Radon(picture.shape, ANGLES, 140), "linear"
        rays = astra.create_proj_geom("parallel", 1, 140, radians)
    theirs = astra.OpTomo(astra.create_projector(kind, rays, astra.create_vol_geom(*picture.shape)))
    assert miss(A @ picture, theirs.FP(picture)) < (0.005 if is_fan else 0.001)
    assert miss(A.H @ (A @ picture), theirs.BP(A @ picture)) < (0.04 if is_fan else 0.003)


def test_opposite_views_mirror_and_nothing_is_negative():
    x = np.random.default_rng(0).random((4, 4))
    y = ik.Radon(x.shape, [0, 180, 31, 211, 45, 225]) @ x
    assert_allclose(y[::2], y[1::2, ::-1], atol=1e-12)
    assert (ik.Radon(PHANTOM.shape, ANGLES) @ PHANTOM.astype("f4")).min() == 0


@pytest.mark.parametrize("A", [ik.Radon((9, 14), ANGLES, 12, 4.2), ik.FanBeam((9, 14), ANGLES, 11)])
def test_compiled_rays_equal_the_torch_form(A):
    for bundle, *_ in A._bundles:
        x = torch.rand(2, bundle.lines, bundle.length, dtype=torch.float64)
        y = bundle.project(x)
        assert_allclose(y, Bundle.project(bundle, x), atol=1e-7)
        assert_allclose(bundle.spread(y), Bundle.spread(bundle, y), atol=1e-5)


@pytest.mark.parametrize(
    "A",
    [
        ik.Radon((96, 96), np.arange(180)),
        ik.Radon((96, 96), np.r_[0:90:0.5, 90:180:1.5], 190, 90.4, 0.6),
        ik.Radon((96, 96), np.arange(0, 360, 1.0), 70, 14.0),
        ik.FanBeam((96, 96), np.arange(360), 150),
        ik.FanBeam((96, 96), np.arange(230), 150),
    ],
    ids=["even", "uneven", "axis at one end", "fan", "short fan"],
)
def test_filtered_back_projection(A):
    found = ik.solve(A, A @ PHANTOM, solver=ik.FilteredBackProjection())
    assert found.converged is None
    assert psnr(found.x, PHANTOM) > (32 if isinstance(A, ik.FanBeam) else 34)
    assert found.x[40:56, 40:50].mean() == pytest.approx(PHANTOM[40:56, 40:50].mean(), rel=0.005)


def test_sparse_views_want_a_prior():
    angles = np.arange(0, 180, 10)
    y = noisy(ik.Radon(PHANTOM.shape, angles, 96) @ PHANTOM.astype("f4"), 0.2)
    plain = ik.tasks.ct(y, angles, solver=ik.FilteredBackProjection()).x
    for prior in ik.TV() + ik.NonNegative(), None:
        assert psnr(ik.tasks.ct(y, angles, prior).x, PHANTOM) > psnr(plain, PHANTOM) + 12


@pytest.mark.parametrize("angles", [np.arange(0, 180, 6), np.arange(0, 360, 3), np.arange(181)])
@pytest.mark.parametrize("detectors", [130, 60], ids=["whole", "cut off"])
def test_the_axis_is_found(angles, detectors):
    middle = (detectors - 1) / 2
    for center, within in (middle, 0), (middle - 6.4, 0.5):
        y = noisy(ik.Radon(PHANTOM.shape, angles, detectors, center) @ PHANTOM, 0.1)
        assert abs(ik.tasks.find_axis(y, angles) - center) <= within


def write_scan(name, units="degrees", **changes):
    """Two rows, an uneven detector with a dead and a stuck pixel, and the axis off its middle."""
    rng, angles = np.random.default_rng(0), np.arange(0, 180, 3.0)
    integrals = ik.Radon(PHANTOM.shape, angles, 110, 50.6) @ np.stack([PHANTOM, PHANTOM.T]) / 50
    gain = rng.uniform(2e4, 3e4, (2, 110))
    gain[0, 40] = 0
    fields = {
        "data": 100 + rng.poisson(gain * np.exp(-integrals.swapaxes(0, 1))),
        "data_white": 100 + rng.poisson(gain, (9, 2, 110)),
        "data_dark": np.full((3, 2, 110), 100),
    }
    fields["data"][:, 1, 70] = 65535
    with h5py.File(name, "w") as file:
        for key, values in (fields | changes).items():
            if values is not None:
                file[f"exchange/{key}"] = values.astype("u2")
        file["exchange/theta"] = angles if units == "degrees" else np.radians(angles)
        file["exchange/theta"].attrs["units"] = units
    return integrals


@pytest.mark.parametrize("units", ["degrees", "rad", ""])
def test_a_scan_is_corrected(units):
    integrals, scan = write_scan("scan.h5", units), read_scan("scan.h5")
    assert_allclose(scan.angles, np.arange(0, 180, 3))
    assert np.abs(scan.sinograms - integrals).max() < 0.08


def test_task_and_command_on_a_scan():
    write_scan("scan.h5")
    assert psnr(50 * ik.tasks.ct("scan.h5", shape=(96, 96)).x[1], PHANTOM.T) > 35
    assert "axis at 50." in run("ct scan.h5 -o slice.tif --rows 0 1 --size 96 --prior tv").output
    assert psnr(50 * tifffile.imread("slice.tif"), PHANTOM) > 35


def test_command_on_a_fan_sinogram():
    np.save("fan.npy", ik.FanBeam((96, 96), np.arange(0, 360, 2), 150, 120) @ PHANTOM)
    run("ct fan.npy -o slice.npy --arc 360 --distance 150 --size 96 --prior fbp")
    assert psnr(np.load("slice.npy"), PHANTOM) > 32


def test_bad_input():
    write_scan("scan.h5", data_white=None)
    assert "data_white" in refusal("ct scan.h5 -o out.tif")
    np.save("y.npy", np.ones((10, 20)))
    np.savetxt("radians.txt", np.linspace(0, 3, 10))
    assert "radians" in refusal("ct y.npy -o out.tif --angles radians.txt")
    with pytest.raises(ValueError, match=r"\(20, 10\).*\(10,\)"):
        ik.tasks.ct(np.ones((20, 10)), np.arange(10))
    with pytest.raises(ValueError, match="outside the picture"):
        ik.FanBeam((64, 64), [0], 40)
    with pytest.raises(ValueError, match="Radon or FanBeam"):
        ik.solve(ik.Identity(3), np.ones(3), solver=ik.FilteredBackProjection())


@pytest.mark.parametrize("lost", [[], range(40, 44)])
def test_an_axis_near_one_end(lost):
    angles = np.delete(np.arange(0, 360, 2.0), lost)
    y = noisy(ik.Radon(PHANTOM.shape, angles, 70, 14.3) @ PHANTOM, 0.05)
    assert ik.tasks.find_axis(y, angles) == pytest.approx(14.3, abs=0.3)
    assert (
        psnr(ik.tasks.ct(y, angles, solver=ik.FilteredBackProjection()).x, PHANTOM[13:-13, 13:-13])
        > 26
    )
    assert psnr(ik.tasks.ct(y, angles, ik.TV(1.0)).x, PHANTOM[13:-13, 13:-13]) > 28
    fan = ik.FanBeam(PHANTOM.shape, angles, 150, 80, 25.0) @ PHANTOM
    assert ik.tasks.find_axis(fan, angles, is_fan=True) == pytest.approx(25, abs=0.5)


def test_an_offset_in_the_air_does_not_hide_the_axis():
    angles = np.arange(0, 180, 6)
    y = ik.Radon(PHANTOM.shape, angles, 140, 64.3) @ PHANTOM
    assert ik.tasks.find_axis(y + 0.05 * y.max(), angles) == pytest.approx(64.3, abs=0.1)


def test_repeated_fan_views_are_averaged():
    once, thrice = (ik.FanBeam(PHANTOM.shape, np.arange(0, 360 * n, 4), 150) for n in (1, 3))
    assert_allclose(
        *(ik.solve(A, A @ PHANTOM, solver=ik.FilteredBackProjection()).x for A in (once, thrice)),
        atol=1e-6,
    )


def test_a_dead_band_and_a_dark_view_are_filled_in():
    integrals = write_scan("scan.h5")
    with h5py.File("scan.h5", "r+") as file:
        for name in "data", "data_white":
            dark = file[f"exchange/{name}"][..., :9]
            file[f"exchange/{name}"][..., :9] = np.random.default_rng(0).poisson(100, dark.shape)
        file["exchange/data"][20] = 101
    assert np.abs(read_scan("scan.h5").sinograms - integrals).max() < 0.25


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"angles": np.linspace(0, 3, 10)}, "radians"),
        ({"center": 900}, "not among"),
        ({"pitch": np.inf}, "pitch"),
        ({"center": "auto"}, "number"),
    ],
)
def test_senseless_geometry(options, words):
    with pytest.raises(ValueError, match=words):
        ik.tasks.ct(np.ones((10, 20)), **{"angles": np.arange(10) * 18} | options)
