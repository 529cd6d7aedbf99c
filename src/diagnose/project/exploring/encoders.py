"""Changes a project's encoder, and compares encoders on its labels."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
from diagnose.learning.encoders.choice import checked
from diagnose.learning.encoders.names import BEST, DEFAULT_PRETRAINED, DINO, anchored, parts_of
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.networks import batch_size
from diagnose.learning.settings import LearnerSettings
from diagnose.project.editing import changing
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
    input_size: int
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
    learner = checked(
        folder.settings.learner.changed(encoder=name, input_size=size), folder.machine(machine).weights_dir
    )
    with changing(folder, "Change the encoder"):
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
    answers, patients = _labels(state, are_whole=bool(whole))
    trial = trial_class(answers.targets[answers.on_target], patients[answers.on_target])
    trial.check()
    learners, head = _candidates(state, names, sizes, run), head_of(state)
    marks, seconds = [], []
    for learner in learners:
        working(f"Trying {learner.encoder_name} at {learner.size(0)} px")
        if whole:
            tried = replace(whole, encoder=learner.encoder_name, input_size=learner.size(0))
            pipeline = planned_pipeline(state, run, tried, id_list(answers.ids))
        else:
            images = images_at(state, learner.size(0))
            pipeline = Pipeline.prepare(run, images, Corpus(answers.ids), answers, head=head, learner=learner, seed=0)
        marks.append(np.mean([trial.marks(held_out) for held_out in _held_out(pipeline, answers, patients)], 0))
        assert pipeline.pretrained is not None
        pictures = len(state.corpus) * state.settings.reading.pictures
        seconds.append(round(pictures * seconds_a_picture(pipeline.pretrained, run.device), 1))
    standings = trial.standings(np.array(marks))
    best = trial.advised(standings, seconds)
    rows = [
        {
            "encoder": learner.encoder_name,
            "input_size": learner.size(0),
            "seconds": seconds[index],
            trial.score_key: standings[index].score,
            "gain": standings[index].gain,
            "advised": index == best,
        }
        for index, learner in enumerate(learners)
    ]
    return EncoderComparison(cast(list[EncoderRow], rows), trial)


def _labels(state: State, *, are_whole: bool) -> tuple[KnownLabels, np.ndarray]:
    """Returns the labels to compare on, and their patients. Ids are digests, so the first are a random sample."""
    labels = dict(sorted(state.training.items(), key=lambda pair: (not pair[1].on_target, pair[0]))[:MOST_LABELS])
    if are_whole:  # such a model learns nothing from junk
        labels = dict([(key, label) for key, label in labels.items() if label.label != OOD][:MOST_WHOLE_CASES])
    labels = dict(sorted(labels.items()))
    return answers_of(state, labels), patients_of(state, labels)


def _candidates(state: State, names: Sequence[str], sizes: Sequence[int], run: Runner) -> list[LearnerSettings]:
    present = state.settings.learner
    probe = present.without_pool() if present.pretrained else LearnerSettings()
    if not present.pretrained:
        warn("The project trains from scratch, so a probe on ResNet-18 stands in for it.")
    usable = [anchored(name) for name in names] or [name for name in USUAL if _is_at_hand(name, run)]
    pairs = [(name, size) for size in sizes or USUAL_SIZES for name in distinct([probe.encoder_name, *usable])]
    learners = [
        probe.changed(encoder=name, input_size=size)
        for name, size in distinct([(probe.encoder_name, probe.size(0)), *pairs])
    ]
    return [checked(learner, run.machine.weights_dir) for learner in learners]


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
    encoder = make_encoder(pretrained.name, pretrained.size, pretrained).eval().to(device)
    images = torch.rand(batch_size(pretrained.size, 1, device), 3, pretrained.size, pretrained.size, device=device)
    times = []
    for _ in range(2):
        began = time.perf_counter()
        with torch.inference_mode():
            encoder(images.contiguous(memory_format=torch.channels_last))[-1].cpu()
        times.append(time.perf_counter() - began)
    return min(times) / len(images)
