"""Settings of training with few labels, which every method of a comparison shares."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from diagnose.base.config import Settings, listed
from diagnose.learning.encoders.names import normal_name
from diagnose.learning.settings import DEFAULT_PRETRAINED, SCRATCH_WIDTHS, UNET_WIDTHS, Augmentation, Precision

TaskName = Literal["classification", "ordinal", "segmentation"]
Method = Literal["baseline", "vat", "vat-late", "simclr", "context", "rotation", "mean-teacher"]

_FOR_SLICES: list[Augmentation] = ["tilt", "elastic", "zoom", "shading"]
_FOR_PHOTOGRAPHS: list[Augmentation] = ["flip", "vertical-flip", "rotate", "crop", "gamma"]


class Regimen(Settings):
    """How a network is trained. The defaults suit few labels; the presets have the paper's own."""

    task: TaskName = Field("classification", description="Decides the head, the loss and the score.")
    encoder: str | None = Field(None, description="Any pretrained one, resnet18-small, dense-unet or dense-unet-small.")
    input_size: int | None = Field(None, ge=16, le=1024, description="The data's own by default.")
    steps: int = Field(3000, ge=1, description="The most updates on the labels.")
    check_every: int = Field(20, ge=1, description="Updates between two scores on the validation set.")
    patience: int = Field(15, ge=1, description="Stop after this many checks without a better score.")
    pretrain_steps: int = Field(1000, ge=1, description="Updates of a self-supervised method before those.")
    batch_size: int = Field(16, ge=2)
    learning_rate: float = Field(1e-3, gt=0, le=1)
    augment: Annotated[list[Augmentation] | None, BeforeValidator(listed)] = None
    precision: Precision = "auto"
    from_probe: bool = Field(True, description="Fine-tune a pretrained classifier gently, from its linear probe.")
    average: float = Field(0.97, ge=0, lt=1, description="The decay of the weights' running average; 0 keeps none.")
    vat_ramp: int = Field(0, ge=0, description="Updates over which λ rises from 0.")
    vat_normalised: bool = Field(False, description="Standardise VAT's statistics over each batch.")

    @property
    def encoder_name(self) -> str:
        default = "dense-unet" if self.task == "segmentation" else DEFAULT_PRETRAINED
        return normal_name(self.encoder or default)

    @property
    def pretrained(self) -> bool:
        return self.encoder_name not in (*UNET_WIDTHS, *SCRATCH_WIDTHS)

    @property
    def starts_from_probe(self) -> bool:
        return self.from_probe and self.pretrained and self.task != "segmentation"

    @property
    def augmentations(self) -> list[Augmentation]:
        if self.augment is not None:
            return self.augment
        return _FOR_SLICES if self.task == "segmentation" else _FOR_PHOTOGRAPHS
