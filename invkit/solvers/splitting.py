"""The relaxed primal-dual iteration, in any metric (Chambolle and Pock 2011; Condat 2013).

With M at least the sum of ``step * K.H @ K`` over the dual terms, it repeats::

    x~ = argmin g(x~) + <sum of K.H @ p, x~> + |x~ - x|²_M / 2
    p~ = prox of step * f* at p + step * K (2 x~ - x)      for each dual term

and moves x and p somewhat beyond x~ and p~. If M is a number this is the primal-dual hybrid
gradient method, and if M is that very sum it is ADMM.
"""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Self

import torch
from torch import Tensor

from invkit.arrays import per_item, ratio
from invkit.batches import Batched
from invkit.functions import Term
from invkit.solvers.base import Assessment, Run, Start, Tolerance
from invkit.solvers.duals import Dual, dual_for
from invkit.solvers.optimality import Conditions, Optimality
from invkit.solvers.problem import Problem, add_up
from invkit.solvers.step_sizes import StepSizes

RELAXATION = 1.8


class Primal(Batched):
    """The x half of the iteration: it holds x, the terms g, and the metric M."""

    terms: Sequence[Term]
    estimate: Tensor
    widest_contrast = math.inf
    best_rate = 3.6
    patience = 5

    def set_steps(self, steps: Sequence[Tensor]) -> None:
        """Fit the metric to these dual step sizes."""
        raise NotImplementedError

    def descend(self, pull: Tensor) -> Tensor:
        """Find x~, which becomes the `estimate`; relax x; and return 2 x~ - x."""
        raise NotImplementedError

    def advance(self, duals: Sequence[Dual]) -> None:
        """Take one whole step."""
        ahead = self.descend(add_up(dual.pull() for dual in duals))
        for dual in duals:
            dual.ascend(ahead, RELAXATION)

    def value(self, x: Tensor, duals: Sequence[Dual]) -> Tensor:
        """The whole objective."""
        return add_up([*(term.value(x) for term in self.terms), *(d.value(x) for d in duals)])

    def subgradients(self) -> list[Tensor]:
        """Those of the terms g at the estimate."""
        return [term.gradient(self.estimate) for term in self.terms]


class SplittingRun(Run):
    """The iteration, with step sizes that follow the sizes of p and K x."""

    per_item = ("problem", "primal", "duals", "optimality", "sizes")

    def __init__(
        self, problem: Problem, start: Start, primal: Primal, dual_terms: Sequence[Term]
    ) -> None:
        self.problem, self.primal = problem, primal
        self.duals = restore_duals(problem, start, dual_terms)
        self.optimality = Optimality(problem, primal.terms, best_rate=primal.best_rate)
        # A stiffer term would not help even the smoothest mode of x, or turn rounding into forces.
        useful = max(32, *start.x.shape[1:]) ** 2
        contrast = min(primal.widest_contrast, useful, 2e-3 / torch.finfo(start.x.dtype).eps)
        with torch.no_grad():
            self.sizes = StepSizes(problem, self.duals, start.x, contrast)
        self.tolerance = self.optimality.tolerance
        self.warm_up = 0 if start.memory else 5
        self.patience = primal.patience
        self.taken, self.retune_at = 0, 8 if start.memory else 4
        self._retune(start.x if start.memory else None)

    @property
    def x(self) -> Tensor:  # type: ignore[override]
        return self.problem.confine(self.primal.estimate)

    def step(self) -> None:
        if self.taken == self.retune_at:
            # Ever more rarely, so that the steps settle and convergence is kept.
            self.retune_at *= 3
            self._retune(self.primal.estimate)
        self.primal.advance(self.duals)
        self.taken += 1

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        return assess_split(self.optimality, self.x, steps, tol, self.primal, self.duals)

    def memory(self) -> tuple[Tensor, ...]:
        return remember_duals(self.duals)

    def select(self, items: Tensor) -> Self:
        chosen = super().select(items)
        chosen._retune(None)
        return chosen

    def _retune(self, x: Tensor | None) -> None:
        with torch.no_grad():
            if x is not None:
                self.sizes.follow(self.problem, self.duals, x)
            steps = [self.problem.shared(step.detach()) for step in self.sizes.steps()]
        for dual, step in zip(self.duals, steps, strict=True):
            dual.set_step(step)
        self.primal.set_steps(steps)


def assess_split(
    optimality: Optimality,
    x: Tensor,
    steps: int,
    tol: Tolerance,
    primal: Primal,
    duals: Sequence[Dual],
    boost: float = 1.0,
) -> Assessment:
    """Assess `x`, which is the estimate of `primal` moved inside the constraints."""

    def check() -> Conditions:
        audits = [dual.audit(primal.estimate, boost) for dual in duals]
        slack = add_up(audit.slack for audit in audits)
        if x is not primal.estimate:
            slack = slack + (objective - primal.value(primal.estimate, duals)).clamp(min=0)
        return Conditions(
            residual=add_up([*primal.subgradients(), *(audit.pull for audit in audits)]),
            forces=add_up(audit.force for audit in audits),
            slack=slack,
            breach=torch.stack([audit.breach for audit in audits]).amax(0),
        )

    objective = primal.value(x, duals)
    return optimality.assess(x, steps, tol, objective, check)


def remember_duals(duals: Sequence[Dual]) -> tuple[Tensor, ...]:
    """Each p for a weight of 1, since p grows with the weight.

    The next run may split off other terms, so those without a dual keep their place, empty.
    """
    known = {dual.place: ratio(dual.p, per_item(dual.term.weight, dual.p)) for dual in duals}
    empty = duals[0].p.new_empty(len(duals[0].p), 0)
    return tuple(known.get(place, empty) for place in range(max(known) + 1))


def restore_duals(problem: Problem, start: Start, terms: Sequence[Term]) -> list[Dual]:
    """The duals of those `terms` of the problem, as `remember_duals` left them, or from zero."""
    duals = []
    for place, (term, p) in enumerate(zip_longest(problem.terms, start.memory)):
        if any(term is split for split in terms):
            known = p * per_item(term.weight, p) if p is not None and p.numel() else None
            duals.append(dual_for(term, problem, start.x, known))
            duals[-1].place = place
    return duals
