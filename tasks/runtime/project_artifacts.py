"""What the pages of a project's runs show. Artifacts show images only after an opt-in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from diagnose.base.text import counted
from diagnose.engine.runs import round_folder
from diagnose.problems.parts.scores import Evaluation, Scoring
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage.history import SHEET
from diagnose.reports.audit import FOLDER, AuditSummary
from diagnose.reports.project.records import ProjectStatus
from diagnose.reports.project.status import summarize
from diagnose.reports.project.wording import history_table
from diagnose.tasks.runtime.artifacts import show_picture, show_table
from diagnose.tasks.runtime.withholding import allow


@dataclass(frozen=True)
class ProjectContents:
    """What a project holds at one moment, so that a run can say what has come in."""

    labels: dict[tuple[str, str, str], str]  # by item and reader
    images: set[str]
    left_out: set[str]
    unit: str

    @classmethod
    def of(cls, state: State) -> Self:
        answers = (answer for reads in state.reads.values() for answer in reads.standing)
        labels = {(answer.id, *answer.slot): answer.label + answer.mask for answer in answers}
        return cls(labels, set(state.items), set(state.folder.index.problems()), state.settings.unit)

    def since(self, before: Self) -> list[str]:
        """Returns a sentence for each kind of change."""
        new = len(self.images - before.images)
        changes = {
            "Took in {}.": counted(len(self.labels.items() - before.labels.items()), "label"),
            "Found {}.": f"{new:,} new series" if self.unit == "series" else counted(new, "new image"),
            "Left out {}.": counted(len(self.left_out - before.left_out), "unreadable file"),
        }
        return [sentence.format(count) for sentence, count in changes.items() if not count.startswith("0 ")]


def open_project(root: Path) -> ProjectFolder:
    """Returns the project's folder. Its settings are in git, so the run's page may name them, such as its classes."""
    folder = ProjectFolder(root)
    allow(folder.root, folder.settings)
    return folder


def describe(folder: ProjectFolder, state: State) -> str:
    """Returns the sentence on what the project holds."""
    images, labels = state.settings.counted(len(state.items)), counted(len(state.labels), "label")
    return f"The project {folder.root}, with {images} and {labels}."


def show_round(folder: ProjectFolder) -> None:
    state = State(folder)
    status = summarize(state)
    picks = [{"id": pick.id, "p_id": pick.p_id, "reason": pick.reason} for pick in state.batch[:100]]
    show_table("batch", picks, f"The batch of round {state.round}")
    scoring, rounds = state.settings.scoring, []
    history = history_table(status["rounds"], scoring)
    for number, _, _, labels, score, answered, usable, *_ in history.rows:
        cells = {"round": number, "labels": labels, "answered": answered, "ID": usable}
        rounds.append(cells | {scoring.metric.short_name: str(score)})
    title = f"The labels before each round, its answers, and the {scoring.metric.name}."
    show_table("rounds", rounds, " ".join([title, *history.notes]))
    show_curve(status, scoring)
    sheet = round_folder(folder.root, state.round) / SHEET
    if state.settings.share_pixels and sheet.exists():
        show_picture("contact-sheet", sheet.read_bytes(), f"The batch of round {state.round}")


def show_curve(status: ProjectStatus, scoring: Scoring) -> None:
    """Shows the learning curve, once there is a score to draw."""
    from diagnose.reports.figures import to_png
    from diagnose.reports.project.report import progress_figure

    if status["evaluation"]:
        show_picture("learning-curve", to_png(progress_figure(status, scoring), 100), "The learning curve")


def show_scores(evaluation: Evaluation, scoring: Scoring) -> None:
    table = scoring.table(evaluation)
    rows = [zip(table.header, row, strict=True) for row in table.rows]
    cells = [{title: str(cell) for title, cell in row if title not in ("Images", "Patients")} for row in rows]
    show_table("scores", cells, " ".join([scoring.source_note(evaluation), *table.notes]))


def show_audit(folder: ProjectFolder, summary: AuditSummary) -> None:
    show_table("audit", [{"pool": summary.pool, "ID": summary.id_remaining, "doubted": summary.doubted}], "The audit")
    if folder.settings.share_pixels:
        show_picture("junk", (folder.root / FOLDER / "junk.png").read_bytes(), "The likeliest junk")
        show_picture("doubted", (folder.root / FOLDER / "doubted.png").read_bytes(), "Labels that the model doubts")
