"""Block principal pivoting for many small problems at once (Júdice and Pires 1994)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from invkit.arrays import per_item, widen
from invkit.functions import NonNegative, Simplex
from invkit.functions.penalties import Magnitudes
from invkit.solvers.base import Assessment, Run, Solver, Start, Tolerance
from invkit.solvers.problem import Problem, is_quadratic

_MOST_UNKNOWNS = 40
_MOST_TABULATED = 2**17
_ENTRIES_PER_CHUNK = 2**21
_SWAPS_PER_STEP = 6
_WEAKEST = 1e-8


@dataclass(frozen=True)
class ActiveSet(Solver):
    """The exact least-squares fit at each pixel of a `Mixing`, on the `Simplex` or `NonNegative`.

    Each pixel guesses which of its unknowns are zero, solves for the others, and swaps those that
    prove the guess wrong. Beside `NonNegative`, an `L1` prior is allowed too.
    """

    @staticmethod
    def applies(problem: Problem) -> bool:
        """Whether `problem` has that form."""
        loss, *priors = problem.terms
        if loss.operator.pixel_matrix is None or not is_quadratic(loss) or problem.y.is_complex():
            return False
        sets = [t.function for t in priors if not isinstance(t.function, Magnitudes)]
        is_known = len(sets) == 1 and (sets == [Simplex(-1)] or isinstance(sets[0], NonNegative))
        is_small = loss.operator.in_shape[-1] <= _MOST_UNKNOWNS
        return is_known and is_small and all(term.is_direct for term in priors)

    def start(self, problem: Problem, start: Start | None) -> Run:
        if not self.applies(problem):
            raise ValueError(
                f"{self.name} needs a Mixing of at most {_MOST_UNKNOWNS} spectra under Simplex or "
                "NonNegative; leave solver out to have one chosen"
            )
        return _Run(problem)


class _Run(Run):
    """A pixel's `values` are its free unknowns and, for those held at zero, their multipliers."""

    patience = 1
    tolerance = 0.0
    most_steps = 300

    def __init__(self, problem: Problem) -> None:
        assert problem.operator.pixel_matrix is not None
        self.problem, matrix = problem, widen(problem.operator.pixel_matrix.like(problem.y))
        gram, count = matrix.T @ matrix, matrix.shape[1]
        size = float(gram.detach().trace()) / count or 1.0
        self.eye = torch.eye(count, dtype=gram.dtype, device=gram.device)
        # Spectra that are all but dependent are made just independent enough to be inverted.
        weakest = float(torch.linalg.eigvalsh(gram.detach() / size)[0])
        self.gram = gram / size + max(0, _WEAKEST - weakest) * self.eye
        self.rounding = 1e-14 / max(weakest, _WEAKEST)
        loads = widen(problem.y) @ (matrix / size)
        for term in problem.terms[1:]:
            if isinstance(term.function, Magnitudes):
                loads = loads - per_item(term.weight / size, loads)
        self.sums_to_one = any(isinstance(term.function, Simplex) for term in problem.terms)
        self.loads, self.bits = (
            loads.reshape(-1, count),
            2 ** torch.arange(count, device=gram.device),
        )
        self.free = torch.full((len(self.loads),), 2**count - 1, device=gram.device)
        self.values, self.open = (
            torch.zeros_like(self.loads),
            torch.arange(len(self.free), device=gram.device),
        )
        self.table = (
            self._maps(torch.arange(2**count, device=gram.device))
            if 2 ** (count + 4) <= min(len(self.free), _MOST_TABULATED)
            else None
        )
        self.taken = 0

    @property
    def x(self) -> Tensor:  # type: ignore[override]
        is_free = self.free[:, None] & self.bits != 0
        x = (
            (self.values * is_free)
            .clamp(min=0)
            .to(self.problem.y.dtype)
            .view_as(self.problem.guess)
        )
        return self.problem.confine(x) if len(self.open) else x

    def step(self) -> None:
        # Most pixels settle in a few swaps, too few to be worth an assessment each.
        for _ in range(_SWAPS_PER_STEP):
            if len(self.open):
                chunks = self.open.split(_ENTRIES_PER_CHUNK // len(self.bits) ** 2)
                self.open = torch.cat([self._swap(pixels) for pixels in chunks])
        self.taken += 1

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        items = len(self.problem.y)
        pixels = len(self.free) // items
        return Assessment(
            None, torch.bincount(self.open // pixels, minlength=items).double() / pixels
        )

    def _swap(self, pixels: Tensor) -> Tensor:
        """Solve under the present guesses, improve them, and return the pixels that changed."""
        free, loads = self.free[pixels], self.loads[pixels]
        guesses, which = (free, free) if self.table else free.unique(return_inverse=True)
        maps, offsets = self.table or self._maps(guesses)
        # A weighted sum of looked-up rows, which spares copying a matrix for each pixel.
        rows = which[:, None] * len(self.bits) + torch.arange(len(self.bits), device=free.device)
        columns = maps.flatten(0, 1)
        self.values[pixels] = values = offsets[which] + embedding_bag(
            rows, columns, mode="sum", per_sample_weights=loads
        )
        slack = self.rounding * (loads.detach().abs().amax(1, keepdim=True) + self.sums_to_one)
        wrong = ((values < -slack) * self.bits).sum(1)
        # Swapping all at once can go round in circles; swapping only the first does not.
        self.free[pixels] = free ^ (wrong if self.taken < 2 else wrong & -wrong)
        return pixels[wrong != 0]

    def _maps(self, guesses: Tensor) -> tuple[Tensor, Tensor]:
        """For each guess, the affine map from a pixel's row of loads to its values."""
        is_free = (guesses[:, None] & self.bits != 0).to(self.gram.dtype)
        both = is_free[:, None] * is_free[..., None]
        # The sum's own constraint is added to the matrix, which may be singular only across it.
        gram = self.gram + self.sums_to_one
        inverse = torch.linalg.inv(gram * both + self.eye * (1 - both)) * both
        lift = torch.zeros_like(is_free)
        level = torch.zeros_like(is_free[:, :1])
        if self.sums_to_one:
            sums = inverse.sum(2)
            level = 1 / sums.sum(1, keepdim=True).clamp(min=math.ulp(1))
            lift = sums * level
            inverse = inverse - lift[..., None] * sums[:, None]
        # The multiplier is the gradient, less its common value at the free unknowns.
        slopes = gram @ inverse - self.eye + lift[:, None]
        held = 1 - is_free
        return (inverse + held[..., None] * slopes).mT.contiguous(), lift + held * (
            lift @ gram - level
        )
