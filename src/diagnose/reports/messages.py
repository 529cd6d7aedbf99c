"""What is said when an archive has been read or a job has ended: in the terminal, and on its run's page."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING

from diagnose.base.blocks import Cell, TextTable
from diagnose.base.errors import UserError
from diagnose.base.text import agreeing, bullets, counted, first_few
from diagnose.engine.runs import Run, round_folder
from diagnose.imaging.groups.guessing import channel_hint
from diagnose.imaging.limits import NEEDS_SERIES
from diagnose.learning.training_metrics import TrainingMetrics, ending_of
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.project.evidence import NO_COUNT
from diagnose.project.exporting.batch_files import TABLE
from diagnose.project.hunting.tally import HuntTally
from diagnose.project.importing.label_tables import read_label_file
from diagnose.project.sampling.progress import embedding_line, embedding_status
from diagnose.project.state import State
from diagnose.project.storage.history import SHEET
from diagnose.project.storage.index.database import describe_oddities

if TYPE_CHECKING:
    from diagnose.reports.audit import AuditSummary

NOTHING_LEFT = "There is nothing left to label. Add images to the folder, or use `diagnose put-back`."
_SLICES_OF_A_SERIES = 5


def tally(computed: Mapping[str, int], reused: Mapping[str, int]) -> str:
    """Returns the line that says which steps ran, and how many came from the cache."""
    detail = ", ".join(f"{name} {count}" for name, count in computed.items())
    return f"Tasks: {sum(computed.values())} computed{f' ({detail})' if detail else ''}, {sum(reused.values())} cached."


def results_in(out: Path) -> str:
    return f"Results: {out}. Open {out / 'report.html'}"


def simulation_lines(run: Run) -> list[str]:
    """Returns the run's notes, and then its result."""
    last = run.metrics[-1]
    usable, picks = int(last["id_picks"]), int(last["id_picks"] + last["ood_picks"])
    scenario = f"{run.scenario} (synthetic)" if run.synthetic else run.scenario
    picked, score = f"{counted(usable, 'ID image')} in {counted(picks, 'pick')}", last["balanced_accuracy"]
    return [*run.notes, f"{run.strategy} on {scenario}: {picked}, balanced accuracy {score:.1%}."]


def demo_lines(runs: Sequence[Run]) -> list[str]:
    """Returns the lines of each run, and then what the strategy saved."""
    from diagnose.reports.studies.comparison import saving_sentence, sections

    lines = [line for run in runs for line in simulation_lines(run)]
    (phantom,) = sections(runs)
    saving = saving_sentence(*(phantom.curve(run.strategy) for run in runs))
    return [*lines, f"In this one run on a synthetic phantom, {saving} One seed proves nothing: a study runs several."]


def study_table(runs: Sequence[Run]) -> TextTable:
    """Returns a row for each scenario and strategy."""
    from diagnose.reports.studies.comparison import sections

    rows: list[list[Cell]] = [
        [part.name, row.strategy, f"{row.id_picks:.1f}", f"{row.mean_balanced_accuracy:.1%}"]
        for part in sections(runs)
        for row in part.summary()
    ]
    return TextTable(["scenario", "strategy", "ID picks", "balanced accuracy after round 0"], rows)


def training_lines(metrics: TrainingMetrics) -> list[str]:
    """Returns the training's result, and then how it went."""
    chosen = "" if metrics["lambda"] is None else f", λ = {metrics['lambda']:g}"
    if not metrics["validation_labels"]:
        masks, pool = counted(metrics["labeled"], "mask"), counted(metrics["unlabeled"], "likely-ID image")
        steps = counted(metrics["steps"], "step")
        trained = f"{metrics['method']} on {metrics['data']} with {masks}, {pool} and {steps}"
        if metrics["test_score"] is None:
            why = "Every mask was trained on, so there is no score. --labeled N holds some out."
            return [f"{trained}{chosen}.", why]
        return [f"{trained}: Dice {metrics['test_score']:.3f} on {counted(metrics['tested'], 'other mask')}{chosen}."]
    trained = "{method} on {data} with {labeled} labelled and {validation_labels} to validate".format(**metrics)
    lines = [f"{trained}: test {metrics['score']} {metrics['test_score']:.3f}{chosen}."]
    if metrics["probe_test_score"] is not None:
        lines.append(f"A linear probe on the frozen encoder has {metrics['probe_test_score']:.3f}.")
    ending = {
        "diverged": "it diverged; try a lower --lambda",
        "converged": "it no longer improved",
        "improving": "the limit, while still improving; raise --steps to let it converge",
        "limit": "the limit",
    }[ending_of(metrics)]
    stopped = f"Training stopped at {metrics['steps']:,}: {ending}."
    return [*lines, f"The weights are from step {metrics['best_step']:,}. {stopped}"]


def comparison_table(trainings: Sequence[TrainingMetrics]) -> TextTable:
    """Returns the mean test score of each method at each budget."""
    scores: dict[tuple[int, str], list[float]] = defaultdict(list)
    for metrics in trainings:
        if metrics["test_score"] is not None:
            scores[metrics["labeled"], metrics["method"]].append(metrics["test_score"])
    rows: list[list[Cell]] = [
        [method, budget, f"{fmean(values):.3f}" + (f" ± {stdev(values):.3f}" if values[1:] else "")]
        for (budget, method), values in scores.items()
    ]
    return TextTable(["method", "labelled", f"mean test {trainings[0]['score']}"], rows)


def audit_lines(summary: "AuditSummary") -> list[str]:
    """Returns what an audit has found."""
    estimate = NO_COUNT
    if summary.id_remaining is not None:
        are = agreeing(summary.id_remaining, "is", "are")
        estimate = f"About {summary.id_remaining:,} of the pool's {counted(summary.pool, 'image')} {are} ID."
    lines = [estimate, f"The model doubts {summary.doubted} of the labels."]
    if summary.differences:
        lines.append(f"{counted(summary.differences, 'suggestion differs', 'suggestions differ')} from the readers.")
    if summary.copies:
        pictures = counted(summary.copies, "picture has", "pictures have")
        lines.append(f"{pictures} near-duplicates, with labels that differ for {summary.conflicts:,}.")
    return lines


def sync_line(*, has_git: bool, has_dvc: bool) -> str:
    """Returns what a sync has exchanged, and what stays on this machine for want of a remote."""
    if has_git and has_dvc:
        return "Sent this clone's labels, masks, boxes and rounds to the remotes, and took in those of other clones."
    if has_git:
        return (
            "Sent this clone's labels and rounds to the git remote, and took in those of other clones. "
            "Models, masks and boxes stay here, until `dvc remote add -d` gives the project a DVC remote."
        )
    if has_dvc:
        return (
            "Sent this clone's models, masks and boxes to the DVC remote. "
            "Labels and rounds stay here, until `git remote add` gives the project a git remote."
        )
    return "Saved here. The project has no git or DVC remote."


def audit_files(project: Path) -> str:
    from diagnose.reports.audit import FOLDER

    return f"Tables and sheets: {project / FOLDER}. Open {project / FOLDER / 'index.html'}"


def batch_lines(state: State, project: Path, *, new: bool) -> list[str]:
    """Returns where the latest batch stands, and then any notes on it."""
    assert state.latest is not None
    number, embedding = state.latest.number, embedding_status(state)
    progress = [embedding_line(embedding, quoted(project))] if embedding else []
    if new:
        to_label = state.settings.counted(len(state.batch))
        opened = f"Round {number}: {to_label} to label, picked by {state.latest.strategy}."
        return [opened, *state.latest.notes, *hunt_lines(state, project), *progress]
    waiting = len(state.pending)
    if any(pick.id in state.reads for pick in state.pending):
        lack = f"{agreeing(waiting, 'waits', 'wait')} for a further reader"
    else:
        lack = f"{agreeing(waiting, 'has', 'have')} no label"
    lines = [f"Round {number} is still open: {waiting} of {len(state.batch)} {lack}."]
    if _holds_new_labels(state, round_folder(project, number) / TABLE):
        lines.append("Its table has labels that are not imported yet.")
    return [*lines, "To go on without them, use --force.", *hunt_lines(state, project), *progress]


def hunt_lines(state: State, project: Path) -> list[str]:
    if state.hunt is None:
        return []
    ending = f"The next batches go on with it, until `diagnose next {quoted(project)} --end-hunt`."
    return [f"{HuntTally.of(state, state.hunt)} {ending}"]


def ways_to_label(state: State, project: Path) -> list[str]:
    """Returns where the batch's contact sheet is, and then the commands by which it can be labelled."""
    folder, files, reads = round_folder(project, state.round), state.answer_files, state.settings.reads
    label, take_in = f"diagnose label {quoted(project)}", f"diagnose import {quoted(project)}"
    if reads > 1:
        ways = [
            f"Each needs {reads} readers: {label} --reader NAME --reader NAME",
            f"Or each fills in a copy of {folder / TABLE}, then: {take_in} COPY --reader NAME",
        ]
    else:
        has_drafts = any(state.draft_of(pick.id) for pick in state.batch)
        on_the_page, in_files, imported = files.ways_to_answer(folder / TABLE, has_drafts=has_drafts)
        ways = [f"{on_the_page}: {label}", f"{in_files}, then: {take_in} {quoted(imported)}"]
    return [f"Contact sheet: {folder / SHEET}", *ways]


def quoted(path: Path) -> str:
    return shlex.quote(str(path))


def _holds_new_labels(state: State, table: Path) -> bool:
    try:
        rows = read_label_file(table, state.rules, ImportOptions()).rows
        return any(row.label and row.id not in state.reads for row in rows)
    except UserError:  # `import` explains what is wrong with it
        return False


def describe_contents(state: State) -> list[str]:
    """Returns a headline, and then whatever was left out, split, found twice or not taken for a patient."""
    index = state.folder.index
    patients = f" of {counted(state.patients.count(), 'patient')}" if state.patients else ""
    lines = [
        f"Read {state.settings.counted(len(state.items))}{patients}: {len(state.training):,} labelled, "
        f"{len(state.pool):,} in the pool, {len(state.split.barred):,} kept for testing."
    ]
    problems = [f"{path}: {reason}" for path, reason in index.problems().items()]
    if problems:
        kind = state.settings.reading.left_out_noun
        lines.append(f"Left out {counted(len(problems), kind)}:\n{bullets(problems)}")
    if state.settings.unit in ("image", "series") and not state.settings.channels:
        lines += filter(None, [channel_hint(file.path for file in state.files)])
    is_of_series = state.settings.reading.has_parts
    lines += describe_oddities(index.oddities()) if is_of_series else _if_like_series(state, problems)
    if twice := [f"{path} is {first}" for path, first in state.duplicates.items()]:
        duplicates = counted(len(twice), "duplicate, which counts", "duplicates, which count")
        lines.append(f"Found {duplicates} once:\n{bullets(twice)}")
    if copies := [first_few([state.items[key].path for key in group]) for group in state.copies]:
        lines.append(
            f"Found {counted(len(copies), 'group')} of near-duplicates. Each is offered once, and stays on one "
            f"side of the split:\n{bullets(copies, 5)}"
        )
    if state.conflicts:
        lines.append(f"These near-duplicates have labels that differ:\n{bullets(_conflict_lines(state))}")
    if shared := sorted(state.items[key].path for key in state.patients.shared):
        lines.append(f"Several patients hold these same pictures, which do not make them one:\n{bullets(shared)}")
    return lines + state.patients.notes


def _conflict_lines(state: State) -> list[str]:
    """A line for each group, which names one image for each of its labels."""
    labels, items = state.labels, state.items
    by_label = ({labels[key].label: items[key].path for key in group if key in labels} for group in state.conflicts)
    return [", but ".join(f"{path} is {label}" for label, path in paths.items()) for paths in by_label]


def _if_like_series(state: State, problems: list[str]) -> list[str]:
    sizes = Counter(item.files[0].series for item in state.items.values() if item.files[0].series).values()
    slices = [size for size in sizes if size >= _SLICES_OF_A_SERIES]
    volumes = sum(line.endswith(NEEDS_SERIES) for line in problems)
    signs = []
    if slices:
        signs.append(f"{sum(slices):,} images are slices of {len(slices):,} series")
    if volumes:
        signs.append(counted(volumes, "file is a volume or a clip", "files are volumes or clips"))
    advice = "To label each as a whole, start a project with --unit series."
    return [f"This looks like an archive of series: {', and '.join(signs)}. {advice}"] if signs else []
