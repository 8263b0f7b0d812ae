"""The best linear estimate of what was not measured (Ducros, Lorente Mur and Peyrin 2020)."""

from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor

from invkit.arrays import Array, dot, per_item, ratio, split_batch, to_tensor
from invkit.checks import require_finite
from invkit.learned.binding import Bound, as_real_rows, describe
from invkit.learned.dense_gaussian import DenseGaussian
from invkit.learned.structured_gaussian import StructuredGaussian, natural_spectrum
from invkit.operators import Operator, as_operator
from invkit.operators.cosine_basis import CosineBasis
from invkit.solvers.base import Answer, Run, Start
from invkit.solvers.problem import Problem

_MOST_DENSE_ENTRIES = 2**25
_MOST_DENSE_ROWS = 2048
_SAMPLE_SHARES = (0.0, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)
_PICTURES_AT_ONCE = 4096


class Completion(Bound):
    """The mean of x given y, and its standard deviation, for a Gaussian model of pictures.

    ``Completion()`` needs no training: it takes the spectrum that photos have at any size, and its
    scale from the data. `fit` learns the mean and covariance of a kind of picture.

    Patterns are taken to be noiseless unless `solve` is given `noise`, which may be a deviation for
    each reading.

    Examples
    --------
    >>> A, ramp = ik.Hadamard((16, 16), count=10), np.tile(np.arange(16.0), (16, 1))
    >>> found = ik.solve(A, A @ ramp, solver=ik.Completion())
    >>> bool(np.abs(found.x - ramp).mean() < 0.5 * np.abs(A.H @ (A @ ramp) - ramp).mean())
    True
    >>> found.std.shape
    (16, 16)
    """

    mean: Tensor
    spectrum: Tensor
    cross: Tensor
    variance: Tensor

    def __init__(self, trained_for: dict[str, Any] | None = None, rows: int = 0) -> None:
        if not (trained_for is None or isinstance(trained_for, dict)):
            raise ValueError("Completion() takes no operator; to train one, use Completion.fit")
        super().__init__(trained_for, rows=rows)
        self.is_dense = rows > 0
        if trained_for is not None:
            for name in ["mean", "variance" if rows else "spectrum"]:
                self.register_buffer(name, torch.zeros(trained_for["in_shape"]))
            self.register_buffer("cross", torch.zeros(rows, *trained_for["in_shape"]))

    @classmethod
    @torch.no_grad()
    def fit(cls, A: Any, images: Array) -> Self:
        """Learn from at least two real `images` of shape ``A.in_shape``.

        Their covariance is shrunk toward one that is diagonal in the cosine basis, as far as a
        held-out fifth of them shows to be best. Past 2**25 readings times pixels, that diagonal one
        is used alone, and nothing dense is formed.
        """
        operator, pictures = as_operator(A), to_tensor(images, "images")
        require_finite(pictures, "images")
        pictures, _ = split_batch(pictures, operator.in_shape, "images")
        if len(pictures) < 2 or pictures.is_complex() or not (pictures != pictures[0]).any():
            raise ValueError(
                f"images must be at least 2 different real pictures, found {len(pictures)}"
            )
        pictures = pictures.float()
        rows = as_real_rows(operator.apply(pictures[:1])).shape[1]
        is_dense = rows <= _MOST_DENSE_ROWS and rows * pictures[0].numel() <= _MOST_DENSE_ENTRIES
        model = cls(describe(operator), rows * is_dense).to(pictures.device)
        model.operator = operator
        if is_dense:
            moments = _Moments(operator, pictures)
            share = _best_sample_share(operator, pictures)
            model.mean, (model.cross, model.variance) = moments.mean, moments.blend(share)
        else:
            model.mean, model.spectrum = _mean_and_spectrum(operator, pictures)
        return model

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        vars(self).pop("dense", None)
        super()._load_from_state_dict(*arguments, **options)

    @cached_property
    def dense(self) -> DenseGaussian:
        """The prepared gain of a completion that is small enough to have one."""
        return DenseGaussian(self.operator, self.mean, self.cross)

    def forward(self, y: Tensor, noise: Tensor | None = None) -> Tensor:
        """The estimates for a batch of data, without the checks of `solve`."""
        if self.is_dense:
            return self.dense.complete(y, noise)
        return self._structured(self.operator, y, noise).x

    def start(self, problem: Problem, start: Start | None) -> Run:
        self.require_fit(problem)
        y, noise = problem.y, problem.given_noise
        if self.is_dense:
            return Answer(self(y, noise), std=partial(self._dense_std, y.detach(), noise))
        if noise is None and problem.operator.row_gain is None:
            noise = problem.noise()
        return self._structured(problem.operator, y, noise)

    def _dense_std(self, y: Tensor, noise: Tensor | None) -> Tensor:
        explained = self.dense.explained_variance(y, noise)
        return (self.variance.to(explained) - explained).clamp(min=0).sqrt()

    def _structured(self, operator: Operator, y: Tensor, noise: Tensor | None) -> Answer:
        like = operator.adjoint(y[:1].detach())
        variances = y.new_zeros(1, dtype=torch.float64) if noise is None else noise.square()
        if self.trained_for is None:
            prior = StructuredGaussian(operator, natural_spectrum(operator), like)
            mean = flat_fit(operator, y, like)
            rest = y - operator.apply(mean)
            scale = prior.scale(rest, variances)
        else:
            prior, mean = (
                StructuredGaussian(operator, self.spectrum, like),
                self.mean.to(like)[None],
            )
            rest, scale = y - operator.apply(mean), variances.new_ones(1)
        if noise is not None:
            variances = ratio(variances, per_item(scale, variances))
        x, converged = prior.complete(rest, variances)
        std = partial(_structured_std, prior, variances, scale)
        return Answer(mean + x, std, converged)


def flat_fit(operator: Operator, y: Tensor, like: Tensor) -> Tensor:
    """For each item, the flat picture that fits best; zero if the data cannot tell."""
    ones = torch.ones_like(like[:1])
    flat = operator.apply(ones)
    power = dot(flat, flat)
    is_seen = power > 1e-8 * operator.mean_gain**2 * ones.numel()
    return ones * per_item(ratio(dot(flat, y), power * is_seen), ones)


def _structured_std(prior: StructuredGaussian, variances: Tensor, scale: Tensor) -> Tensor:
    errors = torch.stack([prior.error_variance(item[None]) for item in variances])
    return (errors * per_item(scale, errors)).sqrt()


def _mean_and_spectrum(operator: Operator, pictures: Tensor) -> tuple[Tensor, Tensor]:
    """Both are pulled toward those of photos in general by as much as a few pictures weigh."""
    basis, count = CosineBasis(operator.in_shape, operator.spatial_axes), len(pictures)
    level = pictures.mean((0, *operator.spatial_axes), keepdim=True)[0]
    mean = torch.lerp(level, pictures.mean(0), count / (count + 500))
    parts = pictures.split(_PICTURES_AT_ONCE)
    power = torch.stack([basis.analyse(part - mean).square().sum(0) for part in parts]).sum(0)
    usual = natural_spectrum(operator).to(power)
    return mean, (power + 8 * usual * (power / usual).mean() / count) / (count + 8)


class _Moments:
    """The covariance of readings with pixels, by the sample and by its cosine spectrum alone."""

    def __init__(self, operator: Operator, pictures: Tensor) -> None:
        self.mean, spectrum = _mean_and_spectrum(operator, pictures)
        basis = CosineBasis(operator.in_shape, operator.spatial_axes)
        self.sample, self.sample_variance = 0 * self.mean, 0 * self.mean
        for part in pictures.split(_PICTURES_AT_ONCE):
            part = part - self.mean
            rows = as_real_rows(operator.apply(part))
            self.sample = self.sample + torch.tensordot(rows.T, part, 1) / len(pictures)
            self.sample_variance = self.sample_variance + part.square().sum(0) / len(pictures)
        self.smooth = basis.multiply(_patterns(operator, operator.apply(pictures[:1])), spectrum)
        self.smooth_variance = spectrum
        for axis in basis.axes:
            side = operator.in_shape[axis]
            waves = CosineBasis((side,), (-1,)).analyse(torch.eye(side).to(spectrum))
            self.smooth_variance = (self.smooth_variance.movedim(axis, -1) @ waves.T**2).movedim(
                -1, axis
            )

    def blend(self, share: float) -> tuple[Tensor, Tensor]:
        """The covariances and the pixels' variances, with that `share` of the sample's."""
        pairs = (self.smooth, self.sample), (self.smooth_variance, self.sample_variance)
        cross, variance = (torch.lerp(smooth, sample, share) for smooth, sample in pairs)
        return cross, variance


def _patterns(operator: Operator, like: Tensor) -> Tensor:
    """For each real number in the data, the real picture that it is the inner product with."""
    units = torch.eye(as_real_rows(like).shape[1]).to(like.real)
    units = torch.view_as_complex(units.view(len(units), -1, 2)) if like.is_complex() else units
    return operator.adjoint(units.view(-1, *operator.out_shape)).real


def _best_sample_share(operator: Operator, pictures: Tensor) -> float:
    if len(pictures) < 50:
        return 0.0
    cut = len(pictures) - min(len(pictures) // 5, 2000)
    moments, held_out = _Moments(operator, pictures[:cut]), pictures[cut:]
    held_out = held_out - moments.mean
    readings = as_real_rows(operator.apply(held_out)).double()

    def error(share: float) -> float:
        cross, _ = moments.blend(share)
        covariance = as_real_rows(operator.apply(cross)).double()
        covariance.diagonal().add_(1e-6 * covariance.diagonal().median() + 1e-30)
        weights = torch.linalg.solve(covariance.T, readings.T).T.float()
        misses = (torch.tensordot(weights, cross, 1) - held_out).flatten(1)
        return float((misses.square().sum(1) + 1e-30).log().mean())

    return min(_SAMPLE_SHARES, key=error)
