"""Descent along proposed directions (Moeller, Möllenhoff and Cremers 2019)."""

from collections.abc import Callable

import torch
from torch import Tensor

from invkit.arrays import dot, norm, per_item, ratio, rms, widen
from invkit.solvers.base import Assessment, Tolerance
from invkit.solvers.descent import SteepestDescent
from invkit.solvers.problem import Problem

Proposer = Callable[[Tensor, Tensor], Tensor]
"""From the estimate and the gradient to a direction to subtract."""

# The cone's bounds, in gradient steps of the safe length; the half-space's, as a share of x.
_LEAST_STEPS, _MOST_STEPS, _LEAST_SHARE = 1e-3, 1e7, 1e-6
# An estimated noise level that is this near is not worth pursuing with bare gradient steps.
_ESTIMATE_SLACK = 1.1
_BISECTIONS = 10


def into_cone(z: Tensor, g: Tensor, least: Tensor, most: Tensor) -> Tensor:
    """`z` forced into ``<d, g> >= least |g|²`` and ``|d| <= most |g|``."""
    squared = dot(g, g)
    along = ratio(dot(z, g), squared)
    across = z - per_item(along, g) * g
    along = along.clamp(least, most / 2)
    # No epsilon is added to a length: near the solution it would outweigh the gradient.
    room, size = (most.square() - along.square()) * squared, dot(across, across)
    shrink = torch.where(size > room, ratio(room.detach(), size.detach()), 1).sqrt()
    return per_item(along, g) * g + per_item(shrink, g) * across


def into_half_space(z: Tensor, g: Tensor, least: Tensor) -> Tensor:
    """`z` forced into ``<d, g> >= least |g|``."""
    missing = (least * norm(g.detach()) - dot(z, g)).clamp(min=0)
    return z + per_item(ratio(missing, dot(g, g)), g) * g


class Dissipation(SteepestDescent):
    """Follow `propose` as far as the objective allows, until the residual is down to the noise.

    The proposer has `free_steps` to itself. After those, each of its steps is followed by one
    against the gradient, so that even a hostile one leaves the speed of gradient descent. One
    that `retires` is not asked again.
    """

    tolerance = 1e-6

    def __init__(
        self,
        problem: Problem,
        x: Tensor,
        propose: Proposer,
        is_cone: bool,
        free_steps: int,
        retires: bool,
    ) -> None:
        super().__init__(problem, x)
        self.propose, self.is_cone, self.free_steps, self.taken = propose, is_cone, free_steps, 0
        self.retires = retires
        self.noise = problem.noise()
        self.patience = 1 if self.noise.any() else 5
        self.arrived = self._is_within_noise(x)

    def step(self) -> None:
        if self.taken < self.free_steps or not self.retires:
            direction = self.admit(self.propose(self.x, self.gradient))
            self.move(direction, self.search(direction, (~self.arrived).double()))
        self.taken += 1
        is_rough = self.problem.given_noise is None or self.problem.has_outliers
        if self.taken == self.free_steps and is_rough:
            self.noise = self.noise * _ESTIMATE_SLACK
        self.arrived = self._is_within_noise(self.x)
        if self.taken > self.free_steps and not self.arrived.all():
            length = self.search(self.gradient, self.trial * ~self.arrived)
            self.follow_gradient(self._not_past_noise(length) if self.patience == 1 else length)
            self.arrived = self._is_within_noise(self.x)

    def admit(self, proposal: Tensor) -> Tensor:
        """The descent direction that stands in for `proposal`, whatever that holds."""
        # In double precision, and cut to size first, so that no square overflows.
        z, g = widen(proposal), widen(self.gradient)
        largest = z.detach().abs().flatten(1).amax(1)
        z = torch.where(per_item(largest, z).isfinite(), z, 0)
        reach = _MOST_STEPS * self.safe * norm(g.detach())
        z = z * per_item(ratio(reach, largest.nan_to_num(0, 0)).clamp(max=1), z)
        if self.is_cone:
            direction = into_cone(z, g, _LEAST_STEPS * self.safe, _MOST_STEPS * self.safe)
        else:
            direction = into_half_space(z, g, _LEAST_SHARE * norm(self.problem.guess.detach()))
        direction = direction.to(self.x.dtype)
        return direction.where(direction.isfinite(), 0)

    def assess(self, steps: int, tol: Tolerance) -> Assessment:
        found = super().assess(steps, tol)
        # Until the gradient has had a say, standing still is no sign of a minimum.
        is_untested = (norm(self.gradient) > 0) & (steps <= self.free_steps + self.patience)
        error = found.error.where(~is_untested, found.error.clamp(min=1))
        return found._replace(error=error.where(~self.arrived, 0))

    @torch.no_grad()
    def _is_within_noise(self, x: Tensor) -> Tensor:
        operator = self.problem.operator
        sizes = (operator.apply(x) - self.problem.y).abs()
        if operator.measured is not None:
            sizes = sizes[:, operator.measured.to(x.device).expand(operator.out_shape)]
        if self.problem.has_outliers:  # Their own size would keep any mean above the noise.
            level = sizes.flatten(1).median(1).values / (
                0.8326 if self.problem.y.is_complex() else 0.6745
            )
        else:
            level = rms(sizes)
        return (level <= self.noise) & (self.noise > 0)

    def _not_past_noise(self, length: Tensor) -> Tensor:
        """A gradient step that would go on to fit the noise ends where it gets to it."""

        def arrives(length: Tensor) -> Tensor:
            return self._is_within_noise(self.x - per_item(length, self.x) * self.gradient)

        if (passes := arrives(length) & ~self.arrived).any():
            stride = length
            for _ in range(_BISECTIONS):
                stride = stride / 2
                length = torch.where(passes & arrives(length - stride), length - stride, length)
        return length
