"""A project's status as text, for the terminal, the report and the pages of runs."""

import re
from collections.abc import Sequence
from functools import partial

from diagnose.base.blocks import Cell, Paragraph, Text, TextTable, as_lines
from diagnose.base.text import agreeing, bullets, counted
from diagnose.evaluation.gate_scores import gate_table
from diagnose.evaluation.metrics import capital, percent
from diagnose.evaluation.withholding import unless_withheld
from diagnose.problems.parts.scores import Scoring
from diagnose.problems.parts.source_trust import trust_text
from diagnose.project.sampling.progress import embedding_line
from diagnose.reports.project.counts import counted_items, counts_line, nouns_of, reading_of
from diagnose.reports.project.plan import plan_line
from diagnose.reports.project.records import ProjectStatus, RoundRow, Verdict

_ON_STRATEGIES = (
    '"Picked by" is the way in which a batch was chosen: typical for a spread of the pool, triage for usable images '
    "that should teach the model most, hunt for rare cases, and holdout for a random test set."
)
_ON_DRAFTS = "The drafts that readers changed are set against their corrections, which flatters the model."
_ON_PROBES = "A probe is a quick model that is fitted on top of a pretrained network."
_ON_INTERVALS = "In brackets: where the true figure lies, with 95% confidence."


def status_lines(status: ProjectStatus, scoring: Scoring, folder: str) -> list[str]:
    """Returns what `status` prints. Its commands name the project's `folder`, so that they run as printed."""
    blocks: list[Text] = ["\n".join(_count_lines(status, scoring))]
    if status["rounds"]:
        blocks.append(history_table(status["rounds"], scoring))
    lines = as_lines([*blocks, *score_section(status, scoring)])
    name_folder = partial(re.sub, r"`diagnose [a-z-]+", lambda command: f"{command[0]} {folder}")
    return [*map(name_folder, lines), "", verdict_line(status["verdict"], folder), *map(name_folder, status["advice"])]


def _count_lines(status: ProjectStatus, scoring: Scoring) -> list[str]:
    nouns = nouns_of(status)
    labels = ", ".join(f"{name} {count}" for name, count in status["labels_per_class"].items())
    lines = [
        f"Round {status['round']}. {counts_line(status['counts'], status['pool_in_batch'], nouns)}",
        f"Labels: {labels}" + (f" (the {nouns[1]} that have each)" if scoring.labels_hold_many else ""),
    ]
    if status["suggestions"]:
        lines.append(suggestions_line(status))
    if status["plan"]:
        lines.append(plan_line(status["plan"]))
    if status["disputed"]:
        disputed, tied = counted_items(status["disputed"], nouns), status["tied"]
        lines.append(f"The readers differ on {disputed}, with a tie on {tied:,}. See `diagnose agreement`.")
    if status["id_remaining"] is not None:
        left = counted_items(status["id_remaining"], nouns, "ID", ("remains", "remain"))
        lines.append(f"About {left} in the pool.")
    if status["embedding"]:
        lines.append(embedding_line(status["embedding"]))
    left_out = reading_of(status).left_out_noun
    for count, one, several, rest in (
        (status["unreadable"], f"{left_out} is", f"{left_out}s are", "left out"),
        (status["duplicates"], "file repeats", "files repeat", "an image, which counts once"),
        (status["near_duplicates"], f"{nouns[0]} is a near-duplicate", f"{nouns[1]} are near-duplicates", "of others"),
    ):
        if count:
            lines.append(f"{counted(count, one, several)} {rest}; see --json.")
    if vanished := status["vanished_files"]:
        gone = counted(len(vanished), "labelled file has", "labelled files have")
        lines.append(f"{gone} vanished:\n{bullets(vanished)}")
    return lines


def suggestions_line(status: ProjectStatus) -> str:
    """Returns the sentence that names the sources, or nothing if there are none."""
    nouns = nouns_of(status)
    sources = [f"{name} ({counted_items(count, nouns)})" for name, count in status["suggestions"].items()]
    trust = "".join(f" For the model, {name} is {trust_text(entry)}." for name, entry in status["trust"].items())
    return f"Suggestions, which are no labels: {', '.join(sources)}.{trust}" if sources else ""


def history_table(rounds: Sequence[RoundRow], scoring: Scoring) -> TextTable:
    """Returns the table of rounds. Where the model makes drafts, their score is the last column."""
    metric = scoring.metric
    rows: list[list[Cell]] = []
    for row in rounds:
        score = metric.text(row.get(scoring.score_key))
        if row["source"] == "cross-validation":
            score += " (cross-validated)"
        answered = f"{row['answered']} of {row['picks']}"
        if row["skipped"]:  # which the ID share leaves out
            answered += f", {row['skipped']} skipped"
        drafts = [metric.text(row["draft_dice"])] if "draft_dice" in row else []
        figures = [row["labeled"], unless_withheld(row, score), answered, percent(row["id_share"]), *drafts]
        rows.append([row["round"], row["time"][:10], row["strategy"], *figures])
    header = ["Round", "Opened", "Picked by", "Labels before", capital(metric.name), "Answered", "Usable (ID)"]
    if any("draft_dice" in row for row in rounds):
        return TextTable(
            [*header, f"{capital(scoring.draft_figure)} of the drafts"], rows, legend=[_ON_STRATEGIES, _ON_DRAFTS]
        )
    return TextTable(header, rows, legend=[_ON_STRATEGIES])


def score_section(status: ProjectStatus, scoring: Scoring) -> list[Text]:
    """Returns which model was scored and on what, and then its figures."""
    evaluation, model = status["evaluation"], status["model"]
    if not (evaluation and model):
        return [f"There are no figures yet. `diagnose report` works them out, and needs {scoring.needs}."]
    learner, labels = model["learner"], counted(model["labeled"], "label")
    which = f"The {learner} model of {agreeing(model['labeled'], 'the', 'all')} {labels} so far."
    if not model["current"]:
        which = f"An earlier {learner} model, of the {labels} at round {model['round']}. "
        which += "`diagnose report` trains and scores one on all labels."
    note = f"{_ON_PROBES} {_ON_INTERVALS}" if learner == "probe" else _ON_INTERVALS
    gate = [gate_table(evaluation["gate"])] if "gate" in evaluation else []
    return [Paragraph(text=f"{which} {scoring.source_note(evaluation)}", note=note), *scoring.blocks(evaluation), *gate]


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
