"""The figures of the report of training with few labels."""

import textwrap
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from diagnose.evaluation.intervals import spread
from diagnose.learning.training_metrics import TrainingMetrics
from diagnose.reports.figures import panels, series_style

Groups = dict[tuple[str, int], dict[int, TrainingMetrics]]  # runs by method and budget, then by seed

_Watched = Literal["validation_score", "discriminator_accuracy", "statistics_gap"]
_CURVES_A_ROW = 4
_LEVEL_LAMBDAS = 8  # more than these have no room side by side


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
    searches = {
        key: [run["search"] for run in runs.values()] for key, runs in groups.items() if key[0].startswith("vat")
    }
    # The values stand evenly apart, since close ones would run together on a true scale.
    tried = np.unique(np.array([trial["lambda"] for by_seed in searches.values() for trial in by_seed[0]])).tolist()
    for (method, budget), by_seed in searches.items():
        places = np.array([tried.index(trial["lambda"]) for trial in by_seed[0]])
        values = np.array([[trial["validation_score"] for trial in search] for search in by_seed])
        values = values[:, places.argsort()]
        style = _style(groups, method)
        style.update(linestyle=_dashes(groups, budget), elinewidth=0.5)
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
    return (
        np.array([(check["step"], check[name]) for check in run["curve"] if check[name] is not None]).reshape(-1, 2).T
    )


def _plot_mean(axis: Axes, seeds: list[np.ndarray], style: dict[str, Any]) -> None:
    """As far as every seed trained."""
    checks = min(series.shape[1] for series in seeds)
    if checks:
        axis.plot(*np.mean([series[:, :checks] for series in seeds], 0), **style)


def _style(groups: Groups, method: str) -> dict[str, Any]:
    """A method looks the same in every figure."""
    return series_style(list(dict.fromkeys(name for name, _ in groups)).index(method))


def _dashes(groups: Groups, budget: int) -> str:
    return ("-", "--", ":", "-.")[sorted({labeled for _, labeled in groups}).index(budget) % 4]
