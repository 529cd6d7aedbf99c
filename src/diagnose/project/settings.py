"""The params.yaml of a labelling project."""

import re
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from diagnose.imaging.archives.archive import PacsFilter
from diagnose.imaging.reading import CT_WINDOWS, DEFAULT_SLICES, DEFAULT_TILE_MICRONS, Reading
from diagnose.jobs import Seed, StrategyName
from diagnose.learning.encoders.names import DEFAULT_CLICK_MODEL, embeddings_in, normal_name
from diagnose.learning.plan import PlanSettings
from diagnose.problems.parts.scheme import ProblemSettings
from diagnose.problems.problem import Problem
from diagnose.problems.registry import DEFAULT_PROBLEM, PROBLEMS, ProblemName
from diagnose.selection.settings import SelectionSettings

if TYPE_CHECKING:
    from diagnose.problems.parts.scores import Scoring

PROJECT_FORMAT = 6  # every format has only added keys, so an older one is read with their defaults
THUMBNAIL_FOR_SCRATCH = 32
_SETTINGS_OF_UNITS = {"slices": ["series"], "ct_windows": ["series", "study"], "tile_microns": ["slide", "tile"]}
_SETTINGS_OF_UNITS |= {"study_column": ["study"], "channels": ["image", "series", "study"]}
_IN_OVERVIEW = {"study": 4, "slide": 16}  # parts
_SETTINGS_OF_PROBLEMS = ("no_finding", "masks", "boxes", "click_model")


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compiles a pattern such as `{patient}/{series}/*`, or a regular expression.

    The patient is the result's group `patient`, or else its first.
    """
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


def _window(value: object) -> object:
    """Lets a window be given as `40,400`, or by its name."""
    if not isinstance(value, str):
        return value
    name = value.strip().lower().replace(" ", "-").replace("_", "-")
    parts = re.split(r"[,/]", value)
    if name not in CT_WINDOWS and len(parts) != 2:
        raise ValueError(
            f"{value!r} is no window. Give a centre and a width, as in 40,400, or one of {', '.join(CT_WINDOWS)}"
        )
    return CT_WINDOWS.get(name) or parts


def _click_model(value: object) -> object:
    """Lets it be turned off as YAML and as people spell that."""
    if value is False or (isinstance(value, str) and value.strip().lower() in ("", "none", "off")):
        return None
    return normal_name(value) if isinstance(value, str) else value


ClickModel = Annotated[str | None, BeforeValidator(_click_model)]
CtWindow = Annotated[tuple[float, Annotated[float, Field(gt=1)]], BeforeValidator(_window)]


class ProjectSettings(ProblemSettings):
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
    slices: int = Field(DEFAULT_SLICES, ge=1, le=64, description="For series: how many the picks go by.")
    tile_microns: float = Field(DEFAULT_TILE_MICRONS, ge=8, le=4096, description="For slides: the side of a tile.")
    pacs: PacsFilter = Field(PacsFilter(), description="Which studies to take from a DICOMweb address.")
    not_images: list[str] = Field([], description="Patterns of paths to pass over, such as masks/*.")
    share_pixels: bool = Field(False, description="Lets contact sheets into DVC and into Prefect artifacts.")
    sync: bool = Field(True, description="Exchange labels and rounds with the git and DVC remotes, if any are set.")
    salt: str = Field(min_length=8, description="For hashing patient and series ids.")
    selection: SelectionSettings = SelectionSettings()
    plan: PlanSettings = Field(PlanSettings.parse({}), description="Fixes parts of the model that is taken home.")
    click_model: ClickModel = Field(DEFAULT_CLICK_MODEL, description="For masks: what outlines from a box or a click.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.patient_pattern:
            compile_pattern(self.patient_pattern)
        for name, units in _SETTINGS_OF_UNITS.items():
            if self.unit not in units and not self.is_default(name):
                subject = {"ct_windows": "several CT windows need", "channels": "channels need"}.get(
                    name, f"{name} needs"
                )
                raise ValueError(f"{subject} --unit {' or '.join(units)}")
        self.problem.answers.check_settings(self)
        self._check_embeddings()
        if not self.is_default("plan") and not self.is_planned:
            raise ValueError("plan needs the plain learner probe and no final_learner, and serves no drawn answers")
        if self.plan.input_size and self.plan.input_size < self.learner.size(0):
            raise ValueError(f"plan.input_size must be at least the learner's, which is {self.learner.size(0)}")
        return self

    def _check_embeddings(self) -> None:
        others = (self.plan.encoder, self.final_learner and self.final_learner.encoder)
        if any(embeddings_in(name) for name in others if name):
            raise ValueError("embeddings can be only the learner's encoder, and not the plan's or final_learner's")
        if self.learner.on_embeddings and self.problem.answers.scored_learner:
            raise ValueError("embeddings have no places, so they cannot draft masks or boxes. Name a network instead")
        if self.learner.on_embeddings and not self.is_default("plan"):
            raise ValueError("embeddings have no maps or input size to plan. Take plan out of params.yaml")

    @property
    def is_planned(self) -> bool:
        """Whether a plan makes the model that is taken home. Whoever has set another learner gets that one."""
        learner = self.learner
        is_plain = learner.name == "probe" and learner.grid == 1 and not learner.pseudo_labels
        return is_plain and not self.final_learner and not self.problem.answers.scored_learner

    @property
    def problem(self) -> Problem:
        return PROBLEMS[self.task]

    @property
    def scoring(self) -> "Scoring":
        return self.problem.scoring(self)

    @property
    def learner_name(self) -> str:
        """The name of the model that is scored."""
        return self.problem.answers.scored_learner or self.learner.name

    @property
    def reading(self) -> Reading:
        slices = self.slices if self.unit == "series" else _IN_OVERVIEW.get(self.unit, 1 if self.channels else None)
        microns = self.tile_microns if self.unit in _SETTINGS_OF_UNITS["tile_microns"] else None
        return Reading(self.ct_window, slices, tuple(self.ct_windows), self.unit, tuple(self.channels), microns)

    @property
    def input_sizes(self) -> list[int]:
        return sorted({learner.size(THUMBNAIL_FOR_SCRATCH) for learner in self.learners.values()})

    def stored(self) -> dict[str, object]:
        """Returns the content of params.yaml, without the settings that mean nothing in a project of this kind."""
        unused = set(_SETTINGS_OF_PROBLEMS).difference(self.problem.answers.own_settings)
        unused.update(["channels", *(name for name, units in _SETTINGS_OF_UNITS.items() if self.unit not in units)])
        values = self.model_dump(mode="json", exclude={"version", *filter(self.is_default, unused)})
        return {"version": PROJECT_FORMAT, "task": self.task} | values

    def model_basis(self) -> dict[str, object]:
        """Returns the settings that the model depends on, in the form whose digest earlier releases have stored."""
        keys = {"classes", "learner", "seed", "ct_window"}
        if self.problem is not DEFAULT_PROBLEM:  # which was once the only one
            keys |= {"task", "masks", "no_finding"}
        keys.update(key for key in ("plan", "boxes") if not self.is_default(key))
        basis = self.model_dump(mode="json", include=keys)
        if self.unit != "image" or self.channels:
            basis["reading"] = self.reading.key
        return basis
