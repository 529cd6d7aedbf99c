"""What the flows of training with few labels are asked to do."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from diagnose.base.config import Settings, distinct, listed
from diagnose.jobs import Seed
from diagnose.learning.settings import MASKS, REGIMEN, LearnerSettings, MasksSection
from diagnose.problems.parts.few_labels import FewLabelRules
from diagnose.problems.problem import Problem
from diagnose.problems.registry import DEFAULT_PROBLEM, PROBLEMS

Method = Literal["baseline", "vat", "vat-late", "simclr", "context", "rotation", "mean-teacher"]
Arm = Literal["baseline", "control", "vat", "vat-late", "simclr", "context", "rotation", "mean-teacher", "all-labels"]
CONTROL, ALL_LABELS = "control", "all-labels"
_ARM_SETTINGS: dict[str, dict[str, object]] = {
    CONTROL: {"method": "vat", "lambdas": [0]},
    ALL_LABELS: {"method": "baseline"},
}

TRAINABLE = {name: problem.few_labels for name, problem in PROBLEMS.items() if problem.few_labels}
PRESETS = {
    name: preset._replace(regimen={"task": task, **preset.regimen})
    for task, rules in TRAINABLE.items()
    for name, preset in rules.presets.items()
}
_TASK = Literal[*TRAINABLE], Field(DEFAULT_PROBLEM.name, description="Decides the head, the loss and the score.")
_REGIMEN = replace(REGIMEN, fields=REGIMEN.fields | {"task": _TASK})


class FewLabels(Settings):
    data: str = Field("phantom", description="phantom, an npz file, a project, or a folder: with masks, or of a paper.")
    regimen: Annotated[LearnerSettings, _REGIMEN.validator()] = _REGIMEN.parse({})
    lambdas: Annotated[list[Annotated[float, Field(ge=0)]], BeforeValidator(listed), AfterValidator(distinct)] = Field(
        [0.001, 0.01, 0.1], min_length=1, description="VAT keeps the λ with the best validation score."
    )
    validation: int | None = Field(
        None, ge=1, description="Labels to validate on; by default as many as are trained on."
    )

    mask_folder: Path | None = Field(None, description="The masks of a folder of images, if they lie elsewhere.")
    classes: Annotated[list[str] | None, BeforeValidator(listed)] = Field(None, description="Names of their values.")
    masks: MasksSection = Field(
        MASKS.parse({}), description="Takes the regimen's place for a folder or project of masks."
    )

    @property
    def problem(self) -> Problem:
        return PROBLEMS[str(self.regimen.task)]

    @property
    def rules(self) -> FewLabelRules:
        return TRAINABLE[self.problem.name]

    @property
    def full_regimen(self) -> LearnerSettings:
        """The regimen, with its task's defaults for what is left empty."""
        return self.regimen.with_defaults(**self.rules.defaults)

    def anchored(self) -> Self:
        """Returns the job with a path that means the same in another process."""
        masks = self.mask_folder and self.mask_folder.absolute()
        return self if self.data == "phantom" else self.changed(data=str(Path(self.data).absolute()), mask_folder=masks)


class Training(FewLabels):
    """One method, one budget of labels, one seed."""

    method: Method = Field("vat", description="How the unlabelled images are used.")
    labeled: int | None = Field(None, ge=1, description="Images, or volumes for segmentation; all by default.")
    seed: Seed = Field(0, description="Draws the labelled images and the first weights.")

    @property
    def uses_vat(self) -> bool:
        return self.method in ("vat", "vat-late")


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
