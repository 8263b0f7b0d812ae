"""The alternating direction method of multipliers (Gabay and Mercier 1976)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from invkit.functions import Term
from invkit.solvers.base import Run, Solver, Start, SubstitutedRun
from invkit.solvers.duals import Dual
from invkit.solvers.inverse import (
    DiagonalGrams,
    Grams,
    bounding_grams,
    factorisable_grams,
    fits_densely,
)
from invkit.solvers.least_squares import LeastSquares
from invkit.solvers.problem import Problem, add_up, is_quadratic, right_hand_side
from invkit.solvers.splitting import RELAXATION, Primal, SplittingRun

_MOST_DENSE_UNKNOWNS = 256


@dataclass(frozen=True)
class ADMM(Solver):
    """Over-relaxed ADMM, whose x step is one division or one back-substitution.

    Where a Gram operator has no such form, a bound on it takes its place and that term is split
    off. This changes the path and not the minimum, and needs no inner iteration.
    """

    def start(self, problem: Problem, start: Start | None) -> Run:
        if problem.is_quadratic:
            return LeastSquares().start(problem, start)
        if run := SubstitutedRun.if_banded(self, problem, start):
            return run
        start = start or Start(problem.guess)
        x, terms = start.x, problem.terms
        operators = [term.operator for term in terms]
        diagonal = DiagonalGrams.find(operators, x)
        most = _most_dense(problem)
        if not diagonal and (grams := factorisable_grams(operators, x, most, len(x))):
            held = [is_quadratic(term) for term in terms]
            primal: Primal = _Factorised(x, terms, held, grams)
        else:
            diagonal = diagonal or bounding_grams(operators, x)
            held = [is_quadratic(term) and _is_exact(term, diagonal) for term in terms]
            primal = (_Factorised if x.is_complex() else _Spectral)(x, terms, held, diagonal)
        split = [term for term, is_held in zip(terms, held, strict=True) if not is_held]
        return SplittingRun(problem, start, primal, split)


def is_factorisable(problem: Problem) -> bool:
    """Whether the sum of the Gram operators is small or banded, perhaps after a substitution."""
    operators = [term.operator for term in problem.terms]
    return (
        fits_densely(operators, problem.guess, _most_dense(problem), len(problem.y))
        or all(operator.bandwidth is not None for operator in operators)
        or problem.substitution() is not None
    )


def _most_dense(problem: Problem) -> int:
    """Where a prior has no structure to divide by, steps gain little, and a matrix pays longer."""
    is_unstructured = any(
        is_quadratic(term) and not term.operator.gram_bounds() and term.operator.bandwidth is None
        for term in problem.terms[1:]
    )
    return _MOST_DENSE_UNKNOWNS * (8 if is_unstructured else 1)


def _is_exact(term: Term, grams: DiagonalGrams) -> bool:
    gram = term.operator.gram().diagonalised()
    return gram is not None and (gram.is_scalar or gram.basis == grams.basis)


class _Factorised(Primal):
    """A Newton step on the quadratic terms that are `held`, in the metric of the others."""

    per_item: ClassVar[tuple[str, ...]] = ("x", "estimate", "terms", "all_terms")

    def __init__(self, x: Tensor, terms: Sequence[Term], held: list[bool], grams: Grams) -> None:
        self.x = self.estimate = x
        self.all_terms, self.held, self.grams = terms, held, grams
        self.terms = [term for term, is_held in zip(terms, held, strict=True) if is_held]

    def weights(self, steps: Sequence[Tensor]) -> list[Tensor]:
        """For each term, its weight if it is held, and otherwise its step size."""
        left = iter(steps)
        pairs = zip(self.all_terms, self.held, strict=True)
        return [term.weight if is_held else next(left) for term, is_held in pairs]

    def set_steps(self, steps: Sequence[Tensor]) -> None:
        self.inverse = self.grams.invert(self.weights(steps))

    def descend(self, pull: Tensor) -> Tensor:
        change = self.inverse.solve(add_up([pull, *(t.gradient(self.x) for t in self.terms)]))
        self.estimate = self.x - change
        self.x = torch.sub(self.x, change, alpha=RELAXATION)
        return self.estimate - change


class _Spectral(_Factorised):
    """The same, with x kept as coefficients: one transform each way is all that a step costs."""

    grams: DiagonalGrams
    per_item = ("coefficients", "change", "target", "curvature", "_estimate", "terms", "all_terms")

    def __init__(
        self, x: Tensor, terms: Sequence[Term], held: list[bool], grams: DiagonalGrams
    ) -> None:
        self.all_terms, self.held, self.grams, self.basis = terms, held, grams, grams.basis
        self.terms = [term for term, is_held in zip(terms, held, strict=True) if is_held]
        found = terms[0].operator.as_filter()
        self.filter = found if found and found[1].basis == self.basis else None
        self.coefficients = self.basis.analyse(x)
        self.change = torch.zeros_like(self.coefficients)
        self._estimate: Tensor | None = x
        centred = any(term.function.centre is not None for term in self.terms)
        self.target = self.basis.analyse(right_hand_side(self.terms)) if centred else None
        if self.terms:
            zero = self.terms[0].weight.new_zeros(1)
            self.curvature = grams.add(self.weights([zero] * len(terms))).to(
                self.coefficients.dtype
            )

    @property
    def estimate(self) -> Tensor:  # type: ignore[override]
        if self._estimate is None:
            self._estimate = self.basis.synthesise(self._unrelaxed())
        return self._estimate

    def set_steps(self, steps: Sequence[Tensor]) -> None:
        # Mixed real and complex arithmetic would convert at every step.
        self.reciprocals = self.grams.invert(self.weights(steps)).reciprocals.to(self.change.dtype)

    def advance(self, duals: Sequence[Dual]) -> None:
        loss = duals[0] if self.filter and not self.held[0] else None
        others = [dual for dual in duals if dual is not loss]
        slope = (
            self.basis.analyse(add_up(dual.pull() for dual in others))
            if others
            else 0 * self.change
        )
        if loss and self.filter:
            outer, diagonal = self.filter
            pull = self.basis.analyse(outer.adjoint(loss.p))
            slope = torch.addcmul(slope, pull, diagonal.conjugated().eigenvalues.like(pull))
        self.change = self._plus_gradient(slope, self.coefficients) * self.reciprocals
        del slope
        ahead = torch.sub(self.coefficients, self.change, alpha=2)
        self.coefficients = torch.sub(self.coefficients, self.change, alpha=RELAXATION)
        self._estimate = None
        if loss:
            loss.ascend_at(self._measure(ahead), RELAXATION)
        if others:
            ahead = self.basis.synthesise(ahead)
        for dual in others:
            dual.ascend(ahead, RELAXATION)

    def value(self, x: Tensor, duals: Sequence[Dual]) -> Tensor:
        if self.filter is None or x is not self._estimate:
            return super().value(x, duals)
        loss = self.all_terms[0].function
        priors: list[Term | Dual] = [*self.terms, *duals]
        del priors[0 if self.held[0] else len(self.terms)]
        fit = loss.value(loss.project(self._measure(self._unrelaxed())))
        return add_up([fit, *(prior.value(x) for prior in priors)])

    def _measure(self, coefficients: Tensor) -> Tensor:
        """A x from the coefficients of x, which spares a transform."""
        assert self.filter is not None
        outer, diagonal = self.filter
        filtered = coefficients * diagonal.eigenvalues.like(coefficients)
        return outer.apply(self.basis.synthesise(filtered))

    def subgradients(self) -> list[Tensor]:
        if not self.terms:
            return []
        gradient = self._plus_gradient(torch.zeros_like(self.change), self._unrelaxed())
        return [self.basis.synthesise(gradient)]

    def _unrelaxed(self) -> Tensor:
        return torch.add(self.coefficients, self.change, alpha=RELAXATION - 1)

    def _plus_gradient(self, slope: Tensor, coefficients: Tensor) -> Tensor:
        if not self.terms:
            return slope
        slope = torch.addcmul(slope, self.curvature, coefficients)
        return slope if self.target is None else slope.sub_(self.target)
