"""The dual variable of one term, as primal-dual methods and ADMM update it."""

import copy
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import centred, dot, norm, per_item, ratio
from invkit.batches import Batched
from invkit.functions import Term
from invkit.functions.penalties import GroupLengths
from invkit.kernels import variation
from invkit.kernels.bridge import is_real_on_cpu
from invkit.operators import Gradient
from invkit.operators.pixelwise import as_planes
from invkit.solvers.problem import Problem


class Audit(NamedTuple):
    """A term at x, with a subgradient p at a point near K x.

    Attributes
    ----------
    slack
        By how much the tangent with slope p lies below the function at K x.
    pull
        K.H @ p.
    force
        The most that a p of this length could pull.
    breach
        The relative distance of K x from the function's domain.
    """

    slack: Tensor
    pull: Tensor
    force: Tensor
    breach: Tensor


class Dual(Batched):
    """The multiplier p of the term ``weight * f(K x)``, and its step size for each item."""

    per_item = ("term", "p")
    place: int  # Among the terms of the problem.

    def __init__(self, term: Term, x: Tensor, p: Tensor | None) -> None:
        self.term = term
        self.p = torch.zeros_like(term.operator.apply(x.detach())) if p is None else p

    def set_step(self, step: Tensor) -> None:
        """Use these step sizes from now on."""
        self.step, self.reach = per_item(step, self.p), per_item(self.term.weight / step, self.p)

    def ascend(self, x: Tensor, relaxation: float, boost: float = 1.0) -> None:
        """Take a proximal ascent step at `x`, of `boost` times the step size."""
        self.ascend_at(self.term.operator.apply(x), relaxation, boost)

    def ascend_at(self, image: Tensor, relaxation: float, boost: float = 1.0) -> None:
        """The same, given K x."""
        moved, _ = self._trial(image, boost)
        self.p = moved if relaxation == 1 else torch.lerp(self.p, moved, relaxation)

    def pull(self) -> Tensor:
        """K.H @ p."""
        return self.term.operator.adjoint(self.p)

    def value(self, x: Tensor) -> Tensor:
        """The term's value."""
        return self.term.value(x)

    def audit(self, x: Tensor, boost: float = 1.0) -> Audit:
        """Measure the term's share in the distance from optimality."""
        function, operator, weight = self.term.function, self.term.operator, self.term.weight
        image = operator.apply(x)
        p, touching = self._trial(image, boost)
        inside = function.project(image)
        rise = weight * (function.value(inside) - function.value(touching))
        slack = (rise - dot(p, inside - touching)).abs()
        breach = torch.zeros_like(slack)
        if inside is not image:
            # Outside the domain the objective reads too low, by about the price of the way back.
            slack = slack + dot(p, image - inside).abs()
            # Where the solution is zero, all that is left of the image is rounding.
            rounding = 16 * torch.finfo(p.dtype).eps * norm(p / self.step)
            beyond = (norm(image - inside) - rounding).clamp(min=0)
            breach = ratio(beyond, torch.maximum(norm(image), norm(inside)))
        return Audit(slack, operator.adjoint(p), norm(p) * operator.rough_norm, breach)

    def _trial(self, image: Tensor, boost: float) -> tuple[Tensor, Tensor]:
        """The next p, and the point at which it is a subgradient."""
        step, reach = (
            (self.step, self.reach) if boost == 1 else (self.step * boost, self.reach / boost)
        )
        shifted = torch.addcmul(image, self.p, step.reciprocal())
        touching = self.term.function.prox(shifted, reach)
        return (shifted - touching) * step, touching


class VariationDual(Dual):
    """The compiled twin of `Dual` for total variation. It updates p in place."""

    def __init__(self, term: Term, gradient: Gradient, x: Tensor, p: Tensor | None) -> None:
        self.term, self.channel_axis, self.wraps = term, gradient.channel_axis, gradient.periodic
        batch, channels, *sides = as_planes(x, self.channel_axis).shape
        self.sides, self.planar_shape = np.array(sides), (-1, channels, *sides)
        self.along = np.array([gradient.spatial_axes.index(axis) for axis in gradient.axes])
        local = getattr(term.function, "local", None)
        self.local = (x.new_empty(0) if local is None else local.like(x)).flatten().numpy()
        self._adopt(x.new_zeros(batch, len(self.along), channels, *sides))
        if p is not None:
            self.p.copy_(p)

    def _adopt(self, planar: Tensor) -> None:
        self.planar, self.field = planar, planar.flatten(3).numpy()
        self.p = (
            planar[:, :, 0] if self.channel_axis is None else planar.movedim(2, self.channel_axis)
        )
        self.radius = self._numbers(self.term.weight)

    def select(self, items: Tensor) -> Self:
        chosen = copy.copy(self)
        chosen.term = self.term.select(items)
        chosen._adopt(self.planar[items])
        return chosen

    def set_step(self, step: Tensor) -> None:
        self._step = self._numbers(step)

    def flatten(self, x: Tensor) -> np.ndarray:
        """`x` as the kernels take it: a view, if its colour planes already lie apart."""
        planes = x if self.channel_axis is None else x.movedim(self.channel_axis, 1)
        return planes.contiguous().numpy().reshape(len(self.field), self.planar_shape[1], -1)

    def unflatten(self, planes: np.ndarray) -> Tensor:
        """Undo `flatten`, without copying."""
        if self.channel_axis is None:
            return torch.from_numpy(planes.reshape(-1, *self.planar_shape[2:]))
        return torch.from_numpy(planes.reshape(self.planar_shape)).movedim(1, self.channel_axis)

    def ascend(self, x: Tensor, relaxation: float, boost: float = 1.0) -> None:
        self.ascend_flat(self.field, self.flatten(x), relaxation, boost)

    def ascend_flat(self, p: np.ndarray, x: np.ndarray, relaxation: float, boost: float) -> None:
        """`ascend`, for arrays in the kernels' layout."""
        variation.ascend(
            p,
            x,
            self.sides,
            self.along,
            self.local,
            self.wraps,
            self._step * boost,
            self.radius,
            relaxation,
        )

    def pull(self) -> Tensor:
        return self._pull(self.field)

    def value(self, x: Tensor) -> Tensor:
        sums = np.empty((len(x), 8 if x[0].numel() > 2**14 else 1))
        variation.lengths(sums, self.flatten(x), self.sides, self.along, self.local, self.wraps)
        return self.term.weight * torch.from_numpy(sums.sum(1))

    def audit(self, x: Tensor, boost: float = 1.0) -> Audit:
        p = torch.from_numpy(self.field).clone()
        self.ascend_flat(p.numpy(), self.flatten(x), 1.0, boost)
        pull = self._pull(p.numpy())
        # The pull sums to zero, so a large mean would add nothing but rounding error.
        slack = (self.value(x) - dot(pull, centred(x))).abs()
        return Audit(slack, pull, norm(p) * self.term.operator.rough_norm, torch.zeros_like(slack))

    def _pull(self, p: np.ndarray) -> Tensor:
        out = np.empty((len(p), *p.shape[2:]), p.dtype)
        variation.pull_back(out, p, self.sides, self.along)
        return self.unflatten(out)

    def _numbers(self, values: Tensor) -> np.ndarray:
        return values.detach().expand(len(self.field)).numpy().astype(self.field.dtype)


def dual_for(term: Term, problem: Problem, x: Tensor, p: Tensor | None) -> Dual:
    """The fastest dual that can serve `term`, starting from `p` or from zero."""
    gradient, function = term.operator, term.function
    if isinstance(gradient, Gradient) and isinstance(function, GroupLengths):
        couples_all = set(function.axes) == {1, gradient.channel_axis or 1}
        if couples_all and is_real_on_cpu(x) and not problem.tracks_gradient:
            return VariationDual(term, gradient, x, p)
    return Dual(term, x, p)
