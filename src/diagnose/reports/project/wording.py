"""A project's status as text, for the terminal, the report and the pages of runs."""

import re
from collections.abc import Sequence

from diagnose.base.blocks import Cell, Text, TextTable
from diagnose.base.text import agreeing, bullets, counted
from diagnose.evaluation.metrics import percent
from diagnose.evaluation.withholding import unless_withheld, why_withheld
from diagnose.problems.parts.scores import Scoring
from diagnose.reports.project.counts import counts_line
from diagnose.reports.project.records import ProjectStatus, RoundRow, ScoredModel, Verdict


def status_text(status: ProjectStatus, scoring: Scoring, folder: str) -> list[Text]:
    """Returns what `status` prints. Its commands name the project's `folder`, so that they run as printed."""

    def naming_folder(text: str) -> str:
        return re.sub(r"`diagnose [a-z-]+", lambda command: f"{command[0]} {folder}", text)

    blocks: list[Text] = [*_count_lines(status, folder)]
    if status["rounds"]:
        blocks += ["", history_table(status["rounds"], scoring)]
    evaluation, model = status["evaluation"], status["model"]
    if evaluation and model:
        blocks += ["", f"{naming_folder(model_note(model))} {scoring.source_note(evaluation)}"]
        blocks += [f"{scoring.score_line(evaluation)}.", *scoring.terminal_blocks(evaluation)]
    return [*blocks, "", verdict_line(status["verdict"], folder), *map(naming_folder, status["advice"])]


def _count_lines(status: ProjectStatus, folder: str) -> list[str]:
    lines = [
        f"Round {status['round']}. {counts_line(status['counts'], status['pool_in_batch'], status['unit'])}",
        "Labels: " + ", ".join(f"{name} {count}" for name, count in status["labels_per_class"].items()),
    ]
    if status["disputed"]:
        disputed, tied = counted(status["disputed"], "image"), status["tied"]
        lines.append(f"The readers differ on {disputed}, with a tie on {tied:,}. See `diagnose agreement {folder}`.")
    if status["id_remaining"] is not None:
        lines.append(f"About {counted(status['id_remaining'], 'ID image remains', 'ID images remain')} in the pool.")
    for count, one, several, rest in (
        (status["unreadable"], "unreadable file is", "unreadable files are", "left out"),
        (status["duplicates"], "file repeats", "files repeat", "an image, which counts once"),
        (status["near_duplicates"], "image is a near-duplicate", "images are near-duplicates", "of others"),
    ):
        if count:
            lines.append(f"{counted(count, one, several)} {rest}; see --json.")
    if vanished := status["vanished_files"]:
        gone = counted(len(vanished), "labelled file has", "labelled files have")
        lines.append(f"{gone} vanished:\n{bullets(vanished)}")
    return lines


def history_table(rounds: Sequence[RoundRow], scoring: Scoring) -> TextTable:
    """Returns the table of rounds that `status` and `history` print."""
    header = ["round", "opened", "picked by", "labels before", scoring.metric.name, "answered", "ID share"]
    rows = [[row["round"], row["time"][:10], *round_cells(row, scoring)] for row in rounds]
    return TextTable(header + draft_header(rounds, scoring), rows, withheld_rounds(rounds))


def round_cells(row: RoundRow, scoring: Scoring) -> list[Cell]:
    """Returns a round's strategy, labels, score, answers and ID share, and its drafts' score if it can have one."""
    score = scoring.metric.text(row.get(scoring.score_key))
    if row["source"] == "cross-validation":
        score += " (cross-validated)"
    answered = f"{row['answered']} of {row['picks']}"
    if row["skipped"]:  # which the ID share leaves out
        answered += f", {row['skipped']} skipped"
    drafts = [scoring.metric.text(row["draft_dice"])] if "draft_dice" in row else []
    return [row["strategy"], row["labeled"], unless_withheld(row, score), answered, percent(row["id_share"]), *drafts]


def draft_header(rounds: Sequence[RoundRow], scoring: Scoring) -> list[str]:
    """Returns the title of the last of `round_cells`, where the model makes drafts."""
    return [f"{scoring.metric.name} of the drafts"] if any("draft_dice" in row for row in rounds) else []


def withheld_rounds(rounds: Sequence[RoundRow]) -> list[str]:
    """Returns the notes that say why some rounds have no score."""
    return why_withheld((f"round {row['round']}", row["withheld"]) for row in rounds)


def model_note(model: ScoredModel) -> str:
    """Returns the sentence that says which model a project's figures are from."""
    labels = counted(model["labeled"], "label")
    if model["current"]:
        return f"The {model['learner']} model of {agreeing(model['labeled'], 'the', 'all')} {labels} so far."
    return (
        f"An earlier {model['learner']} model, of the {labels} at round {model['round']}. "
        "`diagnose report` trains and scores one on all labels."
    )


def verdict_line(verdict: Verdict, folder: str = "PROJECT") -> str:
    """Returns the verdict with its command, which names the project's `folder`."""
    command = verdict["command"].removesuffix("PROJECT") + folder
    return f"{verdict['decision']}. {verdict['reason']} {command_lead(verdict)} `{command}`."


def command_lead(verdict: Verdict) -> str:
    """Returns the words that say what a verdict's command is for."""
    command = verdict["command"]
    if "--force" in command:
        return "This draws them, and puts the open batch's unlabelled images back in the pool:"
    if "--holdout" in command:
        return "Draw them with"
    leads = {"export": "Take the model with", "audit": "Start with", "report": "Score them with"}
    return leads.get(command.split()[1], "Label more with")
