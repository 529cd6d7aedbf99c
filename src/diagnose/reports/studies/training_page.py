"""The report of training with few labels."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from diagnose.base.files import write, write_csv, write_json
from diagnose.evaluation.intervals import paired_interval, paired_p, spread
from diagnose.imaging.contact_sheets import data_url
from diagnose.reports.figures import save
from diagnose.reports.pages import render
from diagnose.reports.studies.endings import ending_of
from diagnose.reports.studies.training_figures import (
    Groups,
    alignment_figure,
    convergence_figure,
    lambdas_figure,
    scores_figure,
)

# The authors' figures for the baseline and for VAT with early aggregation, by budget.
PAPER = {
    "segmentation": ("ACDC", {2: (0.700, 0.749), 4: (0.766, 0.814), 8: (0.834, 0.834)}),
    "ordinal": ("APTOS 2019", {59: (0.804, 0.851), 122: (0.851, 0.863), 234: (0.852, 0.868)}),
    "classification": ("PatchCamelyon", {22: (0.776, 0.806), 44: (0.745, 0.809), 83: (0.726, 0.833)}),
}
_NOT_IN_FORMAT_1: dict[str, Any] = {"curve": [], "best_step": None, "converged": None, "probe_test_score": None}
_RUN_COLUMNS = (
    "method",
    "labeled",
    "seed",
    "lambda",
    "validation_score",
    "test_score",
    "steps",
    "seconds",
    "total_seconds",
    "best_step",
    "converged",
    "probe_test_score",
)


def write_training_page(folders: Sequence[Path], out: Path, failures: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Returns the summary table."""
    runs = [_NOT_IN_FORMAT_1 | json.loads((folder / "metrics.json").read_text("utf-8")) for folder in folders]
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
    write_csv(out / "summary.csv", list(summary[0]), summary)
    write_json(out / "scores.json", {f"{row['method']}-{row['labeled']}": row["test_score"] for row in summary})
    searched = any(len(run["search"]) > 1 for run in runs)
    has_curves = all(run["curve"] for run in runs)
    has_vat = has_curves and any(run["lambda"] for run in runs)
    page = render(
        "training.html",
        title=title,
        first=first,
        runs=len(runs),
        summary=summary,
        paper=PAPER[first["task"]],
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


def summarize_trainings(groups: Groups) -> list[dict[str, Any]]:
    rows = []
    for (method, budget), runs in sorted(groups.items(), key=lambda item: item[0][1]):
        scores = np.array([run["test_score"] for run in runs.values()])
        row = {
            "method": method,
            "labeled": budget,
            "seeds": len(runs),
            "test_score": float(scores.mean()),
            "sd": float(spread(scores)),
        }
        intervals: dict[str, float | None] = {}
        for rival in ("baseline", "control"):
            others = groups.get((rival, budget), {}) if rival != method else {}
            gaps = np.array(
                [run["test_score"] - others[seed]["test_score"] for seed, run in runs.items() if seed in others]
            )
            row[f"over_{rival}"] = float(gaps.mean()) if len(gaps) else None
            row[f"p_{rival}"] = paired_p(gaps) if len(gaps) else None
            intervals[f"low_{rival}"], intervals[f"high_{rival}"] = paired_interval(gaps)
        times = {name: float(np.mean([run[name] for run in runs.values()])) for name in ("seconds", "total_seconds")}
        probes = [run["probe_test_score"] for run in runs.values()]
        rows.append(row | times | intervals | {"probe": None if None in probes else float(np.mean(probes))})
    return rows
