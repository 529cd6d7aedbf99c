"""The report of training with few labels, with its figures."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from diagnose.base.files import write, write_csv, write_json
from diagnose.evaluation.intervals import paired_interval, paired_p, spread
from diagnose.imaging.contact_sheets import data_url
from diagnose.learning.training_metrics import TrainingMetrics, ending_of, read_training
from diagnose.reports.figures import panels, save, series_style
from diagnose.reports.pages import render

# The authors' figures for the baseline and for VAT with early aggregation, by the score's name and the budget.
PAPER = {
    "Dice": ("ACDC", {2: (0.700, 0.749), 4: (0.766, 0.814), 8: (0.834, 0.834)}),
    "quadratic kappa": ("APTOS 2019", {59: (0.804, 0.851), 122: (0.851, 0.863), 234: (0.852, 0.868)}),
    "ROC AUC": ("PatchCamelyon", {22: (0.776, 0.806), 44: (0.745, 0.809), 83: (0.726, 0.833)}),
}
_RUN_COLUMNS = ["method", "labeled", "seed", "lambda", "validation_score", "test_score", "steps", "seconds"]
_RUN_COLUMNS += ["total_seconds", "best_step", "converged", "probe_test_score"]
Groups = dict[tuple[str, int], dict[int, TrainingMetrics]]  # runs by method and budget, then by seed

_Watched = Literal["validation_score", "discriminator_accuracy", "statistics_gap"]
_CURVES_A_ROW = 4
_LEVEL_LAMBDAS = 8  # more than these have no room side by side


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


def scores_figure(groups: Groups, score: str) -> Figure:
    """Returns each seed's test score, beside the time that a training took."""
    figure, (scores, times) = panels(2, 5, 1.4 + 0.3 * len(groups))
    ordered = sorted(groups, key=lambda key: key[1])
    for place, key in enumerate(ordered):
        values = np.array([run["test_score"] for run in groups[key].values()])
        scores.plot(values, [place] * len(values), "o", color=series_style(0)["color"], alpha=0.5)
        scores.plot(np.mean(values), place, "k|", markersize=14)
        times.barh(place, np.mean([run["seconds"] for run in groups[key].values()]), color=series_style(0)["color"])
    for axis, label in ((scores, f"Test {score}:\neach seed, and the mean"), (times, "Seconds for one training")):
        axis.set_yticks(range(len(ordered)), [f"{method}, {budget}" for method, budget in ordered])
        axis.set(xlabel=label, ylim=(len(ordered) - 0.5, -0.5))
        axis.xaxis.set_major_locator(MaxNLocator(4))
    return figure


def lambdas_figure(groups: Groups, score: str) -> Figure:
    """Returns the validation score at each λ that was tried."""
    figure, (axis,) = panels(1, 6)
    budgets = sorted({budget for _, budget in groups})
    of_vat = {key: runs for key, runs in groups.items() if key[0].startswith("vat")}
    searches = {key: [run["search"] for run in runs.values()] for key, runs in of_vat.items()}
    # The values stand evenly apart, since close ones would run together on a true scale.
    tried = np.unique(np.array([trial["lambda"] for by_seed in searches.values() for trial in by_seed[0]])).tolist()
    for (method, budget), by_seed in searches.items():
        places = np.array([tried.index(trial["lambda"]) for trial in by_seed[0]])
        values = np.array([[trial["validation_score"] for trial in search] for search in by_seed])
        values = values[:, places.argsort()]
        style = _style(groups, method)
        style.update(linestyle=("-", "--", ":", "-.")[budgets.index(budget) % 4], elinewidth=0.5)
        axis.errorbar(np.sort(places), values.mean(0), spread(values), label=f"{method}, {budget}", **style)
    rotation = 90 if len(tried) > _LEVEL_LAMBDAS else 0
    axis.set_xticks(range(len(tried)), [f"{strength:g}" for strength in tried], rotation=rotation)
    axis.set(xlabel="λ", ylabel=f"Validation {score}")
    axis.legend(frameon=False)
    return figure


def convergence_figure(groups: Groups, score: str) -> Figure:
    """Returns a panel for each method and budget, a line for each seed, and a dot where its weights were kept."""
    columns = min(len(groups), _CURVES_A_ROW)
    figure, axes = panels(len(groups), 3.2 if columns > 1 else 6, 2.4 if columns > 1 else 3.5, columns)
    for axis, (method, budget) in zip(axes, sorted(groups, key=lambda key: key[1]), strict=True):
        colour = _style(groups, method)["color"]
        for run in groups[method, budget].values():
            axis.plot(*_series(run, "validation_score"), color=colour, linewidth=0.9, alpha=0.7)
            axis.plot(*np.array([run["best_step"], run["validation_score"]]), "ko", markersize=3)
        axis.sharey(axes[0])
        axis.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axis.set_title(f"{method}, {budget}", size=10)
    figure.supxlabel("Step", size=10)
    figure.supylabel(textwrap.fill(f"Validation {score}", 26), size=10)
    return figure


def alignment_figure(groups: Groups) -> Figure:
    """Returns plots of whether VAT hides from its discriminator which images are labelled, at the smallest budget."""
    figure, (guesses, gaps) = panels(2, 5)
    smallest = min(budget for _, budget in groups)
    for (method, budget), runs in groups.items():
        if budget == smallest and method.startswith(("baseline", "control", "vat")):
            style = _style(groups, method) | {"label": method, "markevery": 5}
            _plot_mean(guesses, [_series(run, "discriminator_accuracy") for run in runs.values()], style)
            _plot_mean(gaps, [_series(run, "statistics_gap") for run in runs.values()], style)
    guesses.axhline(0.5, color="0.4", linewidth=0.8)
    guesses.set(xlabel="Step", ylabel="The discriminator's accuracy", ylim=(0.4, 1))
    gaps.set(xlabel="Step", ylabel="Gap from labelled to pool")
    gaps.set_ylim(bottom=0)
    for axis in (guesses, gaps):
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.legend(*gaps.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _series(run: TrainingMetrics, name: _Watched) -> np.ndarray:
    """[2, checks]: the steps and the values."""
    checks = [(check["step"], check[name]) for check in run["curve"] if check[name] is not None]
    return np.array(checks).reshape(-1, 2).T


def _plot_mean(axis: Axes, seeds: list[np.ndarray], style: dict[str, Any]) -> None:
    """As far as every seed trained."""
    checks = min(series.shape[1] for series in seeds)
    if checks:
        axis.plot(*np.mean([series[:, :checks] for series in seeds], 0), **style)


def _style(groups: Groups, method: str) -> dict[str, Any]:
    """A method looks the same in every figure."""
    return series_style(list(dict.fromkeys(name for name, _ in groups)).index(method))
