"""What the flows of training with few labels are asked to do."""

from collections.abc import Mapping
from inspect import getattr_static
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from diagnose.base.config import Settings, distinct, listed
from diagnose.base.errors import UserError, unknown
from diagnose.jobs import Seed
from diagnose.learning.settings import Augmentations, MaskSettings, TrainingSettings
from diagnose.problems.problem import Problem
from diagnose.problems.registry import DEFAULT_PROBLEM, PROBLEMS

if TYPE_CHECKING:
    from diagnose.learning.head import PlainHead

Method = Literal["baseline", "vat", "vat-late", "simclr", "context", "rotation", "mean-teacher"]
Arm = Literal["baseline", "control", "vat", "vat-late", "simclr", "context", "rotation", "mean-teacher", "all-labels"]
CONTROL, ALL_LABELS = "control", "all-labels"
FILE_METHODS = {"supervised": "baseline", "vat": "vat", "mean-teacher": "mean-teacher"}  # by `masks.objective`
TRAINABLE = [name for name, problem in PROBLEMS.items() if getattr_static(problem, "plain_head")]  # which imports none

_ARM_SETTINGS: dict[str, dict[str, object]] = {
    CONTROL: {"method": "vat", "lambdas": [0]},
    ALL_LABELS: {"method": "baseline"},
}
_AS_PUBLISHED = dict(steps=6000, patience=50, pretrain_steps=20_000, batch_size=32, from_probe=False, average=0)


def preset_named(name: str) -> tuple[list[int], dict[str, object]]:
    """Returns the budgets and the regimen of one of the paper's experiments."""
    tasks = {preset: task for task in TRAINABLE for preset in PROBLEMS[task].presets}
    if name not in tasks:
        raise unknown("preset", name, sorted(tasks))
    budgets, encoder, size, augment = PROBLEMS[tasks[name]].presets[name]
    return budgets, dict(task=tasks[name], encoder=encoder, input_size=size, augment=augment, **_AS_PUBLISHED)


class Regimen(TrainingSettings):
    """How a network is trained. The defaults suit few labels; the presets have the paper's own."""

    user_keys = listed(
        "task, encoder, input_size, steps, check_every, patience, pretrain_steps, batch_size, learning_rate, augment, "
        "precision, from_probe, average, vat_ramp, vat_normalised"
    )
    task: Literal[*TRAINABLE] = Field(DEFAULT_PROBLEM.name, description="Decides the head, the loss and the score.")  # type: ignore[valid-type]
    encoder: str | None = Field(None, description="Any pretrained one, resnet18-small, dense-unet or dense-unet-small.")
    input_size: int | None = Field(None, ge=16, le=1024, description="The data's own by default.")
    steps: int = Field(3000, ge=1, description="The most updates on the labels.")
    batch_size: int = Field(16, ge=2)
    learning_rate: float = Field(1e-3, gt=0, le=1)
    augment: Augmentations = None
    average: float = Field(0.97, ge=0, lt=1, description="The decay of the weights' running average; 0 keeps none.")
    cosine: bool = False

    @property
    def problem(self) -> Problem:
        return PROBLEMS[self.task]

    @property
    def head(self) -> "type[PlainHead]":
        assert self.problem.plain_head
        return self.problem.plain_head

    @property
    def defaults(self) -> Mapping[str, object]:
        return self.head.defaults


class FewLabels(Settings):
    data: str = Field("phantom", description="phantom, an npz file, a project, or a folder: with masks, or of a paper.")
    regimen: Regimen = Regimen()
    lambdas: Annotated[list[Annotated[float, Field(ge=0)]], BeforeValidator(listed), AfterValidator(distinct)] = Field(
        [0.001, 0.01, 0.1], min_length=1, description="VAT keeps the λ with the best validation score."
    )
    validation: int | None = Field(None, ge=1, description="Labels to validate on; by default as many as train.")
    mask_folder: Path | None = Field(None, description="The masks of a folder of images, if they lie elsewhere.")
    classes: Annotated[list[str] | None, BeforeValidator(listed)] = Field(None, description="Names of their values.")
    masks: MaskSettings = Field(MaskSettings(), description="Takes the regimen's place where masks are files.")

    def anchored(self) -> Self:
        """Returns the job with a path that means the same in another process."""
        masks = self.mask_folder and self.mask_folder.absolute()
        return self if self.data == "phantom" else self.changed(data=str(Path(self.data).absolute()), mask_folder=masks)


class Training(FewLabels):
    """One method, one budget of labels, one seed."""

    method: Method = Field("vat", description="How the unlabelled images are used.")
    labeled: int | None = Field(None, ge=1, description="Images, or volumes for segmentation; all by default.")
    seed: Seed = Field(0, description="Draws the labelled images and the first weights.")

    def mask_settings(self, of_project: MaskSettings) -> MaskSettings:
        """Returns the project's settings, but for those that this job changes."""
        objectives = {method: objective for objective, method in FILE_METHODS.items()}
        if self.method not in objectives:
            raise UserError(f"With mask files the method is one of {', '.join(objectives)}, and not {self.method}.")
        changes = self.masks.model_dump(exclude_defaults=True)
        changes["objective"] = objectives[self.method]
        changes["vat_lambda"] = self.lambdas[0] if len(self.lambdas) == 1 else None  # no mask is spent on a search
        return of_project.changed(**changes)


class Comparison(FewLabels):
    """Methods × budgets × seeds. `control` is VAT at λ = 0, and `all-labels` the baseline on every label."""

    methods: Annotated[list[Arm], BeforeValidator(listed), AfterValidator(distinct)] = Field(
        ["baseline", "control", "vat", "vat-late", "simclr", "context", "rotation", "all-labels"], min_length=1
    )
    budgets: Annotated[list[Annotated[int, Field(ge=1)]], BeforeValidator(listed), AfterValidator(distinct)] = Field(
        [22], min_length=1, description="Labelled images, or volumes for segmentation."
    )
    seeds: int = Field(5, ge=1, le=1000)

    def trainings(self) -> list[tuple[Arm, Training]]:
        """Returns every training of the comparison, each with its arm."""
        shared = self.model_dump(include=set(FewLabels.model_fields))
        trainings = []
        for seed in range(self.seeds):
            for arm in self.methods:
                for budget in [None] if arm == ALL_LABELS else self.budgets:
                    values = {**shared, "method": arm, "labeled": budget, "seed": seed, **_ARM_SETTINGS.get(arm, {})}
                    trainings.append((arm, Training.parse(values)))
        return trainings
