"""Choice of the device that computes."""

import os
import re
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from diagnose.base.errors import UserError
from diagnose.base.progress import warn


def resolve_device(name: str) -> torch.device:
    """Returns the device. `auto` takes CUDA where it works, `cuda` never falls back, and `cpu` leaves CUDA untouched.

    The card that is chosen becomes the current one, on which graphs, kernels and random numbers run.
    torch is then set to its repeatable algorithms.
    """
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise UserError(f"Unknown device {name!r}. Choose auto, cpu, cuda or cuda:N.")
    if name == "cpu":
        return torch.device("cpu")
    count, usable = torch.cuda.device_count(), usable_gpus()
    if name == "auto" and not usable:
        if count:
            _warn_once(f"Using the CPU. {gpu_fault(0)}")
        return torch.device("cpu")
    device = torch.device("cuda" if name == "auto" else name)
    if (device.index or 0) >= count:
        raise UserError(
            f"Device {name!r} was asked for, but this machine has {count} CUDA devices. "
            "Run where there is one, or set the device to cpu."
        )
    if not usable or device.index not in (None, *usable):
        raise UserError(f"Device {name!r} was asked for. {gpu_fault(device.index or 0)} Or set the device to cpu.")
    if device.index is not None:
        torch.cuda.set_device(device.index)
    elif torch.cuda.current_device() not in usable:
        torch.cuda.set_device(usable[0])
    _make_cuda_repeatable()
    return device


def _make_cuda_repeatable() -> None:
    """By default CUDA adds numbers up in whichever order its threads finish, so one seed gives many results."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.benchmark = False
    if not torch.are_deterministic_algorithms_enabled():
        # An operation of a user's own encoder may have no repeatable form. It then warns, and still runs.
        torch.use_deterministic_algorithms(True, warn_only=True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def repeatable_attention(device: torch.device) -> AbstractContextManager[Any]:
    """Returns a context for training, since the gradients of CUDA's fused attention differ from run to run."""
    return sdpa_kernel(SDPBackend.MATH) if device.type == "cuda" else nullcontext()


def arithmetic(device: torch.device) -> str:
    """Returns the kind of device and the precision that torch is set to there. Results differ with both."""
    backends: Any = torch.backends
    if device.type == "cuda":
        operations = backends.cuda.matmul, backends.cudnn.conv
    else:
        operations = backends.mkldnn.matmul, backends.mkldnn.conv
    precisions = [operation.fp32_precision.replace("none", "ieee") for operation in operations]
    is_cast = torch.is_autocast_enabled(device.type)
    dtype = torch.get_autocast_dtype(device.type) if is_cast else torch.get_default_dtype()
    return " ".join([device.type, str(dtype), *precisions])


def free_bytes(device: torch.device) -> float:
    """Returns what a GPU can still hold. A CPU maps files into memory, and so has no such limit."""
    if device.type != "cuda":
        return float("inf")
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def gpu_gigabytes(device: torch.device) -> int:
    """Returns all the memory that the device's card has, and 0 for a CPU."""
    return round(torch.cuda.get_device_properties(device).total_memory / 2**30) if device.type == "cuda" else 0


def usable_gpus() -> list[int]:
    return [index for index in range(torch.cuda.device_count()) if gpu_fault(index) is None]


def gpu_fault(index: int) -> str | None:
    """Returns why this torch cannot compute on a card that it sees, with the mend, or None if it can."""
    if not torch.cuda.is_available():
        return (
            f"A GPU is visible, but CUDA {torch.version.cuda} does not start on it. "
            "Update the NVIDIA driver, or install torch for an older CUDA."
        )
    if torch.version.hip:  # AMD's cards have no compute capability to compare
        return None
    major, minor = torch.cuda.get_device_capability(index)
    for kind, built_major, built_minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list())):
        # Machine code runs within its generation. The driver compiles `compute` code for any later card.
        if (int(built_major), int(built_minor)) <= (major, minor) and (kind == "compute" or int(built_major) == major):
            return None
    return (
        f"torch {torch.__version__} has no code for the {torch.cuda.get_device_name(index)} (sm_{major}{minor}). "
        "Install a build that has: for a V100 or a P100, the one for CUDA 12.6."
    )


def share_out_gpus(name: str, rank: int) -> None:
    """Gives worker number `rank` its own card, unless the device `name` is the CPU or one card."""
    usable = usable_gpus() if name in ("auto", "cuda") else []
    if usable:
        torch.cuda.set_device(usable[rank % len(usable)])


def current(device: torch.device) -> AbstractContextManager[Any]:
    """Returns a context in which this card is the thread's current one, for work that goes there regardless."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


_warn_once = cache(warn)
