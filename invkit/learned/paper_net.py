"""The three networks of Ducros, Lorente Mur and Peyrin (2020)."""

import math
from typing import Any, Self

import torch
from torch import Tensor, nn

from invkit.arrays import Array
from invkit.checks import require_choice
from invkit.learned.binding import as_real_rows
from invkit.learned.completion_net import CompletingNetwork
from invkit.operators.probing import dense_matrix


class PaperNet(CompletingNetwork):
    """A linear first layer, then convolutions 9 x 9, 1 x 1 and 5 x 5 with 8,129 parameters.

    Parameters
    ----------
    first
        The first layer: "pinv", the pseudo-inverse (pinvNET); "comp", the linear completion
        (compNET); or "free", trained with the rest (freeNET).
    """

    def __init__(self, trained_for: dict[str, Any], rows: int, first: str = "comp") -> None:
        require_choice(first, ("pinv", "comp", "free"), "first")
        super().__init__(trained_for, rows, first=first)
        self.first = first
        if first != "comp":
            self.layer = nn.Linear(rows, math.prod(trained_for["in_shape"]))
            self.layer.requires_grad_(first == "free")
        layers = [
            nn.Conv2d(1, 64, 9, padding=4),
            nn.Conv2d(64, 32, 1),
            nn.Conv2d(32, 1, 5, padding=2),
        ]
        _pass_through(*layers)
        self.convolutions = nn.Sequential(
            layers[0], nn.ReLU(True), layers[1], nn.ReLU(True), layers[2]
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    @torch.no_grad()
    def around(cls, A: Any, images: Array, **config: Any) -> Self:
        """An untrained network, whose "free" layer starts out as the pseudo-inverse."""
        network = super().around(A, images, **config)
        if network.first != "comp":
            rows = as_real_rows(dense_matrix(network.operator, network.linear.mean).T)
            network.layer.weight.copy_(torch.linalg.pinv(rows.T.double(), rtol=1e-5))
            network.layer.bias.zero_()
        return network

    def forward(self, y: Tensor, noise: Tensor | None = None) -> Tensor:
        """The estimates for a batch."""
        if self.first == "comp":
            x = self.complete(y, noise)
        else:
            x = self.layer(as_real_rows(y).float()).view(-1, *self.operator.in_shape)
        pictures = x.float()[..., None].movedim(-1, 1)
        return self.convolutions(pictures)[:, 0].to(y.real.dtype)


@torch.no_grad()
def _pass_through(first: nn.Conv2d, middle: nn.Conv2d, last: nn.Conv2d) -> None:
    """Start as the identity, relu(x) - relu(-x), which spares a short training from learning it."""
    first.weight[2:] -= first.weight[2:].mean((2, 3), keepdim=True)
    first.weight[:2], middle.weight[:2], middle.weight[:, :2], last.weight[:] = 0, 0, 0, 0
    for channel, sign in enumerate((1, -1)):
        first.weight[channel, 0, 4, 4] = last.weight[0, channel, 2, 2] = sign
        middle.weight[channel, channel] = 1
    for layer in (first, middle, last):
        nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
