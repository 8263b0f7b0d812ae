"""Constraints as layers of a network."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from invkit.functions import Constraint, project
from invkit.learned.precision import full_precision


class Projection(nn.Module):
    """Move each item of a batch to the nearest point of a set; gradients pass through.

    Parameters
    ----------
    constraint
        Such as `Moments`, `ShapeFamily`, `Sphere` or `Box`. Where it differs from batch to batch,
        give a function that makes it from the layer's further arguments.

    Examples
    --------
    >>> layer = ik.Projection(lambda noisy: ik.Sphere(noisy, 5.0))
    >>> layer(torch.tensor([[1.3, 1.4]]), torch.ones(1, 2)).round()
    tensor([[4., 5.]])
    """

    def __init__(self, constraint: Constraint | Callable[..., Constraint]) -> None:
        super().__init__()
        if not callable(constraint):
            raise ValueError(
                f"constraint must be a set such as Box(0, 1), found {constraint!r:.60}"
            )
        self.constraint = constraint

    def forward(self, x: Tensor, *given: Any, **named: Any) -> Tensor:
        own = self.constraint
        if isinstance(own, Constraint) and (given or named):
            raise ValueError(
                "this layer's set is fixed; for one that varies, use Projection(Moments)"
            )
        with full_precision(x.device):
            return project(own if isinstance(own, Constraint) else own(*given, **named), x)
