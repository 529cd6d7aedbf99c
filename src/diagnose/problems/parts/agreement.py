"""How a problem measures the agreement between its readers, and between them and its model."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, permutations
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from diagnose.base.blocks import Cell, Paragraph, Text
from diagnose.evaluation.intervals import estimate_in
from diagnose.evaluation.metrics import Estimate, interval, percent
from diagnose.evaluation.patients import PatientResamples
from diagnose.evaluation.withholding import Figures, Record, too_few, unless_withheld, without
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.project_view import ProjectView
from diagnose.problems.parts.scheme import LabelScheme

ALL_IN_JSON = "agreement.json has all, and so has --json."  # under a table that is cut short


@dataclass(frozen=True)
class Panels:
    """The items that several readers have read, blind to each other."""

    reads: Mapping[str, Sequence[Annotation]]  # by item
    guesses: Mapping[str, str]  # the model's label, for items of whose patients it saw no label
    patient_of: Callable[[str], str]
    project: ProjectView

    @cached_property
    def labels(self) -> dict[str, dict[str, str]]:
        """Each item's labels, by reader."""
        return {key: {read.reader: read.label for read in reads} for key, reads in self.reads.items()}

    def relabelled(self, label_of: Callable[[Annotation], str], guesses: Mapping[str, str]) -> Self:
        """Returns the panels on another question. A read for which `label_of` gives no text is left out."""
        panels = {}
        for key, reads in self.reads.items():
            relabelled = [read._replace(label=label_of(read)) for read in reads]
            kept = [read for read in relabelled if read.label]
            if len(kept) > 1:
                panels[key] = kept
        return replace(self, reads=panels, guesses=guesses)

    def without_label(self, label: str) -> Self:
        """Returns the panels without the reads and the guesses that have this label."""
        guesses = {key: guess for key, guess in self.guesses.items() if guess != label}
        return self.relabelled(lambda read: "" if read.label == label else read.label, guesses)

    def shared_items(self) -> list[tuple[tuple[str, str], list[str]]]:
        """Returns each pair of readers, with the items that both have read."""
        shared = defaultdict(list)
        for key, panel in self.labels.items():
            for pair in combinations(sorted(panel), 2):
                shared[pair].append(key)
        return sorted(shared.items())

    def beside_model(self) -> list[tuple[str, str, str, str]]:
        """Returns each read of a guessed item beside each other read: the item, the two labels, and the guess."""
        rows = []
        for key, panel in self.labels.items():
            if key in self.guesses:
                rows += [(key, label, other, self.guesses[key]) for label, other in permutations(panel.values(), 2)]
        return rows

    def count_patients(self, keys: Iterable[str]) -> int:
        return len(set(map(self.patient_of, keys)))

    def resamples(self, keys: Iterable[str]) -> PatientResamples:
        return PatientResamples(np.array([self.patient_of(key) for key in keys]))


class ReaderRow(Figures):
    reader: str
    reads: int
    skipped: int
    seconds: float | None  # the median
    patients: int  # whom another reader has read too
    agreement: float | None  # the mean of `compare` with those others
    model_agreement: float | None  # the model's, with the same others


class OnItems(Figures):
    """Figures on some of the items that were read twice, such as a pair of readers' or the model's."""

    items: int
    patients: int


class Agreement(OnItems):
    """What `agreement --json` holds for any problem. Each adds its own keys."""

    version: int
    reads: int
    disputed: int
    tied: int
    settled: int
    readers: list[ReaderRow]


def withhold_agreement(figures: Record, names: Iterable[str], patients: int) -> Record:
    """Returns the figures without the named ones, if too few patients were read. With none, nothing is withheld."""
    return without(figures, names, too_few("patients have been read twice", patients) if patients else None)


def with_intervals(others: Mapping[str, object], **estimates: Estimate) -> Any:
    """Returns a record of the `others`, and of the keys `NAME` and `NAME_interval` for each estimate."""
    figures = dict(others)
    for name, estimate in estimates.items():
        figures |= {name: estimate and estimate[0], f"{name}_interval": estimate and estimate[1:]}
    return figures


def cell(figures: Figures, name: str) -> Cell:
    """Returns one of the figures that `with_intervals` gave, for a table or a sentence."""
    return unless_withheld(figures, interval(estimate_in(figures, name)))


def model_as_reader(model: OnItems, advantage: Estimate, figures: str) -> Paragraph:
    """Returns how the model compares. `advantage` is how much better it agrees with a reader than another does."""
    if model["withheld"]:
        return Paragraph(text=f"The model is not compared with a reader: {model['withheld']}.")
    if advantage is None:
        standing = "The model cannot be compared with a reader: only one answer was ever given."
    elif advantage[1] <= 0 <= advantage[2]:
        standing = "It cannot be told whether the model agrees with a reader more or less than another reader does."
    else:
        standing = f"The model agrees with a reader {'more' if advantage[1] > 0 else 'less'} than another reader does."
    basis = f"On {model['items']} images, each judged by a model that saw no label of that patient."
    return Paragraph(standing, f"{figures} {basis}")


Measured = TypeVar("Measured", bound=Agreement)


class ReaderComparison(ABC, Generic[Measured]):
    includes_model: ClassVar[bool] = True  # whether the model's guesses can be set beside the reads
    reader_heading: ClassVar[str] = "Agrees with the others"

    def __init__(self, scheme: LabelScheme) -> None:
        self.scheme = scheme

    def compare(self, label: str, other: str) -> float | None:
        """Returns the figure for two labels that the table of readers averages, or None if they have none."""
        return label == other

    def compared_text(self, mean: float | None) -> str:
        """Returns a mean of `compare` as text."""
        return percent(mean)

    @abstractmethod
    def measure(self, panels: Panels, counts: Agreement) -> Measured:
        """Returns the `counts` with the problem's own figures, less those that are withheld."""

    @abstractmethod
    def blocks(self, agreement: Measured) -> list[Text]:
        """Returns those figures, as the terminal and the report show them."""
