"""Saving and loading trained networks."""

from pathlib import Path

import torch
from torch import nn

from invkit.io.files import FilePath
from invkit.learned.storage import read_tensors, write_tensors
from invkit.learned.unet import DenoisingUNet

_BUNDLED = Path(__file__).with_name("weights")
_ARCHITECTURES = {kind.__name__: kind for kind in (DenoisingUNet,)}


def save(model: DenoisingUNet, path: FilePath) -> None:
    """Write `model` in half precision, which costs a denoiser less than 0.001 dB."""
    weights = {name: value.half() for name, value in model.state_dict().items()}
    write_tensors(path, "model", weights, architecture=type(model).__name__, config=model.config)


def load(source: FilePath) -> nn.Module:
    """A network from a file, or one that ships with invkit by its name, such as "denoiser".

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
            model = _ARCHITECTURES[info["architecture"]](**info["config"])
        model.load_state_dict({name: value.float() for name, value in weights.items()}, assign=True)
    except (KeyError, TypeError, ValueError, IndexError, RuntimeError) as error:
        raise ValueError(
            f"{path} is damaged: its weights do not fit the network it names"
        ) from error
    return model.to(memory_format=torch.channels_last).eval().requires_grad_(False)  # type: ignore[call-overload]
