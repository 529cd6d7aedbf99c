"""The report of training with few labels."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from diagnose.base.files import write, write_csv, write_json
from diagnose.evaluation.intervals import paired_interval, paired_p, spread
from diagnose.imaging.contact_sheets import data_url
from diagnose.learning.training_metrics import TrainingMetrics, ending_of, read_training
from diagnose.reports.figures import save
from diagnose.reports.pages import render
from diagnose.reports.studies.training_figures import (
    Groups,
    alignment_figure,
    convergence_figure,
    lambdas_figure,
    scores_figure,
)

# The authors' figures for the baseline and for VAT with early aggregation, by the score's name and the budget.
PAPER = {
    "Dice": ("ACDC", {2: (0.700, 0.749), 4: (0.766, 0.814), 8: (0.834, 0.834)}),
    "quadratic kappa": ("APTOS 2019", {59: (0.804, 0.851), 122: (0.851, 0.863), 234: (0.852, 0.868)}),
    "ROC AUC": ("PatchCamelyon", {22: (0.776, 0.806), 44: (0.745, 0.809), 83: (0.726, 0.833)}),
}
_RUN_COLUMNS = ["method", "labeled", "seed", "lambda", "validation_score", "test_score", "steps", "seconds"]
_RUN_COLUMNS += ["total_seconds", "best_step", "converged", "probe_test_score"]


class MethodSummary(NamedTuple):
    """A row of summary.csv: one method at one budget, over its seeds. Its gains are paired by seed."""

    method: str
    labeled: int
    seeds: int
    test_score: float
    sd: float
    over_baseline: float | None
    p_baseline: float | None
    over_control: float | None
    p_control: float | None
    seconds: float
    total_seconds: float
    low_baseline: float | None
    high_baseline: float | None
    low_control: float | None
    high_control: float | None
    probe: float | None


def write_training_page(folders: Sequence[Path], out: Path, failures: Sequence[str] = ()) -> list[MethodSummary]:
    """Writes report.html with its tables and figures, and returns the summary table."""
    runs = [read_training(folder) for folder in folders]
    groups: Groups = defaultdict(dict)
    overlays = {}
    for run, folder in zip(runs, folders, strict=True):
        groups[run["method"], run["labeled"]][run["seed"]] = run
        if (folder / "overlays.png").exists() and run["method"] not in overlays:
            overlays[run["method"]] = run, data_url((folder / "overlays.png").read_bytes())
    for name in ("convergence", "scores", "lambda", "alignment"):  # of an earlier training in this folder
        (out / f"{name}.png").unlink(missing_ok=True)
    first, title = runs[0], f"Training with few labels on {runs[0]['data']}"
    if first["test_score"] is None:
        write(out / "report.html", render("untested.html", title=title, first=first))
        return []
    summary = summarize_trainings(groups)
    write_csv(out / "runs.csv", _RUN_COLUMNS, runs)
    write_csv(out / "summary.csv", MethodSummary._fields, [row._asdict() for row in summary])
    write_json(out / "scores.json", {f"{row.method}-{row.labeled}": row.test_score for row in summary})
    searched = any(len(run["search"]) > 1 for run in runs)
    has_curves = all(run["curve"] for run in runs)
    has_vat = has_curves and any(run["lambda"] for run in runs)
    page = render(
        "training.html",
        title=title,
        first=first,
        runs=len(runs),
        summary=summary,
        paper=PAPER.get(first["score"]),
        scores=save(scores_figure(groups, first["score"]), out / "scores.png"),
        lambdas=searched and save(lambdas_figure(groups, first["score"]), out / "lambda.png"),
        convergence=has_curves and save(convergence_figure(groups, first["score"]), out / "convergence.png"),
        alignment=has_vat and save(alignment_figure(groups), out / "alignment.png"),
        endings=Counter(ending_of(run) for run in runs if run["curve"]),
        overlays=overlays,
        failures=failures,
    )
    write(out / "report.html", page)
    return summary


def summarize_trainings(groups: Groups) -> list[MethodSummary]:
    """Returns a row for each method and budget, the smallest budget first."""
    rows = []
    for (method, budget), runs in sorted(groups.items(), key=lambda item: item[0][1]):
        scores = np.array([run["test_score"] for run in runs.values()])
        probes = [run["probe_test_score"] for run in runs.values() if run["probe_test_score"] is not None]
        gains: dict[str, float | None] = {}
        for rival in ("baseline", "control"):
            gaps = _gaps(runs, groups.get((rival, budget), {}) if rival != method else {})
            gains[f"over_{rival}"] = float(gaps.mean()) if len(gaps) else None
            gains[f"p_{rival}"] = paired_p(gaps) if len(gaps) else None
            gains[f"low_{rival}"], gains[f"high_{rival}"] = paired_interval(gaps)
        row = MethodSummary(
            method,
            budget,
            len(runs),
            float(scores.mean()),
            float(spread(scores)),
            seconds=float(np.mean([run["seconds"] for run in runs.values()])),
            total_seconds=float(np.mean([run["total_seconds"] for run in runs.values()])),
            probe=float(np.mean(probes)) if len(probes) == len(runs) else None,
            **gains,
        )
        rows.append(row)
    return rows


def _gaps(runs: Mapping[int, TrainingMetrics], rivals: Mapping[int, TrainingMetrics]) -> np.ndarray:
    pairs = [(run["test_score"], rivals[seed]["test_score"]) for seed, run in runs.items() if seed in rivals]
    return np.subtract(*np.array(pairs).reshape(-1, 2).T)
