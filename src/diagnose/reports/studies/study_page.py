"""The report of simulations: one self-contained page, with its PNG and CSV files beside it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from diagnose.base.files import write, write_csv, write_json
from diagnose.engine.runs import METRICS, Run
from diagnose.evaluation.intervals import spread
from diagnose.imaging.contact_sheets import data_url
from diagnose.reports.figures import heatmap, panels, plain, save, series_style
from diagnose.reports.pages import render
from diagnose.reports.studies.comparison import SCORE, Section, StrategySummary, sections

PAGE = "report.html"
_FAMILIES = {"Facility location": ("flcmi", "flmi", "flcg"), "Log-determinant": ("logdetcmi", "logdetmi", "logdetcg")}
_ABLATED = {name for family in _FAMILIES.values() for name in family[1:]}
_AXES = {SCORE: "Balanced accuracy (%)", "accuracy": "Accuracy (%)", "id_picks": "ID picks so far"}


class _Drawn(NamedTuple):
    """One scenario's part of the page. Its figures are addresses to embed."""

    section: Section
    curves: str
    ablation: str | None
    penalty: str | None
    targets: list[float]
    needed: dict[str, list[int | None]]  # by strategy, the labels for each target
    notes: list[str]


def write_study_page(
    folders: Sequence[Path], out: Path, failures: Sequence[str] = (), targets: Sequence[float] = ()
) -> list[Section]:
    """Writes the report of the runs in these folders, and returns them by scenario."""
    runs = [Run.load(folder) for folder in folders]
    parts = sections(runs)
    strategies = list(dict.fromkeys(run.strategy for run in runs))
    sheets: dict[tuple[str, str], tuple[int, str]] = {}
    for run, folder in zip(runs, folders, strict=True):
        if (run.scenario, run.strategy) not in sheets:
            sheets[run.scenario, run.strategy] = run.seed, data_url((folder / "picks.png").read_bytes())
    drawn = [_draw(part, strategies, list(targets) or part.default_targets(), out) for part in parts]
    penalties = [part.penalties(strategies) for part in parts if _is_testable(part)]
    overall = _penalty(np.sum(penalties, 0), strategies, len(penalties), out, "overall") if penalties[1:] else None
    _write_tables(runs, drawn, out)
    title = "Strategies on " + ", ".join(part.title for part in parts)
    write(out / PAGE, render("study.html", title=title, parts=drawn, overall=overall, sheets=sheets, failures=failures))
    return parts


def _write_tables(runs: list[Run], drawn: list[_Drawn], out: Path) -> None:
    summary = [row for part in drawn for row in part.section.summary()]
    write_csv(out / "summary.csv", StrategySummary._fields, [row._asdict() for row in summary])
    rounds = [vars(run) | row for run in runs for row in run.metrics]
    write_csv(out / "runs.csv", ("scenario", "strategy", "seed", *METRICS), rounds)
    needed = [
        {"scenario": part.section.name, "strategy": strategy, SCORE: target, "labels": labels}
        for part in drawn
        for strategy, by_target in part.needed.items()
        for target, labels in zip(part.targets, by_target, strict=True)
    ]
    write_csv(out / "labels-needed.csv", ("scenario", "strategy", SCORE, "labels"), needed)
    scores: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
    for row in summary:
        scores[row.scenario][row.strategy] = {"id_picks": row.id_picks, f"mean_{SCORE}": row.mean_balanced_accuracy}
    write_json(out / "scores.json", scores)


def _draw(part: Section, strategies: list[str], targets: list[float], out: Path) -> _Drawn:
    families = {title: [name for name in names if name in part.runs] for title, names in _FAMILIES.items()}
    families = {title: names for title, names in families.items() if len(names) > 1}
    ablated = _ABLATED & {name for names in families.values() for name in names}
    present = [name for name in strategies if name in part.runs]
    main = [name for name in present if name not in ablated] or present
    return _Drawn(
        part,
        curves=save(curves_figure(part, main, strategies), out / f"{part.name}-curves.png"),
        ablation=save(_ablation(part, families, strategies), out / f"{part.name}-ablation.png") if families else None,
        penalty=_penalty(part.penalties(present), present, 1, out, part.name) if _is_testable(part) else None,
        targets=targets,
        needed={name: [part.curve(name).labels_needed(target) for target in targets] for name in present},
        notes=list(dict.fromkeys(note for runs in part.runs.values() for run in runs.values() for note in run.notes)),
    )


def _is_testable(part: Section) -> bool:
    return sum(len(runs) > 1 for runs in part.runs.values()) > 1


def _plot(axis: Axes, part: Section, names: list[str], metric: str, strategies: list[str]) -> None:
    """A strategy's place among all `strategies` decides its look, which is so the same in every plot."""
    for index, name in enumerate(names):
        values = part.values(name, metric) * (1 if metric == "id_picks" else 100)
        rounds = np.arange(values.shape[1]) + 0.03 * (index - (len(names) - 1) / 2)  # keeps the bars apart
        bars = spread(values) if len(values) > 1 else None
        style = series_style(strategies.index(name))
        axis.errorbar(rounds, values.mean(0), bars, elinewidth=0.5, label=plain(part.label(name)), **style)
    axis.set(xlabel="Round", ylabel=_AXES[metric])
    axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def curves_figure(part: Section, names: list[str], strategies: list[str]) -> Figure:
    """Returns the scores and the ID picks of the strategies in `names`, by round."""
    figure, axes = panels(3, 4, 4)
    for axis, metric in zip(axes, _AXES, strict=True):
        _plot(axis, part, names, metric, strategies)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=7, frameon=False)
    figure.suptitle(part.title)
    return figure


def _ablation(part: Section, families: dict[str, list[str]], strategies: list[str]) -> Figure:
    figure, axes = panels(2 * len(families), 3.2, 3.2)
    for index, (title, names) in enumerate(families.items()):
        for axis, metric in zip(axes[2 * index :], (SCORE, "id_picks"), strict=False):
            _plot(axis, part, names, metric, strategies)
            axis.set_title(title, size=10)
        axis.legend(frameon=False)
    return figure


def _penalty(matrix: np.ndarray, names: list[str], top: int, out: Path, name: str) -> str:
    columns = ["winner", *names]
    rows = [dict(zip(columns, [winner, *row], strict=True)) for winner, row in zip(names, matrix.tolist(), strict=True)]
    write_csv(out / f"{name}-penalty.csv", columns, rows)
    return save(heatmap(matrix, names, "Significantly better", "than", 1, top), out / f"{name}-penalty.png")
