"""What a kind of problem consists of. The user knows it as `--task`."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

if TYPE_CHECKING:
    from diagnose.data.phantom import PhantomTruth
    from diagnose.learning.head import Head, PlainHead
    from diagnose.problems.parts.answer_files import AnswerFiles
    from diagnose.problems.parts.answers import AnswerRules
    from diagnose.problems.parts.file_trainer import FileTrainer
    from diagnose.problems.parts.marking import Marking
    from diagnose.problems.parts.model import Modelling
    from diagnose.problems.parts.networks import ProblemNetwork
    from diagnose.problems.parts.outputs import OutputFormat
    from diagnose.problems.parts.panel import PanelBackend
    from diagnose.problems.parts.scores import Scoring


def lazy(place: str) -> Any:
    """Returns an attribute that is imported from `module:name` when it is read, so that `--help` needs no torch."""
    return property(lambda _: resolve_name(place))


class Preset(NamedTuple):
    """One of the experiments in Variance-Aware Training's paper."""

    budgets: list[int]
    encoder: str
    input_size: int
    augment: str | None = None


class Problem:
    """Names the class of each part."""

    name: str
    answer: str  # what a reader gives, for the help and the manual

    answers: "type[AnswerRules]"  # how an answer is parsed, stored, and joined across readers
    head: "type[Head]"  # the network's last layer, with its targets, its loss and its doubt
    scoring: "type[Scoring]"  # how a model is scored, and how far readers agree
    marking: "type[Marking]"  # how that score falls to each item, so that two models can be compared
    output: "type[OutputFormat]"  # what `predict` and an exported model write

    # How a round's model is used. The default suits any answer that the head gives by itself.
    model: "type[Modelling]" = lazy("diagnose.problems.parts.model:Modelling")
    # How answers come and go that are files of their own. By default, an answer fits in a table's cell.
    files: "type[AnswerFiles]" = lazy("diagnose.problems.parts.answer_files:AnswerFiles")
    # What the labelling server does for the panel. By default, it takes an answer as text.
    panel_backend: "type[PanelBackend]" = lazy("diagnose.problems.parts.panel:PanelBackend")
    # The synthetic images on which users, and the contract suite, try the problem.
    phantom: "type[PhantomTruth]" = lazy("diagnose.data.phantom:PhantomTruth")
    # The head for `diagnose train`, which has no OOD output. Without one, that command refuses the problem.
    plain_head: "type[PlainHead] | None" = None
    presets: ClassVar[Mapping[str, Preset]] = {}  # of that command, by name
    # How that command trains on answers that are files.
    file_trainer: "type[FileTrainer] | None" = None
    # The networks that a stored model has beside the encoder, the head and the gate, by name.
    networks: ClassVar["Mapping[str, type[ProblemNetwork]]"] = {}

    @property
    def panel(self) -> Path:
        """The script that takes an answer on the labelling page."""
        return Path(inspect.getfile(type(self))).with_name("panel.js")

    @property
    def scripts(self) -> Path:
        """The folder of what else that script needs, if anything."""
        return self.panel.with_name("scripts")
