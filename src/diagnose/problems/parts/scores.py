"""How a problem's model is scored, and what is said of its scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Generic, Literal, NamedTuple, NotRequired, Self, TypedDict, TypeVar

import numpy as np

from diagnose.base.blocks import Block, Cell, Text, TextTable
from diagnose.base.text import counted
from diagnose.data.labels import OOD
from diagnose.evaluation.forecast import Forecast, Outlook
from diagnose.evaluation.intervals import estimate_in
from diagnose.evaluation.metrics import Estimate, Metric, capital
from diagnose.evaluation.withholding import FEWEST_PATIENTS, Figures, too_few, unless_withheld, without
from diagnose.problems.parts.agreement import ReaderComparison
from diagnose.problems.parts.annotations import Annotation
from diagnose.problems.parts.scheme import LabelScheme

if TYPE_CHECKING:
    from diagnose.learning.head import Head

USABLE = "usable"  # stands for any label but OOD
INTERVAL_NOTE = "In brackets: where the true figure lies, with 95% confidence."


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
    """The answers of a model that is one head. The targets, the predictions and the thresholds are the head's."""

    targets: np.ndarray
    predictions: np.ndarray
    thresholds: list[float] | None = None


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


def scored_patients(evaluation: Evaluation) -> int:
    """Returns the number of patients who were scored, or of images where patients were not counted."""
    return evaluation.get("patients", evaluation["images"])


class DraftScore(TypedDict, total=False):
    draft_dice: float | None  # of a round's drafts with their corrections


@dataclass(frozen=True)
class Case:
    """One item that the model did badly on. It is shown with its `overlays`, or else with what spoke for `output`."""

    id: str
    cells: Mapping[str, Cell]  # of its row in the file; a mistake has `given` and `guess`
    remark: str  # the figure in its caption
    output: int | None = None
    overlays: Sequence[np.ndarray] = ()  # the reader's answer, and the model's


class CaseList(NamedTuple):
    file: str
    columns: list[str]  # the report fills in `id`, `path` and `disputed`
    cases: list[Case]  # the worst first
    introduction: list[Block]  # of the pictures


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
    score_key: ClassVar[Literal["score", "balanced_accuracy"]] = "score"
    overall_figures: ClassVar[tuple[str, ...]] = ("score",)  # the keys that are withheld together
    fewest_patients: ClassVar[int] = FEWEST_PATIENTS
    supporters: ClassVar[str] = "patients have a scored image"  # those whom `support` counts

    needs: ClassVar[str] = "labels of two patients, or a labelled test set"  # before there is any score
    unscored_advice: ClassVar[str] = ""  # where only a report cross-validates
    cross_validation_note: ClassVar[str] = ""
    label_heading: ClassVar[str] = "Label"  # over the names of `count_labels`
    chance_suspects: ClassVar[str] = "the labels and the images"  # to check if the model is no better than chance
    group_notes: ClassVar[Sequence[str]] = ()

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
    def is_like_chance(self, evaluation: Scores) -> bool:
        """Returns whether the model cannot be told from one that never saw an image."""

    def forecast(self, held_out: Items, labels: int, curve: Callable[[], np.ndarray | None]) -> Forecast | None:
        """Returns how the score grows with the labels, if that can be told. `curve` fits models on parts of them."""
        return None

    def outlook(self, score: float, forecast: Forecast | None, targets: Sequence[float]) -> list[Outlook]:
        """Returns what it takes to reach each wanted score."""
        if forecast:
            return [forecast.needed(target) for target in targets]
        return [Outlook(target, "reached" if self.metric.reaches(score, target) else "unknown") for target in targets]

    def score_drafts(self, labels: Sequence[Annotation]) -> DraftScore:
        """Returns how close the model's drafts came to a round's labels, where it makes drafts."""
        return {}

    @abstractmethod
    def doubts(self, labels: Sequence[Annotation], logits: np.ndarray, head: "Head") -> Iterator[Doubt]:
        """Yields the labels that are in doubt. Each has a row of logits from a model that never saw its patient."""

    # What the status and the model card say. These take an evaluation that has been through `withhold`.

    def score_line(self, evaluation: Scores) -> str:
        """Returns the score with its interval, or why there is none."""
        if evaluation["withheld"]:
            return f"The {self.metric.name} is withheld: {evaluation['withheld']}"
        return f"{capital(self.metric.name)} {self.metric.with_interval(self.score(evaluation), digits=1)}"

    def score_sentence(self, evaluation: Scores) -> str:
        """Returns the score for the end of a run, with its source in place of its interval."""
        if evaluation["withheld"]:
            return f"{self.score_line(evaluation)}."
        score = self.score(evaluation)
        value = self.metric.text(score[0] if score else None)
        return f"{capital(self.metric.name)} is {value} ({evaluation['source']})."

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

    def unscored_reason(self, draft_scores: Sequence[float]) -> str | None:
        """Returns the verdict's reason where there are labels, but only a test set or a report gives a score."""
        return None

    @abstractmethod
    def table(self, evaluation: Scores) -> TextTable:
        """Returns the figures beside the score, as the terminal and the model card show them."""

    def terminal_blocks(self, evaluation: Scores) -> list[Text]:
        """Returns what `status` prints under the score."""
        return [self.table(evaluation)]

    def score_warnings(self, evaluation: Scores | None) -> list[str]:
        """Returns why the scores are not to be relied on, if they are not."""
        reason = evaluation and self.withhold(evaluation)["withheld"]
        return [f"The model has no score to rely on: {reason}."] if reason else []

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

    # The report's page.

    @abstractmethod
    def explain_score(self, evaluation: Scores) -> str:
        """Returns what the score means, for a clinician."""

    @abstractmethod
    def page_blocks(self, evaluation: Scores) -> list[Block]:
        """Returns what a page shows under the score."""

    def details(self, held_out: Items, evaluation: Scores, outlook: list[Outlook], sensitivity: float) -> list[Block]:
        """Returns the sections that need each item's answer, such as curves."""
        return []

    @abstractmethod
    def cases(self, held_out: Items) -> CaseList:
        """Returns the items that the model did worst on."""

    def group_header(self) -> list[str]:
        """Returns the titles of `group_cells`."""
        return [capital(self.metric.name)]

    def group_cells(self, group: Items, evaluation: Scores) -> list[Cell]:
        """Returns the figures of one group of `report --by`."""
        return [unless_withheld(evaluation, self.metric.with_interval(self.score(evaluation)))]
