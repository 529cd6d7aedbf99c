"""What `diagnose train` and `diagnose compare` need to know of a problem. A problem without this part is refused."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from diagnose.learning.settings import LearnerSettings, ObjectiveName
from diagnose.learning.training_metrics import TrainingFigures

if TYPE_CHECKING:
    from diagnose.base.steps import StepRunner
    from diagnose.learning.few_labels import ExampleMasks
    from diagnose.learning.head import PlainHead
    from diagnose.problems.parts.model import ProblemModel
    from diagnose.problems.parts.networks import ProblemNetwork

NEEDS_POOL = "Variance-Aware Training needs unlabelled images. Leave some with --labeled N."


class Preset(NamedTuple):
    """One of the experiments in Variance-Aware Training's paper."""

    budgets: list[int]
    regimen: dict[str, object]

    @classmethod
    def as_published(cls, budgets: list[int], **regimen: object) -> "Preset":
        """Returns the preset with the recipe that the experiments share."""
        schedule = dict(steps=6000, check_every=20, patience=50, pretrain_steps=20_000)
        return cls(budgets, dict(batch_size=32, from_probe=False, average=0) | schedule | regimen)


class TrainingRequest(Protocol):
    """What a `FileTrainer` reads of the job."""

    @property
    def method(self) -> str: ...
    @property
    def labeled(self) -> int | None: ...
    @property
    def seed(self) -> int: ...
    @property
    def lambdas(self) -> Sequence[float]: ...
    @property
    def masks(self) -> LearnerSettings: ...


class FileTrainer(ABC):
    """One project's labels and pool. It is sent to the workers of a comparison."""

    @abstractmethod
    def train(
        self, run: "StepRunner", job: TrainingRequest
    ) -> "tuple[TrainingFigures, ExampleMasks | None, dict[str, ProblemNetwork]]":
        """Returns the metrics, some tested items to look at, and the networks that complete the project's model."""


class FileTraining(ABC):
    """Training on answers that are files. The network is then a project's, and `masks` takes the regimen's place."""

    methods: ClassVar[Mapping[str, ObjectiveName]]

    @abstractmethod
    def find_folders(self, data: Path, answers: Path | None) -> tuple[Path, Path] | None:
        """Returns the folders of the images and of their answers, if `data` is a folder in one of the usual layouts."""

    @abstractmethod
    def classes_in(self, answers: Path) -> list[str]:
        """Returns the classes that the files show. It is empty where `init` finds them by itself."""

    @abstractmethod
    def trainer(self, model: "ProblemModel", pool: Sequence[str]) -> FileTrainer:
        """Returns what trains on the labels of this model's project, and on these unlabelled items."""


class FewLabelRules(ABC):
    """It is imported when any command starts, so its methods import what is heavy."""

    defaults: ClassVar[Mapping[str, object]] = {}  # for the regimen's settings that are left empty
    presets: ClassVar[Mapping[str, Preset]] = {}

    @property
    def files(self) -> FileTraining | None:
        """How it trains on answers that are files, if they are."""
        return None

    @abstractmethod
    def head(self, classes: int) -> "PlainHead":
        """Returns the head for arrays whose targets are 0 to `classes` - 1."""

    def output_fields(self, classes: int, names: list[str] | None) -> dict[str, Any]:
        """Returns the arguments of the problem's `output`, for a network with that head. Arrays have no `names`."""
        return {"classes": names or [str(number) for number in range(classes)]}
