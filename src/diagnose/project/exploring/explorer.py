"""A project's images as its model sees them: which are alike, where they lie on a map, and why one got its answer."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypedDict

import numpy as np
import torch

from diagnose.base.errors import UserError
from diagnose.engine.steps import lay_out
from diagnose.evaluation.shifts import unit_length
from diagnose.imaging.duplicates.comparison import are_copies
from diagnose.imaging.ids import id_array, id_list
from diagnose.imaging.preprocessing import letterbox_all
from diagnose.learning.model import Outputs
from diagnose.learning.networks import Network, as_input
from diagnose.problems.parts.outputs import Guess, gated
from diagnose.project.embeddings import NOT_EMBEDDED
from diagnose.project.exploring import MOST_ON_THE_MAP
from diagnose.project.exploring.explanation import Example, Explanation, Neighbour, Sighting
from diagnose.project.exploring.shown_maps import ShownMaps
from diagnose.project.model import ProjectModel
from diagnose.project.pixels import previews_of

NEIGHBOURS = 4
_BLOCK = 4096  # rows of features


class MapPoint(TypedDict):
    id: str
    x: float
    y: float
    guess: str | None  # by the pool's learner
    label: str | None
    p_id: float | None


class Explorer:
    """Test images are in no result and on no map, since whatever is found may be labelled and trained on."""

    def __init__(self, model: ProjectModel) -> None:
        self.model, self.state, self.run, self.pipeline = model, model.state, model.run, model.pipeline
        self._maps_by_fold: dict[int | None, ShownMaps] = {}  # of the model that has not seen that fold

    def example(self, key: str) -> Example:
        return Example(key, self.state.items[key].path, self.pipeline.images.pictures(id_array([key]))[0])

    def most_like(self, examples: Sequence[Example], among: Collection[str], count: int) -> list[tuple[str, float]]:
        """Returns the ids with the highest mean cosine to the examples, with that.

        Their copies are left out, and so is what the model has not seen of a large pool.
        """
        copies = self.state.patients.copies
        excluded = {key for example in examples if example.key for key in copies.get(example.key, [example.key])}
        ids = id_array(sorted(key for key in set(among) - excluded if key in self.model.seen))
        cosines = self.similarities(examples, id_list(ids))
        best = np.argsort(-cosines, kind="stable")[:count]
        return list(zip(id_list(ids[best]), cosines[best].tolist(), strict=True))

    def similarities(self, examples: Sequence[Example], keys: Sequence[str]) -> np.ndarray:
        """Returns each item's mean cosine to the examples."""
        rows, direction = self.rows(keys), np.mean([self.direction(example) for example in examples], 0)
        blocks = (self.directions(rows[start : start + _BLOCK]) for start in range(0, len(rows), _BLOCK))
        return np.concatenate([np.zeros(0), *(block @ direction for block in blocks)])

    def rows(self, keys: Sequence[str]) -> np.ndarray:
        """Returns the places of items that the model has seen."""
        return self.model.outputs.rows(id_array(keys))

    def directions(self, rows: np.ndarray) -> np.ndarray:
        """Returns the features in these places, centred on the pool and of unit length."""
        return self._unit(self.model.outputs.features[rows])

    def explain(self, example: Example, maps: ShownMaps, sighting: Sighting) -> Explanation:
        """Returns what a model saw of the example, with the nearest labels.

        Those are of other patients, since the same patient's would prove nothing.
        """
        state = self.state
        item = example.key or self.original_of(example)
        patient = item and state.patients.of(item)
        others = [key for key in state.training if state.patients.of(key) != patient]
        neighbours = []
        for key, similarity in self.most_like([example], others, NEIGHBOURS):
            deciding = maps.deciding_picture(key, sighting.strongest_channel)
            pixels = self._preview(key) if deciding is None else self._for_display(deciding, key)
            neighbours.append(Neighbour(key, state.items[key].path, state.training[key].label, similarity, pixels))
        alike = item or next((neighbour.id for neighbour in neighbours), None)  # a file from outside has no preview
        shown = replace(sighting, pixels=self._for_display(sighting.pixels, alike))
        return Explanation(example.path, shown, neighbours)

    def explain_guess(self, key: str, guess: str) -> Explanation:
        """Returns the reasons for the guess that the page shows. Without a guess there is no map."""
        about, output = self.model.modelling.plain_output.output_behind(guess)
        return replace(self._explain_item(key, None, output), about=about)

    def explain_mistake(self, key: str, output: int) -> Explanation:
        """Returns the reasons of the very model that made it, which for a training label is that of its fold."""
        fold = int(self.model.folds_of([key])[0]) if key in self.state.training else None
        return self._explain_item(key, fold, output)

    def points(self) -> list[MapPoint]:
        """Returns the labelled and the pool images on the map. Ids are digests, so the first are a random sample."""
        state, ids = self.state, self.model.outputs.ids[:MOST_ON_THE_MAP]
        rows = np.arange(len(ids))
        laid_out = self.run(lay_out, self.pipeline.outputs().part("features"), self.run.put(rows), state.settings.seed)
        places = self.run.get(laid_out, np.ndarray).astype(float).round(4).tolist()
        pool, points = set(state.pool), []
        for key, (x, y), (guess, p_id) in zip(id_list(ids), places, self._guesses(rows), strict=True):
            label = state.training[key].label if key in state.training else None
            if label or key in pool:
                points.append(MapPoint(id=key, x=x, y=y, guess=guess, label=label, p_id=p_id))
        return points

    def _guesses(self, rows: np.ndarray) -> list[tuple[str | None, float | None]]:
        """Returns the label that the pool's learner gives each row, where it can tell, and its P(ID)."""
        if not self.model.has_id_label:
            return [(None, None)] * len(rows)
        outputs = self.model.outputs
        p_ids = self.model.gate.p_id(outputs.features, rows, outputs.lengths).tolist()
        guesses = [Guess(label, None) for label in self.model.modelling.rough_labels(outputs.logits[rows])]
        return [(gated(guess, p_id).label or None, round(p_id, 3)) for guess, p_id in zip(guesses, p_ids, strict=True)]

    def _explain_item(self, key: str, fold: int | None, output: int | None) -> Explanation:
        example, maps = self.example(key), self._maps_without(fold)
        return self.explain(example, maps, maps.of(example, output))

    def _maps_without(self, fold: int | None) -> ShownMaps:
        if fold not in self._maps_by_fold:
            model = self.model.without_fold(fold)
            network = model.network(self.model.answering.pretrained)
            evaluation = self.model.evaluation or (self.state.latest.evaluation if self.state.latest else None)
            self._maps_by_fold[fold] = ShownMaps(self.model, model, network, evaluation, self.state.settings.reading)
        return self._maps_by_fold[fold]

    def _preview(self, key: str) -> np.ndarray:
        return previews_of(self.state).pictures(id_array([key]))[0]

    def _for_display(self, pixels: np.ndarray, key: str | None) -> np.ndarray:
        """The model's view of a grey series has a CT window in each channel. People get the first, in grey."""
        if not (self.state.settings.reading.has_parts and key):
            return pixels
        is_colour = np.ptp(np.atleast_3d(self._preview(key)), axis=2).any()
        return pixels if is_colour or pixels.ndim == 2 else pixels[..., ::3].repeat(3, axis=2)

    def original_of(self, example: Example) -> str | None:
        """Returns the item of which a file from outside is a copy."""
        nearest = (key for key, _ in self.most_like([example], self.state.corpus, NEIGHBOURS))
        return next((key for key in nearest if are_copies(example.pixels, self.example(key).pixels)), None)

    def direction(self, example: Example) -> np.ndarray:
        """Returns the same of an example, which may be from outside."""
        if example.key and example.key in self.model.seen:
            return self.directions(self.rows([example.key]))[0]
        if self.pipeline.learner.on_embeddings:
            if example.key is None or example.key in self.state.unembedded:
                raise UserError(NOT_EMBEDDED.format(example.path))
            return self._unit(self.run.get(self.pipeline.outputs_of(id_array([example.key])), Outputs).features)[0]
        size = self.pipeline.learner.size(self.pipeline.images.natural_size)
        images = as_input(torch.from_numpy(letterbox_all([example.pixels], size)))
        with torch.inference_mode():
            joined = self._network.features_and_lengths(images)
        return self._unit(joined[:, :-1].numpy())[0]

    def _unit(self, features: np.ndarray) -> np.ndarray:
        centred = features - self._centre
        return unit_length(centred)

    @cached_property
    def _centre(self) -> np.ndarray | float:
        """Pretrained features are centred already. Those of a network from scratch are all positive."""
        return 0.0 if self.pipeline.pretrained else self.model.outputs.features[:_BLOCK].mean(0)

    @cached_property
    def _network(self) -> Network:
        return self.model.pool_model.network(self.pipeline.pretrained)
