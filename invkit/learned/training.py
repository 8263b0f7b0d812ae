"""The one training loop, shared by every network."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from invkit.checks import require_count, require_device
from invkit.io.files import FilePath
from invkit.learned.optimizer import Optimizer
from invkit.learned.precision import fast_precision
from invkit.learned.storage import read_tensors, write_tensors

_WARM_UP_STEPS = 50
_DECAY_SHARE = 0.7


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """How long, where and how fast to train.

    Parameters
    ----------
    steps, minutes
        The budget, counted over all resumed legs; whichever runs out first ends the run.
    seed
        With a budget in steps, equal seeds give equal weights, interrupted or not.
    rate
        Peak learning rate. It falls linearly to zero over the last 70% of the budget.
    checkpoint
        A file that is rewritten at every validation, and resumed from if it exists.
    validate_every
        Steps between validations.
    label
        Names the data. A checkpoint is resumed only under the same label and seed.
    is_classic
        Use plain Adam, and divide the rate by 5 after each third of the budget.
    """

    steps: int | None = None
    minutes: float | None = None
    seed: int = 0
    rate: float = 1.2e-3
    device: str = "cpu"
    checkpoint: FilePath | None = None
    validate_every: int = 500
    is_classic: bool = False
    label: str = ""
    progress: bool = True

    def __post_init__(self) -> None:
        budgets = [budget for budget in (self.steps, self.minutes) if budget is not None]
        if not budgets or not all(0 < budget < math.inf for budget in budgets):
            raise ValueError(
                f"training needs a positive budget, found steps={self.steps} and "
                f"minutes={self.minutes}; give at least one"
            )
        if not 0 < self.rate < math.inf:
            raise ValueError(f"rate must be positive, found {self.rate}")
        require_count(self.validate_every, "validate_every")
        require_device(self.device)


@dataclass
class TrainingLog:
    """How far a run has come, with its validation scores as (step, score) pairs."""

    step: int = 0
    seconds: float = 0.0
    scores: list[tuple[int, float]] = field(default_factory=list)

    def spent(self, plan: TrainingPlan) -> float:
        """The share of the budget that is used up."""
        by_time = self.seconds / 60 / (plan.minutes or math.inf)
        return max(self.step / (plan.steps or math.inf), by_time)


def train(
    model: nn.Module,
    loss: Callable[[np.random.Generator], Tensor],
    validate: Callable[[], float],
    plan: TrainingPlan,
) -> TrainingLog:
    """Fit `model` in place.

    Parameters
    ----------
    model
        The network; it is moved to the plan's device.
    loss
        Draws one batch with the generator given, and returns the model's loss on it.
    validate
        Scores the model on held-out data.
    plan
        Budget, seed, device and checkpoint.
    """
    device = torch.device(plan.device)
    optimizer = Optimizer(model.to(device).train(), plan.rate, plan.is_classic)
    log = _resume(plan, model, optimizer)
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(
        total=1, initial=log.spent(plan), bar_format=layout, disable=not plan.progress
    ) as bar:
        while (spent := log.spent(plan)) < 1:
            started = time.perf_counter()
            model.zero_grad()
            with fast_precision(device):
                value = loss(np.random.default_rng([plan.seed, log.step]))
            value.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            factor = min((log.step + 1) / _WARM_UP_STEPS, 1, (1 - spent) / _DECAY_SHARE)
            optimizer.step(0.2 ** int(3 * spent) if plan.is_classic else factor)
            log.step += 1
            log.seconds += time.perf_counter() - started
            bar.update(min(log.spent(plan), 1) - bar.n)
            if log.step % plan.validate_every == 0 or log.spent(plan) >= 1:
                log.scores.append((log.step, _score(model, validate, log)))
                bar.set_postfix_str(f"step {log.step}, validation {log.scores[-1][1]:.3f}")
                _save(plan, model, optimizer, log)
    model.eval()
    return log


@torch.no_grad()
def _score(model: nn.Module, validate: Callable[[], float], log: TrainingLog) -> float:
    if not all(p.isfinite().all() for p in model.parameters()):
        raise ValueError(f"training diverged before step {log.step}; lower the learning rate")
    model.eval()
    score = validate()
    model.train()
    return score


def _save(plan: TrainingPlan, model: nn.Module, optimizer: Optimizer, log: TrainingLog) -> None:
    if plan.checkpoint is not None:
        tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
        tensors |= {f"optimizer/{name}": value for name, value in optimizer.state().items()}
        write_tensors(
            plan.checkpoint, "checkpoint", tensors, log=asdict(log), run=[plan.label, plan.seed]
        )


def _resume(plan: TrainingPlan, model: nn.Module, optimizer: Optimizer) -> TrainingLog:
    if plan.checkpoint is None or not Path(plan.checkpoint).exists():
        return TrainingLog()
    tensors, info = read_tensors(plan.checkpoint, "checkpoint")
    if info.get("run") != [plan.label, plan.seed]:
        raise ValueError(
            f"the checkpoint {plan.checkpoint} is of another run, with data and seed "
            f"{info.get('run')}; delete it, or name a new one"
        )

    def part(prefix: str) -> dict[str, Tensor]:
        return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

    try:
        model.load_state_dict(part("model/"))
    except RuntimeError as error:
        raise ValueError(
            f"the checkpoint {plan.checkpoint} belongs to another network; name a new file"
        ) from error
    optimizer.restore(part("optimizer/"))
    log = info["log"]
    return TrainingLog(log["step"], log["seconds"], [(s, score) for s, score in log["scores"]])
