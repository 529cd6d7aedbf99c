"""A project's images as its model sees them: which are alike, where they lie on a map, and why one got its answer."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from diagnose.data.images import read_letterboxed
from diagnose.engine.steps import lay_out
from diagnose.imaging.archives.archive import PacsError
from diagnose.imaging.archives.faults import FAULTS
from diagnose.imaging.duplicates.comparison import are_copies
from diagnose.imaging.ids import id_array, id_list, positions
from diagnose.imaging.preprocessing import letterbox, letterbox_all, slice_count
from diagnose.learning.activation_maps import ActivationMaps
from diagnose.learning.gate.gate import Gate
from diagnose.learning.model import Model, Outputs
from diagnose.learning.networks import Network, as_input
from diagnose.problems.outputs import Guess, gated
from diagnose.project.examples import guesses_of, previews_of
from diagnose.reports.explanation import Explanation, Neighbour, SeenSlices

if TYPE_CHECKING:
    from diagnose.project.model import ProjectModel

MOST_ON_THE_MAP = 20_000
NEIGHBOURS = 4
_USUAL = 16  # pictures that heat maps are set against


@dataclass(frozen=True)
class Example:
    """An item of the project, or a file from outside it, which has no `key`."""

    key: str | None
    path: str
    pixels: np.ndarray  # as the model sees it


class Explorer:
    """Test images are in no result and on no map, since whatever is found may be labelled and trained on."""

    def __init__(self, model: "ProjectModel") -> None:
        self.model, self.state, self.run = model, model.state, model.run
        self.outputs = self.run.get(model.outputs, Outputs)
        self.size = model.steps.learner.size(model.steps.images.natural_size)
        self._heat_maps: dict[int | None, ActivationMaps] = {}  # by the fold that their model has not seen

    def example(self, key: str) -> Example:
        return Example(key, self.state.items[key].path, self.model.steps.images.pictures(id_array([key]))[0])

    def most_like(self, examples: Sequence[Example], among: Collection[str], count: int) -> list[tuple[str, float]]:
        """Those `among` the corpus with the highest mean cosine to the examples. They and their copies are left out."""
        copies = self.state.patients.copies
        own = {key for each in examples if each.key for key in copies.get(each.key, [each.key])}
        ids = id_array(sorted(key for key in among if key not in own))
        rows, direction = self.outputs.rows(ids), np.mean([self._direction(each) for each in examples], 0)
        blocks = (self._unit(self.outputs.features[rows[at : at + 4096]]) for at in range(0, len(rows), 4096))
        scores = np.concatenate([np.zeros(0), *(block @ direction for block in blocks)])
        best = np.argsort(-scores, kind="stable")[:count]
        return list(zip(id_list(ids[best]), scores[best].tolist(), strict=True))

    def explain(self, example: Example, heat: ActivationMaps, target: int | None) -> Explanation:
        """The nearest labels are of other patients, since the same patient's would prove nothing."""
        state = self.state
        own = example.key or self._original_of(example)
        patient = own and state.patients.of(own)
        others = [key for key in state.training if state.patients.of(key) != patient]
        neighbours = []
        for key, similarity in self.most_like([example], others, NEIGHBOURS):
            pixels = self._for_the_eye(self.example(key).pixels, key)
            neighbours.append(Neighbour(key, state.items[key].path, state.training[key].label, similarity, pixels))
        hot = None if target is None else heat.of(letterbox(example.pixels, heat.size), target)
        alike = own or next((each.id for each in neighbours), None)  # a file from outside has no preview
        pixels = self._for_the_eye(example.pixels, alike)
        return Explanation(example.path, pixels, hot, neighbours, self._seen_slices(example))

    def explain_item(self, key: str, target: int | None, fold: int | None = None) -> Explanation:
        if fold not in self._heat_maps:
            model = self.model.without_fold(fold)
            network = model.network(self.model.steps.pretrained)
            self._heat_maps[fold] = self.heat_maps(network, model.input_size, model.task.classes)
        return self.explain(self.example(key), self._heat_maps[fold], target)

    def explain_mistake(self, key: str, target: int) -> Explanation:
        """By the very model that made it, which for a training label is that of its fold."""
        return self.explain_item(key, target, self.model.fold_of(key))

    def heat_maps(self, network: Network, size: int, classes: int) -> ActivationMaps:
        """The usual images are taken from each class in turn."""
        answers = self.model.answers.where(self.model.answers.on_target)
        ranks, strata = np.zeros(len(answers.ids), int), self.model.steps.head.strata(answers.targets)
        for stratum in np.unique(strata):
            ranks[strata == stratum] = np.arange((strata == stratum).sum())
        count = max(2, _USUAL // (self.state.settings.reading.slices or 1))
        usual = answers.ids[np.argsort(ranks, kind="stable")[:count]] if len(ranks) else self.outputs.ids[:count]
        pixels, are_rivals = read_letterboxed(self.model.steps.images, usual, size), not self.state.settings.has_sets
        return ActivationMaps(network.to(self.run.device), classes, pixels, are_rivals=are_rivals)

    def points(self) -> list[dict[str, Any]]:
        """The labelled and the pool images on the map. Ids are digests, so the first of them are a random sample."""
        state = self.state
        rows = np.arange(min(len(self.outputs.ids), MOST_ON_THE_MAP))
        laid_out = self.run(lay_out, self.model.outputs.part("features"), self.run.put(rows), state.settings.seed)
        places = self.run.get(laid_out, np.ndarray).astype(float).round(4).tolist()
        pool, points = set(state.pool), []
        for key, (x, y), (guess, p_id) in zip(
            id_list(self.outputs.ids[rows]), places, self._guesses(rows), strict=True
        ):
            label = state.training[key].label if key in state.training else None
            if label or key in pool:
                points.append({"id": key, "x": x, "y": y, "guess": guess, "label": label, "p_id": p_id})
        return points

    def _guesses(self, rows: np.ndarray) -> list[tuple[str | None, float | None]]:
        """The label that `predict` gives, and P(ID). Of masks, this model tells only which images are OOD."""
        if not self.model.has_id_label:
            return [(None, None)] * len(rows)
        gate = self.run.get(self.model.gated.part("gate"), Gate)
        p_ids = gate.p_id(self.outputs.features, rows, self.outputs.lengths).tolist()
        if self.state.settings.task == "segmentation":
            labels = [""] * len(rows)
        else:
            labels = [label for label, _ in guesses_of(self.state, self.outputs.logits[rows], self.model.thresholds)]
        return [
            (gated(Guess(label, None), p_id).label or None, round(p_id, 3))
            for label, p_id in zip(labels, p_ids, strict=True)
        ]

    def _seen_slices(self, example: Example) -> SeenSlices | None:
        """Where the model's slices lie in an item's series."""
        if not example.key or self.state.settings.unit != "series":
            return None
        try:
            series = self.state.folder.source_at(example.path).open()
            numbers = series.spread(slice_count(example.pixels))
            return SeenSlices(numbers, series.plane.count, is_clip=bool(series.stack.frame_seconds))
        except (*FAULTS, PacsError):  # the model's own copy of the pixels is enough to explain by
            return None

    def _for_the_eye(self, pixels: np.ndarray, key: str | None) -> np.ndarray:
        """The model's view of a grey series has a CT window in each channel. People get the first, in grey."""
        if self.state.settings.unit != "series" or not key:
            return pixels
        (preview,) = previews_of(self.state).pictures(id_array([key]))
        is_colour = np.ptp(np.atleast_3d(preview), axis=2).any()
        return pixels if is_colour or pixels.ndim == 2 else pixels[..., ::3].repeat(3, axis=2)

    def _original_of(self, example: Example) -> str | None:
        """The item of which a file from outside is a copy."""
        nearest = (key for key, _ in self.most_like([example], self.state.corpus, NEIGHBOURS))
        return next((key for key in nearest if are_copies(example.pixels, self.example(key).pixels)), None)

    def _direction(self, example: Example) -> np.ndarray:
        if example.key and example.key in self.state.items and example.key not in self.state.split.barred:
            return self._unit(self.outputs.features[positions(self.outputs.ids, id_array([example.key]))])[0]
        with torch.inference_mode():
            return self._unit(
                self._network.features(as_input(torch.from_numpy(letterbox_all([example.pixels], self.size)))).numpy()
            )[0]

    def _unit(self, features: np.ndarray) -> np.ndarray:
        centred = features - self._centre
        return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-12)

    @cached_property
    def _centre(self) -> np.ndarray | float:
        """Pretrained features are centred already. Those of a network from scratch are all positive."""
        return 0.0 if self.model.steps.pretrained else self.outputs.features[:4096].mean(0)

    @cached_property
    def _network(self) -> Network:
        return self.run.get(self.model.fitted.model, Model).network(self.model.steps.pretrained)
