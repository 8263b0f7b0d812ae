"""X-ray projections along parallel rays and along fans."""

import math
from collections.abc import Iterable
from functools import cached_property
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import Array, on_parts, to_numpy, to_shape, to_tensor
from invkit.checks import require_finite
from invkit.constant import Constant
from invkit.kernels.bridge import linear_map
from invkit.operators import ramp_filter, view_noise
from invkit.operators.base import Operator
from invkit.operators.cosine_basis import CosineBasis
from invkit.operators.diagonal import Diagonal
from invkit.operators.probing import largest_gram_eigenvalue
from invkit.operators.ray_bundles import AnyBundle, Bundle, ParallelBundle


class Tomography(Operator):
    """What `Radon` and `FanBeam` share: the integrals along lines ``x cos t + y sin t = s``."""

    has_views = True

    def __init__(
        self,
        shape: Iterable[int],
        angles: Array,
        detectors: int | None,
        center: float | None,
        pitch: float,
    ) -> None:
        sides, degrees = to_shape(shape), to_tensor(angles, "angles")
        if len(sides) != 2:
            raise ValueError(f"shape must be (H, W), found {sides}; slices are a batch")
        if degrees.ndim != 1 or not len(degrees) or degrees.is_complex():
            raise ValueError(f"angles must list degrees, found shape {tuple(degrees.shape)}")
        require_finite(degrees, "angles")
        require_placing(center, pitch)
        self.angles, self.pitch = to_numpy(degrees).astype(float), float(pitch)
        if detectors is None:
            detectors = math.ceil(2 * self._shadow(math.hypot(*sides) / 2) / pitch)
            detectors += (detectors - sides[1]) % 2  # Rays at 0° then meet the pixels' middles.
        super().__init__(sides, (len(degrees), *to_shape([detectors], "detectors")))
        self.center = (detectors - 1) / 2 if center is None else float(center)
        self.offsets = (np.arange(detectors) - self.center) * self.pitch

    def apply(self, x: Tensor) -> Tensor:
        return on_parts(lambda part: linear_map(part, self._project, self._spread), x)

    def adjoint(self, y: Tensor) -> Tensor:
        return on_parts(lambda part: linear_map(part, self._spread, self._project), y)

    def filtered_back_projection(self, y: Tensor, window: str = "ramp") -> Tensor:
        """The direct inverse for a batch of sinograms."""
        raise NotImplementedError

    def rough_inverse(self, y: Tensor) -> Tensor:
        return self.filtered_back_projection(y, "hann")

    def noise_view(self, y: Tensor) -> Tensor:
        return y

    def shadow_noise(self, level: Tensor, y: Tensor) -> tuple[Tensor, Tensor] | None:
        if len(np.unique(self.angles)) < view_noise.FEWEST_VIEWS or y.is_complex():
            return None
        reach = self._shadow(math.hypot(*self.in_shape) / 2) / self.pitch
        noiseless = self.apply(self.rough_inverse(y))
        return view_noise.shadow_noise(level, y, noiseless, self.angles, reach)

    @property
    def rough_norm(self) -> float:
        """The gain for detail of the size that priors decide on; the mean's is far greater."""
        growth = max(1, max(self.in_shape) / 256) ** 1.5  # Both factors measured best for ADMM.
        return math.sqrt(32 * growth * len(self.angles) / self.pitch)

    def gram_bounds(self) -> list[Diagonal]:
        return [self._bound]

    @cached_property
    @torch.no_grad()
    def _bound(self) -> Diagonal:
        """Many views add up to a gain of 1 / frequency, and a lone one gives a ray's length."""
        basis, side = CosineBasis(self.in_shape, (-2, -1)), max(self.in_shape)
        frequency = torch.hypot(basis.angles(-2), basis.angles(-1)) / (2 * math.pi)
        density = 1 / float(np.median(ramp_filter.view_weights(self.angles)))
        gains = (density / (frequency + 0.3 / side) + side) / self.pitch
        scale = largest_gram_eigenvalue(self @ Diagonal(basis, gains.rsqrt()), roughly=True)
        return Diagonal(basis, scale * gains)

    def _shadow(self, radius: float) -> float:
        """How far from the axis a disc of that radius shows on the detector."""
        return radius

    def _lines(self) -> tuple[np.ndarray, np.ndarray]:
        """t in radians, of each view or each ray, and s."""
        raise NotImplementedError

    @cached_property
    def _bundles(self) -> list[tuple[Bundle, bool, Constant, Constant]]:
        """The rays that cross all rows and those that cross all columns, with index and length."""
        t, s = self._lines()
        is_parallel = t.shape != self.out_shape
        kind = ParallelBundle if is_parallel else AnyBundle
        cos, sin = np.cos(t), np.sin(t)
        is_flat = np.abs(sin) > np.abs(cos) + 1e-9
        along, across = np.where(is_flat, -sin, cos), np.where(is_flat, -cos, sin)
        numbers = np.arange(math.prod(self.out_shape)).reshape(self.out_shape)
        places, lengths = s / along, np.broadcast_to(1 / np.abs(along), self.out_shape)
        slopes = across / along
        bundles: list[tuple[Bundle, bool, Constant, Constant]] = []
        for flat in (False, True):
            chosen = is_flat[:, 0] == flat if is_parallel else is_flat == flat
            lines, length = self.in_shape[::-1] if flat else self.in_shape
            if chosen.any():
                bundle = kind(
                    lines, length, places[chosen] + (length - 1) / 2, slopes[chosen].ravel()
                )
                tables = (Constant(torch.tensor(v[chosen].ravel())) for v in (numbers, lengths))
                bundles.append((bundle, flat, next(tables), next(tables)))
        return bundles

    def _project(self, x: Tensor) -> Tensor:
        y = x.new_empty(len(x), math.prod(self.out_shape))
        for bundle, is_flat, index, lengths in self._bundles:
            y.index_copy_(
                1, index.like(x), bundle.project(x.mT if is_flat else x) * lengths.like(x)
            )
        return y.view(-1, *self.out_shape)

    def _spread(self, y: Tensor) -> Tensor:
        parts = []
        for bundle, is_flat, index, lengths in self._bundles:
            x = bundle.spread(y.flatten(1).index_select(1, index.like(y)) * lengths.like(y))
            parts.append(x.mT if is_flat else x)
        return sum(parts[1:], parts[0]).contiguous()


def require_placing(center: object, pitch: object) -> None:
    """Refuse a detector that is nowhere."""
    is_placed = center is None or (isinstance(center, Real) and math.isfinite(center))
    if not (is_placed and isinstance(pitch, Real) and 0 < float(pitch) < math.inf):
        raise ValueError(
            f"center must be a number and pitch positive; found {center!r} and {pitch!r}"
        )


class Radon(Tomography):
    """Parallel-beam projections: (H, W) to (angles, detectors), with lengths in pixels.

    With x to the right and y up from the picture's middle, a point lands at ``x cos a + y sin a``
    from the axis, as in scikit-image and ASTRA.

    Parameters
    ----------
    angles
        In degrees, in any order.
    detectors
        By default enough for the picture's diagonal.
    center
        The detector, not necessarily whole, that the axis lands on; by default the middle.
    pitch
        The distance between detectors, in pixels.

    Examples
    --------
    >>> ik.Radon((2, 2), [0, 90], detectors=2) @ [[1.0, 2.0], [3.0, 5.0]]
    array([[4., 7.],
           [8., 3.]])
    """

    def __init__(
        self,
        shape: Iterable[int],
        angles: Array,
        detectors: int | None = None,
        center: float | None = None,
        pitch: float = 1.0,
    ) -> None:
        super().__init__(shape, angles, detectors, center, pitch)

    def filtered_back_projection(self, y: Tensor, window: str = "ramp") -> Tensor:
        fine, margin = self._fine
        weighted = y * y.real.new_tensor(ramp_filter.ray_weights(self.angles, self.offsets))
        filtered = on_parts(lambda part: ramp_filter.filtered(part, window, margin), weighted)
        return fine.adjoint(filtered) / ramp_filter.REFINEMENT

    @cached_property
    def _fine(self) -> tuple["Radon", int]:
        """Closer rays, which back-project without moiré, and reach every corner."""
        short = math.hypot(*self.in_shape) / 2 - min(-self.offsets[0], self.offsets[-1])
        margin, times = max(0, math.ceil(short / self.pitch)), ramp_filter.REFINEMENT
        detectors, center = times * (len(self.offsets) + 2 * margin), times * (self.center + margin)
        return Radon(self.in_shape, self.angles, detectors, center, self.pitch / times), margin

    def _lines(self) -> tuple[np.ndarray, np.ndarray]:
        return np.radians(self.angles)[:, None], self.offsets


class FanBeam(Tomography):
    """Projections from a point source onto a flat detector.

    A point lands at ``D (x cos a + y sin a) / (D - x sin a + y cos a)``, measured at the axis.
    The other arguments are those of `Radon`.

    Parameters
    ----------
    distance
        D, from the source to the axis, in pixels. The source must lie outside the picture.
    pitch
        The distance between detectors, divided by the magnification, in pixels.

    Examples
    --------
    >>> float((ik.FanBeam((9, 9), [0], distance=20, detectors=1) @ np.ones((9, 9)))[0, 0])
    9.0
    """

    def __init__(
        self,
        shape: Iterable[int],
        angles: Array,
        distance: float,
        detectors: int | None = None,
        center: float | None = None,
        pitch: float = 1.0,
    ) -> None:
        shape = to_shape(shape)
        if not (radius := math.hypot(*shape) / 2) < distance < math.inf:
            raise ValueError(
                f"distance must put the source outside the picture, beyond {radius:.1f} pixels "
                f"from the axis; found {distance}"
            )
        self.distance = float(distance)
        super().__init__(shape, angles, detectors, center, pitch)

    def filtered_back_projection(self, y: Tensor, window: str = "ramp") -> Tensor:
        parallel, index, weights = self._rebinned
        _, which, repeats = self._directions
        shares = y / y.real.new_tensor(repeats[which, None])
        y = torch.zeros_like(y[:, : len(repeats)]).index_add(
            1, torch.tensor(which, device=y.device), shares
        )
        resorted = (y.flatten(1)[:, index.like(y)] * weights.like(y)).sum(1)
        return parallel.filtered_back_projection(resorted, window)

    @cached_property
    def _directions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.unique(
            (self.angles % 360).round(6) % 360, return_inverse=True, return_counts=True
        )

    @cached_property
    def _rebinned(self) -> tuple[Radon, Constant, Constant]:
        """Parallel rays, and the four measured ones that each is interpolated from."""
        index, weights, angles, offsets = ramp_filter.rebinning(
            self._directions[0], self.offsets, self.distance, self.pitch
        )
        parallel = Radon(self.in_shape, angles, len(offsets), pitch=self.pitch)
        return parallel, Constant(torch.tensor(index)), Constant(torch.tensor(weights))

    def _shadow(self, radius: float) -> float:
        return self.distance * math.tan(min(math.asin(radius / self.distance), 1.3))

    def _lines(self) -> tuple[np.ndarray, np.ndarray]:
        tilt = np.arctan(self.offsets / self.distance)
        return np.radians(self.angles)[:, None] - tilt, self.distance * np.sin(tilt)
