"""Dask arrays, clusters of processes, pickling and threads."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import ellipses, noisy, photo, refusal, run, shake, store
from numpy.testing import assert_allclose, assert_array_equal

import invkit as ik
from invkit.cli.batch import _on_cluster
from invkit.io.images import read_image

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

BLUR = ik.Blur(shake(), (32, 32))
FRAMES = np.stack([noisy(BLUR @ np.roll(photo(32), n), 0.01 * n, n) for n in range(1, 7)])


def lazy(values, *chunks):
    return da.from_array(values, chunks + (20,) * (values.ndim - len(chunks)))


def test_solve_is_lazy_and_gives_the_results_in_memory():
    y, levels, reads = FRAMES.reshape(2, 3, 32, 32), np.arange(1, 7).reshape(2, 3) / 100, []
    watched = lazy(y, 1, 2).map_blocks(lambda block: reads.append(1) or block, meta=y[:0])
    found, expected = (ik.solve(BLUR, data, ik.TV(), noise=levels) for data in (watched, y))
    assert (reads, found.x.shape, found.x.dtype) == ([], y.shape, y.dtype)
    assert_allclose(found.x.compute(), expected.x, atol=2e-3)
    assert found.converged is True and found.solver == expected.solver
    assert_allclose(found.compute().weight, expected.weight, rtol=0.01)
    with pytest.raises(ValueError, match="shape"):
        ik.solve(BLUR, lazy(FRAMES[:, 1:], 2))


SPECTRA = np.random.default_rng(0).random((32, 3))
PER_FRAME = {
    "denoise": (ik.tasks.denoise, FRAMES),
    "colour": (
        partial(ik.tasks.denoise, prior=ik.TV()),
        FRAMES.reshape(2, 3, 32, 32).transpose(0, 2, 3, 1),
    ),
    "deblur": (partial(ik.tasks.deblur, psf=shake(), prior=ik.TV(0.01)), FRAMES[:3]),
    "demosaic": (partial(ik.tasks.demosaic, pattern="GRBG", black=0.1), FRAMES),
    "upscale": (partial(ik.tasks.upscale, factor=3), FRAMES),
    "unmix": (partial(ik.tasks.unmix, endmembers=SPECTRA), FRAMES),
}


@pytest.mark.parametrize(("task", "frames"), PER_FRAME.values(), ids=PER_FRAME)
def test_tasks_take_stacks_of_frames(task, frames):
    found, expected = task(lazy(frames, 2)).x, np.stack([task(frame).x for frame in frames])
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found.compute(), expected, atol=1e-5)


def test_slices_share_their_axis_and_wavelengths_their_method():
    angles, patterns = np.arange(0, 180, 9), ik.Hadamard((32, 32), 300)
    slices = np.stack([ellipses(32, [(1, n, 2, 8, 5, n)]) for n in range(3)])
    jobs = [
        (
            partial(ik.tasks.ct, angles=angles, prior=ik.TV(0.1)),
            ik.Radon((32, 32), angles, 40, 17.2) @ slices,
        ),
        (partial(ik.tasks.single_pixel, patterns), patterns @ FRAMES),
    ]
    for task, y in jobs:
        assert_allclose(task(lazy(y, 2)).x.compute(), task(y).x, atol=5e-3)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def dying_once(mark):
    """A function that kills the first worker to call it."""

    def call(block, *_):
        if not os.path.exists(mark):
            Path(mark).touch()
            os._exit(1)
        return block

    return call


def test_a_cluster_survives_a_killed_worker(client, tmp_path):
    y = lazy(FRAMES, 2).map_blocks(dying_once(tmp_path / "killed"), meta=FRAMES[:0])
    found = ik.solve(BLUR, y, ik.TV(0.01)).compute(scheduler=client)
    assert (tmp_path / "killed").exists() and found.converged
    assert_allclose(found.x, ik.solve(BLUR, FRAMES, ik.TV(0.01)).x, atol=1e-4)
    job, pairs = dying_once(tmp_path / "again"), [(Path(__file__), Path("out"))]
    assert [done for done, _ in _on_cluster(client.scheduler.address, job, pairs)] == [True]


@pytest.mark.parametrize("is_shared", [False, True], ids=["here", "cluster"])
def test_many_files(is_shared, request):
    for n in range(3):
        store(f"{n}.png", FRAMES[n])
    Path("bad.png").write_text("?")
    where = (
        f"--scheduler {request.getfixturevalue('client').scheduler.address}" if is_shared else ""
    )
    command = f"denoise 0.png bad.png 1.png gone.png 2.png -o clean --prior tv {where}"
    first = run(command)
    assert (first.exit_code, first.output.count("wrote"), first.output.count("invkit: ")) == (
        2,
        3,
        2,
    )
    run("denoise 1.png -o alone.png --prior tv")
    assert_allclose(read_image("clean/1.png").pixels, read_image("alone.png").pixels, atol=1)
    Path("clean/2.png").unlink()
    again = run(command).output
    assert (again.count("skipped"), again.count("wrote")) == (2, 1)
    assert run(f"{command} --force").output.count("wrote") == 3


def test_many_files_overwrite_nothing():
    for name in "a.png", "a.jpg", "b.png":
        store(name, FRAMES[0])
    assert "never overwritten" in refusal("denoise a.png b.png -o .")
    assert "both be written" in refusal("denoise a.png a.jpg -o clean")
    assert "need a folder" in refusal("denoise a.png b.png -o clean.png")


METHODS = {
    "tv": {"prior": ik.TV() + ik.NonNegative()},
    "wavelets": {"prior": 0.01 * ik.L1() @ ik.Cosine((32, 32)), "solver": ik.FISTA()},
    "robust": {"prior": ik.Tikhonov(0.1, 1), "loss": ik.Cauchy()},
    "moments": {"prior": ik.Moments(area=400) + ik.TV(0.01)},
    "denoiser": {"prior": ik.Denoiser()},
    "dissipating": {"solver": ik.Dissipating()},
    "unrolled": {"solver": ik.Unrolled(BLUR, 2, width=4)},
    "completion": {"solver": ik.Completion()},
}


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_pickled_and_shared_between_threads(method):
    expected = [ik.solve(BLUR, y, **method) for y in FRAMES[:4]]
    A, copied, first = pickle.loads(pickle.dumps((ik.Blur(shake(), (32, 32)), method, expected[0])))
    assert_array_equal(first.x, expected[0].x)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda y: ik.solve(A, y, **copied).x, FRAMES[:4]))
    assert_allclose(found, [solution.x for solution in expected], atol=1e-5)


def test_options_may_be_lazy_too():
    level = lazy(FRAMES, 2).mean() * 0 + 0.03
    found = ik.tasks.denoise(lazy(FRAMES, 2), ik.TV(), noise=level, tol=1e-4).compute()
    assert_allclose(found.noise, 0.03)
    with pytest.raises(ValueError, match="same for all items"):
        ik.solve(BLUR, lazy(FRAMES, 2), ik.TV(np.array([0.1, 0.2])))
