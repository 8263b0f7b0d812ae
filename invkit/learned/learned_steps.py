"""Steps of descent with trained lengths, and a trained term in place of the prior's gradient."""

import math

import torch
from torch import Tensor, nn

from invkit.arrays import ratio
from invkit.checks import require_choice, require_count
from invkit.functions import Domain
from invkit.learned.estimate_net import EstimateNet, Layout, require_layout
from invkit.learned.regulariser import Regulariser
from invkit.solvers.base import Assessment, Tolerance
from invkit.solvers.descent import Descent, preconditioner
from invkit.solvers.problem import Problem

_FIRST_DAMPING = 0.05


class LearnedSteps(nn.Module):
    """The weights of so many `steps`, in one of the forms of `Unrolled`."""

    def __init__(self, layout: Layout, steps: int, form: str, width: int) -> None:
        super().__init__()
        require_choice(form, ("shared", "per-step", "regulariser"), "form")
        require_count(steps, "steps")
        require_count(width, "width")
        self.layout = layout
        # As logarithms, which stay positive and are trained in proportion.
        self.lengths = nn.Parameter(torch.zeros(steps))
        self.damping = nn.Parameter(torch.full((1,), math.log(_FIRST_DAMPING)))
        count = {"shared": 1, "per-step": steps, "regulariser": 0}[form]
        self.networks = nn.ModuleList(EstimateNet(layout, 3, width) for _ in range(count))
        self.regulariser = None if count else Regulariser(layout, width)


class LearnedDescent(Descent):
    """`weights` at work on `problem`. It records gradients if they were on when it was made."""

    def __init__(self, weights: LearnedSteps, problem: Problem, x: Tensor) -> None:
        require_layout(weights.layout, problem)
        self.weights, self.length, self.taken = weights, len(weights.lengths), 0
        self.records = torch.is_grad_enabled()
        self.precondition = preconditioner(problem, weights.damping.exp())
        if weights.regulariser is not None:
            prior = weights.regulariser.prior(problem.operator.rough_norm)
            (term,) = prior.terms(Domain.of(problem.operator))
            problem = problem.with_terms([*problem.terms, term.for_batch(problem.y)])
        super().__init__(problem, x)

    def step(self) -> None:
        with torch.set_grad_enabled(self.records):
            direction, networks = self.precondition(self.gradient), self.weights.networks
            length, guess = self.weights.lengths[self.taken].exp(), self.problem.guess
            if networks:
                fitted = self.x - length * direction
                network = networks[self.taken % len(networks)]
                self.move_to(fitted - network([fitted, 4 * length * direction, guess], guess))
            else:
                first = length.double().expand(len(self.x))
                self.move(direction, first * ratio(self.search(direction, first), first.detach()))
        self.taken += 1

    def end_from(self, x: Tensor, gradient: Tensor) -> Tensor:
        """Where all the steps lead from `x`, whose gradient is known."""
        self.x, self.gradient, self.taken = x, gradient, 0
        for _ in self.weights.lengths:
            self.step()
        return self.x

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        objective = None if self.weights.networks else self.problem.objective(self.x)
        return super().assess(steps, tol)._replace(objective=objective)
