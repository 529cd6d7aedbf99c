"""`diagnose train` on answers that are files."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from diagnose.base.steps import StepRunner
from diagnose.learning.few_labels import ExampleMasks
from diagnose.learning.settings import MaskSettings
from diagnose.learning.training_metrics import TrainingFigures
from diagnose.problems.parts.model import Modelling
from diagnose.problems.parts.networks import ProblemNetwork


class FileTrainer(ABC):
    """Trains a project's own network, for as many steps as in a round. It is sent to the workers of a comparison."""

    @abstractmethod
    def __init__(self, model: Modelling, pool: Sequence[str]) -> None:
        """Takes the labels of the model's project, and these unlabelled items."""

    @staticmethod
    @abstractmethod
    def find_folders(data: Path, answers: Path | None) -> tuple[Path, Path] | None:
        """Returns the folders of the images and of their answers, if `data` is a folder in one of the usual layouts."""

    @staticmethod
    @abstractmethod
    def classes_in(answers: Path) -> list[str]:
        """Returns the classes that the files show. It is empty where `init` finds them by itself."""

    @abstractmethod
    def train(
        self, run: StepRunner, settings: MaskSettings, budget: int | None, seed: int
    ) -> tuple[TrainingFigures, ExampleMasks | None, dict[str, ProblemNetwork]]:
        """Returns the metrics, some tested items to look at, and the networks that complete the project's model."""
