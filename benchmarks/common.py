"""What the benchmarks share: synthetic embeddings, meters and options."""

import argparse
import multiprocessing
import os
import platform
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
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
    if torch.cuda.is_initialized():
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


class PeakMemory:
    """How far the resident memory rose above its level at the start, sampled every 10 ms."""

    def __enter__(self) -> "PeakMemory":
        import psutil  # here, since gpu.py runs without it

        self.process = psutil.Process()
        self.start = self.peak = self.process.memory_info().rss
        self.done, self.thread = threading.Event(), threading.Thread(target=self._watch)
        self.thread.start()
        return self

    def _watch(self) -> None:
        while not self.done.wait(0.01):
            self.peak = max(self.peak, self.process.memory_info().rss)

    def __exit__(self, *_: object) -> None:
        self.done.set()
        self.thread.join()

    def __str__(self) -> str:
        return f"+{(self.peak - self.start) / 1e9:.2f} GB"


def side_by_side(function: Callable[..., T], cases: list[tuple], jobs: int) -> Iterator[T]:
    """Each case on one thread, so that the results do not depend on `jobs`."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as workers:
        yield from workers.map(function, *zip(*cases, strict=True))


def scenario_parser(description: str | None, scenarios: str, seeds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data-dir", type=Path, default=Path("data/sources"))
    parser.add_argument("--scenarios", type=lambda text: text.split(","), default=scenarios)
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--test", action="store_true", help="Open the test split, on seeds from 100. Else validation.")
    parser.add_argument("--jobs", type=int, default=torch.get_num_threads())
    return parser


def scenario_cases(options: argparse.Namespace) -> list[tuple]:
    first = 100 if options.test else 0
    return [(name, seed, options) for seed in range(first, first + options.seeds) for name in options.scenarios]
