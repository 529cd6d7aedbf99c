"""A model that has not seen one fold of the archive's patients, and what it makes of images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from diagnose.data.labels import ID_FROM
from diagnose.engine.round import Pipeline
from diagnose.evaluation.shifts import Whitening, unit_length
from diagnose.learning.gate.gate import Gate
from diagnose.learning.model import Outputs
from diagnose.learning.networks import LinearWeights


@dataclass(frozen=True)
class ImageSample:
    """Some images as the model sees them, in the order of their ids."""

    ids: np.ndarray
    features: np.ndarray
    lengths: np.ndarray  # of the features, before they were scaled
    paths: Sequence[str]
    patients: np.ndarray  # an image of an unknown patient has a name of its own
    are_patients_known: bool

    @classmethod
    def of(cls, outputs: Outputs, ids: np.ndarray, paths: Sequence[str], patients: Sequence[str], known: bool) -> Self:
        rows = outputs.rows(ids)
        lengths = np.ones(len(ids), np.float32) if outputs.lengths is None else outputs.lengths[rows]
        return cls(ids, np.asarray(outputs.features[rows]), lengths, paths, np.array(patients), known)


class Impression(NamedTuple):
    """What a fold's model makes of some images."""

    directions: np.ndarray  # [n, d], of what is new about each
    novelty: np.ndarray  # how much that is
    is_refused: np.ndarray
    logits: np.ndarray


@dataclass(frozen=True)
class FoldModel:
    whitening: Whitening
    gate: Gate
    layer: LinearWeights

    @classmethod
    def fit(cls, pipeline: Pipeline, barred: np.ndarray, whitening: Whitening) -> Self:
        """Returns the model whose gate and head have not seen the images with the `barred` ids."""
        answers = pipeline.answers
        if np.isin(answers.ids[answers.on_target], barred).all():  # then nothing could be learnt
            barred = np.setdiff1d(barred, answers.ids)
        others = blind_to(pipeline, barred)
        outputs = pipeline.run.get(pipeline.outputs(), Outputs)
        features = np.asarray(outputs.features[outputs.rows(others.answers.ids)])
        layer = pipeline.head.fit_probe(features, others.answers.targets, pipeline.learner.probe_c)
        return cls(whitening, pipeline.run.get(others.fit_gate().part("gate"), Gate), layer)

    def look_at(self, images: ImageSample, rows: np.ndarray) -> Impression:
        remainders = self.whitening.remainders(images.features[rows])
        novelty = np.linalg.norm(remainders, axis=1) * images.lengths[rows]
        is_refused = self.gate.p_id(images.features, rows, images.lengths) < ID_FROM
        logits = images.features[rows] @ self.layer.weight.T + self.layer.bias
        return Impression(unit_length(remainders), novelty, is_refused, logits)


def blind_to(pipeline: Pipeline, barred: np.ndarray) -> Pipeline:
    """Returns the round whose gate and labels lack these images. Its encoder stays, since training one takes long."""
    return pipeline.without(barred).changed(results={"outputs": pipeline.outputs()})
