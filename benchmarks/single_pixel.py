"""Completion beyond the paper: the bundled network, intervals, photons, real data and speed."""

import time
from functools import partial

import numpy as np
import torch
from common import arguments, best_time, header, pictures, row

import invkit as ik
from invkit.io.stl10 import read_picture_set
from invkit.learned.completion_training import range_psnr


def stl10(data, name):
    return torch.from_numpy(read_picture_set(data / "stl10" / f"{name}.npz")) / 127.5 - 1


def score(x, truths):
    return f"{range_psnr(x, truths).mean():.2f}"


def coverage(found, truth):
    return float(np.mean(np.asarray(abs(found.x - truth) <= 1.96 * found.std)))


def network(data):
    net, tests = ik.load("completion-64-333"), stl10(data, "test")
    A, y = net.operator, net.operator @ tests
    header("method", "PSNR (dB)", "pictures a second", "largest misfit", "95% interval holds")
    for name, solver, count in [
        ("bundled network", net, 8000),
        ("its linear completion", net.linear, 8000),
        ("Completion()", ik.Completion(), 2000),
    ]:
        ik.solve(A, y[:64], solver=solver)
        started = time.perf_counter()
        found = ik.solve(A, y[:count], solver=solver)
        rate, held = count / (time.perf_counter() - started), ""
        if solver is not net:
            held = f"{coverage(found, tests[:count]):.1%}"
        misfit = (A @ found.x - y[:count]).abs().max()
        row(
            f"{name}, {count} pictures",
            score(found.x, tests[:count]),
            f"{rate:.0f}",
            f"{misfit:.0e}",
            held,
        )
    header(
        "Set12 from 10% of the patterns",
        "zero-padded (dB)",
        "Completion() (dB)",
        "95% interval holds",
    )
    results = []
    for x in pictures(data / "set12"):
        A = ik.Hadamard(x.shape, x.size // 10)
        found = ik.solve(A, A @ x, solver=ik.Completion())
        errors = [np.mean((estimate - x) ** 2) for estimate in (A.H @ (A @ x), found.x)]
        results.append([*(-10 * np.log10(errors)), 100 * coverage(found, x)])
    row("mean", *(f"{mean:.2f}" for mean in np.mean(results, axis=0)))


def photons(data):
    net, tests, rng = (
        ik.load("completion-64-333"),
        stl10(data, "test")[:500],
        np.random.default_rng(0),
    )
    A, linear = net.operator, net.linear
    pairs, ones = ik.PatternPairs(A), A @ torch.ones(64, 64)
    expected, spread = A @ linear.mean, (A @ linear.cross).diagonal()
    header("photons a pixel", "noise ignored", "diagonal (as SPyRiT)", "exact", "network")
    for count in (0.5, 2, 10, 50, 2500):
        light = count * (pairs @ ((tests + 1) / 2)).clamp(min=0) + 10  # With 10 dark counts.
        y, noise = pairs.signed(torch.from_numpy(rng.poisson(light)).float())
        y, noise = 2 * y / count - ones, 2 * noise / count
        shrunk = expected + (y - expected) * spread / (spread + noise**2)
        estimates = [ik.solve(A, readings, solver=linear).x for readings in (y, shrunk)]
        estimates += [ik.solve(A, y, solver=solver, noise=noise).x for solver in (linear, net)]
        row(count, *(score(x, tests) for x in estimates))


def pattern_kinds(data):
    import pylops

    train, tests = stl10(data, "train"), stl10(data, "test")[:2000]
    wavelets = pylops.signalprocessing.DWT2D((64, 64), wavelet="haar", level=6)
    strongest = (ik.as_operator(wavelets) @ train).flatten(1).var(0).argsort(descending=True)[:333]
    header("333 real readings", "zero-padded (dB)", "fitted completion (dB)")
    for name, A in {
        "Hadamard": ik.patterns_by_variance(train, 333),
        "cosine": ik.patterns_by_variance(train, 333, ik.Cosine),
        "Fourier": ik.patterns_by_variance(train, 167, ik.Fourier),
        "Haar": ik.as_operator(pylops.Restriction(4096, strongest.numpy()) @ wavelets, (64, 64)),
    }.items():
        solvers = None, ik.Completion.fit(A, train)
        row(name, *(score(ik.solve(A, A @ tests, solver=solver).x, tests) for solver in solvers))


def real_data(data):
    header("acquisition", "error on a withheld tenth, over that of zero-padding")
    for path in sorted((data / "single-pixel").iterdir()):
        if path.suffix == ".npz":
            grid, measured = (np.load(path)[name] for name in ("y", "measured"))
        else:
            grid, side = np.loadtxt(path), int(path.name.split("_")[2].split("x")[0])
            measured = np.indices(grid.shape).max(0) < side
        places, errors = np.flatnonzero(measured), []
        for seed in range(3):
            shuffled = np.random.default_rng(seed).permutation(places[places > 0])
            withheld = shuffled[: len(places) // 10]
            kept = np.setdiff1d(places, withheld)
            x = ik.tasks.single_pixel(ik.Hadamard.at(grid.shape, kept), grid.flat[kept]).x
            miss = ik.Hadamard.at(grid.shape, withheld) @ x - grid.flat[withheld]
            errors.append([np.sum(miss**2), np.sum(grid.flat[withheld] ** 2)])
        row(path.stem, f"{np.sqrt(np.divide(*np.sum(errors, axis=0))):.2f}")
    A, spectrum = ik.Hadamard((64, 64), 1024), stl10(data, "test")[:2048]
    y = A @ spectrum + 0.05 * torch.randn(2048, 1024)
    seconds = best_time(partial(ik.tasks.single_pixel, A, y), 1)
    print(f"\n2,048 channels of 1,024 readings at 64²: {seconds:.1f} s")


def speed(data):
    photos = [torch.from_numpy(p.mean(-1)) for p in pictures(data / "photos")]
    header("patterns", "set-up, kept", "SPyRiT's", "pictures", "solve", "direct call", "SPyRiT")
    for side, count in [(64, 333), (128, 1333), (256, 5333)]:
        examples = ik.Views([photos], (side, side)).draw(1000, np.random.default_rng(0))
        _race(ik.patterns_by_variance(examples, count), examples)


def _race(A, examples):
    side, count, started = A.in_shape[0], A.out_shape[0], time.perf_counter()
    ours = ik.Completion.fit(A, examples)
    ours(A @ examples[:1])
    cells = [f"{count} of {side}²", _cost(started, ours.buffers())]
    if side == 256:
        row(
            *cells,
            "not run: 17 GB",
            1,
            _ms(partial(ik.solve, A, A @ examples[0], solver=ours)),
            "",
            "",
        )
        return
    started = time.perf_counter()
    theirs, covariance = _spyrit(A, examples)
    cells.append(_cost(started, [covariance, *theirs.parameters()]))
    for batch in (1, 1000):
        y = A @ examples[:batch]
        calls = [partial(ik.solve, A, y, solver=ours), partial(ours, y)]
        row(*cells, batch, *map(_ms, [*calls, partial(theirs.forward_no_prior, y, 0 * y)]))
        cells = ["", "", ""]


def _spyrit(A, examples):
    """Its completion for the same patterns, from the covariance of all the coefficients."""
    from spyrit.core.inverse import TikhonovMeasurementPriorDiag
    from spyrit.core.meas import HadamSplit2d

    side, count = A.in_shape[0], A.out_shape[0]
    scores = torch.zeros(side, side)
    scores.view(-1)[A.sequencies] = torch.arange(count, 0.0, -1)
    covariance = torch.cov((side * ik.Hadamard(A.in_shape, order=scores) @ examples).T)
    covariance.diagonal().mul_(1.01)
    return TikhonovMeasurementPriorDiag(
        HadamSplit2d(side, count, order=scores), covariance
    ), covariance


def _cost(started, tensors):
    return f"{time.perf_counter() - started:.1f} s, {sum(t.nbytes for t in tensors) / 1e6:.1f} MB"


def _ms(call):
    return f"{1e3 * best_time(call, 30, 0.5):.2f} ms"


PARTS = {
    "network": network,
    "photons": photons,
    "kinds": pattern_kinds,
    "real": real_data,
    "speed": speed,
}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS, needs_data=True)
    for part in options.only:
        PARTS[part](options.data)
