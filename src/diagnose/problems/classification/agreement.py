"""How far readers agree on answers that are either the same or not: the kappas, and Krippendorff's alpha."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import TypedDict

import numpy as np

from diagnose.base.blocks import MOST_ROWS, Cell, Paragraph, Text, TextTable
from diagnose.evaluation.agreement import cohen_kappa, fleiss_kappa, krippendorff_alpha
from diagnose.evaluation.intervals import estimate_in, percentiles
from diagnose.evaluation.metrics import Estimate, percent
from diagnose.evaluation.withholding import Figures, unless_withheld
from diagnose.problems.classification.class_rows import OfClass
from diagnose.problems.parts.agreement import (
    ALL_IN_JSON,
    Agreement,
    OnItems,
    Panels,
    ReaderComparison,
    cell,
    model_as_reader,
    with_intervals,
    withhold_agreement,
)

_MOST_CONFUSED = 10


class Kappas(Figures):
    """Of all readers together."""

    kappa: float | None
    kappa_interval: Estimate
    alpha: float | None
    alpha_interval: Estimate


class PairKappa(OnItems):
    readers: list[str]
    agreement: float | None
    kappa: float | None
    kappa_interval: Estimate


class ModelKappa(OnItems):
    """The model's kappa with a reader, beside that of two readers on the same items."""

    readers_kappa: float | None
    readers_kappa_interval: Estimate
    kappa: float | None
    kappa_interval: Estimate
    difference: float | None
    difference_interval: Estimate


class Confused(TypedDict):
    classes: list[str]
    items: int  # that were given both


class FindingKappas(OfClass, OnItems, Kappas):
    model: ModelKappa | None


class Overlap(Figures):
    readers: list[str]
    items: int
    dice: Estimate


class KappaAgreement(Agreement, Kappas):
    pairs: list[PairKappa]
    confused: list[Confused]
    model: ModelKappa | None
    weighted: bool  # true of grades
    findings: list[FindingKappas]  # empty but for findings
    overlaps: list[Overlap]  # empty but for masks


class KappaComparison(ReaderComparison[KappaAgreement]):
    def rated(self, panels: Panels) -> Panels:
        """Returns the reads that the kappas are of."""
        return panels

    def scale(self, labels: set[str]) -> tuple[list[str], np.ndarray | None]:
        """Returns the possible answers, and how far each two agree if more than the same ones do."""
        return sorted(labels), None

    def measure(self, panels: Panels, counts: Agreement) -> KappaAgreement:
        rated = self.rated(panels)
        answers = [sorted(set(panel.values())) for panel in panels.labels.values()]
        both_given = Counter(pair for labels in answers for pair in combinations(labels, 2))
        agreement: KappaAgreement = {
            **counts,
            **self.kappas(rated),
            "pairs": [self._pair(rated, readers, keys) for readers, keys in rated.shared_items()],
            "confused": [{"classes": list(pair), "items": items} for pair, items in both_given.most_common()],
            "model": self.model_kappa(rated),
            "weighted": False,
            "findings": [],
            "overlaps": [],
        }
        return withhold_agreement(agreement, ["kappa", "alpha"], counts["patients"])

    def kappas(self, panels: Panels) -> Kappas:
        """Returns the figures of all readers together."""
        if not panels.labels:
            return with_intervals({}, kappa=None, alpha=None)
        tallies = [Counter(panel.values()) for panel in panels.labels.values()]
        answers, weights = self.scale(set().union(*tallies))
        counts = np.array([[tally[answer] for answer in answers] for tally in tallies])
        resamples = panels.resamples(panels.labels)
        kappa, alpha = fleiss_kappa(counts, resamples, weights), krippendorff_alpha(counts, resamples, weights)
        return with_intervals({}, kappa=kappa.estimate(), alpha=alpha.estimate())

    def _pair(self, panels: Panels, readers: tuple[str, str], keys: list[str]) -> PairKappa:
        (first, second), weights = self._coded(*([panels.labels[key][reader] for key in keys] for reader in readers))
        resamples = panels.resamples(keys)
        kappa, same = cohen_kappa(first, second, resamples, weights), float(np.mean(first == second))
        counts = {"readers": list(readers), "items": len(keys), "patients": resamples.count, "agreement": same}
        pair: PairKappa = with_intervals(counts, kappa=kappa.estimate())
        return withhold_agreement(pair, ["agreement", "kappa"], resamples.count)

    def model_kappa(self, panels: Panels) -> ModelKappa | None:
        """Returns the kappa of each read with every other of its item, and with the model's guess in their place."""
        rows = panels.beside_model()
        if not rows:
            return None
        keys, *sides = zip(*rows, strict=True)
        (reader, other, model), weights = self._coded(*sides)
        resamples = panels.resamples(keys)
        among_readers, with_model = (cohen_kappa(reader, rival, resamples, weights) for rival in (other, model))
        estimates = {
            "readers_kappa": among_readers.estimate(),
            "kappa": with_model.estimate(),
            "difference": percentiles(with_model.values - among_readers.values),
        }
        figures: ModelKappa = with_intervals({"items": len(set(keys)), "patients": resamples.count}, **estimates)
        return withhold_agreement(figures, estimates, resamples.count)

    def _coded(self, *sides: Sequence[str]) -> tuple[np.ndarray, np.ndarray | None]:
        """Each side's labels as whole numbers, and the weights."""
        answers, weights = self.scale(set().union(*sides))
        code_of = {answer: code for code, answer in enumerate(answers)}
        return np.array([[code_of[label] for label in side] for side in sides]), weights

    def blocks(self, agreement: KappaAgreement) -> list[Text]:
        kappas = f"Fleiss's kappa: {cell(agreement, 'kappa')}. Krippendorff's alpha: {cell(agreement, 'alpha')}."
        meaning = "Both say how far the readers agree beyond chance: 0 is no more than chance, and 1 is always."
        blocks: list[Text] = [Paragraph(kappas, meaning)]
        if model := agreement["model"]:
            of_model, of_readers = cell(model, "kappa"), cell(model, "readers_kappa")
            kappas = f"Its kappa with a reader is {of_model}, where two readers have {of_readers}."
            blocks.append(model_as_reader(model, estimate_in(model, "difference"), kappas))
        rows: list[list[Cell]] = []
        for pair in agreement["pairs"]:
            same = unless_withheld(pair, percent(pair["agreement"]))
            rows.append([" and ".join(pair["readers"]), pair["items"], same, cell(pair, "kappa")])
        blocks.append(TextTable(["Pair", "Images", "Same answer", "Cohen's kappa"], rows).first(MOST_ROWS, ALL_IN_JSON))
        if agreement["confused"]:
            rows = [[" and ".join(row["classes"]), row["items"]] for row in agreement["confused"]]
            confused = TextTable(["Classes that get confused", "Images given both"], rows)
            blocks.append(confused.first(_MOST_CONFUSED, ALL_IN_JSON))
        return blocks
