"""The model of classes, whose score can be forecast."""

import numpy as np

from diagnose.imaging.ids import id_array
from diagnose.problems.classification.calibrated import CalibratedModelling
from diagnose.problems.classification.learning_curve import FoldedExamples, learning_curve
from diagnose.problems.parts.scores import HeldOut, ScoredItems


class ClassModelling(CalibratedModelling):
    def learning_curve(self, scored: ScoredItems) -> np.ndarray | None:
        """Returns the hits of probes on parts of the labels. A learner without pretrained features has none."""
        assert isinstance(scored, HeldOut)
        fitted, run = self.fitted, self.fitted.run
        if not fitted.learner.pretrained:
            return None
        keys = list(self.project.training)
        labeled = FoldedExamples(
            id_array(keys), fitted.answers.targets, fitted.patients_of(keys), fitted.folds_of(keys)
        )
        folds = np.full(len(scored.keys), -1) if scored.source == "test" else fitted.folds_of(scored.keys)
        hits = run(
            learning_curve,
            fitted.head,
            fitted.learner.probe_c,
            labeled=run.put(labeled),
            features=fitted.features(),
            scored=run.put(FoldedExamples(id_array(scored.keys), scored.targets, scored.patients, folds)),
            scored_features=fitted.features(scored.keys),
            seed=fitted.seed,
        )
        return run.get(hits, np.ndarray)
