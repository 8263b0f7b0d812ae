"""A denoiser in the place of a prox (Venkatakrishnan, Bouman and Wohlberg 2013)."""

from dataclasses import dataclass, replace
from numbers import Integral

import torch
from torch import Tensor

from invkit.arrays import per_item, ratio, require_choice, rms
from invkit.functions import Term
from invkit.functions.denoising import Denoising
from invkit.functions.penalties import Squares
from invkit.operators import Identity
from invkit.solvers.base import Assessment, Run, Solver, Start, Tolerance
from invkit.solvers.choice import choose_solver
from invkit.solvers.driver import drive
from invkit.solvers.fista import total_curvature
from invkit.solvers.problem import Problem, add_up, is_quadratic

K = dict(first=0.2, last=1.0, floor=0.003, coupling=0.23, admm=0.5, inner=20, mom=0.0)


@dataclass(frozen=True)
class PlugAndPlay(Solver):
    """Alternate between the data and a `Denoiser`, whose noise level falls from step to step.

    Parameters
    ----------
    scheme
        ``"hqs"``: half-quadratic splitting (Zhang et al. 2021), the default of `solve`.
        ``"admm"``: the same with a multiplier.
        ``"gradient"``: a gradient step on the data, then the denoiser.
        ``"averaged"``: the mean of a double gradient step and the denoised estimate (Meinhardt et
        al. 2017).
        These four follow a fixed schedule, and report ``converged=None``.
        ``"convergent"``: ADMM that goes on until the iterates settle, which they do for any
        denoiser (Chan, Wang and Elgendy 2017). The limit is a fixed point, not a minimum.
    steps
        The length of the schedule: by default 24, and 100 for the two gradient schemes.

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
        if not (self.steps is None or (isinstance(self.steps, Integral) and self.steps > 0)):
            raise ValueError(f"steps must be a whole number of at least 1, found {self.steps!r}")

    @property
    def name(self) -> str:
        return f"PlugAndPlay({self.scheme})"

    def start(self, problem: Problem, start: Start | None) -> Run:
        learned = [term for term in problem.terms if isinstance(term.function, Denoising)]
        if len(learned) != 1 or not learned[0].is_direct:
            raise ValueError("PlugAndPlay needs exactly one Denoiser in the prior, of x itself")
        convex = problem.with_terms(term for term in problem.terms if term is not learned[0])
        scheme = _SCHEMES[self.scheme]
        gram = problem.operator.gram().diagonalised()
        sees_all = gram is not None and gram.is_scalar and is_quadratic(problem.terms[0])
        if self == PlugAndPlay() and sees_all and len(convex.constraints) == len(convex.terms) - 1:
            scheme = _OnePass
        return scheme(convex, learned[0], start or Start(problem.guess), self.steps)


class _Scheme(Run):
    """The noise schedule, and the two half steps that the schemes are made of."""

    usual_steps = 24
    coupling = 0.23

    def __init__(self, convex: Problem, learned: Term, start: Start, steps: int | None) -> None:
        assert isinstance(learned.function, Denoising)
        self.convex, self.denoiser, self.strength = convex, learned.function, learned.weight
        self.estimate, self.data_start = start.x, start
        self.scheduled = self.length = steps or self.usual_steps
        self.taken = 0
        self.low, self.span = convex.value_range
        gain = convex.operator.gain or 1.0
        self.noise = convex.noise() / gain
        level = torch.maximum(self.noise, K["floor"] * self.span)
        self.last = K["last"] * level
        self.first = torch.maximum(K["first"] * self.span, self.last)
        # At one noise level from their marks, the data and the denoiser's result pull alike.
        self.pull = self.strength * convex.misfit_cost(
            gain * torch.maximum(self.noise, 1e-3 * self.span)
        )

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
        weight = K["coupling"] * self.pull / sigma.square()
        tie = Term(Squares(v), Identity(v.shape[1:]), weight)
        problem = self.convex.with_terms([*self.convex.terms, tie])
        run = choose_solver(problem).start(problem, self.data_start._replace(x=v))
        self.data_start = drive(run, problem, 1e-3, K["inner"], remember=True).end
        return self.data_start.x


class _OnePass(_Scheme):
    """For plain Gaussian denoising, the denoiser's answer is the answer."""

    usual_steps = 1

    def advance(self, sigma: Tensor) -> None:
        operator = self.convex.operator
        noisy = operator.adjoint(self.convex.y)
        noisy = noisy if operator.norm() == 1 else noisy / operator.norm() ** 2
        level = self.noise * self.strength.sqrt()
        self.estimate = self.denoise(noisy, torch.maximum(level, 1e-6 * self.span))


class _HalfQuadratic(_Scheme):
    def advance(self, sigma: Tensor) -> None:
        old = self.estimate
        ahead = old if self.taken < 2 else old + K["mom"] * (old - self.older)
        self.estimate = self.denoise(self.fit(ahead, sigma), sigma)
        self.older = old


class _Multiplier(_Scheme):
    multiplier: Tensor | float = 0.0

    def advance(self, sigma: Tensor) -> None:
        self.fitted = self.fit(self.estimate - self.multiplier, sigma)
        noisy = self.fitted + self.multiplier
        self.estimate = self.denoise(noisy, sigma)
        self.multiplier = noisy - self.estimate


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
        return Assessment(None, unrest / self.span + (steps < self.scheduled))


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
        self.stride = per_item(ratio(torch.ones_like(curvature), curvature), start.x)
        self.first = self.first / 2

    def advance(self, sigma: Tensor) -> None:
        self.estimate = self.denoise(self.descended(1.0), sigma * self.strength.sqrt())

    def descended(self, strides: float) -> Tensor:
        """The estimate after a gradient step on the data."""
        x = self.x
        return x - strides * self.stride * add_up(term.gradient(x) for term in self.smooth)


class _Averaged(_Gradient):
    def advance(self, sigma: Tensor) -> None:
        denoised = self.denoise(self.x, sigma * self.strength.sqrt())
        self.estimate = (self.descended(2.0) + denoised) / 2


_SCHEMES: dict[str, type[_Scheme]] = {
    "hqs": _HalfQuadratic,
    "admm": _Multiplier,
    "gradient": _Gradient,
    "averaged": _Averaged,
    "convergent": _Convergent,
}
