"""Which algorithm suits a problem: the first row of the table that applies."""

from collections.abc import Callable

from invkit.operators.bases import FourierBasis
from invkit.operators.cosine_basis import CosineBasis
from invkit.solvers.active_set import ActiveSet
from invkit.solvers.admm import ADMM, is_factorisable
from invkit.solvers.base import Solver
from invkit.solvers.fista import FISTA
from invkit.solvers.least_squares import LeastSquares
from invkit.solvers.primal_dual import PrimalDual, is_denoising
from invkit.solvers.problem import Problem, is_quadratic
from invkit.solvers.reweighting import Reweighted


def _is_one_prox(problem: Problem) -> bool:
    """With the same curvature in every direction, FISTA's first step is the solution."""
    smooth = [term for term in problem.terms if term.function.curvature is not None]
    grams = (term.operator.gram().diagonalised() for term in smooth)
    is_round = all(map(is_quadratic, smooth)) and all(gram and gram.is_scalar for gram in grams)
    return is_round and FISTA.applies(problem)


def is_a_filter(problem: Problem) -> bool:
    """Whether the forward model damps some frequencies, which only a division makes up for."""
    bounds = [] if problem.terms[0].has_prox else problem.operator.gram_bounds()
    return any(isinstance(bound.basis, FourierBasis | CosineBasis) for bound in bounds)


def _is_cropped_filter(problem: Problem) -> bool:
    """ADMM must split such a loss off, and beside one prox then gains nothing for its divisions."""
    operator = problem.operator
    is_cropped = operator.as_filter() is not None and operator.diagonalised() is None
    return (
        is_cropped
        and len(problem.terms) == 2
        and is_quadratic(problem.terms[0])
        and FISTA.applies(problem)
    )


_TABLE: list[tuple[Callable[[Problem], bool], Solver]] = [
    (lambda problem: problem.is_quadratic, LeastSquares()),
    (lambda problem: not problem.terms[0].function.is_convex, Reweighted()),
    (ActiveSet.applies, ActiveSet()),
    (_is_one_prox, FISTA()),
    (is_factorisable, ADMM()),
    (lambda problem: is_denoising(problem) and problem.is_flattening, ADMM()),
    (is_denoising, PrimalDual()),
    (_is_cropped_filter, FISTA()),
    (is_a_filter, ADMM()),
    (FISTA.applies, FISTA()),
]


def choose_solver(problem: Problem) -> Solver:
    """The best algorithm known for a `problem` that has an objective."""
    return next((solver for applies, solver in _TABLE if applies(problem)), PrimalDual())
