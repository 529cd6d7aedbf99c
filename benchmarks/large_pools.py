"""Selection on large pools, kernels included: python benchmarks/large_pools.py [--device cuda --fused]"""

import argparse

import torch
from common import PeakMemory, hardware, labelled_sets, synthetic, timed

from diagnose import Embedding, Picks, select
from diagnose.selection.blocks import inner
from diagnose.selection.kernel import Factors


def limits(features: torch.Tensor) -> str:
    """What this machine can do at best: a large float32 product, and one pass over the features."""
    square = features[:4096].repeat(1, 4)
    flops = 2 * square.numel() * len(square) / min(timed(lambda: inner(square, square))[1] for _ in range(3))
    reading = features.nbytes / min(timed(lambda: features @ features[0])[1] for _ in range(3))
    return f"{flops / 1e9:.0f} GFLOP/s in a float32 product, {reading / 1e9:.1f} GB/s reading the features"


def objective(pool: Embedding, picks: Picks, query: Embedding, private: Embedding) -> float:
    rows = Factors.of(pool)
    reached = rows.nearest(rows.take(torch.from_numpy(picks.indices).to(pool.device)))
    high, low = rows.nearest(Factors.of(query)), rows.nearest(Factors.of(private)).clamp(min=0)
    return float((torch.minimum(reached, high) - low).clamp(min=0).double().sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--fused", action="store_true")
    parser.add_argument("--parts", default="million,growth,approximation,batch,labels")
    options = parser.parse_args()
    parts, device = options.parts.split(","), options.device
    features, logits, _ = synthetic(1_000_000 if "million" in parts else 100_000, "pool", 1, device)
    sets = labelled_sets(device=device)
    print(hardware(device), limits(features), sep="\n")

    def run(name: str, size: int, budget: int = 30, given: dict = sets, **settings: object) -> Picks:
        with PeakMemory() as memory:
            picks, seconds = timed(
                lambda: select(
                    name,
                    Embedding.from_gradients(features[:size], logits[:size]),
                    budget,
                    **given,
                    fused=options.fused,
                    **settings,
                )
            )
        labels = sum(map(len, given.values()))
        print(
            f"{name}, pool {size:,}, batch {budget}, {labels:,} labels: {seconds:.1f} s, {memory}",
            *picks.notes,
            flush=True,
        )
        return picks

    names = ("logdetcmi", "flcmi", "triage", "badge", "coreset")
    if "million" in parts:
        for name in names:
            run(name, 1_000_000)
    if "growth" in parts:
        for size in (3000, 10_000, 30_000, 99_000):
            run("flcmi", size)
    if "approximation" in parts:
        pool = Embedding.from_gradients(features[:100_000], logits[:100_000])
        exact, sampled = (objective(pool, run("flcmi", 100_000, exact_up_to=most), **sets) for most in (100_000, None))
        print(f"FLCMI's objective: {exact:.1f} exact, {sampled:.1f} sampled ({sampled / exact - 1:+.2%})")
    if "batch" in parts:
        for name in names:
            run(name, 100_000, 1000)
    if "labels" in parts:
        for name in names:
            run(name, 100_000, given=labelled_sets(7000, 3000, device))


if __name__ == "__main__":
    main()
