"""The report of training with few labels."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from diagnose.base.files import write, write_csv, write_json
from diagnose.evaluation.significance import paired_p, spread
from diagnose.report.figures import panels, save, series_style
from diagnose.report.pages import render
from diagnose.report.sheets import data_url

Groups = dict[tuple[str, int], dict[int, dict[str, Any]]]  # runs by method and budget, then by seed

# The authors' figures for the baseline and for VAT with early aggregation, by budget.
_PAPER = {
    "segmentation": ("ACDC", {2: (0.700, 0.749), 4: (0.766, 0.814), 8: (0.834, 0.834)}),
    "ordinal": ("APTOS 2019", {59: (0.804, 0.851), 122: (0.851, 0.863), 234: (0.852, 0.868)}),
    "classification": ("PatchCamelyon", {22: (0.776, 0.806), 44: (0.745, 0.809), 83: (0.726, 0.833)}),
}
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
)


def write_training_page(folders: Sequence[Path], out: Path, failures: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Returns the summary table."""
    runs = [json.loads((folder / "metrics.json").read_text("utf-8")) for folder in folders]
    groups: Groups = defaultdict(dict)
    overlays = {}
    for run, folder in zip(runs, folders, strict=True):
        groups[run["method"], run["labeled"]][run["seed"]] = run
        if (folder / "overlays.png").exists() and run["method"] not in overlays:
            overlays[run["method"]] = run, data_url((folder / "overlays.png").read_bytes())
    summary, first = summarize_trainings(groups), runs[0]
    write_csv(out / "runs.csv", _RUN_COLUMNS, runs)
    write_csv(out / "summary.csv", list(summary[0]), summary)
    write_json(out / "scores.json", {f"{row['method']}-{row['labeled']}": row["test_score"] for row in summary})
    searched = any(len(run["search"]) > 1 for run in runs)
    page = render(
        "training.html",
        title=f"Training with few labels on {first['data']}",
        first=first,
        summary=summary,
        paper=_PAPER[first["task"]],
        scores=save(_scores(groups, first["score"]), out / "scores.png"),
        lambdas=searched and save(_lambdas(groups, first["score"]), out / "lambda.png"),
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
        for rival in ("baseline", "control"):
            others = groups.get((rival, budget), {}) if rival != method else {}
            gaps = np.array(
                [run["test_score"] - others[seed]["test_score"] for seed, run in runs.items() if seed in others]
            )
            row[f"over_{rival}"], row[f"p_{rival}"] = (
                (float(gaps.mean()), paired_p(gaps)) if len(gaps) else (None, None)
            )
        rows.append(
            row | {name: float(np.mean([run[name] for run in runs.values()])) for name in ("seconds", "total_seconds")}
        )
    return rows


def _scores(groups: Groups, score: str) -> Figure:
    figure, (scores, times) = panels(2, 5, 1.2 + 0.3 * len(groups))
    ordered = sorted(groups, key=lambda key: key[1])
    for place, key in enumerate(ordered):
        values = [run["test_score"] for run in groups[key].values()]
        scores.plot(values, [place] * len(values), "o", color=series_style(0)["color"], alpha=0.5)
        scores.plot(np.mean(values), place, "k|", markersize=14)
        times.barh(place, np.mean([run["seconds"] for run in groups[key].values()]), color=series_style(0)["color"])
    for axis, label in ((scores, f"Test {score}: each seed, and the mean"), (times, "Seconds for one training")):
        axis.set_yticks(range(len(ordered)), [f"{method}, {budget}" for method, budget in ordered])
        axis.set(xlabel=label, ylim=(len(ordered) - 0.5, -0.5))
    return figure


def _lambdas(groups: Groups, score: str) -> Figure:
    figure, (axis,) = panels(1, 6)
    searches = {
        key: [run["search"] for run in runs.values()] for key, runs in groups.items() if key[0].startswith("vat")
    }
    for index, ((method, budget), by_seed) in enumerate(searches.items()):
        strengths = np.array([trial["lambda"] for trial in by_seed[0]])
        values = np.array([[trial["validation_score"] for trial in search] for search in by_seed])[
            :, strengths.argsort()
        ]
        axis.errorbar(
            np.sort(strengths),
            values.mean(0),
            spread(values),
            elinewidth=0.5,
            label=f"{method}, {budget}",
            **series_style(index),
        )
    axis.set_xscale("symlog", linthresh=strengths[strengths > 0].min())
    axis.set(xlabel="λ", ylabel=f"Validation {score}")
    axis.legend(frameon=False)
    return figure
