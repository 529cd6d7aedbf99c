"""What `status --json` and `Project.status()` hold."""

from typing import NotRequired, TypedDict

from diagnose.evaluation.withholding import Figures
from diagnose.imaging.reading import Unit
from diagnose.learning.encoders.names import OverParts, Pooling
from diagnose.learning.plan import TriedChange
from diagnose.problems.parts.scores import DraftScore, Evaluation
from diagnose.problems.parts.source_trust import SourceTrust
from diagnose.project.sampling.progress import EmbeddingStatus


class RoundRow(Figures, DraftScore):
    round: int
    time: str
    strategy: str
    labeled: int  # before the round
    picks: int
    answered: int
    skipped: int
    id_share: float | None  # of the answers, without the skipped ones
    balanced_accuracy: float | None
    source: str | None
    score: NotRequired[float | None]  # unless the score is the balanced accuracy
    scored: NotRequired[int | None]  # images


class ScoredModel(TypedDict):
    """The model that the status's scores are of."""

    round: int
    labeled: int
    learner: str
    current: bool  # whether it has seen all labels


class PlanStatus(TypedDict):
    """The plan of the model to take home, with the trials on which it was last revised."""

    encoder: str
    input_size: int
    pooling: list[Pooling]
    finetune: bool
    over_parts: list[OverParts]
    fixed: list[str]  # the parts that the user has set
    labels: int  # that the trials took
    gpu_gigabytes: int
    trials: list[TriedChange]


class Verdict(TypedDict):
    decision: str
    reason: str
    command: str  # it ends with the word PROJECT, since a report that is passed on names no folder


class StatusFigures(TypedDict):
    """All that the verdict and the advice go by."""

    task: str
    unit: Unit
    channels: list[str]
    round: int
    id: int
    ood: int
    skipped: int
    tied: int
    test: int
    withheld: int
    pool: int
    counts: dict[str, int]  # the seven above, and the rest of `count_images`
    images: int
    pool_in_batch: int
    new_patients: int
    pending: int
    unoffered: int
    reads: int
    disputed: int
    unreadable: int
    duplicates: int
    near_duplicates: int
    labels_per_class: dict[str, int]
    untouched_drafts: int
    hunt: dict[str, str | int] | None  # the tally of the one that is running
    suggestions: dict[str, int]  # on how many items each source has spoken
    trust: dict[str, SourceTrust]  # of the newest model, in the sources that have not changed since
    id_remaining: int | None
    embedding: EmbeddingStatus | None  # while a large pool is embedded in part
    rounds: list[RoundRow]
    reliable_rounds: list[int]  # whose score is not withheld
    evaluation: Evaluation | None
    model: ScoredModel | None
    plan: PlanStatus | None
    vanished_files: list[str]
    unreadable_files: dict[str, str]
    duplicate_files: dict[str, str]
    near_duplicate_files: list[list[str]]
    conflicting_files: list[list[str]]


class ProjectStatus(StatusFigures):
    verdict: Verdict
    advice: list[str]  # the commands to run, and then the cautions
    cautions: list[str]  # which are for a clinician too
