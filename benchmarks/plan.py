"""The planned model against the pool's probe: python benchmarks/plan.py --data-dir DATA [--test]

Both learn from the same random labels, and are scored on a third of the patients. The pool's probe is the model that
release a734549 took home. The plan is that of a machine without a GPU, decided on those labels.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ledger import Case, print_table, results_of
from real_sets import SEVEN, RealSet, images_of, load_set, options_and_seeds, pool_features
from scipy.stats import sem, t
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score, mean_absolute_error, roc_auc_score

from diagnose.base.environment import default_cache
from diagnose.data.dataset import Corpus, KnownLabels
from diagnose.engine.plan_trials import PlanTrials
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.jobs import Machine
from diagnose.learning.encoders.names import BEST
from diagnose.learning.plan import Budget, Plan, PlanSettings, first_plan, open_changes
from diagnose.learning.settings import LearnerSettings

LABELS = [50, 100, 300]
LEARNER, NOTHING_FIXED = LearnerSettings(encoder=BEST), PlanSettings()


def score(real_set: RealSet, rows: np.ndarray, logits: np.ndarray) -> float:
    """Returns the balanced accuracy, kappa or mean AUROC in points, or a number's mean error."""
    targets, predictions = real_set.targets[rows], real_set.head.predict(logits)
    if real_set.task == "regression":
        return mean_absolute_error(targets, predictions[:, 0])
    if real_set.task == "multilabel":
        return 100 * roc_auc_score(targets[:, :-1], predictions)
    if real_set.task == "ordinal":
        return 100 * cohen_kappa_score(targets, predictions.argmax(1), weights="quadratic")
    return 100 * balanced_accuracy_score(targets, predictions.argmax(1))


def planned_pipeline(name: str, data: Path, run: Runner, plan: Plan, rows: np.ndarray) -> Pipeline:
    real_set, images = load_set(name, data), images_of(name, data)
    answers = KnownLabels(images.ids[rows], real_set.targets[rows], np.ones(len(rows), bool))
    corpus = Corpus(answers.ids, patients=np.unique(real_set.patients[rows], return_inverse=True)[1])
    learner = plan.learner(LEARNER)
    return Pipeline.prepare(
        run, images, corpus, answers, head=real_set.head, learner=learner, seed=0, pooling=plan.pooling
    )


def measure(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    name, data, budget = case["set"], options.data_dir, Budget()
    real_set = load_set(name, data)
    pool, held_out = real_set.split(case["seed"])
    labeled, head = np.sort(pool[: case["labels"]]), real_set.head

    features, targets = pool_features(name, pool, data).matrix, real_set.targets[labeled]
    probe = head.fit_probe(features[labeled], head.standardised(targets), LEARNER.probe_c)
    weight, bias = head.unstandardised(probe, targets)
    figures = {"probe": score(real_set, held_out, features[held_out] @ weight.T + bias)}

    with tempfile.TemporaryDirectory() as cache:
        Path(cache, "features").symlink_to(default_cache() / "features")  # all else is of no use to another case
        pipeline_of = partial(planned_pipeline, name, data, Runner(Machine(device="cpu", cache_dir=Path(cache))))
        tried = np.sort(pool[: min(case["labels"], budget.most_pictures)])
        side = int(np.median([max(picture.shape[:2]) for picture in real_set.pictures]))
        trials = PlanTrials(partial(pipeline_of, rows=tried), real_set.patients[tried], budget, side)
        plan = trials.best(first_plan(LEARNER, NOTHING_FIXED, len(labeled)), open_changes(LEARNER, NOTHING_FIXED))
        logits = pipeline_of(plan, labeled).logits(images_of(name, data).ids[held_out])
    gains = [trial["gain"] for trial in trials.trials]
    return figures | {"planned": score(real_set, held_out, logits), "input_size": plan.input_size, "gains": gains}


def cells(runs: pd.DataFrame) -> str:
    by_seed = runs.groupby("seed")[["probe", "planned"]].mean()
    gains = by_seed.planned - by_seed.probe
    margin = t.ppf(0.975, len(gains) - 1) * sem(gains)
    return f"{by_seed.probe.mean():.1f} → {by_seed.planned.mean():.1f} ({gains.mean():+.1f} ± {margin:.1f})"


def main() -> None:
    options, seeds = options_and_seeds(__doc__)
    cases = [
        {"set": name, "labels": count, "seed": seed} for name in options.sets for count in LABELS for seed in seeds
    ]
    runs = pd.DataFrame(results_of("plan" if options.test else "plan-validation", measure, cases, options))
    groups = {f"`{name}`": runs[runs.set == name] for name in options.sets}
    groups["Mean of the seven"] = runs[runs.set.isin(SEVEN)]
    rows = [
        [title, *(cells(group[group.labels == count]) for count in LABELS), f"{(group.input_size > 112).mean():.0%}"]
        for title, group in groups.items()
        if len(group)
    ]
    print_table(["Set", *(f"{count} labels" for count in LABELS), "Chose 224 px"], rows)


if __name__ == "__main__":
    main()
