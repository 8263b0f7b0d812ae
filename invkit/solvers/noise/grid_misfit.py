"""What a scan holds that no picture on the pixel grid can explain.

Real edges are sharper than a pixel. With many views and little noise, that misfit is the larger
error, and a fit as close as the noise alone allows would turn it into ripples.
"""

import math

import torch
from torch import Tensor

from invkit.arrays import rms, unit_differences, white_noise
from invkit.functions import Domain, Term, Tikhonov
from invkit.functions.penalties import Squares
from invkit.operators import Operator
from invkit.solvers.conjugate_gradients import ConjugateGradients
from invkit.solvers.driver import drive
from invkit.solvers.problem import Problem

_STEPS = 30
_ORDER = 6
# Measured on projections of a finer grid: the misfit, over the finest detail along the detector
# and over what least squares leaves of it.
_SHARE_OF_DETAIL = 0.7
_TIMES_THE_RESIDUAL = 10
_CLEAR_EXCESS = 1.3


def grid_misfit(operator: Operator, y: Tensor, noise: Tensor) -> Tensor:
    """Each item's misfit beyond `noise`, or 0 if least squares leaves no more than of noise."""
    most = _SHARE_OF_DETAIL * _beyond(rms(unit_differences(y, _ORDER)), noise)
    if 2 * y[0].numel() < math.prod(operator.in_shape) or not (most > noise / 2).any():
        return torch.zeros_like(noise)
    data = torch.cat([y, white_noise((1, *y.shape[1:]), y)])
    # A faint prior has the steps preconditioned.
    (damping,) = Tikhonov(1e-6 * operator.rough_norm**2).terms(Domain.of(operator))
    loss = Term(Squares(data), operator, noise.new_ones(1))
    fit = Problem((loss, damping.for_batch(data)), data, lambda: noise)
    x = drive(ConjugateGradients().start(fit, None), fit, 0.0, _STEPS).end.x
    left, share = rms(operator.apply(x) - data).split([len(y), 1])
    found = most.minimum(_TIMES_THE_RESIDUAL * _beyond(left, _CLEAR_EXCESS * share * noise))
    return found.where(most > noise / 2, 0)


def _beyond(total: Tensor, part: Tensor) -> Tensor:
    return (total.square() - part.square()).clamp(min=0).sqrt()
