"""What an explanation shows of an item. A map that would point no better than the middle of the image is left out."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np
import torch

from diagnose.base.errors import UserError
from diagnose.data.images import read_letterboxed
from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.cases.describing import deciding_parts, describe_parts
from diagnose.imaging.ids import id_array, id_list
from diagnose.imaging.preprocessing import letterbox, shrink, slices_of
from diagnose.imaging.reading import Reading
from diagnose.learning.activation_maps import EXAMPLES, ActivationMaps, DescribedCase, PartMaps
from diagnose.learning.cases.features import PartCache
from diagnose.learning.cases.network import CaseNetwork
from diagnose.learning.model import Model
from diagnose.learning.networks import Network, as_input, batch_size
from diagnose.problems.parts.scores import Evaluation
from diagnose.project.exploring.explanation import Example, ExplainedPart, Sighting
from diagnose.project.model import ProjectModel
from diagnose.project.pixels import images_at, read_view
from diagnose.project.predicting.kept_features import kept_features, part_cache

_FEWEST_EXAMPLES = 4  # overviews
_CASE_EXAMPLES = 12  # whole cases, of which half are opened
_NEIGHBOUR_SIDE = 256
_LIKE_CHANCE = "No heat map: on this answer, the model cannot yet be told from chance."
_FROM_SCRATCH = "No heat map: that of a network from scratch misses real findings."
_NO_PLACES = "No heat map: this encoder gives only vectors."
_ON_EMBEDDINGS = "No heat map: the model runs on your own embeddings, which say nothing of places."
_NOTHING_STANDS_OUT = "No heat map: no one place stands out for this answer."
_UNREADABLE = "No heat map: some of the images cannot be read just now."


class ShownMaps:
    """The maps of a `model` of any round or fold. It is loaded as `network`, and reads files by `reading`."""

    def __init__(
        self, project: ProjectModel, model: Model, network: Network, evaluation: Evaluation | None, reading: Reading
    ) -> None:
        self.project, self.model, self.evaluation, self.reading = project, model, evaluation, reading
        self.state, self.device, self.size = project.state, project.run.device, model.input_size
        self.network = network.to(self.device)
        self._deciding_part = cache(self._read_deciding_part)
        self._reads_as_today = reading == self.state.settings.reading

    def of(self, example: Example, output: int | None, features: np.ndarray | None = None) -> Sighting:
        """Returns what speaks for one of the head's outputs, if any. `features` are those of `features_of`."""
        if output is None:
            return self._overview(example)
        if self.model.on_embeddings:
            return replace(self._overview(example), why_no_map=_ON_EMBEDDINGS)
        if not isinstance(self.network, CaseNetwork):
            return self._on_overview(example, output)
        try:
            return self._on_deciding_part(example, output, self.features_of(example) if features is None else features)
        except UserError:  # the index's own pixels, and the neighbours, are still worth showing
            return replace(self._overview(example), why_no_map=_UNREADABLE)

    def deciding_picture(self, key: str, channel: int) -> np.ndarray | None:
        """Returns that channel of a labelled item's deciding part, if there is one. It shows what a preview may not."""
        if isinstance(self.network, CaseNetwork) and self.state.training[key].on_target:
            with suppress(UserError):
                picture = slices_of(self._deciding_part(key))[channel]
                return picture if picture.any() else None
        return None

    def source_of(self, example: Example) -> ItemSource:
        source = example.source or self.state.source(str(example.key))
        return replace(source, ct_window=self.reading.ct_window)

    def features_of(self, example: Example) -> np.ndarray:
        """Returns [parts, channels, width], for a model that sees every part. Those of the project's items are kept."""
        if example.key:
            kept = kept_features(self.state, self.project.run, self.model, self.reading, example.key)
            if kept is not None:
                return kept
        source = self.source_of(example)
        with reading_now(source):
            case = source.case(self.reading)
            return describe_parts(case, self.size, self._describe, batch_size(self.size, 1, self.device))

    def _overview(self, example: Example) -> Sighting:
        """The index has the pixels, so an item whose files cannot be read lacks only the names of its parts."""
        sighting, source = Sighting(example.pixels, self.reading.channels), self.source_of(example)
        if not self._reads_as_today:
            sighting = replace(sighting, pixels=read_view(source, self.reading))
        if self.reading.has_parts:
            with suppress(UserError), reading_now(source):
                case = source.case(self.reading)
                return replace(sighting, parts=[ExplainedPart(number, case.name(number)) for number in case.spread()])
        return sighting

    def _on_overview(self, example: Example, output: int) -> Sighting:
        sighting = self._overview(example)
        if why_not := self._why_no_map(output, self._overview_maps):
            return replace(sighting, why_no_map=why_not)
        pixels = sighting.pixels
        if example.key and self._reads_as_today:  # whose thumbnail may be smaller than the model's input
            (pixels,) = images_at(self.state, self.size).pictures(id_array([example.key]))
        heat = self._overview_maps.of(letterbox(pixels, self.size), output)
        return _with_map(sighting, heat, self._overview_maps, output)

    def _on_deciding_part(self, example: Example, output: int, features: np.ndarray) -> Sighting:
        maps, source = self._part_maps, self.source_of(example)
        part, speaks_for_it = maps.focus(features, output)
        with reading_now(source):
            case = source.case(self.reading)
            (pixels,), shown = case.parts([part]), ExplainedPart(part, case.name(part))
            decided_by = "; ".join(map(case.name, deciding_parts(maps.evidence(features))))
        sighting = Sighting(pixels, self.reading.channels, [shown], decided_by=decided_by)
        if why_not := self._why_no_map(output, maps):
            return replace(sighting, why_no_map=why_not)
        if not speaks_for_it:
            return replace(sighting, why_no_map=_NOTHING_STANDS_OUT)
        return _with_map(sighting, maps.of(letterbox(pixels, self.size), output), maps, output)

    def _why_no_map(self, output: int, maps: ActivationMaps | PartMaps) -> str:
        if self.model.learner == "scratch":
            return _FROM_SCRATCH
        if self.evaluation and self.state.settings.scoring.is_guessing(self.evaluation, output):
            return _LIKE_CHANCE
        return "" if maps.has_places else _NO_PLACES

    @cached_property
    def _example_ids(self) -> np.ndarray:
        """ID items of all kinds in turn."""
        answers = self.project.answers.where(self.project.answers.on_target)
        if not len(answers.ids):
            return self.project.outputs.ids
        return answers.ids[in_turn(self.project.head.strata(answers.targets))]

    @cached_property
    def _overview_maps(self) -> ActivationMaps:
        ids = self._example_ids[: max(_FEWEST_EXAMPLES, EXAMPLES // self.reading.pictures)]
        if self._reads_as_today:
            examples = read_letterboxed(images_at(self.state, self.size), ids, self.size)
        else:
            sources = (self.state.source(key) for key in id_list(ids))
            examples = np.stack([letterbox(read_view(source, self.reading), self.size) for source in sources])
        return ActivationMaps(self.network, examples, are_rivals=self.project.head.are_rivals)

    @cached_property
    def _part_maps(self) -> PartMaps:
        assert isinstance(self.network, CaseNetwork)
        ids, features = self._example_ids[:_CASE_EXAMPLES], self._part_cache
        features.compute(ids)
        examples = [DescribedCase(features.of(key).values, cache(partial(self._part, key))) for key in id_list(ids)]
        return PartMaps(self.network, self.size, examples, are_rivals=self.project.head.are_rivals)

    @cached_property
    def _part_cache(self) -> PartCache:
        return part_cache(self.state, self.project.run, self.model)

    def _read_deciding_part(self, key: str) -> np.ndarray:
        self._part_cache.compute(id_array([key]))
        number = deciding_parts(self._part_maps.evidence(self._part_cache.of(key).values))[0]
        with self._part_cache.cases.opened(key) as case:
            return shrink(next(case.parts([number])), _NEIGHBOUR_SIDE)

    def _part(self, key: str, number: int) -> np.ndarray:
        with self._part_cache.cases.opened(key) as case:
            return letterbox(next(case.parts([number])), self.size)

    @torch.inference_mode()
    def _describe(self, pictures: np.ndarray) -> np.ndarray:
        assert isinstance(self.network, CaseNetwork)
        return self.network.describe(as_input(torch.from_numpy(pictures).to(self.device))).cpu().numpy()


def _with_map(sighting: Sighting, heat: np.ndarray, maps: ActivationMaps | PartMaps, output: int) -> Sighting:
    if maps.stands_out(heat, output):
        return replace(sighting, activations=heat)
    return replace(sighting, why_no_map=_NOTHING_STANDS_OUT)


def in_turn(strata: np.ndarray) -> np.ndarray:
    """Returns the rows in an order that takes one from each stratum in turn."""
    ranks = np.zeros(len(strata), int)
    for stratum in np.unique(strata):
        ranks[strata == stratum] = np.arange((strata == stratum).sum())
    return np.argsort(ranks, kind="stable")
