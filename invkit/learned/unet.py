"""The U-Net that the package's networks are built on."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from invkit.learned.models import Model
from invkit.learned.precision import full_precision

# Orthonormal, so that white noise stays white: brightness, red - blue, green - magenta.
_OPPONENT = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]), dim=1)
_CONVOLUTIONS: dict[int, type[nn.Conv1d | nn.Conv2d | nn.Conv3d]] = {
    1: nn.Conv1d,
    2: nn.Conv2d,
    3: nn.Conv3d,
}
_TRANSPOSED = {1: nn.ConvTranspose1d, 2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}


class ResidualBlock(nn.Module):
    """x + conv(relu(conv(x))), starting out as the identity."""

    def __init__(self, width: int, rank: int = 2) -> None:
        super().__init__()
        self.first = _CONVOLUTIONS[rank](width, width, 3, padding=1)
        self.second = _CONVOLUTIONS[rank](width, width, 3, padding=1, bias=False)
        nn.init.zeros_(self.second.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x)


class UNet(nn.Module):
    """From (N, `inputs`, *sides) to (N, `outputs`, *sides), for `rank` sides of any length.

    Untrained, it returns zeros.

    Parameters
    ----------
    widths
        Channels at half, quarter, ... resolution.
    down, up
        Residual blocks at each resolution on the way down, and at all but the last on the way up.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        widths: Sequence[int],
        down: Sequence[int],
        up: Sequence[int],
        rank: int = 2,
    ) -> None:
        super().__init__()
        conv, self.stride = _CONVOLUTIONS[rank], 2 ** len(widths)

        def blocks(width: int, count: int) -> nn.Sequential:
            return nn.Sequential(*(ResidualBlock(width, rank) for _ in range(count)))

        self.head = conv(inputs, widths[0], 6, stride=2)
        self.encoders = nn.ModuleList(map(blocks, widths, down))
        self.shrink = nn.ModuleList(conv(a, b, 2, 2, bias=False) for a, b in pairwise(widths))
        self.grow = nn.ModuleList(
            _TRANSPOSED[rank](b, a, 2, 2, bias=False) for a, b in pairwise(widths)
        )
        self.decoders = nn.ModuleList(map(blocks, widths, up))
        self.tail = conv(widths[0], outputs * 2**rank, 3, padding=1, bias=False)
        nn.init.zeros_(self.tail.weight)
        if rank == 2:
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor, shifts: Sequence[Tensor] = ()) -> Tensor:
        """`shifts`, of shape (N, width, 1, ...), are added to the features at each resolution."""
        sides = x.shape[2:]
        margins = [amount for n in reversed(sides) for amount in (2, 2 + -n % self.stride)]
        features = self._first_features(F.pad(x, margins, "replicate"))
        skips = []
        for level, encoder in enumerate(self.encoders):
            features = self.shrink[level - 1](features) if level else features
            features = encoder(features + shifts[level].to(features) if shifts else features)
            skips.append(features)
        skips.pop()
        for level in reversed(range(len(skips))):
            features = self.decoders[level](self.grow[level](features).add_(skips.pop()))
        return _unfold_cells(self.tail(features))[:, :, *map(slice, sides)].to(x.dtype)

    def first_filters(self) -> Tensor:
        """Those of the first layer."""
        return self.head.weight

    def _first_features(self, x: Tensor) -> Tensor:
        # Half precision would round away faint detail on a bright ground.
        with full_precision(x.device):
            filters, convolve = self.first_filters(), getattr(F, f"conv{x.ndim - 2}d")
            x = convolve(x.to(filters.dtype), filters, self.head.bias, stride=2)
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))
        return x


def _unfold_cells(x: Tensor) -> Tensor:
    """Spread groups of channels over cells of two pixels a side."""
    rank = x.ndim - 2
    if rank == 2:
        return F.pixel_shuffle(x, 2)
    order = [axis for side in range(rank) for axis in (2 + rank + side, 2 + side)]
    cells = x.unflatten(1, (-1, *[2] * rank)).permute(0, 1, *order)
    return cells.reshape(len(x), -1, *(2 * side for side in x.shape[2:]))


class DenoisingUNet(UNet, Model):
    """Remove white Gaussian noise of a known level from grey or RGB pictures.

    The network sees the picture in units of the noise, through filters that ignore its mean
    brightness, so ``net(a * x + b, a * sigma) == a * net(x, sigma) + b`` by construction.
    A grey picture is a colour one whose chroma is known to be zero. The arguments are `UNet`'s.
    """

    def __init__(
        self,
        widths: Sequence[int] = (64, 96, 128),
        down: Sequence[int] = (2, 2, 2),
        up: Sequence[int] = (3, 2),
    ) -> None:
        super().__init__(3, 3, widths, down, up)
        self.config = {"widths": list(widths), "down": list(down), "up": list(up)}

    def forward(  # type: ignore[override]
        self, image: Tensor, sigma: Tensor | float, shifts: Sequence[Tensor] = ()
    ) -> Tensor:
        """Denoise `image`, of shape (N, 1 or 3, H, W), given one positive `sigma` or N of them."""
        sigma = torch.as_tensor(sigma).to(image).reshape(-1, 1, 1, 1)
        colours = _OPPONENT if image.shape[1] == 3 else torch.eye(3, 1)
        noise = super().forward(_mix_channels(image / sigma, colours), shifts)
        return image - sigma * _mix_channels(noise, colours.T)

    def first_filters(self) -> Tensor:
        brightness, chroma = self.head.weight.split([1, 2], dim=1)
        return torch.cat([brightness - brightness.mean((2, 3), keepdim=True), chroma], dim=1)


def _mix_channels(x: Tensor, matrix: Tensor) -> Tensor:
    with full_precision(x.device):
        return (x.movedim(1, -1) @ matrix.T.to(x)).movedim(-1, 1)
