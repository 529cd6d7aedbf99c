"""A live project's report. It shows the images of the model's worst mistakes, so git ignores its folder."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from diagnose.base.files import write, write_csv, write_json
from diagnose.data.images import Images
from diagnose.imaging.contact_sheets import data_url, png_bytes, tiles, with_mask
from diagnose.reports.figures import heatmap, panels, save, series_style
from diagnose.reports.pages import render, today
from diagnose.reports.wording import SCORE_NAMES, capital, has_overall_score, round_score, score_value

MISTAKE_COLUMNS = ["id", "path", "given", "guess", "confidence"]
_LIMITS = {"most_plots": 16, "most_rows": 30}
MOST_MISTAKES = 12
_NOT_IN_EVERY_REPORT = ("confusion.png", "cases.csv", "mistakes.csv", "rounds.csv")
_LONGEST_NAME = 48  # in the figure of the confusion matrix


def write_project_page(
    out: Path, name: str, summary: dict[str, Any], found: dict[str, Any], images: Images | None
) -> Path:
    """`summary` is the project's status just after a model was trained on all labels, and `found` the rest.

    Without `images` it is for passing on: no file of it names an image's file, a folder or a patient.
    """
    for file in _NOT_IN_EVERY_REPORT:  # an earlier report's may name files, and would pass for this one's
        (out / file).unlink(missing_ok=True)
    hidden = [] if images else ["path"]
    evaluation, labeled = summary["evaluation"], summary["model"]["labeled"]
    progress = save(progress_figure(summary), out / "progress.png")
    mistakes = found.get("mistakes", [])
    if evaluation and "confusion" in evaluation:
        save(_confusion_figure(evaluation), out / "confusion.png")
    if cases := found.get("cases", []):
        write_csv(out / "cases.csv", [column for column in cases[0] if column not in hidden], cases)
    elif evaluation:
        write_csv(out / "mistakes.csv", [column for column in MISTAKE_COLUMNS if column not in hidden], mistakes)
    if summary["rounds"]:
        write_csv(out / "rounds.csv", list(summary["rounds"][0]), summary["rounds"])
    scores = {key: evaluation[key] for key in ("accuracy", "balanced_accuracy", "score") if key in (evaluation or ())}
    if evaluation and evaluation["withheld"]:
        scores["withheld"] = evaluation["withheld"]
    write_json(out / "metrics.json", {"labeled": labeled, "id": summary["id"], "ood": summary["ood"], **scores})
    write_json(out / "agreement.json", found["agreement"])
    shown = tiles(mistakes[:MOST_MISTAKES], images) if images else []
    pictures = {"tiles": shown, "overlays": _overlays(cases, found.get("slices", {}))}
    title = name if images else "Report on a labelling project"
    page = render_status("project.html", summary, progress, title=title, **pictures, **found, **_LIMITS)
    write(out / "index.html", page)
    return out / "index.html"


def _overlays(cases: list[dict[str, Any]], slices: dict[str, Any]) -> list[tuple[dict[str, Any], list[str]]]:
    """Each of the worst cases, with its reader's mask and with the model's."""
    shown = ((row, slices[row["id"]]) for row in cases if row["id"] in slices)
    return [(row, [data_url(png_bytes(with_mask(image, mask))) for mask in masks]) for row, (image, *masks) in shown]


def render_status(template: str, summary: dict[str, Any], progress: str, **values: Any) -> str:
    parts = {name: summary[name] for name in ("evaluation", "rounds")}
    return render(template, task=summary["task"], summary=summary, progress=progress, date=today(), **parts, **values)


def _confusion_figure(evaluation: dict[str, Any]) -> Figure:
    """With the classes' numbers, unless the figure has the room and the letters for all their names."""
    counts, names = np.array(evaluation["confusion"]), [row["class"] for row in evaluation["classes"]]
    if not all(name.isascii() and len(name) <= _LONGEST_NAME for name in names):
        names = [f"class {number}" for number in range(1, len(names) + 1)]
    return heatmap(counts, names, "True class", "Predicted class", 0, counts.max())


def progress_figure(summary: dict[str, Any]) -> Figure:
    rounds = summary["rounds"]
    points = [row for row in rounds if row["round"] in summary["reliable_rounds"]]
    if has_overall_score(summary["evaluation"]):
        score = score_value(summary["evaluation"])
        points.append({**summary["evaluation"], "labeled": summary["model"]["labeled"], "score": score})
    scale, unit = (100, " (%)") if summary["task"] == "classification" else (1, "")
    figure, (curve, shares) = panels(2)
    for index, (source, label) in enumerate((("test", "Test set"), ("cross-validation", "Cross-validated (biased)"))):
        if chosen := [(row["labeled"], scale * round_score(row)) for row in points if row["source"] == source]:
            curve.plot(*zip(*chosen, strict=True), label=label, **series_style(index))
            curve.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    if drafts := [(row["labeled"], row["draft_dice"]) for row in rounds if row.get("draft_dice") is not None]:
        curve.plot(*zip(*drafts, strict=True), label="Drafts", **series_style(2))
        curve.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
        points += drafts
    curve.set(xlabel="Labels", ylabel=capital(SCORE_NAMES[summary["task"]]) + unit)
    if not points:
        curve.set(xticks=[], yticks=[])
        note = "Too few patients for a score" if summary["evaluation"] else "Nothing is scored yet"
        curve.text(0.5, 0.5, note, ha="center", color="0.4", transform=curve.transAxes)
    answered = [row for row in rounds if row["id_share"] is not None]
    shares.bar(
        [row["round"] for row in answered], [100 * row["id_share"] for row in answered], color=series_style(0)["color"]
    )
    shares.set(xlabel="Round", ylabel="ID share of the batch (%)", ylim=(0, 100))
    shares.set_visible(bool(answered))
    for axis in (shares, curve) if points else (shares,):
        axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure
