"""What the benchmarks share: synthetic embeddings, a timer and the hardware's name."""

import platform
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch

from diagnose import Embedding

T = TypeVar("T")


def hardware(device: str = "cpu") -> str:
    if device != "cpu":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.machine()}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result, time.perf_counter() - start


def synthetic(count: int, kind: str, seed: int, device: str = "cpu") -> tuple[torch.Tensor, ...]:
    """Features [count, 512], logits [count, 12] and classes from 60 clusters. Class 11 is OOD: 83% of a pool."""
    world = torch.Generator().manual_seed(0)
    centres = torch.randn(60, 512, generator=world)
    class_of = torch.cat([torch.arange(33) % 11, torch.full((27,), 11)])
    head = torch.zeros(12, 512).index_add_(0, class_of, centres) / torch.bincount(class_of)[:, None].sqrt() / 40
    random = torch.Generator().manual_seed(seed)
    is_id = torch.rand(count, generator=random) < {"pool": 0.17, "id": 1.0, "ood": 0.0}[kind]
    cluster = torch.where(
        is_id, torch.randint(33, (count,), generator=random), torch.randint(33, 60, (count,), generator=random)
    )
    features = torch.empty(count, 512)
    for start in range(0, count, 8192):
        block = features[start : start + 8192].normal_(generator=random)
        block.mul_(1.5).add_(centres[cluster[start : start + 8192]]).relu_()
    logits = features @ (head - head.mean(1, keepdim=True)).T + torch.randn(count, 12, generator=random)
    return features.to(device), logits.to(device), class_of[cluster].to(device)


def labelled_sets(ids: int = 200, oods: int = 100, device: str = "cpu") -> dict[str, Embedding]:
    return {
        "query": Embedding.from_gradients(*synthetic(ids, "id", 2, device)),
        "private": Embedding.from_gradients(*synthetic(oods, "ood", 3, device)),
    }
