"""A batch of inverse problems, as solvers see it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import centred, dot, per_item, ratio, rms, widen
from invkit.batches import Batched
from invkit.functions import Term
from invkit.functions.denoising import Denoising
from invkit.functions.losses import NoiseLevel
from invkit.functions.penalties import GroupLengths, Squares
from invkit.kernels.bridge import tracks_gradient
from invkit.operators import Gradient, Identity, Operator
from invkit.operators.algebra import Product


def _no_map() -> None:
    return None


@dataclass(frozen=True)
class Problem(Batched):
    """Minimise the sum of `terms`, of which the first is the loss, for each item of `y`.

    Attributes
    ----------
    noise
        Returns each item's noise level, estimating it on first use.
    has_outliers
        Whether the loss is one for data with outliers, of which a noise level says too little.
    given_noise
        The deviation that the user gave, for each item or for each entry.
    noise_map
        Returns the deviation of each entry, if the noise is uneven.
    copies
        The batch consists of this many slightly perturbed copies of a smaller one. Copies of an
        item take the same steps, so that their differences are derivatives.
    """

    terms: tuple[Term, ...]
    y: Tensor
    noise: NoiseLevel
    has_outliers: bool = False
    given_noise: Tensor | None = None
    noise_map: Callable[[], Tensor | None] = _no_map
    copies: int = 1
    per_item = ("terms", "y", "given_noise", "guess", "contrast")

    @property
    def operator(self) -> Operator:
        """The forward model."""
        return self.terms[0].operator

    @cached_property
    def guess(self) -> Tensor:
        """A start, and a scale: at worst the multiple of the back-projection that fits best."""
        if (estimate := self.operator.rough_inverse(self.y)) is not None:
            return _without_spikes(estimate, self.operator) if self.has_outliers else estimate
        back = self.operator.adjoint(self.y)
        image = self.operator.apply(back)
        return back * per_item(ratio(dot(back, back), dot(image, image)), back)

    @cached_property
    def tracks_gradient(self) -> bool:
        """Whether autograd is recording anything that the solution depends on."""
        if not torch.is_grad_enabled():
            return False
        if tracks_gradient(self.y, self.guess, *(term.weight for term in self.terms)):
            return True
        # Any other term may hide a parameter, which its value gives away.
        plain = (Identity, Gradient)
        hiding = (
            t for t in self.terms[1:] if not t.function.degree or type(t.operator) not in plain
        )
        images = (t.function.project(t.operator.apply(self.guess)) for t in hiding)
        return tracks_gradient(*images)

    @cached_property
    def contrast(self) -> Tensor:
        """The usual variation of each item of x; never zero."""
        x = self.guess.detach()
        size = torch.maximum(rms(centred(x)), 1e-3 * rms(x))
        return torch.where(size > 0, size, 1)

    def steepest_slope(self) -> Tensor:
        """How hard a gross outlier pulls, under a robust loss."""
        far = 100 * self.contrast * self.operator.rough_norm
        return self.misfit_cost(far) / (2 * far)

    def tame(self, residual: Tensor) -> Tensor:
        """`residual` with any outliers cut down to the size of the picture's own variation."""
        if not self.has_outliers:
            return residual
        limit = per_item(2 * self.contrast * self.operator.rough_norm, residual)
        return residual * (limit / residual.abs()).clamp(max=1)

    def outlier_cost(self) -> Tensor | float:
        """The part of the loss that comes from the sheer size of outliers, whatever x is."""
        if not self.has_outliers:
            return 0.0
        loss, fit = self.terms[0].function, self.operator.apply(self.guess.detach())
        return (loss.value(fit) - loss.value(self.y + self.tame(fit - self.y))).detach()

    def photon_share(self) -> Tensor:
        """For counts, the noise as a share of the mean: 1 at one photon a pixel."""
        return ratio(self.noise(), self.y.detach().flatten(1).mean(1))

    def misfit_cost(self, size: Tensor) -> Tensor:
        """Twice the loss per entry, if each item's data were missed by `size` everywhere."""
        loss, y = self.terms[0], self.y.detach()
        if is_quadratic(loss) or not loss.function.degree:
            return size.square()
        return 2 * loss.function.value(y + per_item(size, y)).detach() / y[0].numel()

    @property
    def constraints(self) -> list[Term]:
        """The priors that confine x itself."""
        return [t for t in self.terms[1:] if t.is_direct and not t.function.degree]

    @property
    def has_value(self) -> bool:
        """Whether there is an objective at all, which a denoiser rules out."""
        return not any(isinstance(term.function, Denoising) for term in self.terms)

    @property
    def is_quadratic(self) -> bool:
        """Whether the minimum solves a linear system."""
        return all(is_quadratic(term) for term in self.terms)

    @property
    def is_flattening(self) -> bool:
        """Whether TV is so strong that flat regions grow to much of the picture."""
        variations = ((t.weight, t.function) for t in self.terms)
        weights = (w for w, f in variations if isinstance(f, GroupLengths) and f.local is None)
        scale = self.contrast * self.operator.rough_norm
        return any((w > 2 * self.misfit_cost(scale) / self.contrast).any() for w in weights)

    def in_safe_precision(self) -> Problem:
        """The problem in double precision, if single rounding of x would swamp the tolerance."""
        if self.y.real.dtype == torch.float64 or not self.has_value or self.is_quadratic:
            return self
        size = rms(self.y) / self.operator.rough_norm if self.has_outliers else rms(self.guess)
        is_far_from_zero = (size > 500 * self.contrast).any()
        return self.widened() if is_far_from_zero or self.is_flattening else self

    def objective(self, x: Tensor) -> Tensor:
        """The value for each item."""
        return add_up(term.value(x) for term in self.terms)

    def confine(self, x: Tensor) -> Tensor:
        """`x` moved inside the constraints, so that they hold exactly and not just to tolerance."""
        for term in self.terms[1:]:
            if term.is_direct:
                x = term.function.project(x)
        return x

    def shared(self, numbers: Tensor) -> Tensor:
        """One number for each item, with every copy given that of its original."""
        if self.copies == 1 or len(numbers) == 1:
            return numbers
        return numbers[: len(numbers) // self.copies].repeat(self.copies)

    def with_terms(self, terms: Iterable[Term]) -> Problem:
        """The same data with other terms, the loss's operator staying as it is."""
        changed = replace(self, terms=tuple(terms))
        # What depends on the data alone need not be found again.
        changed.__dict__.update(
            {k: v for k, v in vars(self).items() if k == "contrast"}, guess=self.guess
        )
        return changed

    def with_weight(self, weight: Tensor) -> Problem:
        """The same problem with the open weight settled."""
        return self.with_terms(replace(t, weight=weight) if t.is_open else t for t in self.terms)

    def widened(self) -> Problem:
        """The same problem in double precision."""

        def widened(term: Term) -> Term:
            centre = term.function.centre
            if centre is None:
                return term
            return replace(term, function=term.function.moved_to(widen(centre)))

        return replace(self, terms=tuple(map(widened, self.terms)), y=widen(self.y))

    def substitution(self) -> tuple[Problem, Operator, Operator] | None:
        """The problem in s = C x, with C and its inverse, if that makes every term banded.

        For speeds and their cumulative sum, s is the position.
        """
        *later, first = self.operator.product_parts
        if (inverse := first.banded_inverse) is None:
            return None
        wide = self.widened()
        loss = replace(
            wide.terms[0], operator=Product(later) if later else Identity(first.out_shape)
        )
        terms = loss, *(replace(t, operator=t.operator @ inverse) for t in wide.terms[1:])
        if any(term.operator.bandwidth is None for term in terms):
            return None
        return replace(wide, terms=terms), first, inverse


def _without_spikes(x: Tensor, operator: Operator) -> Tensor:
    """The running median of five along each side."""
    for axis in () if x.is_complex() else operator.spatial_axes:
        side = x.shape[axis]
        places = torch.from_numpy(np.pad(np.arange(side), 2, "reflect")).to(x.device)
        x = x.index_select(axis, places).unfold(axis, 5, 1).median(-1).values
    return x


def is_quadratic(term: Term) -> bool:
    """Whether `term` is a sum of squares."""
    return isinstance(term.function, Squares)


def add_up(tensors: Iterable[Tensor]) -> Tensor:
    """The sum of at least one tensor."""
    return reduce(torch.add, tensors)


def right_hand_side(terms: Iterable[Term]) -> Tensor:
    """The b of the normal equations of quadratic `terms`, at least one of which has a centre."""
    return add_up(t.pull(t.function.centre) for t in terms if t.function.centre is not None)
