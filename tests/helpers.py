"""Pictures and measures that several test files use."""

import shlex

import numpy as np
import skimage.data
import torch
from click.testing import CliRunner

import invkit as ik
from invkit.cli import main
from invkit.io.images import Picture, write_image


def photo(side=64, colour=False, dtype=np.float32):
    """A square picture from 0 to 1, shrunk by averaging so that it has little noise of its own."""
    full = skimage.data.astronaut() if colour else skimage.data.camera()
    factor = 512 // side
    blocks = full[: side * factor, : side * factor].reshape(side, factor, side, factor, -1)
    return (blocks.mean((1, 3)).squeeze() / 255).astype(dtype)


def gaussian(sigma=1.2, radius=3):
    line = np.exp(-(np.arange(-radius, radius + 1) ** 2) / (2 * sigma**2))
    return np.outer(line, line) / line.sum() ** 2


def shake():
    """A kernel with no symmetry."""
    t = np.linspace(0, 1, 200)
    trace, _, _ = np.histogram2d(3 * np.sin(4 * t), 7 * t - 3.5, 9, [(-4.5, 4.5)] * 2)
    return trace / trace.sum()


def noisy(clean, sigma, seed=0):
    noise = np.random.default_rng(seed).standard_normal(clean.shape)
    return (clean + sigma * noise).astype(clean.dtype)


def psnr(x, truth):
    return -10 * np.log10(np.mean(np.abs(x - truth) ** 2))


def dense(A, dtype=np.float64):
    size = np.prod(A.in_shape)
    return (A @ np.eye(size, dtype=dtype).reshape(size, *A.in_shape)).reshape(size, -1).T


def objective(A, y, x, prior=None, loss=None):
    """The objective, with the losses written out independently of the package."""
    z = A @ np.asarray(x, np.result_type(x, np.float64))
    r = np.abs(z - y)
    match loss:
        case None | ik.SquaredError():
            fit = np.sum(r**2) / 2
        case ik.AbsoluteError():
            fit = r.sum()
        case ik.Huber(delta=delta):
            fit = np.where(r <= delta, r**2 / 2, delta * (r - delta / 2)).sum()
        case ik.Poisson():
            z, counted = z.clip(min=0), y > 0
            fit = np.sum(z - y) + np.sum(y[counted] * np.log(y[counted] / z[counted]))
        case ik.Exact():
            fit = 0
    terms = [] if prior is None else prior.terms(ik.Domain(A.in_shape, A.channel_axis, A.wraps))
    return fit + sum(
        float(term.value(torch.tensor(x, dtype=torch.float64)[None])) for term in terms
    )


def ellipses(side, parts):
    """A picture of (value, x, y, a, b, turn) ellipses, in pixels from its middle, antialiased."""
    fine = (np.arange(4 * side) + 0.5) / 4 - side / 2
    x, y, picture = fine[None], -fine[:, None], 0
    for value, cx, cy, a, b, turn in parts:
        u = (x - cx) * np.cos(turn) + (y - cy) * np.sin(turn)
        v = (y - cy) * np.cos(turn) - (x - cx) * np.sin(turn)
        picture = picture + value * ((u / a) ** 2 + (v / b) ** 2 <= 1)
    return picture.reshape(side, 4, side, 4).mean((1, 3))


def run(command):
    """The command line's result; any exception but a clean exit is raised."""
    return CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)


def store(name, values, dtype="u1"):
    """Save values from 0 to 1 as a picture file."""
    like = Picture(np.zeros(values.shape, dtype), values.ndim == 3)
    write_image(name, values * np.iinfo(dtype).max, like)


def refusal(command):
    """The one line with which the command line refuses `command`."""
    result = run(command)
    (line,) = result.output.splitlines()
    assert result.exit_code == 2
    return line
