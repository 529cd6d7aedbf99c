"""Choice of the device that computes."""

import re

import torch

from diagnose.base.errors import UserError


def resolve_device(name: str) -> torch.device:
    """`auto` takes CUDA where there is one. `cuda` never falls back to the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise UserError(f"Unknown device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"Device {name!r} was asked for, but this machine has {torch.cuda.device_count()} CUDA devices. "
            "Run where there is one, or set the device to cpu."
        )
    return device
