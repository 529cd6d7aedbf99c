"""Finds images like a user's examples, and explains the answer on one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.files import write_csv
from diagnose.data.labels import OOD, is_turned_away
from diagnose.engine.runner import Runner
from diagnose.problems.parts.networks import DrawnGuess
from diagnose.problems.parts.outputs import Guess, gated
from diagnose.problems.stored_model import StoredModel
from diagnose.project.columns.narrowing import narrowed, warn_of_denials
from diagnose.project.embeddings import NOT_EMBEDDED
from diagnose.project.embeddings.answering import answers_on_items
from diagnose.project.exploring.examples import find_example
from diagnose.project.exploring.explanation import Explanation
from diagnose.project.exploring.explorer import Explorer
from diagnose.project.exploring.shown_maps import ShownMaps
from diagnose.project.folder import ProjectFolder
from diagnose.project.hunting.similar import find_like
from diagnose.project.model import ProjectModel
from diagnose.project.predicting.choosing import Train, choose_model
from diagnose.project.predicting.loading import answer_on, running_model
from diagnose.project.state import State
from diagnose.project.updating import update_project


@dataclass(frozen=True)
class SimilarRequest:
    names: Sequence[str]  # of the examples
    count: int
    unlabelled: bool  # which leaves out the open batch too
    where: Sequence[str] = ()


class SimilarImage(TypedDict):
    path: str
    similarity: float
    id: str
    label: str


SIMILAR_COLUMNS = list(SimilarImage.__annotations__)


class ExplainResult(TypedDict):
    """What `Project.explain` returns."""

    path: str
    label: str
    confidence: float | None
    p_id: float
    decided_by: str  # the parts that moved the answer most, if the model has seen them all
    heat: np.ndarray | None  # the activation map, [pictures, h, w]
    heat_on: list[str]  # the names of those pictures
    why_no_heat: str
    nearest: list[SimilarImage]


@dataclass(frozen=True)
class ExplainedImage:
    model: StoredModel
    guess: Guess  # the one that `predict` gives
    p_id: float
    explanation: Explanation
    drawn: DrawnGuess | None = None

    @property
    def certainty(self) -> str:
        """How sure the model is, in words."""
        likely = f"{self.p_id:.0%} likely to be ID"
        if self.guess.confidence is None:
            return likely
        why = " (a rare answer needs less than half)" if self.guess.confidence < 0.5 else ""
        return f"probability {self.guess.confidence:.0%}{why}, and {likely}"

    @property
    def why_no_map(self) -> str:
        """The sentence that stands in place of an activation map, if there is none."""
        if self.explanation.sighting.activations is not None:
            return ""
        if self.drawn:
            return self.drawn.caption
        if self.guess.label == OOD:
            return f"No {self.model.output.answer_noun}, so no heat map."
        return self.explanation.sighting.why_no_map or "This model gives no heat map."

    def result(self) -> ExplainResult:
        nearest = [
            SimilarImage(path=other.path, similarity=other.similarity, id=other.id, label=other.label)
            for other in self.explanation.neighbours
        ]
        sighting = self.explanation.sighting
        return ExplainResult(
            path=self.explanation.path,
            label=self.guess.label,
            confidence=self.guess.confidence,
            p_id=self.p_id,
            decided_by=sighting.decided_by,
            heat=sighting.activations_on_image,
            heat_on=[] if sighting.activations is None else sighting.picture_names,
            why_no_heat=self.why_no_map,
            nearest=nearest,
        )


def find_similar(
    folder: ProjectFolder, asked: SimilarRequest, run: Runner, out: Path | None = None
) -> list[SimilarImage]:
    """Returns images like those named: the most promising one of each other patient first."""
    if asked.count < 1 or not asked.names:
        raise UserError("Give at least one image, and a count of at least 1.")
    check_output(folder, out, ".csv")
    with folder.locked():
        state = run.uncached(update_project, folder)
        examples = [find_example(state, name) for name in asked.names]
        listable = state.pool_beyond_batch if asked.unlabelled else [*state.pool, *state.training]
        among = narrowed(state, asked.where, listable)
        warn_of_denials(state, asked.where)
        named = [example.key for example in examples if example.key]
        model = ProjectModel.fit(state, run, also=[*among, *named], whole=not asked.where)
        nearest = find_like(Explorer(model), examples, among, asked.count)
    labels = {key: annotation.label for key, annotation in state.training.items()}
    rows = [
        SimilarImage(path=state.items[key].path, similarity=round(cosine, 4), id=key, label=labels.get(key, ""))
        for key, cosine in nearest
    ]
    if out:
        write_csv(out, SIMILAR_COLUMNS, rows)
    return rows


def explain_image(folder: ProjectFolder, name: str, run: Runner, *, number: int | None, train: Train) -> ExplainedImage:
    """Returns the answer that `predict` gives on the named image, with its reasons."""
    with folder.locked():
        example = find_example(update_project(folder), name)
    model = choose_model(folder, number, train)
    module = model.module(run.machine.weights_dir)
    with folder.locked():
        explorer = Explorer(ProjectModel.fit(State(folder), run))
        maps = ShownMaps(explorer.model, model.classifier, module.network, model.evaluation, model.reading)
        features = maps.features_of(example) if model.classifier.over_parts else None
        if not model.classifier.on_embeddings:
            running = running_model(model, module, run.device)
            predictions, p_id, _ = answer_on(running, model, maps.source_of(example), features)
        elif example.key and example.key not in explorer.state.unembedded:
            ((predictions, p_id, _),) = answers_on_items(model, explorer.state, [example.key], run)
        else:
            raise UserError(NOT_EMBEDDED.format(example.path))
        assert p_id is not None  # every project's model has a gate
        guess, mapped_output = model.output.explained(predictions, p_id)
        drawn = None
        if is_turned_away(p_id):
            guess, mapped_output = gated(guess, p_id), None
        else:
            asked = maps.source_of(example), model.reading.channels, model.output, run.device
            found = (network.drawn_guess(*asked) for network in model.networks.values())
            if drawn := next(filter(None, found), None):
                guess = Guess(drawn.label, None)
        explanation = explorer.explain(example, maps, maps.of(example, mapped_output, features))
    return ExplainedImage(model, guess, p_id, explanation, drawn)


def check_output(folder: ProjectFolder, out: Path | None, suffix: str) -> None:
    """Refuses a file that would be written over an image or a round's table."""
    if out is None:
        return
    reserved = [folder.linked("images"), folder.linked("test_images"), folder.root / "rounds"]
    if out.is_dir() or any(place and out.resolve().is_relative_to(place.resolve()) for place in reserved):
        raise UserError(f"{out} is a folder, or lies among the images or the rounds. Name another file with --out.")
    if out.suffix.lower() != suffix:
        raise UserError(f"--out must end in {suffix}, and {out.name} does not.")
