"""Half precision where the hardware computes it natively."""

import torch


def fast_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """A context in which networks run in bfloat16, unless `device` would have to emulate it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native and wanted)


def full_precision(device: torch.device) -> torch.autocast:
    """A context for the parts that half precision would spoil, such as operators."""
    return torch.autocast(device.type, enabled=False)
