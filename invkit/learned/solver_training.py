"""Training a solver for any operator: on true images, or on measurements alone."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from invkit.arrays import Array, Shape, per_item, rms, split_batch, to_tensor
from invkit.checks import require_count, require_finite, require_non_negative
from invkit.functions import Loss, SquaredError
from invkit.learned.dissipating import Dissipating
from invkit.learned.precision import full_precision
from invkit.learned.training import TrainingLog, TrainingPlan, train
from invkit.operators import as_operator
from invkit.solvers import Solver
from invkit.solvers.driver import drive
from invkit.solvers.problem import Problem
from invkit.solvers.request import Request

_MOST_HELD_OUT = 32
_LAG = 20


def train_solver(
    solver: Any,
    A: Any,
    plan: TrainingPlan,
    *,
    images: Array | None = None,
    measurements: Array | None = None,
    noise: float = 0.0,
    loss: Loss | None = None,
    augment: Callable[[Tensor, np.random.Generator], Tensor] | None = None,
    batch: int = 4,
) -> TrainingLog:
    """Train a `DirectNet`, an `Unrolled` or a `Dissipating` with a `DirectionNet`, in place.

    The last tenth of the examples is held out. The score is their mean signal-to-error ratio in dB.

    Parameters
    ----------
    images
        True unknowns, whose data is simulated: the error is that of the estimate.
    measurements
        Data, in place of images: the error is that of ``A @ estimate``, as in an autoencoder whose
        decoder is the operator. That cannot teach what the operator does not see.
    noise
        The standard deviation that is added to simulated data, or that the measurements have.
    loss
        For `Dissipating`, the energy that it will be used with.
    augment
        Varies a batch of examples, given a generator.

    Examples
    --------
    >>> A, images = ik.Blur([0.25, 0.5, 0.25], 16), np.random.default_rng(0).random((20, 16))
    >>> plan = ik.TrainingPlan(steps=3, progress=False)
    >>> ik.train_solver(ik.Unrolled(A, 2, width=4), A, plan, images=images, noise=0.01).step
    3
    """
    if not (
        isinstance(solver, Solver) and isinstance(solver, nn.Module) and list(solver.parameters())
    ):
        raise ValueError(f"solver must have weights, as Unrolled(A) has; found {solver!r:.60}")
    is_supervised, is_descent = images is not None, isinstance(solver, Dissipating)
    if is_supervised == (measurements is not None) or (is_descent and not is_supervised):
        raise ValueError("give either images or measurements; Dissipating needs images")
    if not isinstance(plan, TrainingPlan):
        raise ValueError(f"plan must be one such as TrainingPlan(steps=100), found {plan!r:.60}")
    require_non_negative(noise, "noise")
    require_count(batch, "batch")
    operator = as_operator(A)
    if is_supervised:
        examples, held_out = _split(images, operator.in_shape, "images")
    else:
        examples, held_out = _split(measurements, operator.out_shape, "measurements")

    def pose(given: Tensor, rng: np.random.Generator) -> Problem:
        y = operator.apply(given) if is_supervised else given
        if is_supervised:
            generator = torch.Generator().manual_seed(int(rng.integers(2**62)))
            y = y + noise * torch.randn(y.shape, dtype=y.dtype, generator=generator).to(y.device)
        return Request(operator, y, loss or SquaredError(), noise).problem([])

    def errors(x: Tensor, given: Tensor) -> Tensor:
        return _log_error(x if is_supervised else operator.apply(x), given)

    def estimate(problem: Problem) -> Tensor:
        return drive(solver.start(problem, None), problem, max_steps=100).end.x

    solver.requires_grad_()
    lagged = _Lagged(solver) if isinstance(solver, Dissipating) else None

    def lesson(rng: np.random.Generator) -> Tensor:
        given = examples[rng.integers(len(examples), size=batch)].to(plan.device)
        with full_precision(given.device):
            given = given if augment is None else augment(given, rng)
            problem = pose(given, rng)
            estimates = lagged.single_steps(problem, rng) if lagged else [estimate(problem)]
            return torch.stack([errors(x, given) for x in estimates]).mean()

    def validate() -> float:
        rng, parts = np.random.default_rng(0), held_out.to(plan.device).split(batch)
        return float(-10 * torch.cat([errors(estimate(pose(p, rng)), p) for p in parts]).mean())

    return train(lagged or solver, lesson, validate, plan)


class _Lagged(nn.Module):
    """A solver, and an older copy whose iterates it learns single steps from.

    A copy with no training yet takes gradient steps.
    """

    age: Tensor

    def __init__(self, solver: Dissipating) -> None:
        super().__init__()
        self.solver, self.older = solver, copy.deepcopy(solver).requires_grad_(False)
        self.register_buffer("age", torch.zeros((), dtype=torch.long))

    def single_steps(self, problem: Problem, rng: np.random.Generator) -> list[Tensor]:
        """Where one whole step of the solver leads, from iterates of the older copy."""
        self.age += 1
        if self.age % _LAG == 0:
            self.older.load_state_dict(self.solver.state_dict())
        path, learner, ends = self.older.start(problem, None), self.solver.start(problem, None), []
        # The start, which is always the same, and one later iterate.
        later = int(rng.integers(1, max(2, path.free_steps)))
        for steps in (0, later):
            with torch.no_grad():
                for _ in range(steps):
                    path.step()
            learner.x, learner.gradient = path.x, path.gradient
            ends.append(path.x - learner.admit(learner.propose(path.x, path.gradient)))
        return ends


def _split(examples: Array, shape: Shape, name: str) -> tuple[Tensor, Tensor]:
    values, _ = split_batch(to_tensor(examples, name).detach(), shape, name)
    require_finite(values, name)
    if len(values) < 2:
        raise ValueError(f"training needs at least 2 {name}, found {len(values)}")
    values = values.to(torch.complex64 if values.is_complex() else torch.float32)
    count = min(max(1, round(len(values) / 10)), _MOST_HELD_OUT)
    return values[:-count], values[-count:]


def _log_error(found: Tensor, wanted: Tensor) -> Tensor:
    """The decimal logarithm of each item's relative squared error, which has a floor of -6."""
    size = per_item(torch.where(rms(wanted) > 0, rms(wanted), 1), wanted)
    error = (found - wanted) / size
    return ((error.conj() * error).real.flatten(1).mean(1) + 1e-6).log10()
