"""Settings of the network that outlines."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from diagnose.base.config import Settings, listed
from diagnose.learning.encoders.names import normal_name
from diagnose.learning.settings import DEFAULT_PRETRAINED, SCRATCH_WIDTHS, UNET_WIDTHS, Precision

MaskObjective = Literal["supervised", "vat", "mean-teacher"]
Sides = Annotated[list[Annotated[int, Field(ge=1, le=512)]], Field(min_length=3, max_length=3)]
Steps = Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=3, max_length=3)]


class MaskSettings(Settings):
    """The defaults suit two cores. What is left empty is planned from the masks."""

    objective: MaskObjective = Field("supervised", description="How the likely-ID pool is used, if at all.")
    steps: int | None = Field(None, ge=1, description="Updates; 400 for pictures and 900 for volumes by default.")
    batch_size: int | None = Field(None, ge=2, description="4 pictures, or 2 patches, by default.")
    learning_rate: float | None = Field(None, gt=0, le=1, description="The first rate of the cosine schedule.")
    encoder: str = Field(DEFAULT_PRETRAINED, description="For pictures: any pretrained one, or dense-unet.")
    input_size: int = Field(160, ge=16, le=2048, description="For pictures: the side of the network's input.")
    width: int = Field(24, ge=2, le=128, description="Channels of the network's finest level.")
    spacing: Annotated[Steps | None, BeforeValidator(listed)] = Field(
        None, description="For volumes: millimetres between axial slices, their rows and their columns."
    )
    patch: Annotated[Sides | None, BeforeValidator(listed)] = Field(None, description="For volumes: in that order.")
    vat_lambda: float = Field(0.01, ge=0, description="The weight of VAT's discriminator.")
    precision: Precision = "auto"

    @property
    def encoder_name(self) -> str:
        return normal_name(self.encoder)

    @property
    def pretrained(self) -> bool:
        return self.encoder_name not in (*UNET_WIDTHS, *SCRATCH_WIDTHS)
