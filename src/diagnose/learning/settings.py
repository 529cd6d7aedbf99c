"""The one model of how a network is trained, and the sections under which a user sets it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    create_model,
    model_serializer,
    model_validator,
)

from diagnose.base.config import Settings, listed
from diagnose.learning.encoders.names import DEFAULT_PRETRAINED, SCRATCH_WIDTHS, UNET_WIDTHS, normal_name

ENCODER_HELP = (
    "A timm name, a Hugging Face repository, a folder or file.py:function, or several joined by +. "
    "For scratch, resnet18 or resnet18-small."
)

LearnerName = Literal["probe", "scratch", "finetune"]
Use = Literal[LearnerName, "few-labels", "masks"]
Augmentation = Literal["flip", "vertical-flip", "rotate", "tilt", "crop", "gamma", "elastic", "zoom", "shading"]
Precision = Literal["auto", "fp32", "bf16"]
ObjectiveName = Literal["supervised", "vat", "mean-teacher"]
_Sides = Annotated[list[Annotated[int, Field(ge=1, le=512)]], Field(min_length=3, max_length=3)]
_Spacing = Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=3, max_length=3)]

MASK_AUGMENTATIONS: list[Augmentation] = ["tilt", "elastic", "zoom", "shading"]

# What each use takes for a setting that is left empty. Those of scratch are the paper's.
# Fine-tuning has no flip and no change of brightness: side and exposure can be the very signal.
_DEFAULTS: dict[Use, dict[str, object]] = {
    "probe": {},
    "scratch": dict(optimizer="sgd", learning_rate=1e-3, epochs=300, batch_size=20, weight_decay=5e-4),
    "finetune": dict(learning_rate=1e-4, epochs=8, batch_size=16, frozen_statistics=True, augment=["crop", "tilt"]),
    "few-labels": dict(cosine=False, augment=["flip", "vertical-flip", "rotate", "crop", "gamma"]),
    "masks": {},  # those of pictures and of volumes are the problem's own
}


class LearnerSettings(Settings):
    """How a network is trained. The fitting loop reads nothing else.

    A user sets the keys of one `SettingsSection`, and only those are accepted, stored and shown in a form. Made by its
    constructor, it is a round's learner. `REGIMEN.parse` and `MASKS.parse` make those of the other two uses.
    """

    model_config = ConfigDict(json_schema_extra=lambda schema: schema.update(LEARNER.form.model_json_schema()))

    name: Use = "probe"
    task: str | None = None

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
    average: float = 0.0
    augment: Annotated[list[Augmentation] | None, BeforeValidator(listed)] = Field(
        None, description="For finetune, crop and tilt; else none."
    )
    precision: Precision = Field("auto", description="auto trains in bf16 on a CPU that has the instructions.")
    cuda_graph: bool = Field(False, description="For scratch: replay each step as a CUDA graph. Unmeasured.")

    # The use of unlabelled images.
    unlabeled: Literal["likely-id", "all"] = Field(
        "likely-id", description="The pool images for pseudo-labels and VAT."
    )
    pseudo_labels: bool = Field(False, description="Fit the linear head on guessed labels of the pool too.")
    objective: ObjectiveName = Field("supervised", description="How the likely-ID pool is used, if at all.")
    vat_lambda: float | None = Field(None, ge=0, description="Train with Variance-Aware Training at this λ.")
    vat_ramp: int = Field(0, ge=0, description="Updates over which λ rises from 0.")
    vat_normalised: bool = Field(False, description="Standardise VAT's statistics over each batch.")

    # No section has these. Each use decides them.
    optimizer: Literal["sgd", "adam"] = "adam"
    weight_decay: float = 0.0
    cosine: bool = True
    frozen_statistics: bool = False  # batch normalisation keeps the statistics that it came with
    encoder_share: float = 1.0  # of the learning rate, for the encoder's weights
    anchor: float = 0.0  # the share of the first weights in the result
    vat_late: bool = False  # VAT looks at the encoder's last stage alone

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        values = {"name": values} if isinstance(values, str) else values
        return LEARNER.form.model_validate(values).model_dump(exclude_unset=True)

    @model_validator(mode="after")
    def _check_learner(self) -> Self:
        if self.name == "scratch" and self.encoder_name not in SCRATCH_WIDTHS:
            raise ValueError(f"encoder must be {' or '.join(SCRATCH_WIDTHS)} for scratch, not {self.encoder!r}")
        if self.name == "probe" and (self.vat_lambda is not None or self.augment):
            raise ValueError("vat_lambda and augment need the learner scratch or finetune: probe trains no encoder")
        if self.name == "scratch" and (self.pseudo_labels or self.grid > 1):
            raise ValueError("pseudo_labels and grid need the learner probe or finetune")
        if self.cuda_graph and (self.name != "scratch" or self.vat_lambda is not None):
            raise ValueError("cuda_graph needs the learner scratch, without vat_lambda")
        return self

    @model_serializer(mode="wrap")
    def _dump_own_keys(self, dump: SerializerFunctionWrapHandler) -> Any:
        values = dump(self)
        return {key: values[key] for key in self.section.keys if key in values}

    @property
    def section(self) -> "SettingsSection":
        return next((section for section in (REGIMEN, MASKS) if section.use == self.name), LEARNER)

    def changed(self, **changes: Any) -> "LearnerSettings":
        changes = {key: value for key, value in changes.items() if value is not None}
        return self.section.parse(self.model_dump(exclude_unset=True) | changes)

    def with_defaults(self, **defaults: object) -> Self:
        """Returns a copy in which what is not yet decided has these values, or else those of its use."""
        decided = {key for key in self.model_fields_set if getattr(self, key) is not None}
        defaults = _DEFAULTS[self.name] | defaults
        return self.model_copy(update={key: value for key, value in defaults.items() if key not in decided})

    def without_pool(self) -> Self:
        """Returns the cheapest learner on the same encoder that needs no pool, for finding the likely-ID images."""
        plain = {"pseudo_labels": False, "vat_lambda": None}
        return self.model_copy(update=plain | ({"name": "probe", "augment": None} if self.pretrained else {}))

    @property
    def uses_vat(self) -> bool:
        return self.objective == "vat" if self.section is MASKS else self.vat_lambda is not None

    @property
    def uses_pool(self) -> bool:
        return self.pseudo_labels or self.uses_vat or self.objective == "mean-teacher"

    @property
    def augmentations(self) -> list[Augmentation]:
        return self.with_defaults().augment or []

    @property
    def pretrained(self) -> bool:
        if self.section is LEARNER:
            return self.name != "scratch"
        return self.encoder_name not in UNET_WIDTHS | SCRATCH_WIDTHS

    @property
    def encoder_name(self) -> str:
        if self.name == "scratch":
            return {None: "resnet18", "small": "resnet18-small"}.get(self.encoder, self.encoder or "")
        return DEFAULT_PRETRAINED if self.encoder in (None, "small") else normal_name(str(self.encoder))

    def size(self, natural: int) -> int:
        """Returns the side of a round's input, for images whose own side is `natural`."""
        return self.input_size or (112 if self.pretrained else natural)


@dataclass(frozen=True)
class SettingsSection:
    """The keys that a user may set under one heading. `fields` has those whose default or limits are its own."""

    title: str
    description: str
    use: Use | None  # None where the user names it
    keys: list[str]
    fields: dict[str, tuple[Any, Any]]

    @cached_property
    def form(self) -> type[Settings]:
        """A model of just these keys, which checks what a user gives and describes it to Prefect's forms."""
        shared = {key: (field.annotation, field) for key, field in LearnerSettings.model_fields.items()}
        fields: dict[str, Any] = {key: self.fields.get(key, shared[key]) for key in self.keys}
        return create_model(self.title, __base__=Settings, __doc__=self.description, **fields)

    def parse(self, values: Any) -> LearnerSettings:
        """Returns the checked settings. A mistake in them is a UserError."""
        return self._settings(self.form.parse(values)) if self.use else LearnerSettings.parse(values)

    def validator(self) -> BeforeValidator:
        """Returns the annotation for a field of another model that holds this section."""

        def validate(values: Any) -> LearnerSettings:
            if isinstance(values, LearnerSettings):
                values = values.model_dump(exclude_unset=True)
            return self._settings(self.form.model_validate(values))

        return BeforeValidator(validate, json_schema_input_type=self.form)

    def _settings(self, form: Settings) -> LearnerSettings:
        values: dict[str, Any] = dict(form, name=self.use)
        return LearnerSettings.model_construct(form.model_fields_set, **values)


LEARNER: SettingsSection = SettingsSection(
    "LearnerSettings",
    "What is trained on the labels. A setting left empty takes the learner's own default.",
    use=None,
    keys=[
        "name",
        "encoder",
        "input_size",
        "grid",
        "learning_rate",
        "epochs",
        "precision",
        "probe_c",
        "augment",
        "pseudo_labels",
        "vat_lambda",
        "unlabeled",
        "cuda_graph",
    ],
    fields={
        "name": (LearnerName, Field("probe", description="probe trains only a linear head; scratch is the paper's."))
    },
)
REGIMEN = SettingsSection(
    "Regimen",
    "How a network is trained. The defaults suit few labels; the presets have the paper's own.",
    use="few-labels",
    keys=[
        "task",
        "encoder",
        "input_size",
        "steps",
        "check_every",
        "patience",
        "pretrain_steps",
        "batch_size",
        "learning_rate",
        "augment",
        "precision",
        "from_probe",
        "average",
        "vat_ramp",
        "vat_normalised",
    ],
    fields={
        "encoder": (
            str | None,
            Field(None, description="Any pretrained one, resnet18-small, dense-unet or dense-unet-small."),
        ),
        "input_size": (int | None, Field(None, ge=16, le=1024, description="The data's own by default.")),
        "steps": (int, Field(3000, ge=1, description="The most updates on the labels.")),
        "batch_size": (int, Field(16, ge=2)),
        "learning_rate": (float, Field(1e-3, gt=0, le=1)),
        "augment": (Annotated[list[Augmentation] | None, BeforeValidator(listed)], None),
        "average": (
            float,
            Field(0.97, ge=0, lt=1, description="The decay of the weights' running average; 0 keeps none."),
        ),
    },
)
MASKS = SettingsSection(
    "MaskSettings",
    "The defaults suit two cores. What is left empty is planned from the masks.",
    use="masks",
    keys=[
        "objective",
        "steps",
        "batch_size",
        "learning_rate",
        "encoder",
        "input_size",
        "width",
        "spacing",
        "patch",
        "vat_lambda",
        "precision",
    ],
    fields={
        "learning_rate": (float | None, Field(None, gt=0, le=1, description="The first rate of the cosine schedule.")),
        "encoder": (str, Field(DEFAULT_PRETRAINED, description="For pictures: any pretrained one, or dense-unet.")),
        "input_size": (int, Field(160, ge=16, le=2048, description="For pictures: the side of the network's input.")),
        "vat_lambda": (float, Field(0.01, ge=0, description="The weight of VAT's discriminator.")),
    },
)
MasksSection = Annotated[LearnerSettings, MASKS.validator()]
