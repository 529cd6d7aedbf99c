"""The errors of a model that gives a number, and how far readers' numbers lie apart."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy

from diagnose.base.blocks import MOST_ROWS, Block, Cell, Heading, Paragraph, Plot, Text, TextTable
from diagnose.base.errors import UserError
from diagnose.base.text import counted
from diagnose.data.labels import OOD
from diagnose.evaluation.intervals import percentiles, split_estimate
from diagnose.evaluation.metrics import ErrorMetric, Estimate
from diagnose.evaluation.patients import PatientResamples, patient_mean, patient_shares
from diagnose.evaluation.trials import ModelTrial
from diagnose.evaluation.withholding import FEWEST_PATIENTS, Figures, unless_withheld
from diagnose.problems.classification.class_rows import doubt_classes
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
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.scores import USABLE, CaseList, Doubt, Evaluation, HeldOut, Scoring, WorstCase
from diagnose.problems.regression.answers import is_far_off
from diagnose.problems.regression.outputs import rounded

if TYPE_CHECKING:
    from diagnose.learning.head import Head

ERROR = ErrorMetric("mean absolute error", short_name="error")
_ANY_SIGN = (-np.inf, np.inf)
_FEWEST_TO_DOUBT = 10  # numbers; fewer do not show how large an ordinary error is
_DOUBTFUL = 3  # standard deviations of the errors
_FAR_OFF = "far-off numbers"
_MOST_DOTS = 1000
_LEGEND = [
    "A constant's error: that of always answering with the median label. A useful model is well below it.",
    "Bias: how far the model's numbers lie above the readers' on average. Below 0, they are too low.",
]
_ON_THE_PLOT = (
    "Each dot is an image. On the dashed line, the model gives the readers' number. A cloud that is flatter than the "
    "line means that the model pulls high and low numbers toward the middle."
)
_ON_CASES = (
    "The largest errors. Sometimes it is the label that is wrong. Beside each image are what raised the model's "
    "number, yellow most, and the nearest labelled images of other patients."
)
_ON_THE_ICC = (
    "It is the share of the numbers' variance that lies between images, and not between readers: 1 is perfect."
)
_ON_LIMITS = (
    "The limits of agreement hold 95% of the first reader's numbers less the second's. Reads of OOD are left out."
)


class NumberEvaluation(Evaluation):
    constant_error: Estimate
    advantage: Estimate  # over that constant, on the same patients
    bias: Estimate


class PairDifference(Figures):
    readers: list[str]
    items: int
    patients: int
    bias: Estimate  # the first reader's number less the second's
    limits: list[float] | None  # of agreement, after Bland and Altman


class ModelDifference(OnItems):
    between_readers: Estimate
    from_model: Estimate
    advantage: Estimate  # the first less the second


class NumberAgreement(Agreement):
    icc: float | None
    icc_interval: Estimate
    pairs: list[PairDifference]
    model: ModelDifference | None


def intraclass_correlation(panels: Panels) -> Estimate:
    """Returns the one-way ICC(1) of a single read, which allows each item its own readers and number of reads."""
    if len(panels.labels) < 2:
        return None
    numbers = [np.array(list(panel.values()), float) for panel in panels.labels.values()]
    centre = np.median(np.concatenate(numbers))  # or large numbers would lose their variance to rounding
    sizes = np.array([len(reads) for reads in numbers])
    means = np.array([reads.mean() for reads in numbers]) - centre
    squares = sizes * np.array([reads.var() for reads in numbers])
    terms = np.column_stack([np.ones(len(sizes)), sizes, sizes**2, sizes * means, sizes * means**2, squares])
    items, reads, squared_sizes, total, squared_means, squares = panels.resamples(panels.labels).sums(terms).T
    with np.errstate(invalid="ignore", divide="ignore"):  # where all numbers are the same
        between, within = (squared_means - total**2 / reads) / (items - 1), squares / (reads - items)
        reads_an_item = (reads - squared_sizes / reads) / (items - 1)
        return percentiles((between - within) / (between + (reads_an_item - 1) * within))


class NumberComparison(ReaderComparison[NumberAgreement]):
    reader_heading = "Differs from the others by"

    def compare(self, label: str, other: str) -> float | None:
        return None if OOD in (label, other) else abs(float(label) - float(other))

    def compared_text(self, mean: float | None) -> str:
        return ERROR.text(mean)

    def measure(self, panels: Panels, counts: Agreement) -> NumberAgreement:
        numbers = panels.without_label(OOD)
        pairs = [self._pair(numbers, readers, keys) for readers, keys in numbers.shared_items()]
        others = {**counts, "pairs": pairs, "model": self._model(numbers)}
        agreement: NumberAgreement = with_intervals(others, icc=intraclass_correlation(numbers))
        return withhold_agreement(agreement, ["icc"], numbers.count_patients(numbers.labels))

    def _pair(self, panels: Panels, readers: tuple[str, str], keys: list[str]) -> PairDifference:
        first, second = np.array([[panels.labels[key][reader] for key in keys] for reader in readers], float)
        differences = first - second
        margin = 1.96 * differences.std(ddof=1) if len(keys) > 1 else 0.0
        pair: PairDifference = {
            "readers": list(readers),
            "items": len(keys),
            "patients": panels.count_patients(keys),
            "bias": patient_mean(differences, np.array([panels.patient_of(key) for key in keys]), _ANY_SIGN),
            "limits": [float(differences.mean() - margin), float(differences.mean() + margin)],
        }
        return withhold_agreement(pair, ["bias", "limits"], pair["patients"])

    def _model(self, panels: Panels) -> ModelDifference | None:
        """Sets each read against every other read of its item, and against the model's guess in that one's place."""
        rows = panels.beside_model()
        if not rows:
            return None
        keys, *sides = zip(*rows, strict=True)
        reader, other, model = np.array(sides, float)
        patients = np.array([panels.patient_of(key) for key in keys])
        between_readers, from_model = np.abs(reader - other), np.abs(reader - model)
        figures: ModelDifference = {
            "items": len(set(keys)),
            "patients": panels.count_patients(keys),
            "between_readers": patient_mean(between_readers, patients),
            "from_model": patient_mean(from_model, patients),
            "advantage": patient_mean(between_readers - from_model, patients, _ANY_SIGN),
        }
        return withhold_agreement(figures, ["between_readers", "from_model", "advantage"], figures["patients"])

    def blocks(self, agreement: NumberAgreement) -> list[Text]:
        blocks: list[Text] = [Paragraph(f"Intraclass correlation (ICC): {cell(agreement, 'icc')}.", _ON_THE_ICC)]
        if model := agreement["model"]:
            of_model, of_readers = map(ERROR.with_interval, (model["from_model"], model["between_readers"]))
            distances = f"It is off a reader by {of_model}, where two readers differ by {of_readers}."
            blocks.append(model_as_reader(model, model["advantage"], distances))
        rows: list[list[Cell]] = []
        for pair in agreement["pairs"]:
            figures = ERROR.with_interval(pair["bias"]), " to ".join(map(ERROR.text, pair["limits"] or []))
            cells = [unless_withheld(pair, figure) for figure in figures]
            rows.append([" and ".join(pair["readers"]), pair["items"], *cells])
        table = TextTable(["Pair", "Images", "Mean difference", "Limits of agreement"], rows, [_ON_LIMITS])
        return [*blocks, table.first(MOST_ROWS, ALL_IN_JSON)]


class NumberTrial(ModelTrial):
    metric = ERROR
    score_key = "score"
    gain_heading = "lower by"

    def check(self) -> None:
        if len(np.unique(self.patients)) < FEWEST_PATIENTS:
            raise UserError(f"A comparison needs the numbers of {FEWEST_PATIENTS} patients. Label more first.")

    def marks(self, predictions: np.ndarray) -> np.ndarray:
        return np.abs(predictions[:, 0] - self.targets)

    def scores(self, marks: np.ndarray, resamples: PatientResamples) -> tuple[Estimate, np.ndarray]:
        return patient_mean(marks, self.patients), resamples.sums(
            marks * patient_shares(self.patients)
        ) / resamples.count

    def gain_text(self, estimate: list[float]) -> str:
        return ERROR.with_interval(estimate)


def _errors(held_out: HeldOut) -> np.ndarray:
    return held_out.predictions[:, 0] - held_out.targets


class NumberScoring(Scoring[HeldOut, NumberEvaluation]):
    metric = ERROR
    comparison_class = NumberComparison
    trial_class = NumberTrial
    overall_figures = ("score", "constant_error", "advantage", "bias")

    def measure(self, held_out: HeldOut) -> NumberEvaluation:
        """A patient's images are averaged first, so that each patient counts once."""
        errors, patients = _errors(held_out), held_out.patients
        median = np.quantile(held_out.targets, 0.5, weights=patient_shares(patients), method="inverted_cdf")
        of_constant = np.abs(held_out.targets - median)
        score, ends = split_estimate(patient_mean(np.abs(errors), patients))
        return {
            "task": "regression",
            **held_out.counts,
            "score": score,
            "score_interval": ends,
            "constant_error": patient_mean(of_constant, patients),
            "advantage": patient_mean(of_constant - np.abs(errors), patients, _ANY_SIGN),
            "bias": patient_mean(errors, patients, _ANY_SIGN),
        }

    def like_chance(self, evaluation: NumberEvaluation) -> str | None:
        advantage = evaluation["advantage"]
        return "always giving the median label may be as close" if advantage and advantage[1] <= 0 else None

    def doubts(self, labels: Sequence[Annotation], logits: np.ndarray, head: "Head") -> Iterator[Doubt]:
        """Beside junk, it doubts a number that is much further from the model's than its errors usually are."""
        given = [OOD if label.label == OOD else USABLE for label in labels]
        yield from doubt_classes(labels, given, [USABLE], np.column_stack([np.zeros(len(logits)), logits[:, -1]]))
        rows = np.flatnonzero((np.array(given) == USABLE) & ~head.is_ood(logits)).tolist()
        if len(rows) < _FEWEST_TO_DOUBT:
            return
        guesses = head.predict(logits[rows])[:, 0]
        errors = guesses - np.array([float(labels[row].label) for row in rows])
        # The median is not moved by the very errors that are sought.
        deviation = scipy.stats.median_abs_deviation(errors, scale="normal") or errors.std()
        for row, guess, error in zip(rows, guesses, errors, strict=True):
            if abs(error) > _DOUBTFUL * deviation > 0:
                p_given = float(2 * scipy.stats.norm.sf(abs(error) / deviation))
                yield Doubt(labels[row], p_given, rounded(guess), 1 - p_given)

    def count_labels(self, labels: Sequence[Annotation]) -> dict[str, int]:
        """The numbers are counted by their unit, so that the user sees which the project has."""
        numbers = [label for label in labels if label.label != OOD]
        kinds = np.array([f"numbers in {label.detail}" if label.detail else "numbers" for label in numbers], object)
        kinds[is_far_off(np.array([float(label.label) for label in numbers]))] = _FAR_OFF
        return {**(Counter(kinds) or {"numbers": 0}), OOD: len(labels) - len(numbers)}

    def scarcity_warnings(self, counts: Mapping[str, int]) -> list[str]:
        kinds = [f"{kind} ({count:,})" for kind, count in counts.items() if kind not in (OOD, _FAR_OFF)]
        warnings = []
        if len(kinds) > 1:
            warnings.append(f"The labels may not be in one unit: there are {' and '.join(kinds)}. Check the fewer.")
        if _FAR_OFF in counts:
            far_off = counted(counts[_FAR_OFF], "label lies", "labels lie")
            warnings.append(f"{far_off} far from the rest, which raises the error. Check the report's worst errors.")
        return warnings

    def table(self, evaluation: NumberEvaluation) -> TextTable:
        figures = {"A constant's error": evaluation["constant_error"], "Bias": evaluation["bias"]}
        rows = [[name, unless_withheld(evaluation, ERROR.with_interval(figure))] for name, figure in figures.items()]
        return TextTable(["Figure", "Value"], rows, legend=_LEGEND)

    def explain_score(self, evaluation: NumberEvaluation) -> str:
        return "How far the model's number lies from the readers' on average, in the labels' unit. Lower is better."

    def curves(self, held_out: HeldOut, evaluation: NumberEvaluation, sensitivity: float) -> list[Block]:
        if evaluation["withheld"]:
            return []
        from matplotlib.ticker import MaxNLocator

        # Ids are digests, so the first images are a random sample.
        dots = np.column_stack([held_out.targets, held_out.predictions[:, 0]])[:_MOST_DOTS]
        low, second, *_ = MaxNLocator(3).tick_values(dots.min(), dots.max())
        limits = low, low + 4 * (second - low)  # which puts the plot's five ticks on round numbers
        plot = Plot("Label", "Model", dots.tolist(), caption=_ON_THE_PLOT, limits=limits, is_percent=False)
        return [Heading("Its numbers against the readers'"), plot]

    def cases(self, held_out: HeldOut) -> CaseList:
        """Every image is listed."""
        errors, cases = _errors(held_out), []
        for row in np.argsort(-np.abs(errors), kind="stable"):
            given, guess = f"{held_out.targets[row]:.12g}", rounded(held_out.predictions[row, 0])
            cells: dict[str, Cell] = {"given": given, "guess": guess, "error": float(errors[row])}
            cases.append(WorstCase(held_out.keys[row], cells, f"off by {ERROR.text(abs(errors[row]))}", output=0))
        return CaseList("mistakes.csv", ["id", "path", "given", "guess", "error"], cases, "Its worst errors", _ON_CASES)

    def group_figures(self, group: HeldOut, evaluation: NumberEvaluation) -> dict[str, Cell]:
        others = {str(name): figure for name, figure in self.table(evaluation).rows}
        return super().group_figures(group, evaluation) | others
