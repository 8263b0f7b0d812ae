"""The prox of any prior, and priors as PyProximal functions."""

from typing import Any

import numpy as np

from invkit.arrays import Array, Shape, to_tensor
from invkit.functions import Prior, as_prior
from invkit.operators import Identity
from invkit.solvers.solve import solve


def prox(prior: Prior, v: Array, step: float = 1.0, channel_axis: int | None = None) -> Array:
    """The x that minimises ``step * prior(x) + |x - v|² / 2``; an open weight counts as 1.

    Examples
    --------
    >>> ik.prox(ik.L1(), [-2.0, 0.5, 3.0])
    array([-1.,  0.,  2.])
    """
    identity = Identity(to_tensor(v, "v").shape, channel_axis)
    return solve(identity, v, step * as_prior(prior)).x


def to_pyproximal(prior: Prior, shape: Shape, channel_axis: int | None = None) -> Any:
    """`prior` as a PyProximal function of flattened arrays of `shape`.

    Examples
    --------
    >>> ik.to_pyproximal(ik.TV(2.0), (2, 2))(np.array([0.0, 1.0, 0.0, 1.0]))
    4.0
    """
    import pyproximal

    class Exported(pyproximal.ProxOperator):
        def __call__(self, x: np.ndarray) -> float:
            return prior(x.reshape(shape), channel_axis)

        def prox(self, x: np.ndarray, tau: float) -> np.ndarray:
            return prox(prior, x.reshape(shape), float(tau), channel_axis).ravel()

    return Exported()
