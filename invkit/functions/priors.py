"""The classical priors. A weight of None is chosen from the data by `solve`."""

from dataclasses import dataclass, field

from invkit.arrays import Array, to_tensor
from invkit.checks import require_choice, require_non_negative
from invkit.constant import Constant
from invkit.functions.base import Domain, Prior, Term
from invkit.functions.penalties import GroupLengths, Magnitudes, Squares
from invkit.operators import Gradient, Operator
from invkit.operators.gradient import SecondDifference


def require_weight(weight: Array | None) -> None:
    """Refuse a weight that is neither None nor non-negative."""
    if weight is not None:
        require_non_negative(weight, "weight")


def _require_boundary(boundary: str | None) -> None:
    if boundary is not None:
        require_choice(boundary, ("reflect", "periodic"), "boundary")


def _gradient(
    domain: Domain, boundary: str | None, axes: tuple[int, ...] | None = None
) -> Gradient:
    default = "periodic" if domain.wraps else "reflect"
    return Gradient(domain.shape, domain.channel_axis, boundary or default, axes)


@dataclass(frozen=True)
class Tikhonov(Prior):
    """``weight / 2 * |D x|²``: smoothness, with a direct solve wherever structure allows.

    Parameters
    ----------
    order
        D is the identity (0), the gradient (1) or the Laplacian (2). On a vector, order 2 takes the
        inner second differences only, so that a straight line costs nothing.
    boundary
        As for `TV`.

    Examples
    --------
    >>> ik.solve(ik.Identity(2), [2.0, 4.0], ik.Tikhonov(1.0)).x
    array([1., 2.])
    """

    weight: Array | None = None
    order: int = 0
    boundary: str | None = None

    def __post_init__(self) -> None:
        require_weight(self.weight)
        _require_boundary(self.boundary)
        if self.order not in (0, 1, 2):
            raise ValueError(f"order must be 0, 1 or 2, found {self.order!r}")

    def terms(self, domain: Domain) -> list[Term]:
        return [Term.of(Squares(), self._operator(domain), self.weight)]

    def _operator(self, domain: Domain) -> Operator:
        gradient = _gradient(domain, self.boundary)
        if self.order < 2:
            return gradient if self.order else domain.identity()
        if len(domain.shape) > 1 or gradient.periodic:
            return gradient.gram()
        return SecondDifference(domain.shape[0]) if domain.shape[0] > 2 else 0 * gradient


@dataclass(frozen=True)
class TV(Prior):
    """Total variation, ``weight * sum(|gradient(x)|)``: flat regions with sharp edges.

    Differences are forward ones, and the length is taken over all axes and colours together.

    Parameters
    ----------
    boundary
        "reflect" or "periodic". By default it wraps around only if the first operator applied to x
        is a periodic blur.
    axes
        Those of the unknown to take differences along, if not all but colour.
    pixel_weights
        A factor for each pixel's length, of the unknown's shape without colour: low where an edge
        is expected.

    Examples
    --------
    >>> ik.solve(ik.Identity(4), [0.0, 0.0, 1.0, 1.0], ik.TV(0.5)).x.round(3)
    array([0.25, 0.25, 0.75, 0.75])
    """

    weight: Array | None = None
    boundary: str | None = None
    axes: tuple[int, ...] | None = None
    pixel_weights: Array | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        require_weight(self.weight)
        _require_boundary(self.boundary)
        if self.pixel_weights is not None:
            require_non_negative(self.pixel_weights, "pixel_weights")

    def terms(self, domain: Domain) -> list[Term]:
        gradient = _gradient(domain, self.boundary, self.axes)
        coupled = (1,) if gradient.channel_axis is None else (1, gradient.channel_axis)
        return [Term.of(GroupLengths(coupled, self._local(gradient)), gradient, self.weight)]

    def _local(self, gradient: Gradient) -> Constant | None:
        if self.pixel_weights is None:
            return None
        local = to_tensor(self.pixel_weights, "pixel_weights")
        sides = tuple(gradient.in_shape[axis] for axis in gradient.spatial_axes)
        if local.shape != sides:
            raise ValueError(
                f"pixel_weights has shape {tuple(local.shape)}, but the unknown's sides are {sides}"
            )
        return Constant(
            local if gradient.channel_axis is None else local.unsqueeze(gradient.channel_axis)
        )


@dataclass(frozen=True)
class Consistency(Prior):
    """``weight * sum(|x[t + 1] - x[t]|)`` along the first axis: frames that change in few places.

    Examples
    --------
    >>> ik.Consistency(1.0)([[0.0, 5.0], [0.0, 7.0]])
    2.0
    """

    weight: Array | None = None

    def __post_init__(self) -> None:
        require_weight(self.weight)

    def terms(self, domain: Domain) -> list[Term]:
        return TV(self.weight, "reflect", axes=(0,)).terms(domain)


@dataclass(frozen=True)
class L1(Prior):
    """``weight * sum(|x|)``: few non-zero entries. ``L1() @ W`` asks that of ``W @ x``.

    Examples
    --------
    >>> ik.solve(ik.Identity(3), [-2.0, 0.5, 3.0], ik.L1(1.0)).x
    array([-1.,  0.,  2.])
    """

    weight: Array | None = None

    def __post_init__(self) -> None:
        require_weight(self.weight)

    def terms(self, domain: Domain) -> list[Term]:
        return [Term.of(Magnitudes(), domain.identity(), self.weight)]
