"""What the pages of a project's runs show. Artifacts show images only after an opt-in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from diagnose.base.text import counted
from diagnose.engine.runs import round_folder
from diagnose.problems.scores import Evaluation, Scoring
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage.history import SHEET
from diagnose.reports.audit import FOLDER, AuditSummary
from diagnose.reports.project.records import ProjectStatus
from diagnose.reports.project.status import summarize
from diagnose.reports.project.wording import round_cells, withheld_rounds
from diagnose.tasks.runtime.artifacts import show_picture, show_table
from diagnose.tasks.runtime.withholding import allow


@dataclass(frozen=True)
class Contents:
    """What a project holds at one moment, so that a run can say what has come in."""

    labels: dict[tuple[str, str, str], str]  # by item and reader
    images: set[str]
    left_out: set[str]
    unit: str

    @classmethod
    def of(cls, state: State) -> Self:
        labels = {
            (key, *each.slot): each.label + each.mask for key, reads in state.reads.items() for each in reads.standing
        }
        return cls(labels, set(state.items), set(state.folder.index.problems()), state.settings.unit)

    def since(self, before: Self) -> list[str]:
        """A sentence for each kind of change."""
        new = len(self.images - before.images)
        changes = {
            "Took in {}.": counted(len(self.labels.items() - before.labels.items()), "label"),
            "Found {}.": f"{new:,} new series" if self.unit == "series" else counted(new, "new image"),
            "Left out {}.": counted(len(self.left_out - before.left_out), "unreadable file"),
        }
        return [sentence.format(count) for sentence, count in changes.items() if not count.startswith("0 ")]


def open_project(root: Path) -> ProjectFolder:
    """Its settings are in git, so the run's page may name them too, such as its classes."""
    folder = ProjectFolder(root)
    allow(folder.root)
    allow(folder.settings)
    return folder


def describe(folder: ProjectFolder, state: State) -> str:
    images, labels = state.settings.counted(len(state.items)), counted(len(state.labels), "label")
    return f"The project {folder.root}, with {images} and {labels}."


def show_round(folder: ProjectFolder) -> None:
    state = State(folder)
    summary = summarize(state)
    picks = [{"id": pick.id, "p_id": pick.p_id, "reason": pick.reason} for pick in state.batch[:100]]
    show_table("batch", picks, f"The batch of round {state.round}")
    scoring, rounds = state.settings.scoring, []
    for row in summary["rounds"]:
        _, labels, score, answered, usable, *_ = round_cells(row, scoring)
        cells = {"round": row["round"], "labels": labels, "answered": answered, "ID": usable}
        rounds.append(cells | {scoring.metric.short_name: str(score)})
    title = f"The labels before each round, its answers, and the {scoring.metric.name}."
    show_table("rounds", rounds, " ".join([title, *withheld_rounds(summary["rounds"])]))
    show_curve(summary, scoring)
    sheet = round_folder(folder.root, state.round) / SHEET
    if state.settings.share_pixels and sheet.exists():
        show_picture("contact-sheet", sheet.read_bytes(), f"The batch of round {state.round}")


def show_curve(summary: ProjectStatus, scoring: Scoring) -> None:
    """Once there is a score to draw."""
    from diagnose.reports.figures import to_png
    from diagnose.reports.project.page import progress_figure

    if summary["evaluation"]:
        show_picture("learning-curve", to_png(progress_figure(summary, scoring), 100), "The learning curve")


def show_scores(evaluation: Evaluation, scoring: Scoring) -> None:
    table = scoring.table(evaluation)
    rows = [zip(table.header, row, strict=True) for row in table.rows]
    cells = [{title: str(cell) for title, cell in row if title != "images"} for row in rows]
    show_table("scores", cells, " ".join([scoring.source_note(evaluation), *table.notes]))


def show_audit(folder: ProjectFolder, summary: AuditSummary) -> None:
    show_table("audit", [{"pool": summary.pool, "ID": summary.id_remaining, "doubted": summary.doubted}], "The audit")
    if folder.settings.share_pixels:
        show_picture("junk", (folder.root / FOLDER / "junk.png").read_bytes(), "The likeliest junk")
        show_picture("doubted", (folder.root / FOLDER / "doubted.png").read_bytes(), "Labels that the model doubts")
