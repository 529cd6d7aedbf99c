"""What the flows of training with few labels are asked to do."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from diagnose.base.config import Settings, distinct, listed
from diagnose.jobs import Seed
from diagnose.learning.mask_settings import MaskSettings
from diagnose.learning.regimen import Method, Regimen

CONTROL, ALL_LABELS = "control", "all-labels"
Arm = Literal["baseline", "control", "vat", "vat-late", "simclr", "context", "rotation", "mean-teacher", "all-labels"]

_EFFICIENTNET = {"encoder": "efficientnet_b3.ra2_in1k"}
_LONG = {"steps": 6000, "check_every": 20, "patience": 50, "pretrain_steps": 20_000}
_AS_PUBLISHED = {"batch_size": 32, "from_probe": False, "average": 0, **_LONG}
_SLICES = {"encoder": "dense-unet", "augment": ["flip", "rotate", "elastic", "crop", "gamma"]}
PAPER_BUDGETS = {"acdc": [2, 4, 8], "aptos": [59, 122, 234], "pcam": [22, 44, 83]}
PAPER_REGIMENS: dict[str, dict[str, Any]] = {
    "acdc": {"task": "segmentation", **_SLICES, "input_size": 154, **_AS_PUBLISHED},
    "aptos": {"task": "ordinal", **_EFFICIENTNET, "input_size": 256, **_AS_PUBLISHED},
    "pcam": {"task": "classification", **_EFFICIENTNET, "input_size": 96, **_AS_PUBLISHED},
}


class FewLabels(Settings):
    data: str = Field("phantom", description="phantom, an npz file, a project, or a folder: with masks, or of a paper.")
    regimen: Regimen = Regimen()
    lambdas: Annotated[list[Annotated[float, Field(ge=0)]], BeforeValidator(listed), AfterValidator(distinct)] = Field(
        [0.001, 0.01, 0.1], min_length=1, description="VAT keeps the λ with the best validation score."
    )
    validation: int | None = Field(
        None, ge=1, description="Labels to validate on; by default as many as are trained on."
    )

    mask_folder: Path | None = Field(None, description="The masks of a folder of images, if they lie elsewhere.")
    classes: Annotated[list[str] | None, BeforeValidator(listed)] = Field(None, description="Names of their values.")
    masks: MaskSettings = Field(
        MaskSettings(), description="Takes the regimen's place for a folder or project of masks."
    )

    def anchored(self) -> Self:
        """With a path that means the same in another process."""
        masks = self.mask_folder and self.mask_folder.absolute()
        return self if self.data == "phantom" else self.changed(data=str(Path(self.data).absolute()), mask_folder=masks)


class Training(FewLabels):
    """One method, one budget of labels, one seed."""

    method: Method = Field("vat", description="How the unlabelled images are used.")
    labeled: int | None = Field(None, ge=1, description="Images, or volumes for segmentation; all by default.")
    seed: Seed = Field(0, description="Draws the labelled images and the first weights.")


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
        shared, trainings = self.model_dump(include=set(FewLabels.model_fields)), []
        for seed in range(self.seeds):
            for arm in self.methods:
                special: dict[str, Any] = {
                    CONTROL: {"method": "vat", "lambdas": [0]},
                    ALL_LABELS: {"method": "baseline"},
                }
                for budget in [None] if arm == ALL_LABELS else self.budgets:
                    values = {**shared, "method": arm, "labeled": budget, "seed": seed, **special.get(arm, {})}
                    trainings.append((arm, Training.parse(values)))
        return trainings
