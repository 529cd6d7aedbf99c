"""Gathers the suggestions from which the planned model may learn. Test patients are in no corpus, and so in none."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice, zip_longest

import numpy as np

from diagnose.data.dataset import Corpus
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.engine.teacher import Teacher
from diagnose.imaging.ids import id_array, id_list
from diagnose.learning.encoders.names import parts_of
from diagnose.learning.head import Head
from diagnose.learning.plan import Plan
from diagnose.learning.teaching.lesson import Lesson
from diagnose.learning.teaching.students import FEWEST_SUGGESTIONS, MOST_SUGGESTIONS
from diagnose.problems.parts.suggestions import Suggestion
from diagnose.project.embeddings.places import copies_root
from diagnose.project.examples import answers_of, head_of, patients_of
from diagnose.project.pixels import images_at
from diagnose.project.planning.decisions import teaching_keys
from diagnose.project.state import State

MOST_LABELS = 2000  # beside more, a lesson adds nothing
_MOST_EMBEDDED = 200  # pictures, for a plan that cannot use the pool's features
_LEAST_WEIGHT = 0.05  # of a suggestion, so that a source which is never sure is still heard


def can_be_taught(state: State, plan: Plan | None) -> bool:
    """Returns whether the model to take home is of a kind that suggestions can help."""
    sees_means = plan is not None and (not plan.over_parts or "mean" in plan.over_parts)
    return sees_means and len(teaching_keys(state)) <= MOST_LABELS


def taught(state: State, planned: Pipeline, plan: Plan, usable: Callable[[], Sequence[str]]) -> Pipeline:
    """Returns a plan's pipeline with its teacher, if any. `usable` gives the likely-ID items of the embedded pool."""
    if not (state.suggestions and can_be_taught(state, plan)):
        return planned
    return planned.changed(teacher=_teacher_for(state, planned, plan, usable()))


def _teacher_for(state: State, planned: Pipeline, plan: Plan, usable: Sequence[str]) -> Teacher | None:
    learner, labeled = state.settings.learner, id_list(planned.answers.ids)
    offered = sorted({*usable, *labeled}.difference(state.patients.shared))
    lesson = _lesson(state, labeled, _suggested(state, offered, MOST_SUGGESTIONS))
    if not (np.count_nonzero(lesson.weights, 1) >= FEWEST_SUGGESTIONS).any():
        return None
    by_pool = Plan(learner.encoder_name, learner.size(0), ["mean"])
    teacher = _teacher(state, planned.run, lesson, by_pool, plan)
    if _views_of(by_pool, plan):
        return teacher

    # This plan looks at the images anew. That is worth the wait only for a source that helps with the pool's features.
    teaching = teacher.teaching(planned.build_dataset().part("labeled"), planned.head, planned.answers.ids)
    if teaching.optional("prior") is None:
        return None
    most = max(_MOST_EMBEDDED // state.settings.reading.pictures, 2 * FEWEST_SUGGESTIONS)
    lesson = _lesson(state, labeled, _suggested(state, offered, most))
    anew = Plan(plan.encoder, plan.input_size, ["mean" if "mean" in plan.pooling else plan.pooling[0]])
    return _teacher(state, planned.run, lesson, anew, plan)


def _teacher(state: State, run: Runner, lesson: Lesson, read: Plan, plan: Plan) -> Teacher:
    """Its students read the views of the plan `read`."""
    features = Pipeline.prepare(
        run,
        images_at(state, read.input_size),
        Corpus(lesson.ids),
        answers_of(state, {}),
        head=head_of(state),
        learner=read.learner(state.settings.learner),
        seed=state.settings.seed,
        pooling=() if read.pooling == ["mean"] else read.pooling,
        embeddings=copies_root(state.folder),
    ).features
    assert features is not None
    return Teacher.of(run, lesson, features, _views_of(read, plan), has_parts=bool(plan.over_parts))


def _views_of(read: Plan, plan: Plan) -> list[int]:
    """Returns the numbers that the views of `read` have in `plan`, or nothing unless it has them all in that order."""
    wanted, held = (
        [(part, each.input_size, pooling) for part in parts_of(each.encoder) for pooling in each.pooling]
        for each in (read, plan)
    )
    numbers = [number for number, view in enumerate(held) if view in wanted]
    return numbers if [held[number] for number in numbers] == wanted else []


def _suggested(state: State, keys: Sequence[str], most: int) -> list[str]:
    """Returns the first of these items for which each source has an answer. The sources take turns."""
    of_sources = [islice(answered(source, keys), most) for source in state.suggestions.values()]
    in_turn = dict.fromkeys(suggestion.id for suggestion in chain(*zip_longest(*of_sources)) if suggestion)
    return list(in_turn)[:most]


def answered(source: Mapping[str, Suggestion], keys: Iterable[str]) -> Iterable[Suggestion]:
    """Yields the source's suggestions on these items, but for those of junk."""
    return (suggestion for suggestion in map(source.get, keys) if suggestion and suggestion.answer.on_target)


def _lesson(state: State, labeled: Sequence[str], suggested: Sequence[str]) -> Lesson:
    keys, head = sorted({*labeled, *suggested}), head_of(state)
    row_of = {key: row for row, key in enumerate(keys) if key not in state.patients.shared}
    said = np.full((len(state.suggestions), len(keys), head.classes), np.nan, np.float32)
    weights = np.zeros(said.shape[:2], np.float32)
    for number, source in enumerate(state.suggestions.values()):
        if suggestions := list(answered(source, row_of)):
            rows = [row_of[suggestion.id] for suggestion in suggestions]
            said[number, rows] = _as_numbers(suggestions, head, state.settings.classes)
            weights[number, rows] = [_weight(suggestion) for suggestion in suggestions]
    return Lesson(id_array(keys), patients_of(state, keys), said, weights)


def _as_numbers(suggestions: Sequence[Suggestion], head: Head, classes: Sequence[str]) -> np.ndarray:
    """Probabilities stand in for the answer, where there are any."""
    targets = head.targets([suggestion.answer for suggestion in suggestions], classes)
    numbers = head.as_numbers(head.standardised(targets)).astype(np.float32)
    for row, suggestion in zip(numbers, suggestions, strict=True):
        if suggestion.probabilities:
            row[:] = [suggestion.probabilities.get(name, said) for name, said in zip(classes, row, strict=True)]
    return numbers


def _weight(suggestion: Suggestion) -> float:
    """Probabilities hold their doubt themselves."""
    usable = 1 if suggestion.p_id is None else suggestion.p_id
    return max(usable * (1 if suggestion.probabilities else suggestion.sureness), _LEAST_WEIGHT)
