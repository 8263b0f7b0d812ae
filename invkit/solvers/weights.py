"""Choosing a prior's weight from the data."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from invkit.arrays import per_item, rms
from invkit.functions import TV, Domain, Term
from invkit.functions.penalties import Divergence, GroupLengths, Squares
from invkit.operators import Identity
from invkit.solvers import search
from invkit.solvers.base import Solver, Start
from invkit.solvers.choice import choose_solver
from invkit.solvers.driver import drive
from invkit.solvers.inverse import Inverse, bounding_grams
from invkit.solvers.noise import noise_ceiling
from invkit.solvers.problem import Problem
from invkit.solvers.risk import (
    FEWEST_VIEWS,
    USUAL_NUDGE,
    GeneralisedCrossValidation,
    HeldOut,
    Risk,
    Stein,
    repeat,
)

_MOST_TRIAL_STEPS = 300
_LOOSENESS = 40
_LOOSEST = 15


@torch.no_grad()
def choose_weight(problem: Problem, noise: Tensor | None, solver: Solver) -> tuple[Tensor, Start]:
    """The best value for the open weight of `problem`, and a start near that solution.

    `noise` is each item's level, if that is known or plain to see.
    """
    level = _usable_level(problem, noise)
    deviation = per_item(level, problem.y)
    has_views = problem.operator.has_views and problem.y.shape[1] >= FEWEST_VIEWS
    if problem.has_outliers or (has_views and not problem.is_quadratic):
        risk: Risk = HeldOut(problem)
    elif isinstance(problem.terms[0].function, Divergence):
        # Each count is its own variance, and the change that matters is of about one count.
        share = problem.photon_share()
        deviation = (problem.y * per_item(level * share, problem.y)).sqrt()
        nudge = (share / 2).clamp(USUAL_NUDGE, 0.5)
        risk = Stein(problem, deviation.minimum(2 * problem.y), _sharpener(problem, level), nudge)
    elif noise is None:
        risk = GeneralisedCrossValidation(problem, deviation)
    else:
        risk = Stein(problem, deviation, _sharpener(problem, level))
    return _minimise(risk, problem, level, solver)


@torch.no_grad()
def fitted_noise(problem: Problem) -> Tensor:
    """Each item's noise level, as the residual that cross-validated total variation leaves."""
    (variation,) = TV().terms(Domain.of(problem.operator))
    fit = replace(problem.terms[0], function=Squares(problem.y))
    pilot = replace(problem, terms=(fit, variation.for_batch(problem.y)), has_outliers=False)
    level = _usable_level(pilot, None)
    risk = GeneralisedCrossValidation(pilot, per_item(level, pilot.y))
    _minimise(risk, pilot, level, choose_solver(pilot))
    return risk.noise


def _minimise(risk: Risk, original: Problem, level: Tensor, solver: Solver) -> tuple[Tensor, Start]:
    """Search for each item by itself, with the trial solves of all items in one batch."""
    problem, items = risk.problem, len(level)
    least = _least_against_outliers(original)
    first = torch.maximum(_first_weight(original, level), 1.4 * least)
    factor = 2.0 ** max(_open_term(problem).function.degree, 1)
    # Far below what the faintest noise calls for, a weight only makes the problem singular.
    octaves = 1.5 * (_usable_level(original, 0 * level) / level).log2() - 3
    octaves = torch.maximum(octaves, (least / first).log2())
    searches = {
        item: search.minimise(float(octaves[item]) / math.log2(factor)) for item in range(items)
    }
    points = [next(running) for running in searches.values()]
    lowest = torch.full_like(first, math.inf)
    best: list[Tensor] = []
    while searches:
        weight = first * factor ** first.new_tensor(points)
        trial = problem.with_weight(repeat(weight, problem.copies))
        run = solver.start(trial, Start(best[0], tuple(best[1:])) if best else None)
        # The risk is about the fitted share of the noise, and the solves must be finer than that.
        looseness = (_LOOSENESS * torch.as_tensor(risk.freedom).reshape(-1)).clamp(1, _LOOSEST)
        tol = repeat(looseness, problem.copies).to(first) * run.tolerance
        end = drive(run, trial, tol, _MOST_TRIAL_STEPS, remember=True).end
        values = risk(end.x).nan_to_num(math.inf, math.inf)
        searching = torch.tensor([item in searches for item in range(items)], device=first.device)
        # Every later weight lies next to the best so far, which makes that the place to start.
        is_best, lowest = searching & (values <= lowest), torch.minimum(values, lowest)
        best = _merge(repeat(is_best, problem.copies), [end.x, *end.memory], best)
        for item in list(searches):
            try:
                points[item] = searches[item].send(float(values[item]))
            except StopIteration as found:
                points[item] = found.value
                del searches[item]
    x, *memory = (part[:items] for part in best)
    return first * factor ** first.new_tensor(points), Start(x, tuple(memory))


def _merge(chosen: Tensor, new: list[Tensor], old: list[Tensor]) -> list[Tensor]:
    """Batches with the `chosen` items from `new`, and the rest from `old` if there is any."""
    if not old or chosen.all():
        return new
    pairs = zip(new, old, strict=True)
    return [torch.where(chosen.view(-1, *[1] * (a.ndim - 1)), a, b) for a, b in pairs]


def _open_term(problem: Problem) -> Term:
    return next(term for term in problem.terms if term.is_open)


def _usable_level(problem: Problem, noise: Tensor | None) -> Tensor:
    """A positive noise level, even for noise-free or constant data."""
    if not problem.operator.rough_norm:
        raise ValueError(f"{problem.operator!r} is zero, so the data says nothing about x")
    signal = problem.contrast * problem.operator.rough_norm
    if noise is None:
        # From above, since cross-validation is flat where the weight is far too low.
        noise = torch.minimum(noise_ceiling(problem.y), signal / 4)
    rounding = torch.finfo(problem.y.dtype).eps * rms(problem.y)
    return noise.clamp(min=torch.maximum(2e-4 * signal, 4 * rounding))


def _first_weight(problem: Problem, level: Tensor) -> Tensor:
    """Where the search begins: for TV on photos, mostly within a factor of two of the best."""
    term, gain = _open_term(problem), problem.operator.mean_gain
    # The slope of the prior at the solution balances the noise that the operator lets through.
    slope = 4.8 * level * (level * gain / problem.contrast).sqrt()
    slope = slope / (term.operator.rough_norm or 1.0)
    if term.function.degree == 2:
        slope = slope / (0.2 * problem.contrast * (term.operator.rough_norm or 1.0))
    return slope * problem.misfit_cost(level) / level.square()


def _least_against_outliers(problem: Problem) -> Tensor:
    """The TV weight below which outliers stay in place, unnoticed by any held-out pixel."""
    operator, is_tv = problem.operator, isinstance(_open_term(problem).function, GroupLengths)
    sees_pixels = problem.terms[0].has_prox and operator.noise_view(problem.y[:1]) is not None
    if not (problem.has_outliers and is_tv and sees_pixels):
        return torch.zeros_like(problem.contrast)
    sides = len(operator.spatial_axes)
    pixels = math.prod(operator.in_shape[axis] for axis in operator.spatial_axes)
    pull = problem.steepest_slope() * operator.rough_norm * math.sqrt(problem.y[0].numel() / pixels)
    # Beyond what a lone spike needs, the margin removes pairs, and for gross ones corners too.
    highest = (operator.apply(problem.guess) - problem.y).abs().flatten(1).amax(1)
    margin = torch.where(highest > 10 * problem.contrast * operator.rough_norm, 2.6, 1.5)
    return margin * pull / (sides + math.sqrt(sides))


def _sharpener(problem: Problem, level: Tensor) -> Inverse | None:
    """Undo as much of a blur as the noise allows."""
    operator = problem.operator
    grams = bounding_grams([operator, Identity(operator.in_shape)], problem.guess)
    if problem.terms[0].has_prox or not grams.basis.axes:
        return None
    gain = operator.rough_norm
    damping = 0.3 * gain**2 * (level / (gain * problem.contrast)) ** 1.5
    return grams.invert([torch.ones_like(damping), damping])
