"""The network behind the bundled denoiser."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from invkit.learned.models import Model

# Orthonormal, so that white noise stays white: brightness, red - blue, green - magenta.
_OPPONENT = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]), dim=1)


class ResidualBlock(nn.Module):
    """x + conv(relu(conv(x))), starting out as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        nn.init.zeros_(self.second.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x)


def _blocks(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(ResidualBlock(width) for _ in range(count)))


class DenoisingUNet(Model):
    """Remove white Gaussian noise of a known level from grey or RGB pictures.

    The network sees the picture in units of the noise, through filters that ignore its mean
    brightness, so ``net(a * x + b, a * sigma) == a * net(x, sigma) + b`` by construction.
    A grey picture is a colour one whose chroma is known to be zero.

    Parameters
    ----------
    widths
        Channels at half, quarter, ... resolution.
    down, up
        Residual blocks at each resolution on the way down, and at all but the last on the way up.
    """

    def __init__(
        self,
        widths: Sequence[int] = (64, 96, 128),
        down: Sequence[int] = (2, 2, 2),
        up: Sequence[int] = (3, 2),
    ) -> None:
        super().__init__()
        self.config = {"widths": list(widths), "down": list(down), "up": list(up)}
        self.stride = 2 ** len(widths)
        self.head = nn.Conv2d(3, widths[0], 6, stride=2)
        self.encoders = nn.ModuleList(map(_blocks, widths, down))
        self.shrink = nn.ModuleList(nn.Conv2d(a, b, 2, 2, bias=False) for a, b in pairwise(widths))
        self.grow = nn.ModuleList(
            nn.ConvTranspose2d(b, a, 2, 2, bias=False) for a, b in pairwise(widths)
        )
        self.decoders = nn.ModuleList(map(_blocks, widths, up))
        self.tail = nn.Conv2d(widths[0], 3 * 4, 3, padding=1, bias=False)
        nn.init.zeros_(self.tail.weight)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, image: Tensor, sigma: Tensor | float) -> Tensor:
        """Denoise `image`, of shape (N, 1 or 3, H, W), given one positive `sigma` or N of them."""
        sigma = torch.as_tensor(sigma).to(image).reshape(-1, 1, 1, 1)
        height, width = image.shape[-2:]
        colours = _OPPONENT if image.shape[1] == 3 else torch.eye(3, 1)
        x = _mix_channels(image / sigma, colours)
        x = F.pad(x, (2, 2 + -width % self.stride, 2, 2 + -height % self.stride), "replicate")
        noise = self._estimate_noise(x)[..., :height, :width]
        return image - sigma * _mix_channels(noise.to(image.dtype), colours.T)

    def _estimate_noise(self, x: Tensor) -> Tensor:
        brightness, chroma = self.head.weight.split([1, 2], dim=1)
        filters = torch.cat([brightness - brightness.mean((2, 3), keepdim=True), chroma], dim=1)
        # Half precision is enough only once the mean brightness is gone.
        with torch.autocast(x.device.type, enabled=False):
            x = F.conv2d(x.to(filters.dtype), filters, self.head.bias, stride=2)
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))
        skips = []
        for encoder, shrink in zip(self.encoders, self.shrink, strict=False):
            skips.append(encoder(x))
            x = shrink(skips[-1])
        x = self.encoders[-1](x)
        for level in reversed(range(len(skips))):
            x = self.decoders[level](self.grow[level](x).add_(skips.pop()))
        return F.pixel_shuffle(self.tail(x), 2)


def _mix_channels(x: Tensor, matrix: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        return (x.movedim(1, -1) @ matrix.T.to(x)).movedim(-1, 1)
