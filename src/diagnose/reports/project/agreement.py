"""How a project's readers agree with each other, and with its model."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import starmap
from statistics import fmean, median

from diagnose.base.blocks import Cell, Text, TextTable
from diagnose.base.errors import UserError
from diagnose.base.progress import warn
from diagnose.base.text import counted
from diagnose.data.labels import SKIP
from diagnose.evaluation.withholding import unless_withheld
from diagnose.problems.parts.agreement import Agreement, Panels, ReaderComparison, ReaderRow, withhold_agreement
from diagnose.problems.parts.annotations import Annotation
from diagnose.project.folder import ProjectFolder
from diagnose.project.predicting.choosing import Train
from diagnose.project.state import State
from diagnose.project.updating import pull

AGREEMENT_FORMAT = 1
BREAK_SECONDS = 600  # a longer look at one image was a break
_NOT_READ_TWICE = (
    "No image has been read by two readers, so it is not known how far they would agree. Ask for that with --reads or "
    "--check-share."
)


def compare_readers(folder: ProjectFolder, train: Train | None) -> Agreement:
    """Returns the agreement after a pull. With `train`, the model is compared too, if it can be trained here."""
    with folder.locked():
        state = pull(folder)
    guesses = {}
    if train and state.panels and state.settings.scoring.comparison.includes_model:
        try:
            guesses = train().modelling.held_out_labels(state.panels)
        except UserError as error:
            warn(f"The model is left out. {error}")
    return measure_agreement(State(folder), guesses)


def measure_agreement(state: State, guesses: Mapping[str, str]) -> Agreement:
    """Returns what `agreement --json` prints. `guesses` are the model's, for items of patients whom it never saw."""
    comparison, panels = state.settings.scoring.comparison, Panels(state.panels, guesses, state.patients.of, state)
    by_reader = defaultdict(list)
    for reads in state.reads.values():
        for read in reads.blind.standing:
            by_reader[read.reader].append(read)
    counts: Agreement = {
        "version": AGREEMENT_FORMAT,
        "reads": state.settings.reads,
        "items": len(panels.reads),
        "patients": panels.count_patients(panels.reads),
        "disputed": len(state.disputed),
        "tied": len(state.tied),
        "settled": sum(bool(reads.decision) for reads in state.reads.values()),
        "readers": [_reader_row(reader, by_reader[reader], panels, comparison) for reader in sorted(by_reader)],
    }
    return comparison.measure(panels, counts)


def _reader_row(reader: str, reads: list[Annotation], panels: Panels, comparison: ReaderComparison) -> ReaderRow:
    """Sets each other read of the same items beside this reader's, and beside the model's guess."""

    def mean_agreement(pairs: Iterable[tuple[str, str]]) -> float | None:
        figures = [figure for figure in starmap(comparison.compare, pairs) if figure is not None]
        return fmean(figures) if figures else None

    shared = {key: panel for key, panel in panels.labels.items() if reader in panel}
    others = [(key, label) for key, panel in shared.items() for other, label in panel.items() if other != reader]
    with_model = [(panels.guesses[key], label) for key, label in others if key in panels.guesses]
    seconds = [read.seconds for read in reads if read.seconds and read.seconds < BREAK_SECONDS]
    row: ReaderRow = {
        "reader": reader,
        "reads": len(reads),
        "skipped": sum(read.label == SKIP for read in reads),
        "seconds": round(median(seconds), 1) if seconds else None,
        "patients": panels.count_patients(key for key, _ in others),
        "agreement": mean_agreement((shared[key][reader], label) for key, label in others),
        "model_agreement": mean_agreement(with_model),
    }
    return withhold_agreement(row, ["agreement", "model_agreement"], row["patients"])


def agreement_text(agreement: Agreement, comparison: ReaderComparison) -> list[Text]:
    """Returns what the command `agreement` prints, and the report shows."""
    blocks: list[Text] = [_NOT_READ_TWICE]
    if agreement["items"]:
        items, patients = comparison.scheme.counted(agreement["items"]), counted(agreement["patients"], "patient")
        basis = f"Several readers have read {items} of {patients}, and the 95% intervals count patients."
        ties = counted(agreement["tied"], "is a tie and has", "are ties and have")
        disputes = f"Disputed: {agreement['disputed']:,}, of which {ties} no label. Settled: {agreement['settled']:,}."
        blocks = [f"{basis} {disputes}", *comparison.blocks(agreement)]
    if agreement["readers"]:
        blocks.append(_readers_table(agreement["readers"], comparison))
    if agreement["withheld"]:
        blocks.append(f"Withheld for all readers together: {agreement['withheld']}.")
    return blocks


def _readers_table(readers: list[ReaderRow], comparison: ReaderComparison) -> TextTable:
    rows: list[list[Cell]] = []
    for row in readers:
        means = row["agreement"], row["model_agreement"]
        figures = [unless_withheld(row, comparison.compared_text(mean)) for mean in means]
        rows.append([row["reader"], row["reads"], row["skipped"], row["seconds"] or "-", *figures])
    header = ["Reader", "Reads", "Skipped", "Median seconds", comparison.reader_heading, "The model, with those others"]
    legend = ["The seconds for an image are known only from the labelling page and from Label Studio."]
    return TextTable(header, rows, legend=legend)
