"""The one call."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor

from invkit.arrays import Array, in_kind_of, norm, ratio, to_numpy
from invkit.checks import require_count
from invkit.functions import Exact, Loss, SquaredError
from invkit.operators import as_operator
from invkit.solvers.base import Solver, Start
from invkit.solvers.blockwise import is_lazy, require_blocks, solve_blocks
from invkit.solvers.choice import choose_solver
from invkit.solvers.driver import Outcome, drive
from invkit.solvers.plug_and_play import PlugAndPlay
from invkit.solvers.problem import Problem
from invkit.solvers.request import Request
from invkit.solvers.solution import ConvergenceWarning, Record, Solution
from invkit.solvers.weights import choose_weight


def solve(
    A: Any,
    y: Array,
    prior: Any = None,
    *,
    loss: Loss | None = None,
    solver: Solver | None = None,
    noise: Array | None = None,
    x0: Array | None = None,
    tol: float | None = None,
    max_steps: int | None = None,
    callback: Callable[[int, Array], object] | None = None,
) -> Solution:
    """Find the x that minimises ``loss(A @ x, y) + prior(x)``.

    Parameters
    ----------
    A
        An `Operator`, a PyLops or SciPy operator, or a matrix.
    y
        The data. Axes before ``A.out_shape`` are a batch, each item of which is solved as if alone.
        A Dask array is solved lazily, block by block, and gives a `LazySolution`.
    prior
        Such as ``TV() + NonNegative()``, or a PyProximal function. A weight of None is chosen from
        the data. Without a prior, the result is the least-squares solution of smallest norm.
    loss
        `SquaredError` by default.
    solver
        Chosen from the problem's structure by default.
    noise
        The standard deviation of the noise in `y`; estimated if it is needed and not given. A
        `Denoiser` and completion make use of one for each entry; other methods take their root
        mean square.
    x0
        Where iterations start.
    tol
        How far above its minimum the objective may be, as a share of it: by default 1e-4 where
        there is a duality gap, 1e-6 or less for quadratic problems, and otherwise 1e-3.
    max_steps
        Cuts the run short; 10,000 by default.
    callback
        Called with the number of steps and the estimate after each step.

    Warns
    -----
    ConvergenceWarning
        If the steps run out first.

    Examples
    --------
    >>> A = ik.Blur([0.25, 0.5, 0.25], 6)
    >>> found = ik.solve(A, A @ [0.0, 0.0, 0.0, 1.0, 1.0, 1.0], ik.TV(1e-4))
    >>> found.converged, found.x.round(2) + 0
    (True, array([0., 0., 0., 1., 1., 1.]))
    """
    _require_options(solver, tol, max_steps)
    if is_lazy(y):
        options = {"prior": prior, "loss": loss, "solver": solver, "noise": noise, "x0": x0}
        return _lazily(A, y, options | {"tol": tol, "max_steps": max_steps, "callback": callback})
    request = Request(A, y, SquaredError() if loss is None else loss, noise)
    priors = request.prior_terms(prior)
    problem = request.problem(priors)
    is_plain_fit = isinstance(request.loss, Exact) and len(problem.terms) == 1
    if is_plain_fit:
        problem = request.fit
    start = None if x0 is None else request.start(x0)
    solver = solver or (
        choose_solver(problem) if problem.has_value else PlugAndPlay.suited_to(problem)
    )
    if not (problem.has_value or isinstance(solver, PlugAndPlay)):
        raise ValueError(
            f"{solver.name} cannot use a Denoiser; use PlugAndPlay, or leave solver out"
        )
    weight = next((term.weight for term in priors if term.function.degree), None)
    if any(term.is_open for term in priors):
        weight, near = _settle_weight(request, problem.in_safe_precision(), solver)
        problem, start = problem.with_weight(weight), start or near
    problem = problem.in_safe_precision()
    start = start and start.in_precision_of(problem.y)

    def show(step: int, x: Tensor) -> None:
        if callback is not None:
            callback(step, in_kind_of(y, request.unbatch(x).clone()))

    run = solver.start(problem, start)
    outcome = drive(run, problem, tol, max_steps, callback and show)
    if is_plain_fit:
        outcome = _hold_to_data(outcome, problem, tol)
    solution = _report(request, outcome, solver, weight)
    if not all(term.function.is_convex for term in problem.terms):
        solution = replace(solution, gap=None)
    if solution.converged is False:
        warnings.warn(
            f"{solver.name} stopped after {solution.steps} steps at a relative error of "
            f"{float(outcome.error.max()):.1e}; raise max_steps or tol, and check that any "
            "constraints can all be met",
            ConvergenceWarning,
            stacklevel=2,
        )
    find_std = run.std and partial(_std, run.std, request, y)
    return replace(solution, x=in_kind_of(y, solution.x), find_std=find_std)


def _lazily(A: Any, y: Array, options: dict[str, Any]) -> Solution:
    operator = as_operator(A)
    rank = len(operator.out_shape)
    require_blocks(y, rank)
    # An item of zeros shows a wrong shape at once, and the result's type.
    request = Request(operator, np.zeros(y.shape[-rank:], y.dtype), SquaredError(), None)
    try:
        for term in request.prior_terms(options["prior"]):
            term.function.project(term.operator.apply(request.like))
    except ValueError as error:
        raise ValueError(
            f"the prior of a Dask array must be the same for all items: {error}"
        ) from error
    return solve_blocks(partial(solve, operator), y, rank, to_numpy(request.like[0]), options)


def _std(find: Callable[[], Tensor], request: Request, y: Array) -> Array:
    std = find().expand(len(request.y), *request.operator.in_shape)
    return in_kind_of(y, request.unbatch(std).real.clone())


def _require_options(solver: Solver | None, tol: float | None, max_steps: int | None) -> None:
    if not (solver is None or isinstance(solver, Solver)):
        raise ValueError(f"solver must be one such as ADMM(), found {solver!r:.60}")
    if not (tol is None or (isinstance(tol, Real) and float(tol) >= 0)):
        raise ValueError(f"tol must be a number of at least 0, found {tol!r:.60}")
    if max_steps is not None:
        require_count(max_steps, "max_steps")


def _settle_weight(
    request: Request, problem: Problem, solver: Solver
) -> tuple[Tensor, Start | None]:
    if not problem.has_value:
        raise ValueError("no weight can be chosen beside a Denoiser; give the other prior a weight")
    if not problem.terms[0].function.degree:  # Beside a constraint, any weight does as well.
        return problem.terms[0].weight, None
    fastest = choose_solver(problem)
    weight, near = choose_weight(problem, request.evident_noise, fastest)
    # Gradients flow through the steps, so those must be taken from the beginning.
    return weight, near if solver == fastest and not problem.tracks_gradient else None


def _hold_to_data(outcome: Outcome, problem: Problem, tol: float | None) -> Outcome:
    """Least squares meets ``Ax = y`` only if the data allows it."""
    y = problem.y.detach()
    miss = ratio(norm(problem.operator.apply(outcome.end.x.detach()) - y), norm(y))
    return replace(outcome, converged=miss <= (1e-3 if tol is None else tol), error=miss)


def _report(request: Request, outcome: Outcome, solver: Solver, weight: Tensor | None) -> Solution:
    x = outcome.end.x
    if x.untyped_storage().data_ptr() == request.y.untyped_storage().data_ptr():
        x = x.clone()
    error = None if outcome.converged is None else request.report(outcome.error)
    return Solution(
        x=request.unbatch(x.contiguous()),
        converged=None if outcome.converged is None else bool(outcome.converged.all()),
        steps=int(outcome.steps.max()),
        solver=solver.name,
        weight=request.report(weight),
        noise=request.report(request.noise_used),
        error=error,
        gap=error if outcome.checks[-1].found.is_certain else None,
        history=tuple(
            Record(step, request.report(found.objective), request.report(found.error))
            for step, found in outcome.checks
            if found.objective is not None
        ),
    )
