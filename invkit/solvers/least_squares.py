"""Quadratic problems: one division or factorisation, or else conjugate gradients."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from invkit.arrays import norm, per_item, ratio, widen
from invkit.operators.probing import dense_matrix
from invkit.solvers.base import Answer, Assessment, Run, Solver, Start, SubstitutedRun, Tolerance
from invkit.solvers.conjugate_gradients import ConjugateGradients, require_quadratic
from invkit.solvers.inverse import DiagonalGrams, Inverse, factorisable_grams, fits_densely
from invkit.solvers.problem import Problem, add_up, right_hand_side

_MOST_DENSE_UNKNOWNS = 512
_MOST_SVD_WORK = 2**29


@dataclass(frozen=True)
class LeastSquares(Solver):
    """The least-squares solution of smallest norm, with any Tikhonov priors.

    It divides if all Gram operators are diagonal in one basis, factorises if they are banded or
    small, and otherwise runs `ConjugateGradients`.
    """

    def start(self, problem: Problem, start: Start | None) -> Run:
        require_quadratic(self, problem)
        if run := SubstitutedRun.if_banded(self, problem, start):
            return run
        operators, like = [term.operator for term in problem.terms], problem.guess
        weights = [term.weight for term in problem.terms]
        if grams := DiagonalGrams.find(operators, like):
            return Answer(_divide(problem, grams))
        if (x := _through_aliases(problem)) is not None:
            return Answer(x)
        rows, columns = problem.y[0].numel(), like[0].numel()
        is_plain = len(operators) == 1
        cheap = rows * columns * min(rows, columns) <= _MOST_SVD_WORK
        if is_plain and cheap and fits_densely(operators, like, math.isqrt(_MOST_SVD_WORK), 1):
            return Answer(_by_pseudo_inverse(problem))
        if not (is_plain and rows < columns):
            matrices = max(map(len, weights))
            found = factorisable_grams(operators, like, _MOST_DENSE_UNKNOWNS, matrices)
            if found and (inverse := found.invert(weights)).is_exact:
                return _Refinement(problem, inverse)
        return ConjugateGradients().start(problem, start)


def _divide(problem: Problem, grams: DiagonalGrams) -> Tensor:
    like, weights = problem.guess, [term.weight for term in problem.terms]
    # A gain below the data's rounding is no gain at all.
    cutoff = (8 * torch.finfo(like.dtype).eps) ** 2
    inverse = grams.invert(weights, cutoff)
    factors = inverse.reciprocals.detach()
    smallest = torch.where(factors > 0, factors, math.inf).min()
    # The normal equations square the condition number, which single precision cannot bear for long.
    if like.dtype != widen(like[:0]).dtype and factors.max() > 1e4 * smallest:
        problem = problem.widened()
        operators = [term.operator for term in problem.terms]
        inverse = (DiagonalGrams.find(operators, widen(like[:0])) or grams).invert(weights, cutoff)
    return inverse.solve(right_hand_side(problem.terms)).to(like.dtype)


def _through_aliases(problem: Problem) -> Tensor | None:
    """``v + P A.H (A P A.H + 1)^-1 (y - A v)``, where the priors have minimum v and inverse P."""
    operator, like = problem.operator, problem.guess
    if operator.aliasing is None or like.is_complex():
        return None
    fine, coarse = operator.aliasing
    own = [term.operator.gram().diagonalised() for term in problem.terms[1:]]
    if not all(gram and (gram.is_scalar or gram.basis == fine) for gram in own):
        return None
    if all(gram and gram.is_scalar for gram in own):
        rows = operator.row_gram()
        assert rows is not None
        eigenvalues, priors = rows.eigenvalues.like(like), problem.terms[1:]
        parts = (t.weight * g.largest for t, g in zip(priors, own, strict=True) if g)
        damping = per_item(add_up([0 * problem.terms[0].weight, *parts]), like)
        is_seen = eigenvalues > 8 * torch.finfo(like.dtype).eps * rows.largest
        factors = ratio(is_seen.to(like), eigenvalues + damping)
        if not any(term.function.centre is not None for term in priors):
            return operator.adjoint(coarse.multiply(problem.y, factors))
        v = ratio(right_hand_side(priors), damping)
        return v + operator.adjoint(coarse.multiply(problem.y - operator.apply(v), factors))
    wide = problem.widened()
    priors = wide.terms[1:]
    spectrum = DiagonalGrams([g for g in own if g], widen(like)).add([t.weight for t in priors])
    # A free direction, such as the mean under a gradient prior, is given a very wide variance.
    floor = 1e-9 * spectrum.detach().flatten(1).amax(1).clamp(1e-200, operator.norm() ** 2)
    spread = partial(fine.multiply, factors=1 / spectrum.clamp(min=per_item(floor, spectrum)))
    is_centred = any(term.function.centre is not None for term in priors)
    v = spread(right_hand_side(priors)) if is_centred else torch.zeros_like(widen(like))
    rows_spread = coarse.eigenvalues_of(
        lambda z: operator.apply(spread(operator.adjoint(z))), wide.y
    )
    pull = coarse.multiply(wide.y - operator.apply(v), 1 / (rows_spread + 1))
    return (v + spread(operator.adjoint(pull))).to(like.dtype)


def _by_pseudo_inverse(problem: Problem) -> Tensor:
    like, y = problem.guess, widen(problem.y).flatten(1)
    matrix = dense_matrix(problem.operator, widen(like))
    if matrix.is_complex() and not like.is_complex():
        matrix, y = torch.cat([matrix.real, matrix.imag]), torch.cat([y.real, y.imag], dim=1)
    rounding = max(8 * torch.finfo(like.dtype).eps, max(matrix.shape) * torch.finfo(y.dtype).eps)
    x = y.to(matrix.dtype) @ torch.linalg.pinv(matrix, rtol=rounding).T
    return x.to(like.dtype).reshape(like.shape)


class _Refinement(Run):
    """A factorised solve, and a second one for its residual, whose size shows the accuracy."""

    patience = 1
    is_direct = True
    tolerance = 1e-8

    def __init__(self, problem: Problem, inverse: Inverse) -> None:
        self.problem, self.inverse, self.dtype = problem.widened(), inverse, problem.guess.dtype
        self.wide = inverse.solve(right_hand_side(self.problem.terms))
        self.x = self.wide.to(self.dtype)

    def step(self) -> None:
        gradient = add_up(term.gradient(self.wide) for term in self.problem.terms)
        self.correction = self.inverse.solve(gradient)
        self.wide = self.wide - self.correction
        self.x = self.wide.to(self.dtype)

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        return Assessment(None, ratio(norm(self.correction), norm(self.wide)).square())
