"""The params.yaml of a labelling project."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from diagnose.data.labels import BAR
from diagnose.imaging.archives.archive import PacsFilter
from diagnose.imaging.reading import CT_WINDOWS, DEFAULT_SLICES, Reading
from diagnose.jobs import Seed, StrategyName
from diagnose.learning.encoders.names import is_of_timm
from diagnose.learning.mask_settings import MaskSettings
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.problem import Problem
from diagnose.problems.registry import DEFAULT_PROBLEM, PROBLEMS, ProblemName
from diagnose.problems.scheme import LabelScheme
from diagnose.selection.settings import SelectionSettings

PROJECT_FORMAT = 3
# Keys that format 1 lacks. They are written only where they are used, so that earlier releases open other projects.
KEYS_OF_FORMAT_2 = {"unit", "slices", "ct_windows", "pacs", "reads", "check_share", "consensus", "near_duplicates"}
KEYS_OF_FORMAT_3 = {"task", "no_finding", "masks", "not_images"}
MOST_MASK_CLASSES = 254
THUMBNAIL_FOR_SCRATCH = 32


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """`{patient}/{series}/*`, or a regular expression whose group `patient`, or else first group, is the patient."""
    if "{patient}" in pattern:
        parts = {"{patient}": "(?P<patient>[^/]+?)", "{series}": "(?P<series>[^/]+?)", "**": ".*", "*": "[^/]*"}
        pieces = re.split(r"(\{patient\}|\{series\}|\*\*|\*)", pattern)
        pattern = "^" + "".join(parts.get(piece) or re.escape(piece) for piece in pieces) + "(?:/|$)"
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ValueError(f"patient_pattern is not valid: {error}") from None
    if not compiled.groups:
        raise ValueError("patient_pattern must hold {patient}, as in {patient}/{series}/*")
    return compiled


def _window(value: Any) -> Any:
    """Also as `40,400`, or by name."""
    if not isinstance(value, str):
        return value
    name = value.strip().lower().replace(" ", "-").replace("_", "-")
    if name not in CT_WINDOWS and len(parts := re.split(r"[,/]", value)) != 2:
        raise ValueError(
            f"{value!r} is no window. Give a centre and a width, as in 40,400, or one of {', '.join(CT_WINDOWS)}"
        )
    return CT_WINDOWS.get(name) or parts


CtWindow = Annotated[tuple[float, Annotated[float, Field(gt=1)]], BeforeValidator(_window)]


class ProjectSettings(LabelScheme):
    version: int = Field(1, ge=1)
    task: ProblemName = Field(DEFAULT_PROBLEM.name, description="What an answer is. It is fixed by `init`.")
    strategy: StrategyName = "triage"
    budget: int = Field(30, ge=1, le=10_000)
    seed: Seed = 0
    check_share: float = Field(0, ge=0, le=1, description="The share of each batch that is read at least twice.")
    series_cap: int | None = Field(None, ge=1, description="The most picks from one series in a batch.")
    near_duplicates: bool = Field(True, description="Offer copies of a picture once, and keep them on one side.")
    patient_pattern: str | None = None
    ct_window: CtWindow | None = Field(None, description="Centre and width.")
    ct_windows: list[CtWindow] = Field([], max_length=3, description="For series: one for each channel of the model.")
    slices: int = Field(DEFAULT_SLICES, ge=1, le=64, description="For series: how many of each the model sees.")
    pacs: PacsFilter = Field(PacsFilter(), description="Which studies to take from a DICOMweb address.")
    not_images: list[str] = Field([], description="Patterns of paths to pass over, such as masks/*.")
    share_pixels: bool = Field(False, description="Lets contact sheets into DVC and into Prefect artifacts.")
    sync: bool = Field(True, description="Exchange labels and rounds with the git and DVC remotes, if any are set.")
    salt: str = Field(min_length=8, description="For hashing patient and series ids.")
    learner: LearnerSettings = LearnerSettings()
    final_learner: LearnerSettings | None = Field(None, description="For report, predict and export, instead.")
    masks: MaskSettings = Field(MaskSettings(), description="For segmentation: the network that outlines.")
    selection: SelectionSettings = SelectionSettings()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.patient_pattern:
            compile_pattern(self.patient_pattern)
        if self.unit == "image" and (self.ct_windows or self.slices != DEFAULT_SLICES):
            raise ValueError("slices, and several CT windows, need --unit series")
        return self

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        if self.task == "ordinal" and len(self.classes) < 2:
            raise ValueError("classes: an ordinal task needs two or more grades, the lowest first")
        if self.task != "segmentation" and self.masks != MaskSettings():
            raise ValueError("masks: these settings need --task segmentation")
        if self.task != "classification" and any(
            each and each.pseudo_labels for each in (self.learner, self.final_learner)
        ):
            raise ValueError("pseudo_labels needs the task classification")
        if self.has_sets:
            reserved = {self.no_finding.casefold(), *["background"] * (self.task == "segmentation")}
            if odd := next((name for name in self.classes if BAR in name or name.casefold() in reserved), None):
                raise ValueError(f"classes: {odd!r} holds a {BAR}, or stands for none of the classes. Leave it out")
            if self.consensus != "majority":
                raise ValueError(f"consensus: {self.consensus} needs one class an image")
        if self.task == "segmentation":
            if len(self.classes) > MOST_MASK_CLASSES or self.mode == "site":
                raise ValueError(f"segmentation takes up to {MOST_MASK_CLASSES} classes, and the mode ood")
            if self.learner.name != "probe" or self.final_learner:
                raise ValueError(
                    "in segmentation the learner only tells junk, and is a probe. See the settings `masks`"
                )
        return self

    @property
    def problem(self) -> Problem:
        return PROBLEMS[self.task]

    @property
    def has_sets(self) -> bool:
        """Whether an answer may hold several classes, or none."""
        return self.task in ("multilabel", "segmentation")

    @property
    def learner_name(self) -> str:
        """Of the model that is scored."""
        return "segmentation" if self.task == "segmentation" else self.learner.name

    def stored(self) -> dict[str, Any]:
        """For params.yaml, in the oldest format that holds it."""
        unused = {key for key in KEYS_OF_FORMAT_2 if getattr(self, key) == type(self).model_fields[key].default}
        unused -= {"slices", "ct_windows"} if self.unit == "series" else set()
        has_new_encoder = not all(is_of_timm(each.encoder_name) for each in (self.learner, self.final_learner) if each)
        version = 1 if unused == KEYS_OF_FORMAT_2 and not has_new_encoder else 2
        needed = {"task", "no_finding"} if self.has_sets else set()
        needed |= {"masks"} if self.task == "segmentation" else set()
        needed |= {key for key in KEYS_OF_FORMAT_3 if getattr(self, key) != type(self).model_fields[key].default}
        stored = self.model_dump(mode="json", exclude=unused | KEYS_OF_FORMAT_3 - needed)
        return stored | {"version": 3 if needed else version}

    @property
    def reading(self) -> Reading:
        return Reading(self.ct_window, self.slices if self.unit == "series" else None, tuple(self.ct_windows))

    @property
    def input_sizes(self) -> list[int]:
        return sorted(
            {learner.size(THUMBNAIL_FOR_SCRATCH) for learner in (self.learner, self.final_learner) if learner}
        )
