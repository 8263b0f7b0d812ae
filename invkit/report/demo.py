"""Four problems, four methods, and nothing tuned."""

from collections.abc import Iterator

import numpy as np
import skimage.data

from invkit.functions import TV, Tikhonov
from invkit.learned import Denoiser
from invkit.operators import Blur, CumulativeSum, Hadamard, Mosaic, Operator
from invkit.report.comparison import Comparison, compare


def comparisons() -> Iterator[tuple[str, Comparison]]:
    """Run the demo, one named problem at a time. No method is told the noise level."""
    rng = np.random.default_rng(0)
    methods = {
        "least squares": None,
        "Tikhonov": Tikhonov(order=1),
        "TV": TV(),
        "learned": Denoiser(),
    }
    for name, A, truth, noise in _problems(rng):
        y = A @ truth.astype(np.float32)
        y += noise * rng.standard_normal(y.shape, np.float32)
        yield name, compare(A, y, methods, truth)


def _problems(rng: np.random.Generator) -> Iterator[tuple[str, Operator, np.ndarray, float]]:
    camera = skimage.data.camera().reshape(256, 2, 256, 2).mean((1, 3)) / 255
    yield (
        "single-pixel, 15% of patterns",
        Hadamard(camera.shape, camera.size * 15 // 100),
        camera,
        0.01,
    )
    yield "deblurring", Blur(_shake(), camera.shape, "periodic"), camera, 0.01
    face = skimage.data.astronaut()[30:222, 130:322] / 255
    yield "demosaicking", Mosaic(face.shape[:2]), face, 0.03
    times = np.cumsum(rng.uniform(0.5, 1.5, 401))
    speeds = np.repeat([0.0, 8, 14, 5, 0, 11], [40, 70, 90, 60, 50, 90])
    yield "speed from noisy positions", CumulativeSum(times), speeds, 3.0


def _shake() -> np.ndarray:
    """The trace of a hand that moves along a hook."""
    t = np.linspace(0, 1, 400)
    trace, _, _ = np.histogram2d(5 * np.sin(4.5 * t), 12 * t - 6, 15, [(-7.5, 7.5)] * 2)
    return trace / trace.sum()
