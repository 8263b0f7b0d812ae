"""Muon for a network's filters and Adam for the rest, behind one step."""

import torch
from torch import Tensor, nn

# Biases are thresholds of the order of 1, and have much further to go than filter taps.
_VECTOR_SPEED = 4


class Optimizer:
    """Orthogonalised momentum (Jordan et al. 2024) for matrices and filters, Adam for vectors.

    Parameters
    ----------
    model
        The network, already on its device.
    rate
        Peak learning rate, on Adam's scale.
    adam_only
        Use Adam with its usual settings for everything.
    """

    def __init__(self, model: nn.Module, rate: float, adam_only: bool = False) -> None:
        trained = [p for p in model.parameters() if p.requires_grad]
        self.filters = [p for p in trained if p.ndim > 1 and not adam_only]
        # Muon takes matrices only, so it updates views that share the filters' memory.
        self.matrices = [_as_matrix(p.detach(), p) for p in self.filters]
        self.parts: list[torch.optim.Optimizer] = []
        if self.matrices:
            self.parts.append(
                torch.optim.Muon(self.matrices, rate, 0.1, adjust_lr_fn="match_rms_adamw")
            )
        if adam_only:
            self.parts.append(torch.optim.Adam(trained, rate))
        elif vectors := [p for p in trained if p.ndim <= 1]:
            self.parts.append(torch.optim.Adam(vectors, _VECTOR_SPEED * rate, betas=(0.9, 0.99)))

    def step(self, factor: float) -> None:
        """Follow the stored gradients at `factor` times the peak rate."""
        for matrix, p in zip(self.matrices, self.filters, strict=True):
            matrix.grad = None if p.grad is None else _as_matrix(p.grad, p)
        for part in self.parts:
            part.param_groups[0]["lr"] = factor * part.defaults["lr"]
            part.step()

    def state(self) -> dict[str, Tensor]:
        """The running averages, under flat names."""
        return {
            f"{index}.{parameter}.{name}": value
            for index, part in enumerate(self.parts)
            for parameter, values in part.state_dict()["state"].items()
            for name, value in values.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        """Undo `state`."""
        nested = [part.state_dict() for part in self.parts]
        for key, value in state.items():
            index, parameter, name = key.split(".")
            nested[int(index)]["state"].setdefault(int(parameter), {})[name] = value
        for part, values in zip(self.parts, nested, strict=True):
            part.load_state_dict(values)


def _as_matrix(values: Tensor, parameter: Tensor) -> Tensor:
    """One row per filter, in the memory order of `parameter`."""
    return (values if parameter.is_contiguous() else values.movedim(1, -1)).flatten(1)
