"""A project's report, and its readers' agreement."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from diagnose.base.errors import UserError
from diagnose.base.progress import warn
from diagnose.jobs import ReportRequest
from diagnose.project.exporting.results import Train
from diagnose.project.folder import ProjectFolder
from diagnose.project.importing.columns import read_columns
from diagnose.project.state import State
from diagnose.project.updating import pull
from diagnose.reports.project.status import summarize
from diagnose.reports.wording import score_value

if TYPE_CHECKING:
    from diagnose.project.model import TrainedModel


def write_report(
    folder: ProjectFolder, out: Path, train: Train, request: ReportRequest | None = None
) -> "tuple[Path, TrainedModel]":
    from diagnose.problems.scores import ScoredMasks
    from diagnose.project.examples import previews_of
    from diagnose.reports.project import details
    from diagnose.reports.project.agreement import measure_agreement
    from diagnose.reports.project.groups import group_scores
    from diagnose.reports.project.page import MOST_MISTAKES, write_project_page

    request = request or ReportRequest()
    columns = read_columns(State(folder), request.by, request.table, request.path_column)  # a slip costs no training
    trained = train()
    if trained.cross_validate:
        trained = trained.cross_validate()
    state = State(folder)
    found: dict[str, Any] = {"agreement": measure_agreement(state, trained.guesses), "sensitivity": request.sensitivity}
    if (scored := trained.scored) and trained.evaluation:
        score = score_value(trained.evaluation)
        if score is not None:  # a part of what is withheld is withheld too
            found["outlook"] = details.outlook(trained.forecast, score, request.targets)
        found["groups"] = {
            name: group_scores(scored, state, name, values, may_name=request.images) if score is not None else []
            for name, values in columns.items()
        }
        if isinstance(scored, ScoredMasks):
            found |= {"cases": details.cases(scored, state), "slices": scored.worst if request.images else {}}
        else:
            found["curves"] = details.class_curves(scored, trained.evaluation, request.sensitivity)
            found |= {"calibration": details.calibration_bins(scored), "mistakes": details.mistakes(scored, state)}
    explain = trained.explain_mistake
    shown = found.get("mistakes", [])[:MOST_MISTAKES] if request.images else []
    found["reasons"] = {
        (row["id"], row["about"]): explain(row["id"], row["about"]).for_a_page(160) for row in shown if explain
    }
    summary = summarize(state, found["outlook"][0] if request.targets and "outlook" in found else None)
    images = previews_of(state) if request.images else None
    return write_project_page(out, folder.root.resolve().name, summary, found, images), trained


def agreement(folder: ProjectFolder, train: Train | None) -> dict[str, Any]:
    """With `train`, the model is compared with the readers too, if it can be trained here."""
    from diagnose.reports.project.agreement import measure_agreement, panels_of

    with folder.locked():
        state = pull(folder)
    guesses = {}
    if train and panels_of(state) and state.settings.task != "segmentation":
        try:
            guesses = train().guesses
        except UserError as error:
            warn(f"The model is left out. {error}")
    return measure_agreement(State(folder), guesses)
