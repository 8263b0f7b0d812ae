"""What is wrong with real single-pixel readings: noise, an offset, and lost values."""

import math
import warnings

import torch
from torch import Tensor

from invkit.arrays import per_item, total
from invkit.learned import Completion
from invkit.learned.completion import flat_fit
from invkit.learned.structured_gaussian import StructuredGaussian, natural_spectrum
from invkit.operators import Hadamard, Mask, Operator
from invkit.solvers import solve

_OFFSET_SIGNIFICANCE = 4
_FEWEST_READINGS = 16


def pair_noise(patterns: Operator, pairs: Tensor) -> Tensor:
    """The two halves of every pattern add up to the same light, so their sums show the noise."""
    sums = pairs.detach().reshape(-1, patterns.out_shape[0], 2).sum(2).double()
    # Differences, so that a lamp's slow drift does not count.
    variances = sums.diff().square().nanmean(1).nan_to_num() / 2
    return (variances / math.prod(patterns.in_shape)).sqrt()


def noise_and_offset(operator: Operator, y: Tensor, may_have_offset: bool) -> tuple[Tensor, Tensor]:
    """Each item's rough noise level, and any offset of its readings that is beyond chance."""
    like = operator.adjoint(y[:1])
    prior = StructuredGaussian(operator, natural_spectrum(operator), like)

    def detail(y: Tensor) -> Tensor:
        return y - operator.apply(flat_fit(operator, y, like))

    variances, noise = prior.fit_levels(detail(y))
    is_hadamard = isinstance(operator.product_parts[-1], Hadamard)
    if not (may_have_offset and is_hadamard and y.shape[1] >= _FEWEST_READINGS):
        return noise, torch.zeros_like(y[:1])
    is_seen = prior.spread > 0
    is_telling = is_seen & (operator.apply(torch.ones_like(like)).abs() < 0.5)
    # An offset passes for noise, so the levels are fitted again without the likeliest one.
    for _ in range(2):
        weights = is_telling / variances.clamp(min=1e-30)
        estimate = total(weights * y) / total(weights)
        variances, without = prior.fit_levels(detail(y - is_seen * per_item(estimate, y)))
    is_real = estimate.abs() > _OFFSET_SIGNIFICANCE / total(is_telling / variances).sqrt()
    return torch.where(is_real, without, noise), is_seen * per_item(estimate * is_real, y)


def fill_lost(operator: Operator, y: Tensor) -> Tensor:
    """`y` with each NaN replaced by what that channel's other readings suggest."""
    is_known = y.isfinite()
    if is_known.all():
        return y
    filled = y.where(is_known, 0)
    masks, groups = is_known.unique(dim=0, return_inverse=True)
    for group, mask in enumerate(masks):
        members = groups == group
        if not (mask if operator.measured is None else mask & operator.measured).any():
            dead = members.nonzero()[:, 0].tolist()
            warnings.warn(f"the channels {dead} have no readings, and come out as 0", stacklevel=4)
        elif not mask.all():
            x = solve(Mask(mask) @ operator, y[members], solver=Completion()).x
            filled[members] = y[members].where(mask, operator.apply(x))
    return filled


def sees_mean(patterns: Operator, is_lost: Tensor, like: Tensor) -> Tensor:
    """For each item, whether the readings that it has respond to a flat picture."""
    powers = patterns.apply(like.new_ones(1, *patterns.in_shape)).abs().square()
    return total(powers * ~is_lost) > 1e-8 * patterns.mean_gain**2 * like[0].numel()
