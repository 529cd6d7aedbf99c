"""The plan of the model that a project takes home, and the dearer plans that a machine can afford to try.

The pool is always seen through the project's `learner`, which is cheap. Only labelled and predicted images go through
the planned model, so that may look closer.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, TypedDict, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from diagnose.base.config import Settings, distinct, listed
from diagnose.imaging.reading import Reading
from diagnose.learning.encoders.names import (
    BEST,
    DEFAULT_PRETRAINED,
    DINO,
    LARGE_DINO,
    OverParts,
    Pooling,
    costs_nothing,
    normal_name,
)
from diagnose.learning.settings import ENCODER_HELP, LearnerSettings

FEWEST_LABELS = 50  # fewer cannot tell two plans apart
MOST_FOR_CELLS = 2000  # labels. The cells are two thirds of the features' width
_LARGER = {DEFAULT_PRETRAINED: BEST}  # a large pool is seen through ResNet-18 alone
_LARGER_ON_A_GPU = _LARGER | {BEST: BEST.replace(DINO, LARGE_DINO)}
_ENLARGEMENT = 1.15  # the most by which an input may be larger than the images
_PIXELS_A_GIGABYTE = 100_000  # of a batch that is fine-tuned

Change = Literal["input_size", "encoder", "finetune"]


def _not_only_top(ways: list[OverParts] | None) -> list[OverParts] | None:
    if ways and set(ways) == {"top"}:
        raise ValueError("top needs mean or max beside it, for when the labels are too few to score single parts")
    return ways


class PlanSettings(Settings):
    """The parts of the plan that the user has fixed. The labels and the machine decide those that are left empty."""

    pooling: Annotated[list[Pooling] | None, BeforeValidator(listed)] = Field(None, min_length=1)
    over_parts: Annotated[list[OverParts] | None, BeforeValidator(listed), AfterValidator(_not_only_top)] = Field(
        None, min_length=1
    )
    input_size: int | None = Field(None, ge=16, le=1024)
    encoder: str | None = Field(None, description=ENCODER_HELP)
    finetune: bool | None = None


@dataclass(frozen=True)
class Plan:
    encoder: str
    input_size: int
    pooling: list[Pooling]  # among which the labels share out the weight, at every training
    finetune: bool = False
    over_parts: list[OverParts] = field(default_factory=list)  # likewise. Without any, it sees an item's overview

    def learner(self, of_pool: LearnerSettings) -> LearnerSettings:
        """Returns the learner of this plan. It fine-tunes in fp32, since not every machine has bf16."""
        changes = {"name": "finetune", "precision": "fp32"} if self.finetune else {}
        return of_pool.changed(encoder=self.encoder, input_size=self.input_size, **changes)

    def __str__(self) -> str:
        if costs_nothing(self.encoder):
            return f"a linear head on {self.encoder}"
        encoder = f"{self.encoder} at {self.input_size} px, {'fine-tuned' if self.finetune else 'frozen'}"
        parts = f", and over all parts by {', '.join(self.over_parts)}" if self.over_parts else ""
        return f"{encoder}, pooled by {', '.join(self.pooling)}{parts}"


class TriedChange(TypedDict):
    """One dearer plan that was set against the standing one."""

    change: Change
    to: str | int | bool
    gain: float | None  # in the correlation of held-out predictions with the answers; None if it could not be run
    won: bool


@dataclass(frozen=True)
class Budget:
    """What a machine can spend on trying plans. All CPUs count the same, so that they all come to the same plan."""

    gpu_gigabytes: int = 0

    @property
    def most_pictures(self) -> int:
        """How many labelled pictures a trial may take."""
        return 1600 if self.gpu_gigabytes else 200

    @property
    def largest_size(self) -> int:
        return 448 if self.gpu_gigabytes >= 16 else 224

    def milestone(self, labels: int, slices: int) -> int:
        """Returns the most of 0, 50, 100, 200 and so on that the labels have reached, and that a trial may take.

        A plan is revised only at a new one, which keeps it from flapping between rounds.
        """
        doublings = (min(labels, self.most_pictures // slices) // FEWEST_LABELS).bit_length()
        return FEWEST_LABELS * 2**doublings // 2 if doublings else 0


def first_plan(learner: LearnerSettings, fixed: PlanSettings, labels: int, reading: Reading = Reading()) -> Plan:
    """Returns the plan that stands until the labels show a dearer one to be better."""
    if learner.on_embeddings:  # which have no maps and no parts
        return Plan(learner.encoder_name, learner.size(0), ["mean"])
    poolings = [pooling for pooling in get_args(Pooling) if pooling != "cells" or labels <= MOST_FOR_CELLS]
    over_parts: list[OverParts] = []
    if reading.has_parts and not fixed.finetune:
        over_parts = distinct(fixed.over_parts or list(get_args(OverParts)))
        # Cells would triple what is kept of each part, and a tile has no middle that matters.
        poolings = ["mean", "max"] if reading.unit == "slide" else ["mean", "centre", "max"]
    return Plan(
        encoder=normal_name(fixed.encoder) if fixed.encoder else learner.encoder_name,
        input_size=fixed.input_size or learner.size(0),
        pooling=distinct(fixed.pooling or poolings),
        finetune=bool(fixed.finetune),
        over_parts=over_parts,
    )


def open_changes(learner: LearnerSettings, fixed: PlanSettings) -> list[Change]:
    """Returns what the labels may change, the cheapest first. What the user chose for the learner is fixed too."""
    if learner.on_embeddings:
        return []
    own_encoder = None if learner.encoder == BEST else learner.encoder
    settings: dict[Change, object] = {
        "input_size": fixed.input_size or learner.input_size,
        "encoder": fixed.encoder or own_encoder,
        "finetune": fixed.finetune,
    }
    return [change for change, value in settings.items() if value is None]


def dearer(plan: Plan, change: Change, budget: Budget, *, side: int, slices: int) -> Plan | None:
    """Returns the plan one step dearer in this respect, unless the machine or the images' `side` rule that out."""
    if change == "input_size":
        size = 2 * plan.input_size
        return replace(plan, input_size=size) if size <= min(budget.largest_size, _ENLARGEMENT * side) else None
    if change == "encoder":
        larger = (_LARGER_ON_A_GPU if budget.gpu_gigabytes else _LARGER).get(plan.encoder)
        return replace(plan, encoder=larger) if larger else None
    batch = LearnerSettings(name="finetune").with_defaults().batch_size or 1
    fits = batch * slices * plan.input_size**2 <= _PIXELS_A_GIGABYTE * budget.gpu_gigabytes
    return replace(plan, finetune=True) if fits and not (plan.finetune or plan.over_parts) else None
