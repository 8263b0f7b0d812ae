"""Losses and priors."""

from invkit.functions.base import Domain, Function, Prior, Term, as_prior
from invkit.functions.constraints import (
    Ball,
    Box,
    Constraint,
    Near,
    NonNegative,
    Simplex,
    Sphere,
    project,
)
from invkit.functions.losses import (
    AbsoluteError,
    Cauchy,
    Exact,
    Huber,
    Loss,
    Poisson,
    Quantised,
    SquaredError,
)
from invkit.functions.moments import MaskMoments, Moments
from invkit.functions.priors import L1, TV, Consistency, Tikhonov
from invkit.functions.shapes import ShapeFamily

__all__ = [
    "L1",
    "TV",
    "AbsoluteError",
    "Ball",
    "Box",
    "Cauchy",
    "Consistency",
    "Constraint",
    "Domain",
    "Exact",
    "Function",
    "Huber",
    "Loss",
    "MaskMoments",
    "Moments",
    "Near",
    "NonNegative",
    "Poisson",
    "Prior",
    "Quantised",
    "ShapeFamily",
    "Simplex",
    "Sphere",
    "SquaredError",
    "Term",
    "Tikhonov",
    "as_prior",
    "project",
]
