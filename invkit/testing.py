"""The conformance suite, for the package's operators and priors and for users' own."""

import math
from typing import Any

import torch
from torch import Tensor

from invkit.arrays import Shape, dot, norm, white_noise
from invkit.functions import as_prior
from invkit.operators import Operator, as_operator
from invkit.operators.probing import dense_matrix
from invkit.solvers.proximal import prox

__all__ = ["ConformanceError", "check_operator", "check_prox"]

_MOST_DENSE_ENTRIES = 2**20


class ConformanceError(AssertionError, ValueError):
    """An operator or prior does not keep a promise."""


def check_operator(A: Any, tolerance: float = 1e-9) -> None:
    """Test linearity, the adjoint, batches, precisions, gradients and every claim of structure.

    Raises
    ------
    ConformanceError
        Naming the first property that fails by more than `tolerance`, relative, in float64.

    Examples
    --------
    >>> ik.testing.check_operator(ik.Mosaic((5, 7)))
    """
    operator = as_operator(A)
    real = torch.zeros((), dtype=torch.float64)
    like = operator.H @ (operator @ white_noise(operator.in_shape, real))
    x = white_noise((3, *operator.in_shape), like, seed=1)
    untouched, image = x.clone(), operator @ x
    y = white_noise(tuple(image.shape), image, seed=2)
    back = operator.H @ y

    def close(found: Tensor, expected: Tensor, claim: str, within: float = tolerance) -> None:
        miss = float((found - expected).abs().max() / expected.abs().max().clamp(min=1e-300))
        _require(miss <= within, f"{operator!r}: {claim} (off by {miss:.1e}, relative)")

    _require(torch.equal(x, untouched), f"{operator!r} writes to its input")
    close(operator @ (2 * x[0] - x[1]), 2 * image[0] - image[1], "not linear, or mixes a batch")
    close(operator.H @ (2 * y[0] - y[1]), 2 * back[0] - back[1], "the adjoint mixes a batch")
    size = norm(image) * norm(y) / math.sqrt(y[0].numel())
    close(dot(x, back) + size, dot(image, y) + size, "the adjoint is not the conjugate transpose")
    single = operator @ x.to(torch.complex64 if x.is_complex() else torch.float32)
    _require(single.real.dtype == torch.float32, f"{operator!r} turns float32 into {single.dtype}")
    close(single, image, "float32 gives another result", 1e-4)
    tracked = x.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(dot(operator @ tracked, y).sum(), tracked)
    close(gradient, back, "autograd disagrees with the adjoint")
    close(operator.gram() @ x, operator.H @ image, "gram() is not A.H @ A")
    if diagonal := operator.diagonalised():
        close(diagonal @ x, image, "diagonalised() is another map")
    if parts := operator.as_filter():
        close(parts[0] @ (parts[1] @ x), image, "as_filter() is another map")
    if operator.measured is not None:
        close(image * operator.measured, image, "an entry that is not measured is not zero")
    if operator.row_gain is not None:
        seen = y if operator.measured is None else y * operator.measured
        close(operator @ back, operator.row_gain * seen, "row_gain does not describe A @ A.H")
    if operator.banded_inverse is not None:
        close(operator.banded_inverse @ image, x, "banded_inverse is no inverse")
    _check_sizes(operator, x, image, tolerance)


def _check_sizes(operator: Operator, x: Tensor, image: Tensor, tolerance: float) -> None:
    stretch = float((norm(image) / norm(x)).max())
    _require(stretch <= operator.norm() * (1 + tolerance), f"{operator!r}: norm() is too small")
    if x[0].numel() * max(x[0].numel(), image[0].numel()) > _MOST_DENSE_ENTRIES:
        return
    matrix = dense_matrix(operator, x)
    gram = matrix.mH @ matrix
    gram = gram if x.is_complex() else gram.real
    largest = float(torch.linalg.eigvalsh(gram)[-1])
    is_norm = (1 - 1e-6) * largest <= operator.norm() ** 2 <= 1.01 * largest + 1e-20
    _require(is_norm, f"{operator!r}: norm() is {operator.norm()}, not {math.sqrt(largest)}")
    for bound in operator.gram_bounds():
        margin = float(torch.linalg.eigvalsh(dense_matrix(bound, x) - gram)[0])
        _require(margin >= -tolerance * largest, f"{operator!r}: a Gram bound is too low")
    if operator.bandwidth is not None:
        outside = float(gram.triu(operator.bandwidth + 1).abs().max())
        _require(outside <= tolerance * largest, f"{operator!r}: the bandwidth is too small")


def check_prox(f: Any, shape: Shape = (6, 5), channel_axis: int | None = None) -> None:
    """Test that the prox of `f` minimises ``step * f(x) + |x - v|² / 2`` on arrays of `shape`.

    The candidate is held against points toward the proxes of other arrays, which are all feasible.

    Raises
    ------
    ConformanceError
        If one of them does better.

    Examples
    --------
    >>> ik.testing.check_prox(ik.L1(0.3))
    """
    prior = as_prior(f)
    draws = white_noise((9, *shape), torch.zeros((), dtype=torch.float64), seed=5)
    v = draws[0]
    for step in (0.1, 1.0, 7.0):

        def cost(x: Tensor, step: float = step) -> float:
            return float(step * prior(x, channel_axis) + (x - v).square().sum() / 2)

        found = prox(prior, v, step, channel_axis)
        _require(math.isfinite(cost(found)), f"{f!r}: the prox lies outside the function's domain")
        others = [v, 0 * v, 2 * v, *(v + draws[1:] / 2)]
        rivals = [prox(prior, other, step, channel_axis) for other in others]
        rivals += [prox(prior, v, step * factor, channel_axis) for factor in (0.5, 2)] + others
        best = min(cost(found.lerp(r, share)) for r in rivals for share in (1e-3, 0.03, 0.3, 1.0))
        _require(
            cost(found) <= best + 2e-4 * abs(best) + 1e-12,
            f"{f!r}: at step {step} the prox costs {cost(found):.6g}, but another point {best:.6g}",
        )


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise ConformanceError(message)
