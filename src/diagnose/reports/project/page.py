"""A project's status as a page shows it, with its learning curve. The report and a notebook both build on it."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from diagnose.base.blocks import TextTable
from diagnose.evaluation.metrics import capital
from diagnose.problems.parts.scores import Scoring
from diagnose.reports.figures import panels, series_style
from diagnose.reports.pages import render
from diagnose.reports.project.counts import counts_line
from diagnose.reports.project.records import ProjectStatus
from diagnose.reports.project.wording import command_lead, history_table, score_section


def render_status(template: str, status: ProjectStatus, scoring: Scoring, progress: str, **values: object) -> str:
    """Returns the HTML of status.html, or of a page that includes it. `progress` is the learning curve's address."""
    return render(
        template,
        status=status,
        command_lead=command_lead(status["verdict"]),
        counts=counts_line(status["counts"], status["pool_in_batch"], status["unit"]),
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
    names = {"test": "Test set", "cross-validation": "Cross-validated (biased)", "drafts": "Drafts"}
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
