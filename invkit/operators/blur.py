"""Convolution with a point spread function."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain, combinations

import numpy as np
import torch
from torch import Tensor

from invkit.arrays import Array, on_parts
from invkit.checks import require_choice
from invkit.constant import Constant
from invkit.operators.base import Operator
from invkit.operators.bases import FourierBasis, PaddedFourierBasis
from invkit.operators.convolution import ValidConvolution, spectrum
from invkit.operators.cosine_basis import CosineBasis
from invkit.operators.diagonal import Diagonal
from invkit.operators.pixelwise import Crop, as_planes, repeat_edges

_WIDEST_BAND = 64


class Blur(Operator):
    """True convolution with `psf`, centred as ``scipy.ndimage.convolve``.

    Parameters
    ----------
    psf
        The kernel, with one axis for each axis of `shape` but colour. It is used as given, not
        normalised. Gradients reach it if it is a tensor that asks for them.
    shape
        Of the sharp scene, colour axis included.
    boundary
        What lies past the border: the mirror image ("reflect"), the other side ("periodic"), or
        "zero". "valid" assumes nothing, and returns only the pixels that the scene determines.

    Examples
    --------
    >>> ik.Blur([1.0, 2.0, 3.0], 5) @ [0.0, 0.0, 1.0, 0.0, 0.0]
    array([0., 1., 2., 3., 0.])
    """

    keeps_pictures = True

    def __init__(
        self,
        psf: Array,
        shape: int | Iterable[int],
        boundary: str = "reflect",
        channel_axis: int | None = None,
    ) -> None:
        require_choice(boundary, ("reflect", "periodic", "zero", "valid"), "boundary")
        super().__init__(shape, shape, channel_axis)
        self.psf, self.boundary = Constant.given(psf, "psf"), boundary
        taps = tuple(self.psf.value.shape)
        self.sides = tuple(self.in_shape[axis] for axis in self.spatial_axes)
        if len(taps) != len(self.sides) or 0 in taps or self.psf.value.is_complex():
            raise ValueError(
                f"psf must be real, with one axis for each of the sides {self.sides}; found shape "
                f"{taps}. A colour axis is part of shape, and is declared with channel_axis"
            )
        if boundary == "valid" and any(k > n for k, n in zip(taps, self.sides, strict=True)):
            raise ValueError(
                f"a valid blur needs a scene as large as the psf {taps}, found {self.sides}"
            )
        self._margins = [(0, 0) if boundary == "valid" else ((k - 1) // 2, k // 2) for k in taps]
        padded = (n + sum(margin) for n, margin in zip(self.sides, self._margins, strict=True))
        self._convolution = ValidConvolution(self.psf, tuple(padded))
        kept = dict(zip(self.spatial_axes, self._convolution.kept, strict=True))
        self.out_shape = tuple(kept.get(a, self.in_shape[a]) for a in range(-len(self.in_shape), 0))
        self.wraps = boundary == "periodic"
        if len(self.in_shape) == 1 and not self.wraps and taps[0] <= _WIDEST_BAND:
            self.bandwidth = taps[0] - 1
        self._circulant: Diagonal | None = None
        self._bounds: list[Diagonal] | None = None

    def apply(self, x: Tensor) -> Tensor:
        if self._filters_in_place(x):
            return self._as_circulant().apply(x)
        if self._is_interleaved(x):
            return self._across_colours.apply(x)
        return self._by_plane(lambda planes: self._convolution.apply(self._extend(planes)), x)

    def adjoint(self, y: Tensor) -> Tensor:
        if self._filters_in_place(y):
            return self._as_circulant().adjoint(y)
        if self._is_interleaved(y):
            return self._across_colours.adjoint(y)
        return self._by_plane(lambda planes: self._fold(self._convolution.adjoint(planes)), y)

    def diagonalised(self) -> Diagonal | None:
        if self.wraps:
            return self._as_circulant()
        if self.boundary == "reflect" and not self._uneven_axes():
            return self._in_cosines(lambda transfer: transfer.real, [])
        return None

    def as_filter(self) -> tuple[Operator, Diagonal] | None:
        if self.boundary != "valid":
            return super().as_filter()
        return Crop(self.in_shape, self.out_shape), self._as_circulant()

    @property
    def rough_norm(self) -> float:
        psf = self.psf.value.detach()
        if (psf >= 0).all():
            return float(psf.sum())
        return float(torch.fft.rfftn(psf, [2 * taps for taps in psf.shape]).abs().max())

    def norm(self) -> float:
        is_learned = self.psf.value.requires_grad
        return super().norm() if is_learned or self._reached_sum is None else self._reached_sum

    @cached_property
    def _reached_sum(self) -> float | None:
        psf = self.psf.value
        if self.boundary in ("zero", "valid") and (psf >= 0).all():
            # The kernel's sum is a bound, and in a large picture one broad hump all but meets it.
            hump = torch.ones((), dtype=torch.float64)
            for side, taps in zip(self.sides, psf.shape, strict=True):
                places = (torch.arange(side) - taps // 2) / max(side - taps, 1)
                hump = hump[..., None] * torch.sin(math.pi * places.clamp(0, 1))
            x = self._over_colours(hump).expand(1, *self.in_shape)
            if self.apply(x).norm() > 0.997 * float(psf.sum()) * x.norm():
                return float(psf.double().sum())
        return None

    def gram_bounds(self) -> list[Diagonal]:
        if self._bounds is None or self.psf.value.requires_grad:
            self._bounds = self._find_bounds()
        return self._bounds

    def rough_inverse(self, y: Tensor) -> Tensor | None:
        psf = self.psf.like(y)
        if psf.sum().abs() <= psf.abs().sum() / 2:
            return None
        x = y / psf.sum()
        if self.boundary == "zero":  # Undo the dark border.
            x = x / (self.apply(torch.ones_like(y[:1].real)) / psf.sum()).clamp(min=0.1)
        if self.boundary == "valid":
            before = [0] * len(self.in_shape)
            for axis, taps in zip(self.spatial_axes, psf.shape, strict=True):
                before[axis] = (taps - 1) // 2
            x = repeat_edges(x, self.in_shape, before)
        return x

    def noise_view(self, y: Tensor) -> Tensor:
        return as_planes(y, self.channel_axis)

    def _find_bounds(self) -> list[Diagonal]:
        if self.boundary == "zero":
            return []
        if self.boundary != "reflect":
            return [
                self._as_circulant().squared()
            ]  # A valid blur is some rows of the periodic one.
        # This blur and those by the kernel's mirror images add up to a diagonal Gram operator.
        return [self._in_cosines(lambda h: (h.conj() * h).real, self._uneven_axes())]

    def _filters_in_place(self, x: Tensor) -> bool:
        """Whether FFTs of the picture's own size are the fastest way."""
        is_quick = FourierBasis(self.in_shape, self.spatial_axes).is_quick
        return self.wraps and is_quick and not (self._convolution.has_few_taps and x.is_cpu)

    def _is_interleaved(self, x: Tensor) -> bool:
        """Whether direct sums can run along the colours as they lie, which spares sorting them."""
        is_direct = self._convolution.has_few_taps and x.is_cpu
        return is_direct and self.channel_axis == -1 and x.stride(-1) == 1

    @cached_property
    def _across_colours(self) -> "Blur":
        return Blur(self.psf.value[..., None], self.in_shape, self.boundary)

    def _by_plane(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        planes = on_parts(function, as_planes(x, self.channel_axis))
        return planes[:, 0] if self.channel_axis is None else planes.movedim(1, self.channel_axis)

    def _borrowed(self, side: int, before: int, after: int) -> tuple[Tensor, Tensor]:
        """The pixels that stand in for those before and after a line."""
        mode = "wrap" if self.wraps else "symmetric"
        places = torch.from_numpy(np.pad(np.arange(side), (before, after), mode))  # type: ignore[call-overload]
        return places[:before], places[before + side :]

    def _extend(self, x: Tensor) -> Tensor:
        if self.boundary == "valid":
            return x
        x = torch.nn.functional.pad(x, list(chain(*reversed(self._margins))))
        if self.boundary != "zero":
            for axis, side, (before, after) in self._borders():
                first, last = self._borrowed(side, before, after)
                line = x.movedim(axis, 0)
                line[:before], line[before + side :] = line[first + before], line[last + before]
        return x

    def _fold(self, x: Tensor) -> Tensor:
        """The adjoint of `_extend`, for a tensor that may be overwritten."""
        for axis, side, (before, after) in self._borders():
            line = x.movedim(axis, 0)
            if self.boundary in ("reflect", "periodic"):
                places = torch.cat(self._borrowed(side, before, after)).to(x.device)
                outside = torch.cat([line[:before], line[before + side :]])
                line.index_put_((places + before,), outside, accumulate=True)
            x = x.narrow(axis, before, side)
        return x

    def _borders(self) -> Iterable[tuple[int, int, tuple[int, int]]]:
        return zip(range(-len(self.sides), 0), self.sides, self._margins, strict=True)

    def _over_colours(self, values: Tensor) -> Tensor:
        return values if self.channel_axis is None else values.unsqueeze(self.channel_axis)

    def _as_circulant(self) -> Diagonal:
        if self._circulant is None or self.psf.value.requires_grad:
            # A valid blur's outputs are put first, where a crop finds them.
            taps = self.psf.value.shape
            origin = tuple(k - 1 if self.boundary == "valid" else k // 2 for k in taps)
            kind = FourierBasis if self.wraps else PaddedFourierBasis.if_quicker
            basis = kind(self.in_shape, self.spatial_axes)
            transfer = self._over_colours(spectrum(self.psf.value, basis.sides, origin))
            self._circulant = Diagonal(basis, transfer)
        return self._circulant

    def _uneven_axes(self) -> list[int]:
        """The axes along which the kernel is not its own mirror image, or may cease to be."""
        psf = self.psf.value
        slack = 4 * torch.finfo(psf.dtype).eps * psf.detach().abs().max()

        def is_even(axis: int) -> bool:
            return psf.shape[axis] % 2 == 1 and bool((psf - psf.flip(axis)).abs().max() <= slack)

        return [axis for axis in range(psf.ndim) if psf.requires_grad or not is_even(axis)]

    def _in_cosines(self, measure: Callable[[Tensor], Tensor], mirrored: list[int]) -> Diagonal:
        """The sum of `measure` of the transfer functions of the kernel's mirror images."""
        doubled = tuple(2 * side for side in self.sides)
        flips = chain(*(combinations(mirrored, count) for count in range(len(mirrored) + 1)))
        middle = tuple(taps // 2 for taps in self.psf.value.shape)
        transfers = (spectrum(self.psf.value.flip(axes), doubled, middle) for axes in flips)
        values = torch.stack([measure(h[*map(slice, self.sides)]) for h in transfers]).sum(0)
        return Diagonal(CosineBasis(self.in_shape, self.spatial_axes), self._over_colours(values))
