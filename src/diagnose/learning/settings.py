"""The one model of how a network is trained, and the headings under which a user sets it."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, model_serializer, model_validator
from pydantic_core import InitErrorDetails

from diagnose.base.config import Settings, listed
from diagnose.learning.encoders.names import DEFAULT_PRETRAINED, SCRATCH_WIDTHS, UNTRAINED, embeddings_in, normal_name

ENCODER_HELP = (
    "A timm name, a Hugging Face repository, a folder or file.py:function, or several joined by +. "
    "For a project, also a file of your own embeddings: npy, npz, Parquet or safetensors. "
    "For scratch, resnet18 or resnet18-small."
)

Augmentation = Literal["flip", "vertical-flip", "rotate", "tilt", "crop", "gamma", "elastic", "zoom", "shading"]
Augmentations = Annotated[list[Augmentation] | None, BeforeValidator(listed)]
Precision = Literal["auto", "fp32", "bf16"]
_Sides = Annotated[list[Annotated[int, Field(ge=1, le=512)]], Field(min_length=3, max_length=3)]
_Spacing = Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=3, max_length=3)]

# Those of scratch are the paper's. Fine-tuning keeps side and brightness, either of which can be the very signal.
_LEARNER_DEFAULTS: dict[str, dict[str, object]] = {
    "scratch": dict(optimizer="sgd", learning_rate=1e-3, epochs=300, batch_size=20, weight_decay=5e-4),
    "finetune": dict(learning_rate=1e-4, epochs=8, batch_size=16, frozen_statistics=True, augment=["crop", "tilt"]),
}


class TrainingSettings(Settings):
    """How a network is trained. The fitting loop reads nothing else.

    Each heading, such as `learner` or `masks`, is a subclass, which accepts, stores and shows only its `user_keys`.
    """

    model_config = ConfigDict(
        json_schema_extra=lambda schema, model: schema.update(properties=model.of_user(schema["properties"]))
    )
    user_keys: ClassVar[list[str]]
    takes_embeddings: ClassVar[bool] = False  # in place of an encoder

    # The network.
    encoder: str | None = Field(None, description=ENCODER_HELP)
    input_size: int | None = Field(None, ge=16, le=1024, description="Side of the network's input, in pixels.")
    grid: int = Field(1, ge=1, le=4, description="Pool pretrained features over this many cells a side.")
    probe_c: float = Field(10.0, gt=0, description="Inverse strength of the linear head's penalty.")
    from_probe: bool = Field(True, description="Fine-tune a pretrained classifier gently, from its linear probe.")
    width: int = Field(24, ge=2, le=128, description="Channels of the network's finest level.")
    spacing: Annotated[_Spacing | None, BeforeValidator(listed)] = Field(
        None, description="For volumes: millimetres between axial slices, their rows and their columns."
    )
    patch: Annotated[_Sides | None, BeforeValidator(listed)] = Field(None, description="For volumes: in that order.")

    # The schedule. With `steps`, an epoch is `check_every` full batches, whatever the number of examples.
    epochs: int | None = Field(None, ge=1, description="The most passes over the labels.")
    steps: int | None = Field(None, ge=1, description="Updates; 400 for pictures and 900 for volumes by default.")
    check_every: int = Field(20, ge=1, description="Updates between two scores on the validation set.")
    patience: int = Field(15, ge=1, description="Stop after this many checks without a better score.")
    pretrain_steps: int = Field(1000, ge=1, description="Updates of a self-supervised method before those.")
    batch_size: int | None = Field(None, ge=2, description="4 pictures, or 2 patches, by default.")
    learning_rate: float | None = Field(None, gt=0, le=10, description="The first rate of the cosine schedule.")
    augment: Augmentations = Field(None, description="For finetune, crop and tilt; else none.")
    precision: Precision = Field("auto", description="auto trains in bf16 on a CPU that has the instructions.")
    cuda_graph: bool = Field(False, description="For scratch: replay each step as a CUDA graph. Unmeasured.")
    optimizer: Literal["sgd", "adam"] = "adam"
    weight_decay: float = 0.0
    cosine: bool = True
    frozen_statistics: bool = False  # batch normalisation keeps the statistics that it came with
    encoder_share: float = 1.0  # of the learning rate, for the encoder's weights
    average: float = 0.0  # the decay of the weights' running average
    anchor: float = 0.0  # the share of the first weights in the result

    # The use of unlabelled images.
    unlabeled: Literal["likely-id", "all"] = Field("likely-id", description="The pool for pseudo-labels and VAT.")
    pseudo_labels: bool = Field(False, description="Fit the linear head on guessed labels of the pool too.")
    objective: Literal["supervised", "vat", "mean-teacher"] = Field(
        "supervised", description="How the likely-ID pool is used, if at all."
    )
    vat_lambda: float | None = Field(None, ge=0, description="Train with Variance-Aware Training at this λ.")
    vat_ramp: int = Field(0, ge=0, description="Updates over which λ rises from 0.")
    vat_normalised: bool = Field(False, description="Standardise VAT's statistics over each batch.")
    vat_late: bool = False  # VAT looks at the encoder's last stage alone

    @classmethod
    def of_user(cls, by_key: Mapping[str, object]) -> dict[str, object]:
        """Returns the entries of the `user_keys`, in their order."""
        return {key: by_key[key] for key in cls.user_keys if key in by_key}

    @model_validator(mode="before")
    @classmethod
    def _refuse_other_keys(cls, values: Any) -> Any:
        keys = values if isinstance(values, dict) else ()
        others = [key for key in keys if key in cls.model_fields and key not in cls.user_keys]
        if others:
            mistakes = [InitErrorDetails(type="extra_forbidden", loc=(key,), input=values[key]) for key in others]
            raise ValidationError.from_exception_data(cls.__name__, mistakes)
        return values

    @model_validator(mode="after")
    def _refuse_embeddings(self) -> Self:
        if self.encoder and embeddings_in(self.encoder) and not self.takes_embeddings:
            raise ValueError("embeddings hold no network to train, and no maps. Name a network as this encoder")
        return self

    @model_serializer(mode="wrap")
    def _dump_user_keys(self, dump: Any) -> Any:
        return self.of_user(dump(self))

    @property
    def defaults(self) -> Mapping[str, object]:
        """Returns the defaults that depend on another setting."""
        return {}

    def with_defaults(self, **defaults: object) -> Self:
        """Returns a copy in which what is not yet decided has these values, or else those of `self.defaults`."""
        decided = {key for key in self.model_fields_set if getattr(self, key) is not None}
        defaults = {**self.defaults, **defaults}
        return self.model_copy(update={key: value for key, value in defaults.items() if key not in decided})

    @property
    def encoder_name(self) -> str:
        name = self.with_defaults().encoder or DEFAULT_PRETRAINED
        return name if name in UNTRAINED else normal_name(name)

    @property
    def pretrained(self) -> bool:
        return self.encoder_name not in UNTRAINED

    @property
    def augmentations(self) -> list[Augmentation]:
        return self.with_defaults().augment or []

    @property
    def uses_vat(self) -> bool:
        return self.vat_lambda is not None

    @property
    def uses_pool(self) -> bool:
        return self.pseudo_labels or self.uses_vat or self.objective == "mean-teacher"

    def size(self, natural: int) -> int:
        """Returns the side of a round's input, for images whose own side is `natural`."""
        return self.input_size or (112 if self.pretrained else natural)


class LearnerSettings(TrainingSettings):
    """What is trained on the labels. A setting left empty takes the learner's own default."""

    user_keys = listed(
        "name, encoder, input_size, grid, learning_rate, epochs, precision, probe_c, augment, pseudo_labels, "
        "vat_lambda, unlabeled, cuda_graph"
    )
    takes_embeddings = True
    name: Literal["probe", "scratch", "finetune"] = Field(
        "probe", description="probe trains only a linear head; scratch is the paper's."
    )

    @model_validator(mode="before")
    @classmethod
    def _by_name_alone(cls, values: Any) -> Any:
        return {"name": values} if isinstance(values, str) else values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name == "scratch" and self.encoder_name not in SCRATCH_WIDTHS:
            raise ValueError(f"encoder must be {' or '.join(SCRATCH_WIDTHS)} for scratch, not {self.encoder!r}")
        if self.name == "probe" and (self.uses_vat or self.augment):
            raise ValueError("vat_lambda and augment need the learner scratch or finetune: probe trains no encoder")
        if self.name == "scratch" and (self.pseudo_labels or self.grid > 1):
            raise ValueError("pseudo_labels and grid need the learner probe or finetune")
        if self.on_embeddings and (self.name != "probe" or self.grid > 1):
            raise ValueError("embeddings hold no network to fine-tune and no maps for a grid. Use the learner probe")
        if self.cuda_graph and (self.name != "scratch" or self.uses_vat):
            raise ValueError("cuda_graph needs the learner scratch, without vat_lambda")
        return self

    @property
    def defaults(self) -> Mapping[str, object]:
        return _LEARNER_DEFAULTS.get(self.name, {})

    @property
    def encoder_name(self) -> str:
        if self.name == "scratch":
            return {None: "resnet18", "small": "resnet18-small"}.get(self.encoder, str(self.encoder))
        return DEFAULT_PRETRAINED if self.encoder in (None, "small") else normal_name(str(self.encoder))

    @property
    def pretrained(self) -> bool:
        return self.name != "scratch"

    @property
    def on_embeddings(self) -> bool:
        """Whether the user's own embeddings are its encoder, or a part of it."""
        return bool(embeddings_in(self.encoder_name))

    def without_pool(self) -> Self:
        """Returns the cheapest learner on the same encoder that needs no pool, for finding the likely-ID images."""
        plain = {"pseudo_labels": False, "vat_lambda": None}
        return self.model_copy(update=plain | ({"name": "probe", "augment": None} if self.pretrained else {}))


class MaskSettings(TrainingSettings):
    """The defaults suit two cores. What is left empty is planned from the masks."""

    user_keys = listed(
        "objective, steps, batch_size, learning_rate, encoder, input_size, width, spacing, patch, vat_lambda, precision"
    )
    learning_rate: float | None = Field(None, gt=0, le=1, description="The first rate of the cosine schedule.")
    encoder: str = Field(DEFAULT_PRETRAINED, description="For pictures: any pretrained one, or dense-unet.")
    input_size: int = Field(160, ge=16, le=2048, description="For pictures: the side of the network's input.")
    vat_lambda: float = Field(0.01, ge=0, description="The weight of VAT's discriminator.")

    @property
    def uses_vat(self) -> bool:
        return self.objective == "vat"


class BoxSettings(TrainingSettings):
    """Of the head that finds boxes, and the encoder that it sits on. What is left empty is planned from the boxes."""

    user_keys = listed("steps, batch_size, learning_rate, encoder, input_size, width, precision")
    encoder: str = Field(DEFAULT_PRETRAINED, description="Any pretrained one. It is not tuned.")
    steps: int | None = Field(None, ge=1, description="Updates. By default, more labels get more.")
    batch_size: int = Field(4, ge=2, description="Windows in each update.")
    learning_rate: float = Field(0.005, gt=0, le=1, description="The first rate of the cosine schedule.")
    input_size: int | None = Field(None, ge=32, le=4096, description="The longer side of an image, as it is searched.")
    width: int = Field(32, ge=2, le=256, description="Channels of the head.")
