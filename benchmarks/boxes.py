"""Detection projects on real boxes.

defaults: from `init` to `predict` with no setting, on smears, and on boxes around lungs and gliomas.
rival: torchvision's FCOS on the same smears, trained for the CPU time that the detector takes.
picks: triage against random picks, from a pool of smears and from one that is two thirds junk.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from box_rival import rival_scores
from box_sets import CACHE, SETS, BoxSet, BoxStudy, cells, copied
from ledger import Case, ledger_parser, print_table, results_of

from diagnose.problems.detection.joining import matched
from diagnose.problems.detection.store import BoxStore
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State

BUDGETS = [("cells", 30), ("lungs", 10), ("glioma", 40), ("cells", 5)]
RIVAL_SECONDS = 100
START, BATCH, ROUNDS, PICKS_TEST = 4, 6, 2, 100
QUICK = {"boxes.steps": 200, "boxes.input_size": 224}  # alike in every arm, so that they differ in their picks alone
JUNK = ["mitoses/images", "chest_xray/images", "brain_mri/Training/no_tumor"]


def measure_defaults(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    """Nothing is cached, so the time is that of a first run."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = SETS[case["data"]](options.data_dir / "full", folder)
        first = data.drawn(case["labels"], case["seed"])
        return BoxStudy(folder, data, first, folder / "cache", seed=case["seed"]).scores()


def measure_rival(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    data = cells(options.data_dir / "full", Path())
    return rival_scores(data, data.drawn(30, case["seed"]), RIVAL_SECONDS, case["encoder"] == "tuned", case["seed"])


def measure_picks(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    data = cells(options.data_dir / "full", Path())
    data = data._replace(test=data.test[:PICKS_TEST])
    with tempfile.TemporaryDirectory() as name:
        if case["junk"]:
            copied(_junk(options.data_dir / "full", 2 * len(data.pool)), Path(name, "images"))
        first = data.drawn(START, case["seed"])
        study = BoxStudy(Path(name), data, first, CACHE, seed=case["seed"], settings=QUICK)
        rounds = [_label_a_batch(study, data, case["strategy"]) for _ in range(ROUNDS)]
        smears, boxes, mends = np.sum(rounds, 0).tolist()
        return study.scores() | {"smears": smears, "boxes": boxes, "mends": mends}


def _junk(data: Path, count: int) -> list[Path]:
    """Stained tissue, chest X-rays and MR slices, in equal parts."""
    return [file for folder in JUNK for file in sorted((data / folder).iterdir())[: count // len(JUNK)]]


def _label_a_batch(study: BoxStudy, data: BoxSet, strategy: str) -> tuple[int, int, int]:
    """Returns how many picks were smears, their boxes, and those that their drafts lack or have in excess."""
    batch, known = study.project.next(BATCH, strategy=strategy), {example.image.name: example for example in data.pool}
    state, smears = State(ProjectFolder(study.project.path)), batch[batch["path"].isin(known)]
    boxes = mends = 0
    for key, path in zip(smears["id"], smears["path"], strict=True):
        truth, draft = data.truth(known[path]), BoxStore.of(state).read(state.draft_of(key)).boxes
        boxes += len(truth)
        mends += len(truth) + len(draft) - 2 * len(matched(truth, draft))
    study.project.label({path: str(known[path].boxes) if path in known else "ood" for path in batch["path"]})
    return len(smears), boxes, mends


def spread(values: pd.Series, digits: int = 3) -> str:
    return f"{values.mean():.{digits}f}" + (f" ± {values.std():.{digits}f}" if len(values) > 1 else "")


def ap_cells(runs: pd.DataFrame, column: str = "ap50") -> list[str]:
    """Returns the mean of the first two classes, which for smears leaves out the red cells, and then each class."""
    by_class = pd.DataFrame(runs[column].tolist())
    return [spread(by_class.iloc[:, :2].mean(axis=1)), ", ".join(f"{mean:.3f}" for mean in by_class.mean())]


def report_defaults(runs: pd.DataFrame) -> None:
    rows = []
    for (data, labels), own in runs.groupby(["data", "labels"], sort=False):
        others = [ap_cells(own, "ap50_of_sure")[0], own["turned_away"].sum(), spread(own["seconds"], 0)]
        rows.append([data, labels, len(own), *ap_cells(own), *others])
    print_table(["Data", "Labels", "Seeds", "AP50", "By class", "Of sure boxes", "Turned away", "CPU seconds"], rows)


def report_rival(runs: pd.DataFrame) -> None:
    rows = [
        [encoder, len(own), *ap_cells(own), spread(own["steps"], 0), spread(own["training_seconds"], 0)]
        for encoder, own in runs.groupby("encoder")
    ]
    print_table(["FCOS's encoder", "Seeds", "AP50", "By class", "Steps", "CPU seconds of training"], rows)


def report_picks(runs: pd.DataFrame) -> None:
    rows = []
    for (junk, strategy), own in runs.groupby(["junk", "strategy"]):
        work = [spread(own[column], 0) for column in ("smears", "boxes", "mends")]
        rows.append(["With junk" if junk else "Smears", strategy, len(own), *ap_cells(own), *work])
    print_table(["Pool", "Picked by", "Seeds", "AP50", "By class", "Smears", "Their boxes", "Drawn or deleted"], rows)


if __name__ == "__main__":
    parser = ledger_parser(__doc__)
    parser.add_argument("part", choices=["defaults", "rival", "picks"])
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    seeds = range(given.seeds)
    if given.part == "defaults":
        cases = [{"data": data, "labels": labels, "seed": seed} for seed, (data, labels) in product(seeds, BUDGETS)]
        report_defaults(pd.DataFrame(results_of("boxes-defaults", measure_defaults, cases, given)))
    elif given.part == "rival":
        cases = [{"encoder": encoder, "seed": seed} for seed, encoder in product(seeds, ["tuned", "frozen"])]
        report_rival(pd.DataFrame(results_of("boxes-rival", measure_rival, cases, given)))
    else:
        arms = product(seeds, [False, True], ["triage", "random"])
        cases = [{"junk": junk, "strategy": strategy, "seed": seed} for seed, junk, strategy in arms]
        report_picks(pd.DataFrame(results_of("boxes-picks", measure_picks, cases, given)))
