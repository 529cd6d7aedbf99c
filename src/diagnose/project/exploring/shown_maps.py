"""Which activation maps are shown. A map that would point no better than the middle of the image does is not."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from diagnose.data.images import read_letterboxed
from diagnose.imaging.ids import id_array
from diagnose.imaging.preprocessing import letterbox
from diagnose.learning.activation_maps import EXAMPLES, ActivationMaps
from diagnose.learning.model import Model
from diagnose.learning.networks import Network
from diagnose.problems.parts.scores import Evaluation
from diagnose.project.model import ProjectModel
from diagnose.project.pixels import images_at

_FEWEST_EXAMPLES = 4  # series
_LIKE_CHANCE = "No heat map: on this answer, the model cannot yet be told from chance."
_FROM_SCRATCH = "No heat map: that of a network from scratch misses real findings."
_NO_PLACES = "No heat map: this encoder gives only vectors."
_NOTHING_STANDS_OUT = "No heat map: no one place stands out for this answer."


class ShownMap(NamedTuple):
    activations: np.ndarray | None  # [slices, size, size], over the model's square
    why_none: str = ""


class ShownMaps:
    """The maps of a `model` of any round or fold, which is loaded as `network` and has this `evaluation`."""

    def __init__(self, project: ProjectModel, model: Model, network: Network, evaluation: Evaluation | None) -> None:
        self.project, self.model, self.network, self.evaluation = project, model, network, evaluation
        self.images = images_at(project.state, model.input_size)

    def of(self, key: str | None, pixels: np.ndarray, output: int) -> ShownMap:
        """Returns an item's map for one of the head's outputs. The `pixels` serve for a file from outside."""
        if self.model.learner == "scratch":
            return ShownMap(None, _FROM_SCRATCH)
        if self.evaluation and self.project.state.settings.scoring.is_guessing(self.evaluation, output):
            return ShownMap(None, _LIKE_CHANCE)
        if not self._maps.has_places:
            return ShownMap(None, _NO_PLACES)
        if key:  # whose thumbnail may be smaller than the model's input
            (pixels,) = self.images.pictures(id_array([key]))
        heat = self._maps.of(letterbox(pixels, self.model.input_size), output)
        return ShownMap(heat) if self._maps.stands_out(heat, output) else ShownMap(None, _NOTHING_STANDS_OUT)

    @cached_property
    def _maps(self) -> ActivationMaps:
        project, head = self.project, self.project.head
        answers = project.answers.where(project.answers.on_target)
        ids = answers.ids[in_turn(head.strata(answers.targets))] if len(answers.ids) else project.outputs.ids
        count = max(_FEWEST_EXAMPLES, EXAMPLES // project.state.settings.reading.pictures)
        examples = read_letterboxed(self.images, ids[:count], self.model.input_size)
        return ActivationMaps(self.network.to(project.run.device), examples, are_rivals=head.are_rivals)


def in_turn(strata: np.ndarray) -> np.ndarray:
    """Returns the rows in an order that takes one from each stratum in turn."""
    ranks = np.zeros(len(strata), int)
    for stratum in np.unique(strata):
        ranks[strata == stratum] = np.arange((strata == stratum).sum())
    return np.argsort(ranks, kind="stable")
