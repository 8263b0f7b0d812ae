"""The primal-dual hybrid gradient method (Chambolle and Pock 2011)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import per_item, ratio
from invkit.functions import Term
from invkit.kernels import variation
from invkit.solvers.base import Assessment, Run, Solver, Start, Tolerance
from invkit.solvers.duals import VariationDual
from invkit.solvers.optimality import Optimality
from invkit.solvers.problem import Problem, add_up, is_quadratic
from invkit.solvers.splitting import (
    RELAXATION,
    Primal,
    SplittingRun,
    assess_split,
    remember_duals,
    restore_duals,
)


@dataclass(frozen=True)
class PrimalDual(Solver):
    """Any sum of convex terms, through their proxes and plain products with their operators.

    Denoising, whose loss is strongly convex, gets the accelerated form.
    """

    def start(self, problem: Problem, start: Start | None) -> Run:
        start = start or Start(problem.guess)
        if is_denoising(problem):
            return _Accelerated(problem, start)
        terms = problem.terms
        held = next((term for term in terms if term.has_prox), None) if len(terms) > 1 else None
        split = [term for term in terms if term is not held]
        return SplittingRun(problem, start, _Proximal(start.x, held, split), split)


def is_denoising(problem: Problem) -> bool:
    """Whether the loss is a multiple of the squared distance from one point, and has company."""
    loss = problem.terms[0]
    if len(problem.terms) == 1 or not is_quadratic(loss):
        return False
    gram = loss.operator.gram().diagonalised()
    return gram is not None and gram.is_scalar and gram.row_gain is not None


class _Proximal(Primal):
    """A step of one length in all directions, through the prox of at most one term."""

    per_item = ("x", "estimate", "terms")
    best_rate = 2.2
    patience = 15

    def __init__(self, x: Tensor, held: Term | None, split: Sequence[Term]) -> None:
        self.x = self.estimate = x
        self.terms = [held] if held else []
        # Beyond this, the primal step is too short for even the smoothest mode of x.
        self.widest_contrast = max(100, *x.shape[1:])
        self.gains = [term.operator.norm() ** 2 for term in split]

    def set_steps(self, steps: Sequence[Tensor]) -> None:
        metric = add_up(step * gain for step, gain in zip(steps, self.gains, strict=True))
        stride = ratio(torch.ones_like(metric), metric, 1.0)
        self.backward = per_item(-stride, self.x)
        self.prox = self.terms[0].prox(stride) if self.terms else None

    def descend(self, pull: Tensor) -> Tensor:
        self.moved = torch.addcmul(self.x, pull, self.backward)
        self.estimate = self.prox(self.moved) if self.prox else self.moved
        ahead = torch.lerp(self.x, self.estimate, 2.0)
        self.x = torch.lerp(self.x, self.estimate, RELAXATION)
        return ahead

    def subgradients(self) -> list[Tensor]:
        return [(self.estimate - self.moved) / self.backward]


class _Accelerated(Run, Primal):
    """Algorithm 2 of the paper: the primal step shrinks and the dual one grows, for a 1/k² rate."""

    patience = 10

    def __init__(self, problem: Problem, start: Start) -> None:
        self.problem, self.terms = problem, problem.terms[:1]
        self.convexity = problem.operator.norm() ** 2
        self.target = problem.operator.adjoint(problem.y) / self.convexity
        # One constraint costs no dual, since x can be put inside it at every step.
        self.held = next(iter(problem.constraints), None) if len(problem.terms) > 2 else None
        split = [term for term in problem.terms[1:] if term is not self.held]
        self.duals = restore_duals(problem, start, split)
        gain = sum(dual.term.operator.norm() ** 2 for dual in self.duals) or 1.0
        for dual in self.duals:
            dual.set_step(torch.full_like(self.terms[0].weight, self.convexity / gain))
        self.optimality = Optimality(problem, self.terms, best_rate=2.5)
        self.tolerance = self.optimality.tolerance
        # The primal step, in units of 1 / convexity. Its reciprocal boosts the dual steps.
        self.stride = 1.0
        self.estimate = self.ahead = start.x
        self.twin = self.duals[0] if len(problem.terms) == 2 else None
        if isinstance(self.twin, VariationDual):
            planes = [self.twin.flatten(x.clone()) for x in (start.x, start.x)]
            self.flat = *planes, self.twin.flatten(self.target)
            self.estimate = self.twin.unflatten(planes[0])

    @property
    def x(self) -> Tensor:  # type: ignore[override]
        return self.problem.confine(self.estimate)

    def step(self) -> None:
        share = self.stride / (1 + self.stride)
        shrink = 1 / math.sqrt(1 + self.stride)  # Half the convexity, which measures best.
        if isinstance(self.twin, VariationDual):
            x, ahead, target = self.flat
            self.twin.ascend_flat(self.twin.field, ahead, 1.0, 1 / self.stride)
            numbers = np.array([share, share / self.convexity, 1 + shrink], x.dtype)
            variation.descend(
                x, ahead, self.twin.field, self.twin.sides, self.twin.along, target, numbers
            )
        else:
            for dual in self.duals:
                dual.ascend(self.ahead, 1.0, 1 / self.stride)
            pull = add_up(dual.pull() for dual in self.duals)
            moved = self.estimate.lerp(
                torch.sub(self.target, pull, alpha=1 / self.convexity), share
            )
            inside = self.held.function.project(moved) if self.held else moved
            self.overshoot = moved, self.convexity / share
            self.ahead, self.estimate = self.estimate.lerp(inside, 1 + shrink), inside
        self.stride *= shrink

    def subgradients(self) -> list[Tensor]:
        if self.held is None:
            return super().subgradients()
        moved, stiffness = self.overshoot
        return [*super().subgradients(), stiffness * (moved - self.estimate)]

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        return assess_split(self.optimality, self.x, steps, tol, self, self.duals, 1 / self.stride)

    def memory(self) -> tuple[Tensor, ...]:
        return remember_duals(self.duals)
