"""Saving and loading trained networks."""

from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import torch
from torch import nn

from invkit.io.files import FilePath
from invkit.learned.storage import read_tensors, write_tensors
from invkit.solvers.problem import Problem

Module = TypeVar("Module", bound=nn.Module)

_BUNDLED = Path(__file__).with_name("weights")


class Model(nn.Module):
    """A network that can be rebuilt from its `config`, the JSON arguments of its ``__init__``."""

    config: dict[str, Any]
    architectures: ClassVar[dict[str, type["Model"]]] = {}

    def __init_subclass__(cls) -> None:
        Model.architectures[cls.__name__] = cls

    def __init__(self) -> None:
        super().__init__()
        self.training = False

    def recording(self, problem: Problem) -> torch.set_grad_enabled:
        """A context in which gradients are recorded only in training, or if the data has some."""
        return torch.set_grad_enabled(
            torch.is_grad_enabled() and (self.training or problem.tracks_gradient)
        )

    def save(self, path: FilePath, compact: bool = False) -> None:
        """Write a file for `load`; `compact` halves it, by storing the filters in float16."""
        filters = {name for name, value in self.named_parameters() if compact and value.ndim > 1}
        weights = {k: v.half() if k in filters else v for k, v in self.state_dict().items()}
        write_tensors(path, "model", weights, architecture=type(self).__name__, config=self.config)


def load(source: FilePath) -> Any:
    """A model from a file, or one that ships with invkit by its name, such as "denoiser".

    Examples
    --------
    >>> ik.load("denoiser")(torch.zeros(1, 3, 5, 7), 0.1).shape
    torch.Size([1, 3, 5, 7])
    """
    bundled = {path.stem: path for path in _BUNDLED.glob("*.safetensors")}
    path = bundled.get(source, source) if isinstance(source, str) else source
    weights, info = read_tensors(path, "model")
    try:
        # On no device, so that a damaged description cannot claim memory or random numbers.
        with torch.device("meta"):
            model = Model.architectures[info["architecture"]](**info["config"])
        widened = {k: v.float() if v.dtype == torch.float16 else v for k, v in weights.items()}
        model.load_state_dict(widened, assign=True)
    except (KeyError, TypeError, ValueError, IndexError, RuntimeError) as error:
        raise ValueError(
            f"{path} is damaged: its weights do not fit the network it names"
        ) from error
    for filters in (parameter for parameter in model.parameters() if parameter.ndim == 4):
        filters.data = filters.data.to(memory_format=torch.channels_last)
    return model.eval().requires_grad_(False)


def placed(module: Module, device: torch.device) -> Module:
    """`module` on `device`. Moving it walks every layer, which costs as much as a small picture."""
    is_there = all(weights.device == device for weights in islice(module.parameters(), 1))
    return module if is_there else module.to(device)
