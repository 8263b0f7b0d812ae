"""The one file format of models and checkpoints: safetensors, so that loading never runs code."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from invkit.io.files import FilePath, atomic_write

FORMAT_VERSION = 1


def write_tensors(path: FilePath, kind: str, tensors: Mapping[str, Tensor], **info: Any) -> None:
    """Store `tensors`, with JSON-compatible `info`, as a file of the given `kind`."""
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    facts = {"format": FORMAT_VERSION, "kind": kind, "crc": _checksum(packed), **info}
    header = json.dumps(facts, default=lambda numpy_number: numpy_number.item())
    with atomic_write(path) as scratch:
        scratch.write_bytes(save(packed, {"invkit": header}))


def read_tensors(path: FilePath, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and the info of a file that `write_tensors` made."""
    try:
        with safe_open(path, "pt") as file:
            info = json.loads(file.metadata()["invkit"])
            version, found = info["format"], info["kind"]
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, TypeError, KeyError, ValueError) as error:
        raise ValueError(
            f"{path} is not an invkit {kind} file: it is missing, damaged or from another "
            f"program ({error})"
        ) from error
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}; upgrade invkit to read it")
    if found != kind:
        raise ValueError(f"{path} holds a {found}, but a {kind} is needed here")
    if info.get("crc") != _checksum(tensors):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum")
    return tensors, info


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    contents = (tensors[name].reshape(-1).view(torch.uint8).numpy() for name in sorted(tensors))
    return zlib.crc32(b"".join(content.tobytes() for content in contents))
