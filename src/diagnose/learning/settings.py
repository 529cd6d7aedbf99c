"""Settings of a learner."""

from typing import Literal, Self

from pydantic import Field, model_validator

from diagnose.config import Settings

SCRATCH_WIDTHS = {"resnet18": 64, "resnet18-small": 16}
DEFAULT_PRETRAINED = "resnet18.a1_in1k"

LearnerName = Literal["probe", "scratch"]
Precision = Literal["auto", "fp32", "bf16"]


class LearnerSettings(Settings):
    """What is trained on the labels. A setting left empty takes the learner's own default."""

    name: LearnerName = Field("probe", description="probe: a linear head on frozen features. scratch: the paper's.")
    encoder: str | None = Field(None, description="A timm model; for scratch, resnet18 or resnet18-small.")
    input_size: int | None = Field(None, ge=16, le=1024, description="Side of the network's input, in pixels.")
    learning_rate: float | None = Field(None, gt=0, le=10, description="The first rate of the cosine schedule.")
    epochs: int | None = Field(None, ge=1, description="The most passes over the labels.")
    precision: Precision = Field("auto", description="auto trains in bf16 on a CPU that has the instructions.")
    probe_c: float = Field(10.0, gt=0, description="Inverse strength of the linear head's penalty.")

    @model_validator(mode="after")
    def _check_encoder(self) -> Self:
        if self.name == "scratch" and self.encoder_name not in SCRATCH_WIDTHS:
            raise ValueError(f"encoder must be {' or '.join(SCRATCH_WIDTHS)} for scratch, not {self.encoder!r}")
        return self

    @property
    def pretrained(self) -> bool:
        return self.name != "scratch"

    @property
    def encoder_name(self) -> str:
        if not self.pretrained:
            return {None: "resnet18", "small": "resnet18-small"}.get(self.encoder, self.encoder or "")
        return DEFAULT_PRETRAINED if self.encoder in (None, "small") else str(self.encoder).removeprefix("timm/")

    def size(self, natural: int) -> int:
        return self.input_size or (112 if self.pretrained else natural)
