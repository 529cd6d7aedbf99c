"""A live project's report. It holds none of the user's images."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from diagnose.base.files import write, write_csv, write_json
from diagnose.report.figures import heatmap, panels, save, series_style
from diagnose.report.pages import render


def write_project_page(out: Path, name: str, summary: dict[str, Any]) -> Path:
    """`summary` is the project's status, just after a model was trained on all labels."""
    evaluation, labeled = summary["evaluation"], summary["model"]["labeled"]
    progress = save(progress_figure(summary), out / "progress.png")
    confusion = None
    if evaluation:
        counts, names = np.array(evaluation["confusion"]), [row["class"] for row in evaluation["classes"]]
        confusion = save(
            heatmap(counts, names, "True class", "Predicted class", 0, counts.max()), out / "confusion.png"
        )
    if summary["rounds"]:
        write_csv(out / "rounds.csv", list(summary["rounds"][0]), summary["rounds"])
    scores = {key: evaluation[key] for key in ("accuracy", "balanced_accuracy")} if evaluation else {}
    write_json(out / "metrics.json", {"labeled": labeled, "id": summary["id"], "ood": summary["ood"], **scores})
    page = render(
        "project.html", title=name, summary=summary, evaluation=evaluation, progress=progress, confusion=confusion
    )
    write(out / "index.html", page)
    return out / "index.html"


def progress_figure(summary: dict[str, Any]) -> Figure:
    rounds = summary["rounds"]
    points = list(rounds)
    if summary["evaluation"]:
        points.append({**summary["evaluation"], "labeled": summary["model"]["labeled"]})
    figure, (curve, shares) = panels(2)
    for index, (source, label) in enumerate((("test", "Test set"), ("cross-validation", "Cross-validated (biased)"))):
        if chosen := [(row["labeled"], 100 * row["balanced_accuracy"]) for row in points if row["source"] == source]:
            curve.plot(*zip(*chosen, strict=True), label=label, **series_style(index))
            curve.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    curve.set(xlabel="Labels", ylabel="Balanced accuracy (%)")
    answered = [row for row in rounds if row["id_share"] is not None]
    shares.bar(
        [row["round"] for row in answered], [100 * row["id_share"] for row in answered], color=series_style(0)["color"]
    )
    shares.set(xlabel="Round", ylabel="ID share of the batch (%)", ylim=(0, 100))
    for axis in (curve, shares):
        axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure
