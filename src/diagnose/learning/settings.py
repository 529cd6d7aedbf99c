"""Settings of a learner."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from diagnose.base.config import Settings, listed
from diagnose.learning.encoders.names import normal_name

SCRATCH_WIDTHS = {"resnet18": 64, "resnet18-small": 16}
UNET_WIDTHS = {"dense-unet": 16, "dense-unet-small": 4}
DEFAULT_PRETRAINED = "resnet18.a1_in1k"
ENCODER_HELP = (
    "A timm name, a Hugging Face repository, a folder or file.py:function, or several joined by +. "
    "For scratch, resnet18 or resnet18-small."
)

LearnerName = Literal["probe", "scratch", "finetune"]
Augmentation = Literal["flip", "vertical-flip", "rotate", "tilt", "crop", "gamma", "elastic", "zoom", "shading"]
Precision = Literal["auto", "fp32", "bf16"]


class LearnerSettings(Settings):
    """What is trained on the labels. A setting left empty takes the learner's own default."""

    name: LearnerName = Field("probe", description="probe trains only a linear head; scratch is the paper's.")
    encoder: str | None = Field(None, description=ENCODER_HELP)
    input_size: int | None = Field(None, ge=16, le=1024, description="Side of the network's input, in pixels.")
    grid: int = Field(1, ge=1, le=4, description="Pool pretrained features over this many cells a side.")
    learning_rate: float | None = Field(None, gt=0, le=10, description="The first rate of the cosine schedule.")
    epochs: int | None = Field(None, ge=1, description="The most passes over the labels.")
    precision: Precision = Field("auto", description="auto trains in bf16 on a CPU that has the instructions.")
    probe_c: float = Field(10.0, gt=0, description="Inverse strength of the linear head's penalty.")
    augment: Annotated[list[Augmentation] | None, BeforeValidator(listed)] = Field(
        None, description="For finetune, crop and tilt; else none."
    )
    pseudo_labels: bool = Field(False, description="Fit the linear head on guessed labels of the pool too.")
    vat_lambda: float | None = Field(None, ge=0, description="Train with Variance-Aware Training at this λ.")
    unlabeled: Literal["likely-id", "all"] = Field(
        "likely-id", description="The pool images for pseudo-labels and VAT."
    )
    cuda_graph: bool = Field(False, description="For scratch: replay each step as a CUDA graph. Unmeasured.")

    @model_validator(mode="before")
    @classmethod
    def _by_name_alone(cls, values: Any) -> Any:
        return {"name": values} if isinstance(values, str) else values

    @model_validator(mode="after")
    def _check_encoder(self) -> Self:
        if self.name == "scratch" and self.encoder_name not in SCRATCH_WIDTHS:
            raise ValueError(f"encoder must be {' or '.join(SCRATCH_WIDTHS)} for scratch, not {self.encoder!r}")
        if self.name == "probe" and (self.vat_lambda is not None or self.augment):
            raise ValueError("vat_lambda and augment need the learner scratch or finetune: probe trains no encoder")
        if self.name == "scratch" and (self.pseudo_labels or self.grid > 1):
            raise ValueError("pseudo_labels and grid need the learner probe or finetune")
        if self.cuda_graph and (self.name != "scratch" or self.vat_lambda is not None):
            raise ValueError("cuda_graph needs the learner scratch, without vat_lambda")
        return self

    @property
    def uses_pool(self) -> bool:
        return self.pseudo_labels or self.vat_lambda is not None

    @property
    def augmentations(self) -> list[Augmentation]:
        """No flip and no change of brightness by default: side and exposure can be the very signal."""
        return ["crop", "tilt"] if self.augment is None and self.name == "finetune" else self.augment or []

    def without_pool(self) -> Self:
        """The cheapest learner on the same encoder that needs no pool. Its features say which images are likely ID."""
        plain = {"pseudo_labels": False, "vat_lambda": None}
        return self.model_copy(update=plain | ({"name": "probe", "augment": None} if self.pretrained else {}))

    @property
    def pretrained(self) -> bool:
        return self.name != "scratch"

    @property
    def encoder_name(self) -> str:
        if not self.pretrained:
            return {None: "resnet18", "small": "resnet18-small"}.get(self.encoder, self.encoder or "")
        return DEFAULT_PRETRAINED if self.encoder in (None, "small") else normal_name(str(self.encoder))

    def size(self, natural: int) -> int:
        return self.input_size or (112 if self.pretrained else natural)
