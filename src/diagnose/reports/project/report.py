"""Writes a project's report. It shows the images of the model's worst mistakes, so git ignores its folder."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from diagnose.base.blocks import Block, Confusion, Heading, Text, TextTable
from diagnose.base.files import write, write_csv, write_json
from diagnose.evaluation.forecast import Outlook
from diagnose.evaluation.metrics import capital
from diagnose.imaging.contact_sheets import data_url, png_bytes, tiles
from diagnose.jobs import ReportRequest
from diagnose.problems.parts.scores import CaseList, Scoring, WorstCase
from diagnose.project.columns.grouping import read_columns
from diagnose.project.exploring.explorer import Explorer
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.pixels import previews_of
from diagnose.project.predicting.choosing import Train
from diagnose.project.predicting.comparing import RoundComparison, earlier_round
from diagnose.project.state import State
from diagnose.reports.explanation import PageExplanation, page_explanation
from diagnose.reports.figures import heatmap, panels, save, series_style
from diagnose.reports.pages import render
from diagnose.reports.project.agreement import agreement_text, measure_agreement
from diagnose.reports.project.changes import CHANGE_FILES, ChangeReport
from diagnose.reports.project.counts import counts_line, nouns_of
from diagnose.reports.project.groups import group_section
from diagnose.reports.project.records import ProjectStatus
from diagnose.reports.project.sources import SOURCE_FIGURES, score_sources, source_text
from diagnose.reports.project.status import summarize
from diagnose.reports.project.wording import command_lead, history_table, score_section, suggestions_line

_MOST_PICTURES = 12
_NOT_IN_EVERY_REPORT = ("confusion.png", "cases.csv", "mistakes.csv", "rounds.csv", SOURCE_FIGURES, *CHANGE_FILES)
_LONGEST_NAME = 48  # in the figure of the confusion matrix


class WrittenReport(NamedTuple):
    page: Path
    changes: ChangeReport | None  # since the round that it was asked to compare with
    sources: list[Text]  # how good the suggestions are


def write_report(folder: ProjectFolder, out: Path, train: Train, request: ReportRequest | None = None) -> WrittenReport:
    """Trains on all labels, and writes the report's files.

    Without `request.images` it is for passing on: no file of it names an image's file, a folder or a patient.
    """
    request, scoring = request or ReportRequest(), folder.settings.scoring
    for target in request.targets:  # before the training, so that a slip costs none
        scoring.metric.check_target(target)
    columns = read_columns(State(folder), request.by, request.table, request.path_column)
    earlier = None if request.against is None else earlier_round(State(folder), request.against)
    trained = train().with_all_scores()
    changes = ChangeReport(RoundComparison(trained, earlier)) if earlier else None
    state, scored, score = State(folder), trained.scored, scoring.score(trained.evaluation)
    wanted = None
    if request.targets:
        target = request.targets[0]
        wanted = trained.forecast.needed(target) if trained.forecast else Outlook(target, "unknown")
    status = summarize(state, wanted)
    agreement = measure_agreement(state, trained.modelling.held_out_labels(state.panels))

    curves: list[Block] = []
    source_scores = score_sources(trained)
    sources = source_text(source_scores, state.settings)
    last_sections: list[Block] = [Heading("How good are the suggestions?"), *sources] if sources else []
    worst = None
    if scored:
        curves += scoring.outlook(score, trained.forecast, request.targets)
        curves += scoring.curves(scored, trained.evaluation, request.sensitivity)
        worst = _with_paths(scoring.cases(scored), state)
        for column, values in columns.items():  # a part of what is withheld is withheld too
            last_sections += group_section(scored if score else None, state, column, values, may_name=request.images)
    if len(agreement["readers"]) > 1 or any(row["seconds"] for row in agreement["readers"]):
        last_sections += [Heading("The readers"), *agreement_text(agreement, scoring.comparison)]

    _write_files(out, status, scoring, worst, may_name=request.images)
    write_json(out / "agreement.json", agreement)
    if source_scores:
        write_json(out / SOURCE_FIGURES, source_scores)
    if changes:
        changes.write(out, may_name=request.images)
    shown = worst.cases[:_MOST_PICTURES] if worst and request.images else []
    page = render_status(
        "project.html",
        status,
        scoring,
        save(progress_figure(status, scoring), out / "progress.png"),
        title=folder.root.resolve().name if request.images else "Report on a labelling project",
        changes=changes,
        galleries=changes.galleries() if changes and request.images else [],
        curves=curves,
        worst=worst,
        mistakes=_explained(shown, trained, state),
        overlays=[(case, [data_url(png_bytes(pixels)) for pixels in case.overlays]) for case in shown if case.overlays],
        last_sections=last_sections,
    )
    write(out / "index.html", page)
    return WrittenReport(out / "index.html", changes, sources)


def _with_paths(worst: CaseList, state: State) -> CaseList:
    """Without any case whose label was withdrawn during the training."""
    cases = []
    for case in worst.cases:
        if case.id in state.labels:
            path, is_disputed = state.path(state.labels[case.id]), state.rules.differ(state.reads[case.id].votes)
            cases.append(case._replace(cells={**case.cells, "id": case.id, "path": path, "disputed": is_disputed}))
    return worst._replace(cases=cases)


def _explained(
    cases: list[WorstCase], trained: ProjectModel, state: State
) -> list[tuple[WorstCase, str, PageExplanation]]:
    """Each mistake with its picture, and with what spoke for the model's answer."""
    outputs = [(case, case.output) for case in cases if case.output is not None]
    if not outputs:
        return []
    explorer, pictures = Explorer(trained), tiles([case.cells for case, _ in outputs], previews_of(state))
    return [
        (case, picture, page_explanation(explorer.explain_mistake(case.id, output), 160))
        for (case, output), (_, picture) in zip(outputs, pictures, strict=True)
    ]


def _write_files(out: Path, status: ProjectStatus, scoring: Scoring, worst: CaseList | None, *, may_name: bool) -> None:
    for file in _NOT_IN_EVERY_REPORT:  # an earlier report's may name files, and would pass for this one's
        (out / file).unlink(missing_ok=True)
    for block in score_section(status, scoring):
        if isinstance(block, Confusion):
            save(_confusion_figure(block), out / "confusion.png")
    if worst:
        columns = [column for column in worst.columns if may_name or column != "path"]
        write_csv(out / worst.file, columns, [case.cells for case in worst.cases])
    if status["rounds"]:
        write_csv(out / "rounds.csv", list(status["rounds"][0]), status["rounds"])
    assert status["model"] is not None
    evaluation = dict(status["evaluation"] or {})
    keys = ["accuracy", "balanced_accuracy", "score", "brier", "brier_of_constant", "calibration_error"]
    if evaluation.get("withheld"):
        keys.append("withheld")
    overall = {key: evaluation[key] for key in keys if key in evaluation}
    counts = {"labeled": status["model"]["labeled"], "id": status["id"], "ood": status["ood"]}
    write_json(out / "metrics.json", {**counts, **overall})


def _confusion_figure(confusion: Confusion) -> Figure:
    """With the classes' numbers, unless the figure has the room and the letters for all their names."""
    counts, names = np.array(confusion.counts), confusion.names
    if not all(name.isascii() and len(name) <= _LONGEST_NAME for name in names):
        names = [f"class {number}" for number in range(1, len(names) + 1)]
    return heatmap(counts, names, "True class", "Predicted class", 0, counts.max())


def render_status(template: str, status: ProjectStatus, scoring: Scoring, progress: str, **values: object) -> str:
    """Returns the HTML of status.html, or of a page that includes it. `progress` is the learning curve's address."""
    return render(
        template,
        status=status,
        command_lead=command_lead(status["verdict"]),
        counts=counts_line(status["counts"], status["pool_in_batch"], nouns_of(status)),
        sources=suggestions_line(status),
        scores=score_section(status, scoring),
        progress=progress,
        rounds=history_table(status["rounds"], scoring),
        labels=TextTable(["Label", "Labels to train on"], list(status["labels_per_class"].items())),
        **values,
    )


def progress_figure(status: ProjectStatus, scoring: Scoring) -> Figure:
    """Returns the learning curve, beside each round's share of usable picks."""
    figure, (curve, shares) = panels(2)
    _draw_learning_curve(curve, status, scoring)
    percentages = {row["round"]: 100 * row["id_share"] for row in status["rounds"] if row["id_share"] is not None}
    shares.bar(list(percentages), list(percentages.values()), color=series_style(0)["color"])
    shares.set(xlabel="Round", ylabel="ID share of the batch (%)", ylim=(0, 100), visible=bool(percentages))
    shares.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def _draw_learning_curve(axis: Axes, status: ProjectStatus, scoring: Scoring) -> None:
    metric, evaluation, model = scoring.metric, status["evaluation"], status["model"]
    points = [(row["source"], row["labeled"], row.get(scoring.score_key)) for row in status["rounds"]]
    points += [("drafts", row["labeled"], row.get("draft_dice")) for row in status["rounds"]]
    if evaluation and model:
        points.append((evaluation["source"], model["labeled"], evaluation.get(scoring.score_key)))
    drafts = f"Drafts ({scoring.draft_figure})"
    names = {"test": "Test set", "cross-validation": "Cross-validated (biased)", "drafts": drafts}
    for index, (wanted, name) in enumerate(names.items()):
        line = [(labels, metric.axis_scale * y) for kind, labels, y in points if kind == wanted and y is not None]
        if line:
            axis.plot(*zip(*line, strict=True), label=name, **series_style(index))
    axis.set(xlabel="Labels", ylabel=capital(metric.name) + metric.axis_note)
    if axis.lines:
        axis.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
        axis.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        axis.set(xticks=[], yticks=[])
        note = "Too few patients for a score" if evaluation else "Nothing is scored yet"
        axis.text(0.5, 0.5, note, ha="center", color="0.4", transform=axis.transAxes)
