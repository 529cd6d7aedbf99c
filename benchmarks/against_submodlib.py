"""Selection beside submodlib, kernels included: python benchmarks/against_submodlib.py"""

import argparse
import statistics

from common import hardware, labelled_sets, synthetic, timed

from diagnose import Embedding, Picks, select


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pool", type=int, default=9650)
    features, logits, _ = synthetic(parser.parse_args().pool, "pool", 1)
    sets = labelled_sets()

    def run(name: str, engine: str) -> tuple[Picks, float]:
        return timed(lambda: select(name, Embedding.from_gradients(features, logits), 30, engine=engine, **sets))

    print(hardware())
    for name in ("logdetcmi", "flcmi"):
        runs = [run(name, "torch") for _ in range(5)]
        ours, seconds = runs[0][0], statistics.median(time for _, time in runs)
        theirs, their_seconds = run(name, "submodlib")
        print(
            f"{name}: {seconds:.3f} s (median of 5) against {their_seconds:.1f} s, {their_seconds / seconds:.0f} times "
            f"faster; objective {ours.gains.sum():.4f} against {theirs.gains.sum():.4f}"
        )


if __name__ == "__main__":
    main()
