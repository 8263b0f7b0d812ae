"""A denoiser in the place of a prox (Venkatakrishnan, Bouman and Wohlberg 2013)."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from invkit.arrays import per_item, ratio, rms
from invkit.checks import require_choice, require_count
from invkit.functions import Domain, Term, Tikhonov
from invkit.functions.denoising import Denoising
from invkit.functions.penalties import Divergence, Squares
from invkit.operators.pixelwise import as_planes
from invkit.solvers.anchored import anchored_minimum
from invkit.solvers.base import Assessment, Run, Solver, Start, Tolerance
from invkit.solvers.choice import is_a_filter
from invkit.solvers.driver import drive
from invkit.solvers.fista import total_curvature
from invkit.solvers.least_squares import LeastSquares
from invkit.solvers.primal_dual import is_denoising
from invkit.solvers.problem import Problem, add_up, is_quadratic

# Noise levels of the schedule, as shares of the picture's range.
_HIGHEST_LEVEL = 0.2
_HIGHEST_WITH_OUTLIERS = 0.3
_LOWEST_LEVEL = 0.003
_MOST_TRUST = 1.5  # From 2 on, the steps would overshoot ever further.


@dataclass(frozen=True)
class PlugAndPlay(Solver):
    """Alternate between the data and a `Denoiser`, whose noise level falls from step to step.

    Parameters
    ----------
    scheme
        ``"hqs"``: half-quadratic splitting (Zhang et al. 2021).
        ``"admm"``: the same with a multiplier.
        ``"gradient"``: a gradient step on the data, then the denoiser.
        ``"averaged"``: the mean of a gradient step and the denoised estimate (Meinhardt et
        al. 2017).
        These four follow a fixed schedule, and report ``converged=None``.
        ``"convergent"``: ADMM that goes on until the iterates settle, which they do for any
        denoiser (Chan, Wang and Elgendy 2017). The limit is a fixed point, not a minimum.
    steps
        The length of the schedule: by default 16 to 30, and 100 for the two gradient schemes.

    Examples
    --------
    >>> shrink = ik.Denoiser(lambda image, sigma: image - sigma * (image - image.mean()))
    >>> A = ik.Blur(np.ones((3, 3)) / 9, (8, 8))
    >>> ik.solve(A, np.eye(8), shrink, noise=0.1, solver=ik.PlugAndPlay("convergent")).converged
    True
    """

    scheme: str = "hqs"
    steps: int | None = None

    def __post_init__(self) -> None:
        require_choice(self.scheme, _SCHEMES, "scheme")
        if self.steps is not None:
            require_count(self.steps, "steps")

    @classmethod
    def suited_to(cls, problem: Problem) -> "PlugAndPlay":
        """The default: "hqs", unless that would come out too dark or fill in too slowly."""
        loss = problem.terms[0]
        is_sparse = 4 * problem.y[0].numel() < problem.guess[0].numel() and not loss.has_prox
        is_counted = isinstance(loss.function, Divergence) and loss.has_prox
        return cls("admm" if is_counted or (is_sparse and is_quadratic(loss)) else "hqs")

    @property
    def name(self) -> str:
        return f"PlugAndPlay({self.scheme})"

    def start(self, problem: Problem, start: Start | None) -> Run:
        learned = [term for term in problem.terms if isinstance(term.function, Denoising)]
        if len(learned) != 1 or not learned[0].is_direct:
            raise ValueError("PlugAndPlay needs exactly one Denoiser in the prior, of x itself")
        convex = problem.with_terms(term for term in problem.terms if term is not learned[0])
        scheme, steps = _SCHEMES[self.scheme], self.steps
        sees_all = is_denoising(problem)
        if self == PlugAndPlay() and sees_all and len(convex.constraints) == len(convex.terms) - 1:
            scheme, steps = (scheme, 8) if _is_uneven(problem.given_noise) else (_OnePass, None)
        return scheme(convex, learned[0], start or Start(_first_estimate(convex)), steps)


class _Scheme(Run):
    """The noise schedule, and the two half steps that the schemes are made of.

    Attributes
    ----------
    coupling
        The strength of the prior, in units of the noise's variance.
    last_share
        The level at which the schedule ends, as a share of the noise.
    """

    usual_steps = 24
    coupling: float
    last_share = 1.0

    def __init__(self, convex: Problem, learned: Term, start: Start, steps: int | None) -> None:
        assert isinstance(learned.function, Denoising)
        self.convex, self.denoiser, self.strength = convex, learned.function, learned.weight
        self.estimate, self.memory_of_fit, self.taken = start.x, start.memory, 0
        self.scheduled = self.length = steps or self.usual_steps
        self.low, self.span, self.variation = _ranges(
            convex, start.x if convex.operator.rough_inverse(convex.y[:1]) is None else convex.guess
        )
        self.gain = convex.operator.rough_norm or 1.0
        self.noise = convex.noise() / self.gain
        self.last = self.last_share * torch.maximum(self.noise, _LOWEST_LEVEL * self.variation)
        highest = _HIGHEST_WITH_OUTLIERS if convex.has_outliers else _HIGHEST_LEVEL
        self.first = torch.maximum(highest * self.variation, self.last)

    @property
    def x(self) -> Tensor:  # type: ignore[override]
        return self.convex.confine(self.estimate)

    def step(self) -> None:
        progress = min(1, (self.taken / (self.scheduled - 1)) if self.scheduled > 1 else 1)
        self.advance(self.first * (self.last / self.first) ** progress)
        self.taken += 1

    def advance(self, sigma: Tensor) -> None:
        """Take one step, with the denoiser at level `sigma`."""
        raise NotImplementedError

    def denoise(self, v: Tensor, sigma: Tensor) -> Tensor:
        """The denoiser's half step."""
        return self.denoiser.denoise(v, sigma, self.low, self.span, self.taken)

    def fit(self, v: Tensor, sigma: Tensor) -> Tensor:
        """The data's half step: the prox of all convex terms, by the solver that suits them."""
        cost = self.convex.misfit_cost
        pull = self.coupling * cost(self.gain * torch.maximum(self.noise, self.last / 3))
        if self.convex.has_outliers:
            # No outlier may drag a pixel further than the denoiser can take for noise.
            force = self.convex.steepest_slope() * self.convex.operator.mean_gain
            pull = torch.maximum(pull, force * sigma)
        weight = self.strength * pull / sigma.square()
        fitted, self.memory_of_fit = anchored_minimum(
            self.evened(), Start(v, self.memory_of_fit), weight
        )
        return fitted

    def evened(self) -> Problem:
        """The convex terms, with noisier data drawn toward what the estimate predicts.

        A denoiser takes noise above its level for detail, which the next data step amplifies.
        """
        loss, *priors = self.convex.terms
        if self.trust is None:
            return self.convex
        predicted = loss.operator.apply(self.estimate)
        data = torch.addcmul(predicted, self.trust, self.convex.y - predicted)
        return self.convex.with_terms([replace(loss, function=Squares(data)), *priors])

    @cached_property
    def trust(self) -> Tensor | None:
        """The factors that bring each entry's noise to the mean level, if it is uneven."""
        deviations = self.convex.noise_map() if is_quadratic(self.convex.terms[0]) else None
        if deviations is None:
            return None
        factors = ratio(per_item(self.convex.noise(), deviations), deviations, 1.0)
        return factors.clamp(max=_MOST_TRUST).to(self.convex.y.real.dtype)


def _is_uneven(deviations: Tensor | None) -> bool:
    if deviations is None or deviations.ndim == 1:
        return False
    low, high = deviations.flatten(1).aminmax(dim=1)
    return bool((high > 1.5 * low).any())


def _first_estimate(problem: Problem) -> Tensor:
    """A back-projection has holes and dark borders, which a denoiser would take for detail."""
    operator = problem.operator
    if operator.rough_inverse(problem.y[:1]) is not None:
        return problem.guess
    smoothness = Tikhonov(0.05 * operator.mean_gain**2, order=1).terms(Domain.of(operator))[0]
    fit = replace(problem.terms[0], function=Squares(problem.y))
    smooth = problem.with_terms([fit, smoothness.for_batch(problem.y)])
    return drive(LeastSquares().start(smooth, None), smooth, max_steps=100).end.x


def _ranges(problem: Problem, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each item's lowest value, its range, and its widest range within one colour."""
    values = as_planes(x.detach(), problem.operator.channel_axis)
    values = torch.cat([values.real, values.imag], dim=1) if values.is_complex() else values
    axes = tuple(range(2, values.ndim))
    lows, highs = values.amin(axes).double(), values.amax(axes).double()
    low = lows.amin(1)
    size, variation = torch.maximum(highs, -lows).amax(1), (highs - lows).amax(1)
    # A picture that is flat to rounding has no scale but its brightness.
    rounding = 100 * torch.finfo(values.dtype).eps * size
    variation = torch.where(variation > rounding, variation, (0.02 * size).clamp(min=1e-15))
    return low, torch.maximum(highs.amax(1) - low, variation), variation


class _OnePass(_Scheme):
    """For plain Gaussian denoising, the denoiser's answer is the answer."""

    usual_steps = 1

    def advance(self, sigma: Tensor) -> None:
        operator = self.convex.operator
        noisy = operator.adjoint(self.convex.y)
        noisy = noisy if operator.norm() == 1 else noisy / operator.norm() ** 2
        level = self.noise * self.strength.sqrt()
        self.estimate = self.denoise(noisy, torch.maximum(level, 1e-6 * self.variation))


class _HalfQuadratic(_Scheme):
    coupling = 0.24  # Much less, and the data step lets through more noise than it announces.
    last_share = 0.5

    def __init__(self, convex: Problem, learned: Term, start: Start, steps: int | None) -> None:
        # Missing samples fill in slowly, and since they amplify no noise, momentum is safe.
        is_sampled = convex.terms[0].has_prox and not convex.has_outliers
        super().__init__(convex, learned, start, steps or (16 if is_a_filter(convex) else 30))
        self.momentum, self.previous = 0.5 if is_sampled else 0.0, start.x

    def advance(self, sigma: Tensor) -> None:
        ahead = self.estimate
        if self.momentum:
            ahead = ahead.lerp(self.previous, -self.momentum * (self.taken > 1))
            self.previous = self.estimate
        self.estimate = self.denoise(self.fit(ahead, sigma), sigma)


class _Multiplier(_Scheme):
    multiplier: Tensor | float = 0.0

    def __init__(self, convex: Problem, learned: Term, start: Start, steps: int | None) -> None:
        super().__init__(convex, learned, start, steps)
        self.coupling = 1.1 if convex.terms[0].has_prox else 0.55
        if isinstance(convex.terms[0].function, Divergence):
            # Lone photons stand out far more than Gaussian noise of their variance.
            self.strength = self.strength * (1 + 0.3 * convex.photon_share().square()).clamp(max=2)

    def advance(self, sigma: Tensor) -> None:
        variance = per_item(sigma.square(), self.estimate)
        shift = self.multiplier * variance
        self.fitted = self.fit(self.estimate - shift, sigma)
        noisy = self.fitted + shift
        self.estimate = self.denoise(noisy, sigma)
        self.multiplier = ratio(noisy - self.estimate, variance)


class _Convergent(_Multiplier):
    """After the schedule the level keeps falling, and no step may move further than it allows.

    The moves then sum to a finite length, whatever the denoiser does.
    """

    tolerance = 1e-4
    patience = 1

    def __init__(self, convex: Problem, learned: Term, start: Start, steps: int | None) -> None:
        super().__init__(convex, learned, start, steps)
        self.length = None

    def advance(self, sigma: Tensor) -> None:
        self.previous = self.estimate
        super().advance(sigma * 0.8 ** max(0, self.taken + 1 - self.scheduled))

    def denoise(self, v: Tensor, sigma: Tensor) -> Tensor:
        move = super().denoise(v, sigma) - v
        return v + move * per_item(ratio(2 * sigma, rms(move.detach()), 1.0).clamp(max=1), v)

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        unrest = rms(self.estimate - self.previous) + rms(self.estimate - self.fitted)
        return Assessment(None, unrest / self.variation + (steps < self.scheduled))


class _Gradient(_Scheme):
    usual_steps = 100

    def __init__(self, convex: Problem, learned: Term, start: Start, steps: int | None) -> None:
        super().__init__(convex, learned, start, steps)
        self.smooth = [term for term in convex.terms if term.function.curvature is not None]
        if len(self.smooth) + len(convex.constraints) < len(convex.terms):
            raise ValueError(
                "the gradient schemes need the squared or Huber loss, and no other prior than "
                "Tikhonov and constraints on x; use the scheme 'hqs' or 'admm'"
            )
        curvature = total_curvature(self.smooth)
        self.stride = per_item(ratio(torch.full_like(curvature, 1.9), curvature), start.x)
        self.first = torch.maximum(self.first / 4, self.last)

    def advance(self, sigma: Tensor) -> None:
        self.estimate = self.denoise(self.descended(), sigma * self.strength.sqrt())

    def descended(self) -> Tensor:
        """The estimate after a gradient step on the data."""
        x = self.x
        return x - self.stride * add_up(term.gradient(x) for term in self.smooth)


class _Averaged(_Gradient):
    def advance(self, sigma: Tensor) -> None:
        denoised = self.denoise(self.x, sigma * self.strength.sqrt())
        self.estimate = (self.descended() + denoised) / 2


_SCHEMES: dict[str, type[_Scheme]] = {
    "hqs": _HalfQuadratic,
    "admm": _Multiplier,
    "gradient": _Gradient,
    "averaged": _Averaged,
    "convergent": _Convergent,
}
