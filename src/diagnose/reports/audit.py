"""What the gate and the cross-validated model say of a project's pool and labels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diagnose.base.files import write_csv, write_json
from diagnose.data.labels import OOD
from diagnose.data.tables import Column, read_table
from diagnose.problems.annotations import Annotation
from diagnose.problems.reads import Reads
from diagnose.project.state import State
from diagnose.reports.project.counts import remember_estimate

if TYPE_CHECKING:
    import numpy as np

FOLDER, SUMMARY, DOUBTED = "audit", "summary.json", "doubted.csv"
AUDIT_FORMAT = 1
POOL_COLUMNS = ["id", "path", "p_id"]
DOUBTED_COLUMNS = ["id", "path", "given", "reader", "p_given", "guess", "p_guess", "reviewed"]
COPY_COLUMNS = ["group", "id", "path", "label", "split", "conflict"]
_FEWEST_TO_DOUBT = 3  # labels of a class; with fewer, a model that is denied one hardly knows the class
_DOUBTFUL_FINDING = 0.2  # with many findings, nearly every image has one at less than a half
_USABLE = "usable"
Doubt = tuple[Annotation, float, str, float]  # a label and its probability, and the guess and its own


@dataclass(frozen=True)
class Audit:
    """Both lists start with the most suspect image."""

    pool: list[dict[str, Any]]
    doubted: list[dict[str, Any]]
    summary: "Summary"
    copies: list[dict[str, Any]]

    def save(self, out: Path) -> None:
        write_csv(out / "p_id.csv", POOL_COLUMNS, self.pool)
        write_csv(out / DOUBTED, DOUBTED_COLUMNS, self.doubted)
        write_csv(out / "copies.csv", COPY_COLUMNS, self.copies)
        write_json(out / SUMMARY, asdict(self.summary))


@dataclass(frozen=True)
class Summary:
    pool: int
    id_remaining: int
    doubted: int
    basis: str
    version: int = AUDIT_FORMAT
    copies: int = 0  # groups of near-duplicates
    conflicts: int = 0  # of those, with labels that differ


def make_audit(state: State, p_id: "np.ndarray", held_out_logits: "np.ndarray | None") -> Audit:
    """`p_id` is for the pool, and the logits for the labelled images, each from a model that never saw it."""
    rows = [
        {"id": key, "path": state.items[key].path, "p_id": float(p)} for key, p in zip(state.pool, p_id, strict=True)
    ]
    doubted = [] if held_out_logits is None else _doubted(state, held_out_logits)
    summary = Summary(
        len(rows),
        remember_estimate(state, p_id),
        len(doubted),
        state.basis,
        copies=len(state.copies),
        conflicts=len(state.conflicts),
    )
    return Audit(sorted(rows, key=lambda row: row["p_id"]), doubted, summary, copy_rows(state))


def copy_rows(state: State) -> list[dict[str, Any]]:
    """A row for each image that has a near-duplicate. Groups whose labels differ come first."""
    conflicts = {group[0] for group in state.conflicts}
    return [
        {"group": number, "id": key, "path": state.items[key].path}
        | {"label": state.labels[key].label if key in state.labels else "", "conflict": int(group[0] in conflicts)}
        | {"split": "test" if key in state.split.test else "withheld" if key in state.split.barred else "train"}
        for number, group in enumerate(sorted(state.copies, key=lambda group: group[0] not in conflicts), 1)
        for key in group
    ]


def last_doubted(state: State) -> list[dict[str, str]] | None:
    """The rows of the last audit on this machine, the most suspect first. None if there has been none."""
    if not (path := state.folder.root / FOLDER / DOUBTED).exists():
        return None
    columns = {name: Column((name,)) for name in ("id", "given", "guess", "p_guess")}
    return [cells for _, cells in read_table(path, columns, [(name,) for name in columns]).rows]


def is_reviewed(reads: Reads) -> bool:
    """Whether somebody has been shown its label since, and has confirmed or changed it."""
    return not reads.standing[-1].is_blind


def _doubted(state: State, logits: "np.ndarray") -> list[dict[str, Any]]:
    second_guess = _of_findings if state.settings.task == "multilabel" else _of_classes
    rows: list[dict[str, Any]] = [
        {"id": given.id, "path": state.path(given), "given": given.label, "reader": given.reader}
        | {"reviewed": int(is_reviewed(state.reads[given.id])), "p_given": p_given, "guess": guess, "p_guess": p_guess}
        for given, p_given, guess, p_guess in second_guess(state, logits.astype(float))
    ]
    return sorted(rows, key=lambda row: row["p_given"] - row["p_guess"])


def _of_classes(state: State, logits: "np.ndarray") -> Iterator[Doubt]:
    """Of a mask, only whether its image is junk is in question."""
    from scipy.special import softmax

    is_outlined = state.settings.task == "segmentation"
    names = [*([_USABLE] if is_outlined else state.settings.classes), OOD]
    labels = [_USABLE if each.mask else each.label for each in state.training.values()]
    counts = Counter(labels)
    for given, label, chances in zip(state.training.values(), labels, softmax(logits, 1), strict=True):
        if (guess := names[chances.argmax()]) != label and counts[label] >= _FEWEST_TO_DOUBT:
            yield given, float(chances[names.index(label)]), guess, float(chances.max())


def _of_findings(state: State, logits: "np.ndarray") -> Iterator[Doubt]:
    """The guess is the label with its most doubted yes or no turned round."""
    from scipy.special import expit

    settings = state.settings
    counts = Counter(name for each in state.training.values() for name in each.classes or [each.label])
    for given, row in zip(state.training.values(), expit(logits).tolist(), strict=True):
        chances = dict(zip([*settings.classes, OOD], row, strict=True))
        support = {name: chances[name] for name in given.present or [OOD] * (given.label == OOD)}
        support |= {name: 1 - chances[name] for name in (*given.absent, *[OOD] * given.is_set)}
        doubted = [(chance, name) for name, chance in support.items() if counts[name] >= _FEWEST_TO_DOUBT]
        chance, name = min(doubted, default=(1, ""))
        if chance < _DOUBTFUL_FINDING:
            guess = settings.joined({name}.symmetric_difference(given.present))
            yield given, chance, (OOD if given.is_set else _USABLE) if name == OOD else guess, 1 - chance
