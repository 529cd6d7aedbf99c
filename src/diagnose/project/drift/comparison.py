"""Compares new images with a random sample of a project's archive.

An image that a model was fitted on looks more usual to it than any new one. So the sample is cut into folds of
patients, and each fold is compared with the new images through the eyes of a model that has seen neither.
"""

from collections.abc import Callable

import numpy as np

from diagnose.data.labels import ID_FROM
from diagnose.engine.round import Pipeline
from diagnose.evaluation.shifts import Whitening, patient_means, rise_in_share, shift_in_mean
from diagnose.learning.gate.gate import Gate
from diagnose.project.drift.fold_model import FoldModel, ImageSample, Impression
from diagnose.project.drift.grouping import guess_patients, may_be_one_series
from diagnose.project.drift.verdict import (
    FEWEST_IMAGES,
    FEWEST_KNOWN_PATIENTS,
    FEWEST_PATIENTS,
    ClassShift,
    DriftComparison,
    DriftSummary,
    FeatureShift,
    RefusalShift,
)

_FOLDS = 3
_FEWEST_IN_A_FOLD = FEWEST_KNOWN_PATIENTS // _FOLDS
_LOOK_ALIKES = 14  # the archive's guessed groups hold at most so many images on average
_FLOOR = 0.003  # the share of the variance from which a direction is played down
_FAR = 0.99  # an image that is more unusual than this share of the archive is never joined with another by a guess

ClassesOf = Callable[[np.ndarray], dict[str, np.ndarray]]  # from logits to whether each image is given each class


class KnownImages:
    """A random `sample` of the images that the `pipeline`'s model was fitted on, ready to be compared with any others.

    `relatives` returns the ids of all the pipeline's images that share a patient with the ids that it is given.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        sample: ImageSample,
        relatives: Callable[[np.ndarray], np.ndarray],
        classes_of: ClassesOf,
    ) -> None:
        self._sample, self._classes_of = sample, classes_of
        self._gate = pipeline.run.get(pipeline.fit_gate().part("gate"), Gate)
        self._whitening = Whitening.fit(sample.features, _FLOOR)
        self._per_patient = len(relatives(sample.ids)) / len(np.unique(sample.patients))  # images
        patients = sample.patients
        if not sample.are_patients_known:
            remainders = self._whitening.remainders(sample.features)
            fewest = max(2 * FEWEST_KNOWN_PATIENTS, len(patients) // _LOOK_ALIKES)
            patients = guess_patients(remainders, patients, sample.paths, fewest)
        self._patient_count = len(np.unique(patients))
        # For each fold: its model, what that makes of the fold's images, and their patients.
        self._models: list[FoldModel] = []
        self._held_out: list[Impression] = []
        self._patients: list[np.ndarray] = []
        if self._patient_count < FEWEST_KNOWN_PATIENTS:
            return
        folds = np.unique(patients, return_inverse=True)[1] % _FOLDS
        for fold in range(_FOLDS):
            rows = np.flatnonzero(folds == fold)
            whitening = Whitening.fit(sample.features[folds != fold], _FLOOR)
            model = FoldModel.fit(pipeline, relatives(sample.ids[rows]), whitening)
            self._models.append(model)
            self._held_out.append(model.look_at(sample, rows))
            self._patients.append(patients[rows])

    def compare(self, new: ImageSample) -> DriftComparison:
        """Returns how the new images differ from the known ones."""
        rows = np.arange(len(new.ids))
        p_id = self._gate.p_id(new.features, rows, new.lengths)
        remainders = self._whitening.remainders(new.features)
        seen = [model.look_at(new, rows) for model in self._models]
        near = rows[self._is_near(seen)] if seen else rows
        patients = self._patients_of(new, remainders, near)
        summary = DriftSummary(
            verdict="too few to tell",
            images=len(rows),
            patients=len(np.unique(patients)),
            are_patients_guessed=not new.are_patients_known,
            known_images=len(self._sample.ids),
            known_patients=self._patient_count,
            refused=self._shift_in_refusals(seen, patients, p_id) if seen else None,
        )
        if summary.refused and _are_enough(patients):
            features = self._shift_in_features(seen, patients, rows)
            # The usual junk waters a shift down, so the accepted images are also tested by themselves.
            accepted = rows[np.mean([each.is_refused for each in seen], 0) < 0.5]
            among_accepted = self._patients_of(new, remainders, np.intersect1d(near, accepted))
            if not features.is_drift and _are_enough(among_accepted[accepted]):
                second = self._shift_in_features(seen, among_accepted, accepted)
                features = second if second.is_drift else features
            summary = summary.judged(features, self._shifts_in_classes(seen, patients))
        return DriftComparison(summary, p_id, np.linalg.norm(remainders, axis=1) * new.lengths, patients)

    def _patients_of(self, new: ImageSample, remainders: np.ndarray, near: np.ndarray) -> np.ndarray:
        """Only the `near` rows are guessed at: images of a wholly new kind look alike without being one patient's."""
        patients = np.unique(new.patients, return_inverse=True)[1]
        if new.are_patients_known:
            return patients
        guessed = guess_patients(remainders[near], patients[near], [new.paths[row] for row in near], FEWEST_PATIENTS)
        patients[near] = len(patients) + (0 if may_be_one_series(new.paths, self._per_patient) else guessed)
        return patients

    def _is_near(self, seen: list[Impression]) -> np.ndarray:
        usual = np.concatenate([held_out.novelty for held_out in self._held_out])
        return np.mean([each.novelty for each in seen], 0) <= np.quantile(usual, _FAR)

    def _shift_in_refusals(self, seen: list[Impression], patients: np.ndarray, p_id: np.ndarray) -> RefusalShift:
        usual = np.concatenate([held_out.is_refused for held_out in self._held_out])
        refused = np.mean([each.is_refused for each in seen], 0)
        rise = rise_in_share(refused, patients, usual, np.concatenate(self._patients))
        return RefusalShift(new=float(np.mean(p_id < ID_FROM)), usual=float(usual.mean()), p=rise.p)

    def _shift_in_features(self, seen: list[Impression], patients: np.ndarray, rows: np.ndarray) -> FeatureShift:
        """Returns the shift of the new images in these rows."""
        shifts = []
        for new, known, known_patients in zip(seen, self._held_out, self._patients, strict=True):
            kept = _with_no_more_junk(known.is_refused, known_patients, float(new.is_refused[rows].mean()))
            known_means = patient_means(known.directions[kept], known_patients[kept])
            shifts.append(shift_in_mean(patient_means(new.directions[rows], patients[rows]), known_means))
        return FeatureShift(*np.median(shifts, 0).tolist())

    def _shifts_in_classes(self, seen: list[Impression], patients: np.ndarray) -> list[ClassShift]:
        """Only the images that the gate accepts get a class. A new one counts with each fold's answer."""
        given, new_patients = self._classes_given(seen, [patients] * len(seen))
        usual, known_patients = self._classes_given(self._held_out, self._patients)
        shifts = []
        for name in given if given and usual else ():
            rise = rise_in_share(given[name], new_patients, usual[name], known_patients)
            fall = rise_in_share(usual[name], known_patients, given[name], new_patients)
            p = min(1.0, 2 * min(rise.p, fall.p) * len(given))  # for two sides, and Bonferroni's for the classes
            shifts.append(ClassShift(name=name, new=float(given[name].mean()), usual=float(usual[name].mean()), p=p))
        return shifts

    def _classes_given(
        self, seen: list[Impression], patients: list[np.ndarray]
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        is_accepted = ~np.concatenate([each.is_refused for each in seen])
        logits = np.concatenate([each.logits for each in seen])[is_accepted]
        return self._classes_of(logits) if len(logits) else {}, np.concatenate(patients)[is_accepted]


def _are_enough(patients: np.ndarray) -> bool:
    return len(patients) >= FEWEST_IMAGES and len(np.unique(patients)) >= FEWEST_PATIENTS


def _with_no_more_junk(is_refused: np.ndarray, patients: np.ndarray, share: float) -> np.ndarray:
    """Returns which known images to keep, so that at most this share is refused. Less junk than usual is no drift."""
    most = np.sum(~is_refused) * share / max(1 - share, 1e-6)
    kept = ~is_refused | (np.cumsum(is_refused) <= most)  # their order is that of their ids, and so random
    return kept if len(np.unique(patients[kept])) >= _FEWEST_IN_A_FOLD else np.ones_like(kept)
