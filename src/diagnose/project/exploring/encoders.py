"""Changes a project's encoder, and compares encoders on its labels."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NotRequired, TypedDict, cast

import numpy as np
import torch

from diagnose.base.config import distinct
from diagnose.base.errors import UserError
from diagnose.base.progress import warn, working
from diagnose.data.dataset import Corpus, KnownLabels
from diagnose.data.labels import OOD
from diagnose.engine.round import Pipeline
from diagnose.engine.runner import Runner
from diagnose.evaluation.metrics import Estimate
from diagnose.evaluation.patients import patient_folds
from diagnose.evaluation.trials import ModelTrial
from diagnose.imaging.ids import id_list
from diagnose.jobs import Machine
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.choice import check_size, checked
from diagnose.learning.encoders.names import (
    BEST,
    DEFAULT_PRETRAINED,
    DINO,
    JOIN,
    anchored,
    costs_nothing,
    embeddings_in,
    parts_of,
)
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.networks import batch_size
from diagnose.learning.settings import LearnerSettings
from diagnose.project.editing import changing
from diagnose.project.embeddings.places import copies_root, lacking_embeddings
from diagnose.project.embeddings.taking_in import update_embeddings, with_files, without_files
from diagnose.project.examples import answers_of, head_of, patients_of
from diagnose.project.folder import ProjectFolder
from diagnose.project.pixels import images_at
from diagnose.project.planning.decisions import current_plan
from diagnose.project.planning.revising import planned_pipeline
from diagnose.project.state import State
from diagnose.project.updating import update_project

USUAL, USUAL_SIZES = [DEFAULT_PRETRAINED, DINO, BEST], [112, 224]
MOST_LABELS, MOST_WHOLE_CASES = 1000, 100
_REPEATS, _FOLDS = 3, 5


class EncoderRow(TypedDict):
    encoder: str
    input_size: int | None  # embeddings have none
    seconds: float  # that the whole pool would take
    balanced_accuracy: NotRequired[Estimate]  # or else `score`, as the trial says
    score: NotRequired[Estimate]
    gain: Estimate  # over the present encoder
    advised: bool


@dataclass(frozen=True)
class EncoderComparison:
    """The first row is the project's present encoder."""

    rows: list[EncoderRow]
    trial: ModelTrial

    @property
    def advised(self) -> EncoderRow:
        return next(row for row in self.rows if row["advised"])


def change_encoder(folder: ProjectFolder, name: str | None, size: int | None, machine: Machine) -> LearnerSettings:
    """Returns the learner that all later rounds have, in all clones. Labels and earlier rounds' models stay."""
    learner = folder.settings.changed(learner=folder.settings.learner.changed(encoder=name, input_size=size)).learner
    check_size(learner.encoder_name, size)
    learner = checked(learner, folder.machine(machine).weights_dir)
    with changing(folder, "Change the encoder"):
        learner = without_files(folder, learner)
        if learner.on_embeddings and folder.place:
            folder.scan()
            update_embeddings(State(folder), learner.encoder_name)
        folder.change_settings(learner=learner)
    return learner


def compare_encoders(
    folder: ProjectFolder, names: Sequence[str], sizes: Sequence[int], run: Runner
) -> EncoderComparison:
    """Returns how linear probes do, cross-validated by patient on the training labels. The test set stays closed."""
    with folder.locked():
        state = run.uncached(update_project, folder)
    trial_class = state.settings.scoring.trial_class
    if trial_class is None:
        raise UserError("Encoders are compared on one class or number an image. --use changes one all the same.")
    plan = current_plan(state)
    whole = plan if plan and plan.over_parts else None  # or a finding in a few parts would leave all at chance
    trial_of = partial(_trial, state, trial_class, are_whole=bool(whole))
    trial_of(lacking=set())  # which refuses too few labels, before anything is downloaded
    learners, head = _candidates(state, names, sizes, run), head_of(state)
    trial, answers, patients = trial_of(lacking=_lacking(state, learners))
    marks, seconds = [], []
    for learner in learners:
        working(f"Trying {learner.encoder_name} at {learner.size(0)} px")
        if whole and not learner.on_embeddings:
            tried = replace(whole, encoder=learner.encoder_name, input_size=learner.size(0))
            pipeline = planned_pipeline(state, run, tried, id_list(answers.ids))
        else:
            images, corpus, copies = images_at(state, learner.size(0)), Corpus(answers.ids), copies_root(folder)
            pipeline = Pipeline.prepare(
                run, images, corpus, answers, head=head, learner=learner, seed=0, embeddings=copies
            )
        marks.append(np.mean([trial.marks(held_out) for held_out in _held_out(pipeline, answers, patients)], 0))
        assert pipeline.pretrained is not None
        pictures = len(state.corpus) * state.settings.reading.pictures
        seconds.append(round(pictures * seconds_a_picture(pipeline.pretrained, run.device), 1))
    standings = trial.standings(np.array(marks))
    best = trial.advised(standings, seconds)
    rows = [
        {
            "encoder": with_files(folder, learner.encoder_name),
            "input_size": None if costs_nothing(learner.encoder_name) else learner.size(0),
            "seconds": seconds[index],
            trial.score_key: standings[index].score,
            "gain": standings[index].gain,
            "advised": index == best,
        }
        for index, learner in enumerate(learners)
    ]
    return EncoderComparison(cast(list[EncoderRow], rows), trial)


def _trial(
    state: State, kind: type[ModelTrial], *, are_whole: bool, lacking: set[str]
) -> tuple[ModelTrial, KnownLabels, np.ndarray]:
    """Returns the trial with its labels and their patients. Ids are digests, so the first are a random sample."""
    usable = [(key, label) for key, label in state.training.items() if key not in lacking]
    labels = dict(sorted(usable, key=lambda pair: (not pair[1].on_target, pair[0]))[:MOST_LABELS])
    if are_whole:  # such a model learns nothing from junk
        labels = dict([(key, label) for key, label in labels.items() if label.label != OOD][:MOST_WHOLE_CASES])
    labels = dict(sorted(labels.items()))
    answers, patients = answers_of(state, labels), patients_of(state, labels)
    trial = kind(answers.targets[answers.on_target], patients[answers.on_target])
    trial.check()
    return trial, answers, patients


def _lacking(state: State, learners: Sequence[LearnerSettings]) -> set[str]:
    """Takes in the learners' embeddings, and returns the labels that any lacks, since all are judged on the same."""
    joined = JOIN.join(learner.encoder_name for learner in learners)
    with state.folder.locked():
        update_embeddings(state, joined)
    return lacking_embeddings(state.folder, state.training, joined)


def _candidates(state: State, names: Sequence[str], sizes: Sequence[int], run: Runner) -> list[LearnerSettings]:
    present = state.settings.learner
    probe = present.without_pool() if present.pretrained else LearnerSettings()
    if not present.pretrained:
        warn("The project trains from scratch, so a probe on ResNet-18 stands in for it.")
    usable = [anchored(name) for name in names] or [name for name in USUAL if _is_at_hand(name, run)]
    encoders = distinct([probe.encoder_name, *usable])
    if sizes and all(map(costs_nothing, encoders)):
        check_size(encoders[0], sizes[0])
    pairs = [
        (name, probe.size(0) if costs_nothing(name) else size) for size in sizes or USUAL_SIZES for name in encoders
    ]
    learners = [
        checked(probe.changed(encoder=name, input_size=size), run.machine.weights_dir)
        for name, size in distinct([(probe.encoder_name, probe.size(0)), *pairs])
    ]
    named = [without_files(state.folder, learner) for learner in learners]
    return list({(learner.encoder_name, learner.size(0)): learner for learner in named}.values())


def _is_at_hand(name: str, run: Runner) -> bool:
    try:
        Pretrained.find(name, 0, run.machine.weights_dir)
    except UserError as error:
        if len(parts_of(name)) == 1:
            warn(f"Left out {name}. {error}")
        return False
    return True


def _held_out(pipeline: Pipeline, answers: KnownLabels, patients: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the predictions on the ID labels, for each of several ways to cut the folds, since one says little."""
    strata = pipeline.head.strata(answers.targets)
    for repeat in range(_REPEATS):
        renumbered = np.random.default_rng(repeat).permutation(patients.max() + 1)[patients]
        order = np.argsort(renumbered, kind="stable")
        folds = np.empty(len(order), int)
        folds[order] = patient_folds(strata[order], renumbered[order], _FOLDS)
        logits = pipeline.cross_validate(folds, answers.ids, folds, {})
        yield pipeline.head.predict(logits[answers.on_target])


def seconds_a_picture(pretrained: Pretrained, device: torch.device) -> float:
    """Returns the encoder's time for one picture. It is timed afresh, since features may have come from the cache."""
    if embeddings_in(pretrained.name):
        return sum(seconds_a_picture(part, device) for part in pretrained.parts if not costs_nothing(part.name))
    encoder = make_encoder(pretrained.name, pretrained.size, pretrained).eval().to(device)
    images = torch.rand(batch_size(pretrained.size, 1, device), 3, pretrained.size, pretrained.size, device=device)
    times = []
    for _ in range(2):
        began = time.perf_counter()
        with torch.inference_mode():
            encoder(images.contiguous(memory_format=torch.channels_last))[-1].cpu()
        times.append(time.perf_counter() - began)
    return min(times) / len(images)
