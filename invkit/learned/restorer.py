"""One network for demosaicking, upscaling and JPEG, unrolled from the denoiser."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from invkit.arrays import per_item, ratio
from invkit.functions import Function
from invkit.functions.constraints import Interval
from invkit.learned.models import Model, placed
from invkit.learned.precision import fast_precision, full_precision
from invkit.learned.tiling import in_tiles
from invkit.learned.unet import DenoisingUNet
from invkit.operators import BlockCosine, Downsample, Mosaic
from invkit.operators.pixelwise import as_planes
from invkit.solvers.anchored import anchored_minimum
from invkit.solvers.base import Run, Solver, Start
from invkit.solvers.problem import Problem

FACTORS = (2, 3, 4)
_JOBS = ("demosaic", "upscale", "dejpeg")
_DETAILS = 9
# Rows and columns to put in front, so that each pattern starts as RGGB.
_PHASES = {"RGGB": (0, 0), "GRBG": (0, 1), "GBRG": (1, 0), "BGGR": (1, 1)}
# How far the last estimate is trusted beside the data, as a share of the range.
_LAST_DOUBT = 0.001
_FLAT_SHARE = 0.02
_FINE_STEP = 3.0


class _Brief(NamedTuple):
    """What the network is told of each item: the size of its defects, and their kind."""

    job: str
    level: Tensor
    details: list[Tensor | float]
    relative_noise: Tensor
    phase: tuple[int, int] = (0, 0)


class Restorer(Model, Solver):
    """A few steps of half-quadratic splitting, whose denoiser was trained further through them.

    It serves `Mosaic`, bicubic `Downsample` by 2, 3 or 4, and `BlockCosine` under the `Quantised`
    loss. The last step is the data's, so noiseless data is met exactly.

    Examples
    --------
    >>> A = ik.Mosaic((5, 7))
    >>> ik.solve(A, np.eye(5, 7), solver=ik.load("restorer"), noise=0).x.shape
    (5, 7, 3)
    """

    def __init__(
        self,
        steps: int = 2,
        widths: Sequence[int] = (64, 96, 128),
        down: Sequence[int] = (2, 2, 2),
        up: Sequence[int] = (3, 2),
    ) -> None:
        super().__init__()
        self.network, self.steps = DenoisingUNet(widths, down, up), steps
        self.config = {"steps": steps, **self.network.config}
        last = nn.Linear(64, 1 + sum(widths))
        for parameter in last.parameters():
            nn.init.zeros_(parameter)
        self.briefing = nn.Sequential(nn.Linear(len(_JOBS) + _DETAILS + 2, 64), nn.SiLU(), last)

    @staticmethod
    def applies(problem: Problem) -> bool:
        """Whether `problem` is one of those that it was trained for."""
        operator, loss = problem.operator, problem.terms[0].function
        is_picture = operator.in_shape[2:] in ((), (3,)) and len(operator.spatial_axes) == 2
        if len(problem.terms) > 1 or problem.y.is_complex() or not is_picture:
            return False
        if isinstance(operator, Downsample):
            is_known = operator.kernel_name == "bicubic" and operator.factor in FACTORS
            return is_known and problem.is_quadratic
        if isinstance(operator, BlockCosine):
            return isinstance(loss, Interval)
        return isinstance(operator, Mosaic) and problem.is_quadratic

    def start(self, problem: Problem, start: Start | None) -> Run:
        return self.run(problem, None)

    def run(self, problem: Problem, span: Tensor | None) -> Run:
        """`start`, for items that are parts of pictures whose values cover `span`."""
        if not self.applies(problem):
            raise ValueError(
                "the Restorer is its own prior, for Mosaic or a bicubic Downsample by 2, 3 or 4 "
                "under the squared loss, or BlockCosine under Quantised; for others use Denoiser()"
            )
        with self.recording(problem):
            return _Run(placed(self, problem.y.device), problem, _brief(problem, span))

    def refine(self, images: Tensor, notes: Tensor) -> Tensor:
        """The network's half step on (N, C, H, W); a row of `notes` is a level, then facts."""
        with full_precision(images.device):
            stretch, *shifts = self.briefing(notes[:, 1:].float()).split(
                [1, *self.config["widths"]], 1
            )
        with fast_precision(images.device, self.training or not torch.is_grad_enabled()):
            level = notes[:, 0] * stretch[:, 0].exp()
            return self.network(images, level, [shift[..., None, None] for shift in shifts])


class _Run(Run):
    def __init__(self, model: Restorer, problem: Problem, brief: _Brief) -> None:
        self.model, self.problem, self.brief = model, problem, brief
        self.length, self.taken = model.steps, 0
        self.records = torch.is_grad_enabled()
        self.x = self._fit(problem.guess, is_last=False)
        # In one flat colour there is nothing to restore, and the network's own faint grain shows.
        low, high = (
            as_planes(self.x.detach(), problem.operator.channel_axis).flatten(2).aminmax(dim=2)
        )
        shares = ratio((high - low).amax(1), _FLAT_SHARE * (high.amax(1) - low.amin(1)))
        self.liveliness = shares.clamp(max=1) if (shares < 1).any() else None

    def step(self) -> None:
        axis, (top, left) = self.problem.operator.channel_axis, self.brief.phase
        planes = seen = as_planes(self.x, axis)
        if top or left:
            mode = "reflect" if min(planes.shape[2:]) > 1 else "replicate"
            seen = F.pad(planes, (left, 0, top, 0), mode)
        with torch.set_grad_enabled(self.records):
            refined = in_tiles(self.model.refine, seen, self._notes(axis is None))[..., top:, left:]
        if self.liveliness is not None:
            refined = planes.lerp(refined, per_item(self.liveliness, planes))
        self.taken += 1
        x = refined[:, 0] if axis is None else refined.movedim(1, axis)
        self.x = self._fit(x, self.taken == self.length)

    def _notes(self, is_grey: bool) -> Tensor:
        brief = self.brief
        facts = [*(float(brief.job == job) for job in _JOBS), *brief.details]
        facts += [0.0] * (_DETAILS - len(brief.details)) + [self.taken, float(is_grey)]
        return torch.stack([brief.level / 2**self.taken, *(0 * brief.level + f for f in facts)], 1)

    def _fit(self, x: Tensor, is_last: bool) -> Tensor:
        # Until the last step the data goes in whole, noise and all, for the network to weigh.
        weight = (self.brief.relative_noise / _LAST_DOUBT).square() * is_last + 1e-9
        with full_precision(x.device):
            if is_last and isinstance(self.problem.operator, BlockCosine):
                return _within_steps(self.problem.operator, self.problem.terms[0].function, x)
            gain = self.problem.operator.norm() ** 2
            return anchored_minimum(self.problem, Start(x), gain * weight).x


def _within_steps(operator: BlockCosine, intervals: Function, x: Tensor) -> Tensor:
    """`x` inside the intervals; near their middles where they are narrower than its own errors."""
    assert isinstance(intervals, Interval)
    scales = x.new_tensor(operator.scales).repeat_interleave(
        torch.tensor(operator.counts, device=x.device)
    )
    trust = 1 / (1 + _FINE_STEP * scales[:, None, None] / (2 * intervals.radius))
    found = operator.apply(x)
    return x + operator.adjoint(
        intervals.centre.lerp(intervals.project(found), trust.to(x)) - found
    )


def _brief(problem: Problem, span: Tensor | None) -> _Brief:
    operator, y = problem.operator, problem.y.detach()
    if isinstance(operator, BlockCosine):
        return _jpeg_brief(operator, problem.terms[0].function, y)
    if span is None:
        low, high = y.flatten(1).aminmax(dim=1)
        span = torch.maximum(high - low, 0.02 * high.abs()).double().clamp(min=1e-15)
    noise = problem.noise() / span
    details: list[Tensor | float] = [(1 + noise / 0.004).log()]
    if isinstance(operator, Mosaic):
        level = span * (noise.square() + 0.025**2).sqrt()
        return _Brief("demosaic", level, details, noise, _PHASES[operator.pattern])
    assert isinstance(operator, Downsample)
    level = span * (noise.square() + 0.03**2).sqrt()
    return _Brief("upscale", level, details + [float(operator.factor == f) for f in FACTORS], noise)


def _jpeg_brief(operator: BlockCosine, intervals: Function, y: Tensor) -> _Brief:
    assert isinstance(intervals, Interval)
    radii = intervals.radius.expand(y.shape).split(operator.counts, dim=1)
    luma, chroma = (2 * radii[i][:, 0].double() / operator.scales[i] for i in (0, -1))
    band = partial(_mean_log, luma)
    details: list[Tensor | float] = [0.0, band(0, 1), band(1, 3), band(3, 7), band(7, 15)]
    details += [_mean_log(chroma, 0, 2), _mean_log(chroma, 2, 15)]
    details += [math.log2(cell) for cell in operator.subsampling[-1]]
    # The error of rounding grows more slowly than the steps, since ever more coefficients are zero.
    level = 0.6 * (8 * (2 * band(1, 5)).exp()) ** 0.7
    return _Brief("dejpeg", level, details, 0 * level)


def _mean_log(table: Tensor, first: int, stop: int) -> Tensor:
    """Half the mean logarithm of an eighth of the steps, over some antidiagonals of `table`."""
    places = torch.arange(8, device=table.device)
    frequency = places[:, None] + places
    return (table[:, (frequency >= first) & (frequency < stop)] / 8).clamp(0.05, 64).log().mean(
        1
    ) / 2
