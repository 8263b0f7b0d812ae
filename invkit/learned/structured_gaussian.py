"""The conditional mean under a Gaussian prior that is diagonal in the cosine basis."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from invkit.arrays import dot, per_item, ratio, total, white_noise
from invkit.functions import Term
from invkit.functions.penalties import Squares
from invkit.kernels.bridge import LinearFunction
from invkit.operators import Blur, Diagonal, Gradient, Mask, Operator
from invkit.operators.cosine_basis import CosineBasis
from invkit.solvers import LeastSquares
from invkit.solvers.conjugate_gradients import solve_normal_equations
from invkit.solvers.driver import Outcome, drive
from invkit.solvers.problem import Problem

_SLOPE = 2.9
_SLOPE_SHARES = (0.35, 0.5, 0.65, 0.8, 0.95, 1.1)
_DRAWS = 24
_TOLERANCE = 1e-5
_MOST_VALUES_AT_ONCE = 2**22


def natural_spectrum(operator: Operator) -> Tensor:
    """The variance of a photo's cosine coefficients, up to scale: a power of their frequency."""
    frequencies = Gradient(operator.in_shape, operator.channel_axis).gram_bounds()[0]
    lowest = (math.pi / max(frequencies.basis.sides)) ** 2
    return (frequencies.eigenvalues.value + lowest) ** (-_SLOPE / 2)


class StructuredGaussian:
    """A prior of zero mean whose cosine coefficients have the variances `spectrum`.

    Attributes
    ----------
    is_spread_out
        Whether the operator has orthogonal patterns that each cover the picture.
    spread
        The variance of each entry of the noiseless data, estimated from a few draws.
    """

    def __init__(self, operator: Operator, spectrum: Tensor, like: Tensor) -> None:
        self.operator, self.like = operator, like[:1].detach()
        basis = CosineBasis(operator.in_shape, operator.spatial_axes)
        self.root = Diagonal(basis, spectrum.double().sqrt())
        self.whitener = Diagonal(basis, spectrum.double().rsqrt())
        gram = operator.gram().diagonalised()
        picks_pixels = gram is not None and not gram.is_scalar and not gram.basis.axes
        self.is_spread_out = operator.row_gain is not None and not picks_pixels
        squares = (operator.apply(x).abs().square().sum(0) for x in self._draws())
        self.spread = torch.stack(list(squares)).sum(0).detach() / _DRAWS

    def complete(
        self, y: Tensor, variances: Tensor, tol: float = _TOLERANCE
    ) -> tuple[Tensor, Tensor]:
        """The estimate and whether it converged, given a noise variance for each item or entry."""
        variances = _against(variances, y)
        if self.is_spread_out:
            found = [self._in_data(y, variances, tol)]
        elif variances[0].numel() == 1:
            found = [self._in_pictures(self.operator, y, variances)]
        else:
            found = list(map(self._evened_out, y, variances.expand(y.shape)))
        x = torch.cat([outcome.end.x for outcome in found])
        converged = torch.cat([outcome.error <= max(tol, _TOLERANCE) for outcome in found])
        if self.operator.row_gain is not None:
            back = self.operator.adjoint(y - self.operator.apply(x)) / self.operator.row_gain
            x = x + per_item(total(variances) == 0, x) * back
        return x, converged

    def _in_data(self, y: Tensor, variances: Tensor, tol: float) -> Outcome:
        """For the weights of the patterns, which is well posed even without noise."""
        lift = self.root @ self.operator.H
        parts = [lift, _Scales(variances.sqrt(), y)] if variances.any() else [lift]
        terms = [Term(Squares(), part, y.new_ones(1, dtype=torch.float64)) for part in parts]
        found = solve_normal_equations(terms, y, self._preconditioner(variances), tol)
        return found.with_estimate(self.root.squared().apply(self.operator.adjoint(found.end.x)))

    def fit_levels(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """The likeliest variance of each entry of `y`, and each item's noise level.

        The entries are taken as independent, which they nearly are for orthogonal patterns. The
        spectrum's slope is fitted too, or a finely textured scene would pass for a noisy one.
        """
        seen = self.spread.flatten() > 0
        spread, powers = self.spread.flatten()[seen], y.detach().abs().square().flatten(1)[:, seen]
        spread = spread / spread.quantile(0.1, interpolation="lower")
        shares = torch.cat([torch.zeros(1), torch.logspace(-1, 4, 26)]).to(spread)
        slopes, shares = torch.cartesian_prod(spread.new_tensor(_SLOPE_SHARES), shares).T
        shapes = spread[:, None] ** slopes + shares
        scales = powers @ (1 / shapes) / len(spread)
        # By magnitudes, which the few large readings of a straight edge sway less than squares.
        misfits = 2 * (powers.sqrt() @ shapes.rsqrt()).log() + shapes.log().mean(0)
        # Noise must earn its place: smoothing a clean picture costs more than sparing a noisy one.
        misfits = misfits + (shares > 0) * (0.003 + 10 / len(spread))
        best = misfits.nan_to_num(0, 0, 0).argmin(1)
        scale = scales.gather(1, best[:, None])
        variances = powers.new_full((len(y), len(seen)), math.inf)
        variances[:, seen] = scale * shapes.T[best]
        return variances.view(y.shape), (scale[:, 0] * shares[best]).double().sqrt()

    def scale(self, y: Tensor, variances: Tensor) -> Tensor:
        """The scale of each item's prior, given the noise's variance in the data's own units."""
        y, variances = y.detach(), _against(variances, y)
        if self.operator.row_gain is None:
            # The coarsest detail is mostly chance, so the scale is judged by differences.
            rough = Gradient(self.operator.in_shape, self.operator.channel_axis) @ self.operator.H
            drawn = rough.apply(self.operator.apply(next(self._draws())))
            noise = rough.apply(white_noise((1, *y.shape[1:]), y) * variances.sqrt())
            found = rough.apply(y)
            signal = torch.maximum(dot(found, found) - dot(noise, noise), 0.05 * dot(found, found))
            return signal / dot(drawn, drawn).mean()
        powers, scale = y.abs().square(), dot(y, y) / self.spread.sum()
        for _ in range(12):
            expected = per_item(scale, y) * self.spread + variances
            pull = ratio(per_item(scale, y) * self.spread, expected)
            scale = scale * ratio(total(pull * ratio(powers, expected)), total(pull))
        return scale

    def error_variance(self, variances: Tensor) -> Tensor:
        """Each pixel's variance for one item, from the errors on pictures drawn from the prior."""
        count = _DRAWS
        if self.is_spread_out:  # The variance is then much alike nearby, so pixels can pool.
            count = min(max(2**20 // self.like.numel(), 3), _DRAWS)
        squares = []
        for seed, x in enumerate(self._draws(count)):
            y = self.operator.apply(x)
            y = y + white_noise(tuple(y.shape), y, seed=100 + seed) * _against(variances, y).sqrt()
            squares.append((self.complete(y, variances, 1e-2)[0] - x).abs().square().sum(0))
        variance = torch.stack(squares).sum(0) / count
        for axis in self.operator.spatial_axes if count < _DRAWS else ():
            taps = [15 if other == axis else 1 for other in self.operator.spatial_axes]
            mean = Blur(
                torch.ones(taps) / 15, variance.shape, "reflect", self.operator.channel_axis
            )
            variance = mean @ variance
        return variance

    def _preconditioner(self, variances: Tensor) -> LinearFunction:
        """Nearly the inverse of the data's covariance."""
        operator, gain = self.operator, self.operator.row_gain or 1.0
        spectrum = self.root.squared().eigenvalues.like(self.like).expand(operator.in_shape)
        if self.spread.sum() < 0.9 * gain * spectrum.sum():
            return partial(torch.mul, ratio(torch.ones_like(variances), self.spread + variances))
        # The patterns hold the coarse detail, so they act much as the coarsest cosines would.
        missing = max(1, spectrum.numel() - int(self.spread.count_nonzero()))
        finest = spectrum.flatten().kthvalue(missing).values
        floor = per_item(finest + variances.flatten(1).mean(1) / gain, self.like)
        factors = 1 / (spectrum + floor)
        return lambda r: operator.apply(self.root.basis.multiply(operator.adjoint(r), factors))

    def _draws(self, count: int = _DRAWS) -> Iterator[Tensor]:
        group = max(1, _MOST_VALUES_AT_ONCE // self.like.numel())
        for first in range(0, count, group):
            shape = (min(group, count - first), *self.operator.in_shape)
            draw = white_noise(shape, self.like, seed=first) * self.root.eigenvalues.like(self.like)
            yield self.root.basis.synthesise(draw)

    def _evened_out(self, y: Tensor, variances: Tensor) -> Outcome:
        """For one item, with its readings weighed so that their noise is the same."""
        usual = variances.median().clamp(min=1e-6 * float(variances.max()) + 1e-30)
        weights = (usual / variances.clamp(min=1e-4 * usual)).sqrt()
        return self._in_pictures(Mask(weights) @ self.operator, weights * y[None], usual.view(1, 1))

    def _in_pictures(self, operator: Operator, y: Tensor, variances: Tensor) -> Outcome:
        """As Tikhonov regularisation, which suits operators that damp or pick pixels."""
        faintest = 1e-3 * self.operator.mean_gain**2 / self.whitener.largest**2
        weight = variances.flatten(1).mean(1).double().clamp(min=faintest)
        loss = Term(Squares(y), operator, torch.ones_like(weight[:1]))
        problem = Problem((loss, Term(Squares(), self.whitener, weight)), y, weight.sqrt)
        return drive(LeastSquares().start(problem, None), problem)


def _against(variances: Tensor, y: Tensor) -> Tensor:
    """Variances for each item or each entry, shaped and typed to add to `y`."""
    return per_item(variances, y) if variances.ndim == 1 else variances.to(y.real.dtype)


class _Scales(Operator):
    """Elementwise factors that, unlike a `Mask`'s, differ from item to item."""

    def __init__(self, factors: Tensor, y: Tensor) -> None:
        super().__init__(y.shape[1:], y.shape[1:])
        self.factors = factors

    def apply(self, x: Tensor) -> Tensor:
        return x * self.factors

    adjoint = apply
