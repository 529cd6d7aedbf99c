"""The step that hears each source, weighs it against the labels, and returns what the trusted ones teach."""

from dataclasses import dataclass

import numpy as np

from diagnose.data.dataset import Examples
from diagnose.imaging.ids import positions
from diagnose.learning.encoders.features import Features
from diagnose.learning.head import Head
from diagnose.learning.linear import one_thread
from diagnose.learning.pooled_probe import z_scores
from diagnose.learning.teaching.agreement import meaning_of
from diagnose.learning.teaching.lesson import Lesson
from diagnose.learning.teaching.starts import Prior, TaughtViews
from diagnose.learning.teaching.students import FEWEST_SUGGESTIONS, ShortRows, Student, shortened
from diagnose.learning.teaching.trust import patient_weights, weigh_students

_AXES = 384  # more add little, since noisy suggestions need a penalty that drowns the weak directions anyway
_LEAST_LEARNT = 2.0  # standard errors, below which a student may have found nothing in the images
_AGAINST_UNLEARNT = 6.0  # log-odds, which its source's agreement with the labels must then make up for
_FEWEST_PATIENTS = 3  # with labels
_MOST_WEIGHED = 500  # labels, since the work is cubic in them


@dataclass(frozen=True)
class Teaching:
    prior: Prior | None  # if any source is trusted
    trust: list[float]  # in each source, from 0 to 1
    heard: list[int]  # how many of its suggestions on unlabelled images there were
    is_translated: list[bool]  # whether it means other answers than it gives


def lesson_rows(features: Features, is_unit: bool) -> ShortRows:
    """Returns the rows on which the students learn. A model of whole cases does not scale each to unit length."""
    if is_unit:
        return shortened(np.asarray(features.matrix), _AXES)
    assert features.lengths is not None
    lengths = features.lengths / np.sqrt(len(features.mean), dtype=np.float32)
    return shortened(features.matrix * lengths[:, None], _AXES)


def teach(lesson: Lesson, short: ShortRows, reads: TaughtViews, labeled: Examples, head: Head) -> Teaching:
    """Returns what the sources teach, as far as these labels show that it helps. `short` has the lesson's rows."""
    sources, labels = len(lesson.said), positions(lesson.ids, labeled.ids)
    numbers = np.ma.masked_invalid(head.as_numbers(head.standardised(labeled.targets)).astype(float))
    truth, scale = z_scores(numbers.filled(np.nan)), numbers.std(0).filled(0)
    counts = np.count_nonzero(np.delete(lesson.weights, labels, 1), 1).tolist()
    weighed = slice(_MOST_WEIGHED)  # the labels are in the order of their ids, which is a random one
    patients = lesson.patients[labels][weighed]
    if len(np.unique(patients)) < _FEWEST_PATIENTS or not truth[weighed].any():
        return Teaching(None, [0.0] * sources, counts, [False] * sources)

    with one_thread():
        heard = [_hear(lesson, source, short.rows, labels, truth * scale) for source in range(sources)]
        answers = np.stack([each.held_out[weighed] for each in heard]) * (scale > 0) / scale.clip(min=1e-9)
        evidence = [each.evidence for each in heard]
        weights, damping = weigh_students(short.rows[labels][weighed], truth[weighed], patients, answers, evidence)
    trust = [round(min(float(each[scale > 0].mean()), 1.0), 2) for each in weights]
    is_translated = [bool(each.is_translated and share) for each, share in zip(heard, trust, strict=True)]
    if not weights.any():
        return Teaching(None, trust, counts, is_translated)

    slopes = np.einsum("sfk,sk->fk", [each.slopes for each in heard], weights)
    shifts = np.einsum("slk,sk->lk", [each.shifts for each in heard], weights)
    damping = max(damping, 1 - _MOST_WEIGHED / len(labels))  # labels that were not weighed have more to teach
    return Teaching(Prior(reads, short.axes @ slopes, shifts, damping), trust, counts, is_translated)


@dataclass(frozen=True)
class _Heard:
    """One source's student, in the readers' terms."""

    slopes: np.ndarray
    held_out: np.ndarray  # its answer for each label, had it heard nothing of the label's patient
    shifts: np.ndarray  # by how much that differs from its answer
    evidence: float = -np.inf
    is_translated: bool = False


def _hear(lesson: Lesson, source: int, rows: np.ndarray, labels: np.ndarray, truth: np.ndarray) -> _Heard:
    """`labels` are the places of the labelled images in the lesson, and `truth` is centred."""
    said = lesson.said[source].astype(float)
    covered = np.setdiff1d(np.flatnonzero(lesson.weights[source]), labels)  # a label replaces its suggestion
    centred = np.ma.masked_invalid(said) - np.ma.masked_invalid(said).mean(0)
    if len(covered) < FEWEST_SUGGESTIONS or not centred.filled(0).any():
        return _Heard(np.zeros((rows.shape[1], truth.shape[1])), np.zeros_like(truth), np.zeros_like(truth))
    student = Student(rows[covered], said[covered], lesson.weights[source, covered])

    both = lesson.weights[source, labels] > 0
    pairs = centred[labels[both]], np.ma.array(truth[both])
    said_of_labels, truth_of_labels = ((values - values.mean(0)).filled(0) for values in pairs)
    meaning = meaning_of(said_of_labels, truth_of_labels, patient_weights(lesson.patients[labels[both]]))
    # A source may be timid, or measure in another unit.
    translation = meaning.translation * np.sqrt(np.square(truth).mean() / np.square(centred).mean())

    answers, patients = student.answers(rows[labels]), lesson.patients[labels]
    held_out = answers.copy()
    for patient in np.intersect1d(patients, lesson.patients[covered]):
        own, unheard = patients == patient, np.flatnonzero(lesson.patients[covered] == patient)
        held_out[own] = student.answers_without(unheard, rows[labels[own]])
    return _Heard(
        slopes=student.slopes @ translation,
        held_out=held_out @ translation,
        shifts=(held_out - answers) @ translation,
        evidence=meaning.evidence - _AGAINST_UNLEARNT * (student.evidence < _LEAST_LEARNT),
        is_translated=meaning.is_translated,
    )
