"""The data's half of a learned step: the minimum of a problem, anchored to a given point."""

from torch import Tensor

from invkit.functions import Term
from invkit.functions.penalties import Squares
from invkit.operators import Identity
from invkit.solvers.base import Start
from invkit.solvers.choice import choose_solver
from invkit.solvers.driver import drive
from invkit.solvers.problem import Problem

_MOST_INNER_STEPS = 20


def anchored_minimum(problem: Problem, start: Start, weight: Tensor) -> Start:
    """Minimise ``objective(x) + weight / 2 * |x - start.x|²``, by the solver that suits that."""
    loss, *priors = problem.terms
    if loss.has_prox and not priors:
        return Start(loss.prox(1 / weight)(start.x))
    tie = Term(Squares(start.x), Identity(start.x.shape[1:]), weight)
    tied = problem.with_terms([*problem.terms, tie])
    run = choose_solver(tied).start(tied, start)
    if tied.is_quadratic:  # It starts near the end, which a few steps then reach.
        run.patience = 1
    return drive(run, tied, 1e-3, _MOST_INNER_STEPS, remember=True).end
