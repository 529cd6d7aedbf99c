"""What the pages of a project's runs show. Artifacts show images only after an opt-in."""

from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Self

from diagnose.base.text import counted
from diagnose.engine.runs import round_folder
from diagnose.imaging.reading import Nouns
from diagnose.problems.parts.scores import Evaluation, Scoring
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage.history import SHEET
from diagnose.reports.audit import FOLDER, AuditSummary
from diagnose.reports.project.counts import counted_items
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
    nouns: Nouns

    @classmethod
    def of(cls, state: State) -> Self:
        answers = (answer for reads in state.reads.values() for answer in reads.standing)
        labels = {(answer.id, *answer.slot): answer.label + answer.mask for answer in answers}
        return cls(labels, set(state.items), set(state.folder.index.problems()), state.settings.reading.nouns)

    def since(self, before: Self) -> list[str]:
        """Returns a sentence for each kind of change."""
        labels = len(self.labels.items() - before.labels.items())
        images, left_out = len(self.images - before.images), len(self.left_out - before.left_out)
        sentences = {
            f"Took in {counted(labels, 'label')}.": labels,
            f"Found {counted_items(images, self.nouns, 'new')}.": images,
            f"Left out {counted(left_out, 'unreadable file')}.": left_out,
        }
        return [sentence for sentence, count in sentences.items() if count]


def open_project(root: Path) -> ProjectFolder:
    """Returns the project's folder. Its settings are in git, so the run's page may name them, such as its classes."""
    folder = ProjectFolder(root)
    allow(folder.root, folder.settings)
    return folder


def describe(state: State) -> str:
    """Returns the sentence on what the project holds."""
    images, labels = state.settings.counted(len(state.items)), counted(len(state.labels), "label")
    return f"The project {state.folder.root}, with {images} and {labels}."


def show_round(state: State) -> None:
    """Shows the batch that has just been opened, and the rounds so far."""
    status, scoring, title = summarize(state), state.settings.scoring, f"The batch of round {state.round}"
    picks = [[pick.id, pick.p_id, pick.reason] for pick in state.batch[:100]]
    show_table("batch", ["id", "p_id", "reason"], picks, title)
    history = history_table(status["rounds"], scoring)
    header = ["round", "labels", "answered", "ID", scoring.metric.short_name]
    rounds = [
        [number, labels, answered, usable, score] for number, _, _, labels, score, answered, usable, *_ in history.rows
    ]
    about = f"The labels before each round, its answers, and the {scoring.metric.name}."
    show_table("rounds", header, rounds, " ".join([about, *history.notes]))
    show_curve(status, scoring)
    sheet = round_folder(state.folder.root, state.round) / SHEET
    if state.settings.share_pixels and sheet.exists():
        show_picture("contact-sheet", sheet.read_bytes(), title)


def show_curve(status: ProjectStatus, scoring: Scoring) -> None:
    """Shows the learning curve, once there is a score to draw."""
    from diagnose.reports.figures import to_png
    from diagnose.reports.project.report import progress_figure

    if status["evaluation"]:
        show_picture("learning-curve", to_png(progress_figure(status, scoring), 100), "The learning curve")


def show_scores(evaluation: Evaluation, scoring: Scoring) -> None:
    table = scoring.table(evaluation)
    kept = [index for index, title in enumerate(table.header) if title not in ("Images", "Patients")]
    header, *rows = (itemgetter(*kept)(row) for row in (table.header, *table.rows))
    show_table("scores", header, rows, " ".join([scoring.source_note(evaluation), *table.notes]))


def show_audit(folder: ProjectFolder, summary: AuditSummary) -> None:
    usable = "unknown" if summary.id_remaining is None else summary.id_remaining
    show_table("audit", ["pool", "ID", "doubted"], [[summary.pool, usable, summary.doubted]], "The audit")
    if folder.settings.share_pixels:
        show_picture("junk", (folder.root / FOLDER / "junk.png").read_bytes(), "The likeliest junk")
        show_picture("doubted", (folder.root / FOLDER / "doubted.png").read_bytes(), "Labels that the model doubts")
