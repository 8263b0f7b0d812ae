"""Losses and priors."""

from invkit.functions.base import Domain, Function, Prior, Term, as_prior
from invkit.functions.constraints import Box, Constraint, NonNegative, Simplex
from invkit.functions.losses import AbsoluteError, Exact, Huber, Loss, Poisson, Quantised, SquaredError
from invkit.functions.priors import L1, TV, Tikhonov

__all__ = [
    "L1",
    "TV",
    "AbsoluteError",
    "Box",
    "Constraint",
    "Domain",
    "Exact",
    "Function",
    "Huber",
    "Loss",
    "NonNegative",
    "Poisson",
    "Prior",
    "Quantised",
    "Simplex",
    "SquaredError",
    "Term",
    "Tikhonov",
    "as_prior",
]
