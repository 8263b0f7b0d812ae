"""What ties a trained solver to the operator that it was trained for."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import to_numpy
from invkit.learned.models import Model
from invkit.operators import Cosine, Fourier, Hadamard, Operator
from invkit.operators.orders import scores_for
from invkit.solvers.base import Solver
from invkit.solvers.problem import Problem


def describe(operator: Operator) -> dict[str, Any]:
    """Enough JSON to recognise `operator`, and to rebuild it if it is a sampled transform."""
    recipe = None
    if type(operator) in (Hadamard, Cosine, Fourier):
        assert isinstance(operator, Hadamard | Cosine | Fourier)
        kept = None if operator.kept is None else operator.kept.value.tolist()
        recipe = {
            "kind": type(operator).__name__,
            "places": operator.sequencies.tolist() if isinstance(operator, Hadamard) else kept,
            "real": getattr(operator, "real", False),
        }
    return {
        "text": repr(operator),
        "in_shape": list(operator.in_shape),
        "out_shape": list(operator.out_shape),
        "fingerprint": _fingerprint(operator),
        "recipe": recipe,
    }


@torch.no_grad()
def _fingerprint(operator: Operator) -> list[float]:
    """A few projections of the operator, by chirps that no random generator's version can alter."""

    def chirp(size: int, rate: float) -> Tensor:
        return torch.arange(size, dtype=torch.float64).square().mul(rate).cos()

    x = chirp(math.prod(operator.in_shape), 1.0).view(1, *operator.in_shape)
    y = as_real_rows(operator.apply(x))[0]
    return [float(y @ chirp(len(y), rate)) for rate in (0.3, 0.7, 1.3)]


def _rebuild(shape: list[int], kind: str, places: list[int] | None, real: bool) -> Operator:
    if places is None:
        return Fourier(shape, real=real) if kind == "Fourier" else Cosine(shape)
    scores = scores_for(tuple(shape), places)
    if kind == "Fourier":
        return Fourier(shape, scores > 0, real)
    return (Hadamard if kind == "Hadamard" else Cosine)(shape, len(places), scores)


def as_real_rows(y: Tensor) -> Tensor:
    """Each item as one real vector, a complex number taking two places."""
    return (torch.view_as_real(y.resolve_conj()) if y.is_complex() else y).flatten(1)


class Bound(Model, Solver):
    """A solver that maps data straight to an estimate, for one operator or, untrained, any."""

    def __init__(self, trained_for: dict[str, Any] | None, **config: Any) -> None:
        super().__init__()
        self.trained_for, self.config = trained_for, {"trained_for": trained_for, **config}

    @cached_property
    def operator(self) -> Operator:
        """The operator that it was trained for."""
        if (operator := self.own_operator()) is None:
            raise ValueError(
                f"this {self.name} cannot rebuild its operator; pass that to solve, with solver="
            )
        return operator

    def own_operator(self) -> Operator | None:
        """The same, or None if it is neither at hand nor one that can be stored."""
        known = self.trained_for
        if "operator" not in vars(self) and known and known["recipe"]:
            self.operator = _rebuild(known["in_shape"], **known["recipe"])
        return vars(self).get("operator")

    def require_fit(self, problem: Problem) -> None:
        """Refuse a prior, a loss or an operator that the solver knows nothing of."""
        if len(problem.terms) > 1 or not problem.is_quadratic:
            raise ValueError(f"{self.name} is its own prior, for the squared loss; give neither")
        given, known = problem.operator, self.trained_for
        if known is None or given is vars(self).get("operator"):
            return
        shapes = [list(given.in_shape), list(given.out_shape)]
        if shapes == [known["in_shape"], known["out_shape"]]:
            miss = np.subtract(_fingerprint(given), known["fingerprint"])
            if np.linalg.norm(miss) <= 1e-5 * np.linalg.norm(to_numpy(known["fingerprint"])):
                vars(self).setdefault("operator", given)
                return
        raise ValueError(
            f"this {self.name} was trained for {known['text']}, but was given {given!r}, which "
            "takes other measurements or has them in another order; use its .operator, or retrain"
        )
