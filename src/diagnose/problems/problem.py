"""What a kind of problem must say of itself. The user knows it as `--task`."""

import inspect
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from diagnose.data.phantom.truth import PhantomTruth
    from diagnose.learning.head import Head
    from diagnose.problems.answer_files import AnswerFiles
    from diagnose.problems.answers import AnswerRules
    from diagnose.problems.few_labels import FewLabelRules
    from diagnose.problems.model import ProblemModel
    from diagnose.problems.networks import ProblemNetwork
    from diagnose.problems.outputs import OutputFormat
    from diagnose.problems.panel import PanelBackend
    from diagnose.problems.scores import Scoring


class Problem(ABC):
    """Names the class of each part. Each is imported when it is asked for, so that `diagnose --help` is quick."""

    name: str
    answer: str  # what a reader gives, for the help and the forms

    @property
    @abstractmethod
    def answers(self) -> "type[AnswerRules]":
        """How an answer is parsed, stored, and joined across readers."""

    @property
    @abstractmethod
    def head(self) -> "type[Head]":
        """The network's last layer, with its targets, its loss and its doubt."""

    @property
    @abstractmethod
    def scoring(self) -> "type[Scoring]":
        """How a model is scored, and how far readers agree."""

    @property
    @abstractmethod
    def output(self) -> "type[OutputFormat]":
        """What `predict` and an exported model write."""

    @property
    def model(self) -> "type[ProblemModel]":
        """How a round's model is fitted and used. The default suits any answer that one head can give."""
        from diagnose.problems.model import ProblemModel

        return ProblemModel

    @property
    def networks(self) -> "dict[str, type[ProblemNetwork]]":
        """The networks that a stored model has beside the encoder, the head and the gate, by name. Most have none."""
        return {}

    @property
    def files(self) -> "type[AnswerFiles]":
        """How answers come and go that are files of their own. By default, an answer fits in a table's cell."""
        from diagnose.problems.answer_files import AnswerFiles

        return AnswerFiles

    @property
    def few_labels(self) -> "FewLabelRules | None":
        """How `diagnose train` learns it. By default, that command refuses it."""
        return None

    @property
    def phantom(self) -> "type[PhantomTruth]":
        """The synthetic images on which users, and the contract suite, try the problem."""
        from diagnose.data.phantom.truth import PhantomTruth

        return PhantomTruth

    @property
    def panel(self) -> Path:
        """The script that takes an answer on the labelling page."""
        return Path(inspect.getfile(type(self))).with_name("panel.js")

    @property
    def panel_backend(self) -> "type[PanelBackend]":
        """What the labelling server does for the panel. By default, it takes an answer as text."""
        from diagnose.problems.panel import PanelBackend

        return PanelBackend
