"""How a problem's model is scored, and what is said of its scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, Generic, Literal, NamedTuple, NotRequired, Self, TypedDict, TypeVar

import numpy as np

from diagnose.base.blocks import Block, Cell, Paragraph, Text, TextTable
from diagnose.base.text import counted
from diagnose.data.labels import OOD
from diagnose.evaluation.forecast import Forecast
from diagnose.evaluation.gate_scores import GateScores
from diagnose.evaluation.intervals import estimate_in
from diagnose.evaluation.metrics import Estimate, Metric, capital
from diagnose.evaluation.sensitivity import CaseScores
from diagnose.evaluation.trials import ModelTrial
from diagnose.evaluation.withholding import FEWEST_PATIENTS, Figures, too_few, unless_withheld, without
from diagnose.problems.parts.agreement import ReaderComparison
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.outputs import OutputFormat
from diagnose.problems.parts.scheme import LabelScheme
from diagnose.problems.parts.source_trust import SourceTrust

if TYPE_CHECKING:
    from diagnose.learning.head import Head

USABLE = "usable"  # stands for any label but OOD


@dataclass(frozen=True)
class ScoredItems:
    """Labelled items of whose patients the model saw no label. Each array has a row for each item."""

    source: str  # `test` or `cross-validation`
    keys: list[str]
    patients: np.ndarray

    @property
    def counts(self) -> "Evaluation":
        """The keys with which every evaluation starts."""
        return {"source": self.source, "images": len(self.keys), "patients": len(np.unique(self.patients))}

    def only(self, members: np.ndarray) -> Self:
        """Returns the items that a boolean array marks."""
        arrays = {name: value[members] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, keys=np.array(self.keys)[members].tolist(), **arrays)


@dataclass(frozen=True)
class HeldOut(ScoredItems):
    """The answers of a model that is one head. The targets are the head's, and the predictions are calibrated."""

    targets: np.ndarray
    predictions: np.ndarray
    output: OutputFormat  # which turns the predictions into labels

    # Where the predictions are probabilities.
    calibrated_apart: np.ndarray | None = None  # in cross-validation: without the labels of the item's own fold
    is_refused: np.ndarray | None = None  # by the gate
    case_scores: Mapping[str, CaseScores] = field(default_factory=dict)  # of the training labels, by class


class Evaluation(Figures):
    """A model's scores, as round.json and `status --json` hold them. Each problem adds its own keys."""

    source: str
    images: int
    patients: NotRequired[int]  # an early release counted only images
    task: NotRequired[str]
    score: NotRequired[float | None]
    score_interval: NotRequired[list[float] | None]
    balanced_accuracy: NotRequired[float | None]  # where an item has one class
    gain_from_doubling: NotRequired[Estimate]  # of the labels, where there is a forecast
    gate: NotRequired[GateScores]  # where there is a test set
    suggestions: NotRequired[list[SourceTrust]]  # how far the model trusts each source


def scored_patients(evaluation: Evaluation) -> int:
    """Returns the number of patients who were scored, or of images where patients were not counted."""
    return evaluation.get("patients", evaluation["images"])


class DraftScore(TypedDict, total=False):
    draft_dice: float | None  # of a round's drafts with their corrections


class WorstCase(NamedTuple):
    """One item that the model did badly on. It is shown with its `overlays`, or else with what spoke for `output`."""

    id: str
    cells: Mapping[str, object]  # of its row in the file; a mistake has `given` and `guess`
    remark: str  # the figure in its caption
    output: int | None = None
    overlays: Sequence[np.ndarray] = ()  # the reader's answer, and the model's


class CaseList(NamedTuple):
    file: str
    columns: list[str]  # the report fills in `id`, `path` and `disputed`
    cases: list[WorstCase]  # the worst first
    title: str  # of the pictures
    introduction: str


class Doubt(NamedTuple):
    """A label that the audit doubts, and the model's second guess."""

    label: Annotation
    p_given: float
    guess: str
    p_guess: float


Items = TypeVar("Items", bound=ScoredItems)
Scores = TypeVar("Scores", bound=Evaluation)


class Scoring(ABC, Generic[Items, Scores]):
    """Turns held-out answers into an evaluation, and an evaluation into words, tables and plots."""

    metric: ClassVar[Metric]
    comparison_class: ClassVar[type[ReaderComparison]]
    trial_class: ClassVar[type[ModelTrial] | None] = None  # how `encoders` compares. Without it, that refuses
    score_key: ClassVar[Literal["score", "balanced_accuracy"]] = "score"
    overall_figures: ClassVar[tuple[str, ...]] = ("score",)  # the keys that are withheld together
    fewest_patients: ClassVar[int] = FEWEST_PATIENTS
    supporters: ClassVar[str] = "patients have a scored image"  # those whom `support` counts

    needs: ClassVar[str] = "labels of two patients, or a labelled test set"  # before there is any score
    unscored_reason: ClassVar[str] = ""  # the verdict's, where there are labels but only a report cross-validates
    unscored_advice: ClassVar[str] = ""  # how to get a score then
    cross_validation_note: ClassVar[str] = ""
    labels_hold_many: ClassVar[bool] = False  # things of one class, which `count_labels` counts once
    draft_figure: ClassVar[str] = ""  # the name of what `score_drafts` gives
    group_legend: ClassVar[Sequence[str]] = ()  # what the `group_figures` mean

    def __init__(self, scheme: LabelScheme) -> None:
        self.scheme = scheme
        self.comparison = self.comparison_class(scheme)

    # The scores.

    @abstractmethod
    def measure(self, held_out: Items) -> Scores:
        """Returns all figures, on however few patients they rest."""

    def evaluate(self, held_out: Items) -> Scores:
        """Returns the figures that may be shown."""
        return self.withhold(self.measure(held_out))

    def support(self, evaluation: Scores) -> int:
        """Returns the number of patients that decides whether the score is given."""
        return scored_patients(evaluation)

    def withhold(self, evaluation: Scores) -> Scores:
        """Returns it without the figures that rest on too few patients. An earlier release stored those too."""
        reason = too_few(self.supporters, self.support(evaluation), self.fewest_patients)
        return without(evaluation, (*self.overall_figures, "gain_from_doubling"), reason)

    def score(self, evaluation: Scores | None) -> Estimate:
        """Returns the one figure that the problem goes by, or None if there is none or it is withheld."""
        return estimate_in(self.withhold(evaluation), self.score_key) if evaluation else None

    @abstractmethod
    def like_chance(self, evaluation: Scores) -> str | None:
        """Returns the sign that the model cannot be told from one that never saw an image, or None if it can."""

    def is_guessing(self, evaluation: Scores, output: int) -> bool:
        """Returns whether the scores leave it open that one of the head's outputs knows nothing."""
        return bool(self.like_chance(evaluation))

    def forecast(self, held_out: Items, labels: int, curve: Callable[[], np.ndarray | None]) -> Forecast | None:
        """Returns how the score grows with the labels, if that can be told. `curve` fits models on parts of them."""
        return None

    def score_drafts(self, labels: Sequence[Annotation]) -> DraftScore:
        """Returns how close the model's drafts came to a round's labels, where it makes drafts."""
        return {}

    @abstractmethod
    def doubts(self, labels: Sequence[Annotation], logits: np.ndarray, head: "Head") -> Iterator[Doubt]:
        """Yields the labels that are in doubt. Each has a row of logits from a model that never saw its patient."""

    # What the terminal, the page and the model card say. These take an evaluation that has been through `withhold`.

    @abstractmethod
    def explain_score(self, evaluation: Scores) -> str:
        """Returns what the score means, for a clinician."""

    @abstractmethod
    def table(self, evaluation: Scores) -> TextTable:
        """Returns the figures beside the score."""

    def probability_text(self, evaluation: Scores) -> list[Paragraph]:
        """Returns how far the model's probabilities hold, where it gives any."""
        return []

    def blocks(self, evaluation: Scores) -> list[Text]:
        """Returns the score, and all that is shown under it."""
        meaning = self.explain_score(evaluation) if self.score(evaluation) else ""
        score = Paragraph(f"{self.score_line(evaluation)}.", note=meaning)
        return [score, self.table(evaluation), *self.probability_text(evaluation)]

    def score_line(self, evaluation: Scores) -> str:
        """Returns the score with its interval, or why there is none."""
        if evaluation["withheld"]:
            return f"The {self.metric.name} is withheld: {evaluation['withheld']}"
        line = f"{capital(self.metric.name)}: {self.metric.with_interval(self.score(evaluation))}"
        return line if evaluation["source"] == "test" else f"{line}, cross-validated"

    def source_note(self, evaluation: Scores) -> str:
        """Returns the sentences that say which images were scored."""
        is_test = evaluation["source"] == "test"
        images = counted(evaluation["images"], "test image" if is_test else "labelled image")
        if "patients" in evaluation:
            basis = f"{images} of {counted(evaluation['patients'], 'patient')}, with 95% intervals"
        else:
            basis = f"{images}, with 95% intervals that are too narrow where a patient has several"
        if is_test:
            return f"Scored on {basis}."
        bias = "These figures are biased by selection: the images were not drawn at random."
        return f"Cross-validated by patient on {basis}. {bias} {self.cross_validation_note}".rstrip()

    def test_size(self, evaluation: Scores) -> str:
        """Returns the patients that set the width of the score's interval, as in `40 patients`."""
        return counted(scored_patients(evaluation), "patient")

    # The warnings.

    def score_warnings(self, evaluation: Scores) -> list[str]:
        """Returns why the scores are not to be relied on, if they are not."""
        if reason := self.withhold(evaluation)["withheld"]:
            return [f"The model has no score to rely on: {reason}."]
        sign = self.like_chance(evaluation)
        return [f"The model's scores cannot yet be told from chance: {sign}."] if sign else []

    def count_labels(self, labels: Sequence[Annotation]) -> dict[str, int]:
        """Returns how many of the training labels there are of each kind."""
        junk = sum(annotation.label == OOD for annotation in labels)
        return {USABLE: len(labels) - junk, OOD: junk}

    def scarcity_warnings(self, counts: Mapping[str, int]) -> list[str]:
        """Returns what has too few labels, by the counts of `count_labels`."""
        return []

    def label_warnings(self, taught: Collection[str]) -> list[str]:
        """Returns what is amiss with a model that was trained on labels of only these kinds."""
        return []

    # What only the report shows, since it takes more than the evaluation.

    def outlook(self, score: Estimate, forecast: Forecast | None, targets: Sequence[float]) -> list[Block]:
        """Returns the section on the labels that each wanted score needs, where there can be a forecast."""
        return []

    def curves(self, held_out: Items, evaluation: Scores, sensitivity: float) -> list[Block]:
        """Returns the sections that plot the items' answers."""
        return []

    @abstractmethod
    def cases(self, held_out: Items) -> CaseList:
        """Returns the items that the model did worst on."""

    def group_figures(self, group: Items, evaluation: Scores) -> dict[str, Cell]:
        """Returns the cells of one group of `report --by`, by their titles."""
        score = self.metric.with_interval(self.score(evaluation))
        return {capital(self.metric.name): unless_withheld(evaluation, score)}
