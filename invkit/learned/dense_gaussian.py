"""The conditional mean under a Gaussian prior, where covariance times ``A.H`` fits in memory."""

import torch
from torch import Tensor
from torch.nn import functional as F

from invkit.arrays import ratio
from invkit.constant import Constant
from invkit.learned.binding import as_real_rows
from invkit.operators import Operator

_MOST_ENTRIES_AT_ONCE = 2**24


class DenseGaussian:
    """``mean + S A' (A S A' + noise)⁻¹ (y - A mean)``, with all that can be prepared once.

    Parameters
    ----------
    cross
        A S: for each real number in the data, its covariance with the picture.
    """

    @torch.no_grad()
    def __init__(self, operator: Operator, mean: Tensor, cross: Tensor) -> None:
        self.shape, rows = operator.in_shape, cross.flatten(1).double()
        covariance = as_real_rows(operator.apply(cross.double()))
        self.covariance = Constant((covariance + covariance.T) / 2)
        values, vectors = torch.linalg.eigh(self.covariance.value)
        # Repeated readings, and the two halves of a real picture's spectrum, add nothing.
        values = values * (values > 1e-7 * values[-1] / len(values))
        self.values, self.vectors = Constant(values), Constant(vectors)
        self.modes = Constant(vectors.T @ rows)
        self.expected = Constant(as_real_rows(operator.apply(mean.double()[None])))
        self.mean = Constant(mean.double().flatten())
        useful = vectors[:, values > 0]
        gain = useful @ torch.linalg.solve(useful.T @ covariance @ useful, useful.T @ rows)
        self.gain = Constant(gain.T.contiguous())
        self.bias = Constant(self.mean.value - self.expected.value[0] @ gain)

    def complete(self, y: Tensor, noise: Tensor | None = None) -> Tensor:
        """The estimate; `noise` is a deviation for each item, or for each entry."""
        rows = as_real_rows(y)
        if noise is None:
            x = _product(rows, self.gain.like(rows), self.bias.like(rows))
        else:
            turned = (rows - self.expected.like(rows)) @ self.vectors.like(rows)
            weights = self._divide(turned, _variances(noise, y))
            x = torch.addmm(self.mean.like(rows), weights, self.modes.like(rows))
        return x.view(-1, *self.shape)

    def explain(self, change: Tensor) -> Tensor:
        """The likeliest change of the picture that changes the noiseless data by `change`."""
        rows = as_real_rows(change)
        return _product(rows, self.gain.like(rows), None).view(-1, *self.shape)

    def explained_variance(self, y: Tensor, noise: Tensor | None) -> Tensor:
        """By how much the data lowers each pixel's variance, for all items or for each."""
        modes = self.modes.like(y.real)
        variances = modes.new_zeros(1, 1) if noise is None else _variances(noise, y)
        if variances.shape[1] == 1:
            shares = self._divide(modes.new_ones(1, len(modes)), variances)
            return (shares @ modes.square()).view(-1, *self.shape)
        parts = [(self._divide(modes.T, item[None]) * modes.T).sum(1) for item in variances]
        return torch.stack(parts).view(-1, *self.shape)

    def _divide(self, turned: Tensor, variances: Tensor) -> Tensor:
        """Rows in the eigenbasis, times the inverse of the data's covariance."""
        values = self.values.like(turned)
        if variances.shape[1] == 1:
            return ratio(turned * (values > 0), values + variances.to(turned))
        vectors, covariance = (c.like(variances) for c in (self.vectors, self.covariance))
        floor = 1e-9 * covariance.diagonal().mean()
        rows = (turned.double() @ vectors.T).view(len(variances), -1, len(vectors))
        group, solved = max(1, _MOST_ENTRIES_AT_ONCE // covariance.numel()), []
        for part, diagonals in zip(rows.split(group), variances.split(group), strict=True):
            factors = torch.linalg.cholesky(covariance + torch.diag_embed(diagonals + floor))
            solved.append(torch.cholesky_solve(part.mT, factors).mT.flatten(0, 1))
        return (torch.cat(solved) @ vectors).to(turned)


def _variances(noise: Tensor, y: Tensor) -> Tensor:
    """A column for all of an item's real numbers, or one for each, in float64."""
    variances = noise.double().square().reshape(len(noise), -1)
    if not y.is_complex():
        return variances
    return variances.repeat_interleave(2 if variances.shape[1] > 1 else 1, dim=1) / 2


def _product(rows: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    """``rows @ weights.T + bias``, by the routine that is quickest for so many rows."""
    if len(rows) == 1 and len(weights) % 4 == 0 and not torch.is_autocast_enabled(rows.device.type):
        # In quarters, since MKL gives a single matrix-vector product only one thread.
        x = torch.bmm(weights.view(4, -1, rows.shape[1]), rows.T.expand(4, -1, 1)).view(1, -1)
        return x if bias is None else x.add_(bias)
    with torch.autocast(rows.device.type, enabled=False):
        if len(rows) < 64 or rows.dtype != torch.float32:
            return F.linear(rows, weights, bias)
        # As a convolution it goes to oneDNN, which on AMD processors is twice as fast as MKL.
        strip = rows[None, None].permute(0, 3, 1, 2)
        return F.conv2d(strip, weights[..., None, None], bias)[0, :, 0].T
