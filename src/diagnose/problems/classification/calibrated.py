"""The model of classes, grades and findings, whose probabilities are calibrated on out-of-fold predictions."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy

from diagnose.data.labels import ID_FROM
from diagnose.evaluation.sensitivity import CaseScores
from diagnose.imaging.ids import id_array, id_list
from diagnose.learning.calibration.fitting import Calibration, OutOfFold, calibrate_classes
from diagnose.learning.calibration.weights import MOST_OF_POOL, pool_weights
from diagnose.problems.parts.model import Modelling
from diagnose.problems.parts.outputs import Guess, OutputFormat
from diagnose.problems.parts.scores import HeldOut


class CalibratedModelling(Modelling):
    """It serves as it is where an item has exactly one class."""

    may_skip_folds = True

    def calibrate(self, images: OutOfFold) -> Calibration:
        """Returns the calibration that suits this problem's head."""
        return calibrate_classes(images)

    def truth(self, targets: np.ndarray) -> np.ndarray:
        """Returns the head's targets as `OutOfFold` has them."""
        return np.eye(self.fitted.head.classes, dtype=int)[targets]

    @cached_property
    def calibration(self) -> Calibration | None:
        """It is for the pool, and not for the labels' own mix."""
        if self.may_skip_folds and self.fitted.spares_folds:
            return None
        return self.calibrate(replace(self.out_of_fold, weights=self._pool_weights()))

    @cached_property
    def output(self) -> OutputFormat:
        """The priors undo the calibration's offsets, so the label stays the head's."""
        priors = scipy.special.softmax(self.calibration.offsets).tolist() if self.calibration else None
        return replace(self.plain_output, priors=priors)

    @cached_property
    def case_scores(self) -> dict[str, CaseScores]:
        if self.calibration is None:
            return {}
        images, p_id, output = self.out_of_fold, self.fitted.held_out_p_id, self.plain_output
        probabilities = self.predict(images.logits)
        is_refused = np.zeros(len(probabilities), bool) if p_id is None else p_id[self._is_id] < ID_FROM
        records = {}
        for index, name in enumerate(output.classes):
            members = output.flagged_as(index)
            scores, truth = probabilities[:, members].sum(1), images.truth[:, members].sum(1)
            known = truth >= 0
            records[name] = CaseScores.of(scores[known], truth[known] == 1, is_refused[known], images.patients[known])
        return records

    @cached_property
    def out_of_fold(self) -> OutOfFold:
        """A single patient makes a single fold, of whose logits nothing is believed but their scale."""
        fitted, keys = self.fitted, list(self.project.training)
        logits = fitted.logits(keys) if fitted.held_out_logits is None else fitted.held_out_logits
        return OutOfFold(
            logits=logits[self._is_id, :-1].astype(float),
            truth=self.truth(fitted.answers.targets[self._is_id]),
            patients=fitted.patients_of(keys)[self._is_id],
            folds=fitted.folds_of(keys)[self._is_id],
            weights=np.ones(self._is_id.sum()),
        )

    def guesses(self, logits: np.ndarray) -> list[Guess]:
        """A confidence that is not calibrated is left out."""
        return [guess if self.calibration else Guess(guess.label, None) for guess in super().guesses(logits)]

    def held_out(self, source: str, keys: list[str], targets: np.ndarray, logits: np.ndarray) -> HeldOut:
        held_out = replace(super().held_out(source, keys, targets, logits), case_scores=self.case_scores)
        if source == "test":
            return replace(held_out, is_refused=self.fitted.p_id_of(keys) < ID_FROM)
        p_id = self.fitted.held_out_p_id
        assert p_id is not None
        return replace(held_out, is_refused=p_id[self._is_id] < ID_FROM, calibrated_apart=self._calibrated_apart())

    def _calibrated_apart(self) -> np.ndarray:
        """Returns each fold's probabilities by a calibration on the others. It is for the labels, which are scored."""
        images = self.out_of_fold
        logits = np.zeros_like(images.logits)
        for fold in np.unique(images.folds):
            members = images.folds == fold
            if not members.all():
                logits[members] = self.calibrate(images.only(~members)).apply(images.logits[members])
        return self.fitted.head.predict(logits)

    def _pool_weights(self) -> np.ndarray:
        """A network from scratch has no features but those that it has fitted to the labels, which would mislead."""
        fitted, run, images = self.fitted, self.fitted.run, self.out_of_fold
        features, labeled = fitted.features(), fitted.answers.ids[self._is_id]
        if features is None:
            return images.weights
        is_imported = np.array([key not in fitted.picked for key in id_list(labeled)])
        sample, pool_size = fitted.likely_at_random
        weights = run(
            pool_weights,
            features,
            labeled=run.put(labeled),
            imported_classes=run.put((images.truth == 1) & is_imported[:, None]),
            pool=run.put(id_array(sample[:MOST_OF_POOL])),  # ids are digests, so the first are a random sample
            pool_size=pool_size,
        )
        return run.get(weights, np.ndarray)

    @property
    def _is_id(self) -> np.ndarray:
        return self.fitted.answers.on_target
