"""What an algorithm provides: set-up, a step, and an account of how far it has come."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from invkit.arrays import widen
from invkit.batches import Batched
from invkit.operators import Operator
from invkit.solvers.problem import Problem

Tolerance = Tensor | float


class Assessment(NamedTuple):
    """The state of each item.

    Attributes
    ----------
    objective
        None if the method has none, or has no need to find it.
    error
        Scale-free, and compared with the tolerance: the relative distance of the objective from
        its minimum, wherever there is an objective.
    is_certain
        Whether `error` is a duality gap, and so a bound and not an estimate.
    """

    objective: Tensor | None
    error: Tensor
    is_certain: bool = False


class Start(NamedTuple):
    """Where a run begins: a point, and perhaps the `memory` of a run on a nearby problem."""

    x: Tensor
    memory: tuple[Tensor, ...] = ()

    def in_precision_of(self, y: Tensor) -> Start:
        """The same, in double precision if `y` is."""
        if y.real.dtype != torch.float64:
            return self
        return Start(widen(self.x), tuple(map(widen, self.memory)))


class Run(Batched):
    """An algorithm at work on one problem.

    One that names its `per_item` attributes is relieved of the items that have finished.

    Attributes
    ----------
    x
        The present estimate.
    tolerance
        The default for `solve`.
    patience
        The least number of steps between assessments.
    warm_up
        Further steps before the first assessment.
    is_direct
        Whether `x` is the solution from the start, and steps at most polish it.
    length
        For a fixed schedule, which seeks no optimum, its number of steps.
    most_steps
        The default budget.
    std
        Works out the standard deviation of each entry of x, if the method has one.
    """

    x: Tensor
    tolerance = 1e-3
    patience = 5
    warm_up = 0
    is_direct = False
    length: int | None = None
    most_steps = 10_000
    std: Callable[[], Tensor] | None = None

    def step(self) -> None:
        """Improve `x`."""
        raise NotImplementedError

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        """Measure progress after so many `steps`; an error above `tol` may be a rough one."""
        return Assessment(None, torch.zeros(len(self.x), device=self.x.device))

    def memory(self) -> tuple[Tensor, ...]:
        """What is worth carrying to a nearby problem besides `x`, all with the batch axis."""
        return ()


class Answer(Run):
    """An estimate that was found in one go.

    Parameters
    ----------
    converged
        For each item, whether any iteration that it took did; by default all.
    is_schedule
        Whether it seeks no optimum, as a network does not.
    """

    patience = 1
    is_direct = True

    def __init__(
        self,
        x: Tensor,
        std: Callable[[], Tensor] | None = None,
        converged: Tensor | None = None,
        is_schedule: bool = False,
    ) -> None:
        self.x, self.std, self.converged = x, std, converged
        self.most_steps, self.length = 1, 1 if is_schedule else None

    def step(self) -> None:
        pass

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        if self.converged is None:
            return super().assess(steps, tol)
        return Assessment(None, (~self.converged).double())


class Solver:
    """The frozen settings of an algorithm."""

    def start(self, problem: Problem, start: Start | None) -> Run:
        """Do all set-up; raise ValueError if the algorithm does not apply to `problem`."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        """What `Solution.solver` reports."""
        return type(self).__name__


class SubstitutedRun(Run):
    """A run in the variable s = `forward` @ x, seen in x."""

    def __init__(self, run: Run, inverse: Operator, like: Tensor) -> None:
        self.run, self.inverse, self.dtype = run, inverse, like.dtype
        self.tolerance, self.patience = run.tolerance, run.patience

    @classmethod
    def if_banded(cls, solver: Solver, problem: Problem, start: Start | None) -> Run | None:
        """Start `solver` on the banded form of `problem`, if there is one."""
        if (found := problem.substitution()) is None:
            return None
        banded, forward, inverse = found
        start = start and start._replace(x=forward.apply(widen(start.x)))
        return cls(solver.start(banded, start), inverse, problem.y)

    @property
    def x(self) -> Tensor:  # type: ignore[override]
        return self.inverse.apply(self.run.x).to(self.dtype)

    def step(self) -> None:
        self.run.step()

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        return self.run.assess(steps, tol)

    def memory(self) -> tuple[Tensor, ...]:
        return self.run.memory()
