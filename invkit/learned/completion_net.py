"""A network that improves on linear completion without contradicting the measurements."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from invkit.arrays import Array, centred, per_item, rms
from invkit.learned.binding import Bound
from invkit.learned.completion import Completion
from invkit.learned.precision import fast_precision, full_precision
from invkit.learned.unet import ResidualBlock
from invkit.solvers.base import Answer, Run, Start
from invkit.solvers.problem import Problem

_CELL = 4
_PIXELS_PER_CALL = 2**18


class CompletingNetwork(Bound):
    """A network that starts from a linear completion, `linear`, of grey pictures."""

    def __init__(self, trained_for: dict[str, Any], rows: int, **config: Any) -> None:
        super().__init__(trained_for, rows=rows, **config)
        self.linear = Completion(trained_for, rows)

    @classmethod
    def around(cls, A: Any, images: Array, **config: Any) -> Self:
        """An untrained network around ``Completion.fit(A, images)``; see `train_completion`."""
        linear = Completion.fit(A, images)
        shape = linear.operator.in_shape
        if not linear.is_dense or len(shape) != 2 or any(side % _CELL for side in shape):
            raise ValueError(
                f"{cls.__name__} needs grey pictures whose sides are multiples of {_CELL}, at most "
                f"2048 readings and 2**25 readings times pixels; found {linear.operator!r}. "
                "Completion and Denoiser take any size"
            )
        network = cls(**linear.config, **config)
        network.linear, network.operator = linear, linear.operator
        return network

    def start(self, problem: Problem, start: Start | None) -> Run:
        self.require_fit(problem)
        y, noise = problem.y, problem.given_noise
        group = max(1, _PIXELS_PER_CALL // problem.guess[0].numel())
        parts = y.split(group)
        levels = [None] * len(parts) if noise is None else noise.split(group)
        with fast_precision(y.device, y.real.dtype == torch.float32):
            x = torch.cat([self(part, level) for part, level in zip(parts, levels, strict=True)])
        return Answer(x, is_schedule=True)

    def complete(self, y: Tensor, noise: Tensor | None) -> Tensor:
        """The linear completion, in the data's own precision."""
        self.linear.operator = self.operator
        with full_precision(y.device):
            return self.linear(y, noise)


class CompletionNet(CompletingNetwork):
    """Residual stages at a quarter of the resolution, each told what the last one contradicted.

    The part of the correction that the patterns would have seen is taken out again, so the result
    fits noiseless data to rounding. With `noise`, that hold is loosened and the network denoises.

    Examples
    --------
    >>> net = ik.load("completion-64-333")
    >>> y = net.operator @ np.pad(np.ones((20, 30)), [(22, 22), (17, 17)], constant_values=-1)
    >>> bool(np.allclose(net.operator @ ik.solve(net.operator, y, solver=net).x, y))
    True
    """

    def __init__(
        self,
        trained_for: dict[str, Any],
        rows: int,
        width: int = 64,
        stages: int = 4,
        blocks: int = 2,
    ) -> None:
        super().__init__(trained_for, rows, width=width, stages=stages, blocks=blocks)
        cells = [side // _CELL for side in trained_for["in_shape"]]
        # The patterns differ from place to place, so the network has to know where it is.
        self.places = nn.Parameter(torch.zeros(width * cells[0] * cells[1]))
        self.context = nn.Conv2d(3, width, 1)
        self.heads = nn.ModuleList(nn.Conv2d(_CELL**2, width, 3, padding=1) for _ in range(stages))
        self.bodies = nn.ModuleList(
            nn.Sequential(*(ResidualBlock(width) for _ in range(blocks))) for _ in range(stages)
        )
        self.tails = nn.ModuleList(nn.Conv2d(width, _CELL**2, 3, padding=1) for _ in range(stages))
        for parameter in self.tails.parameters():
            nn.init.zeros_(parameter)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, y: Tensor, noise: Tensor | None = None) -> Tensor:
        """The estimates for a batch; `noise` is a deviation for each item, or for each entry."""
        x = self.complete(y, noise)
        contrast = rms(centred(x)) + 0.01
        level = 0 * contrast if noise is None else rms(noise.reshape(len(y), -1)) / contrast
        hold = per_item(1 / (1 + (level / 0.02).square()), x)
        facts = torch.stack([x.mean((1, 2)), contrast.log() / 2, (1 + 4 * level).log()], dim=1)
        picture = centred(x) / per_item(contrast, x)
        change = self._correction(picture, facts)
        return x + per_item(contrast, x) * (change - hold * self._seen(change))

    def _correction(self, picture: Tensor, facts: Tensor) -> Tensor:
        height, width = (side // _CELL for side in picture.shape[1:])
        features = self.context(facts.float()[..., None, None])
        features = features + self.places.view(1, height, width, -1).movedim(-1, 1).to(features)
        change, shown = torch.zeros_like(picture), picture
        for head, body, tail in zip(self.heads, self.bodies, self.tails, strict=True):
            cells = F.pixel_unshuffle(shown[:, None].float(), _CELL)
            features = body(head(cells.contiguous(memory_format=torch.channels_last)) + features)
            change = change + 0.2 * F.pixel_shuffle(tail(features), _CELL)[:, 0].to(picture)
            if tail is not self.tails[-1]:
                shown = picture + change - 3 * self._seen(change)
        return change

    def _seen(self, change: Tensor) -> Tensor:
        """The part of `change` that shows in the data."""
        with full_precision(change.device):
            readings = self.operator.apply(change)
            if self.operator.row_gain and not readings.is_complex():
                return self.operator.adjoint(readings) / self.operator.row_gain
            return self.linear.dense.explain(readings)
