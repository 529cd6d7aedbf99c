"""What the sources think of each image, once its look-alikes have had their say.

A source that is wrong on one image in ten still calls much junk usable, and names a rare class more often by mistake
than rightly. Its student, which goes by all similar images, sees through most of that.
"""

from functools import cached_property

import numpy as np

from diagnose.learning.teaching.students import FEWEST_SUGGESTIONS, MOST_SUGGESTIONS, Student, shortened
from diagnose.selection.steering.advice import Advice

_AXES = 128
_SURELY_LEARNT = 4.0  # standard errors, from which a student has found something in the images
_LEAST_LIKELY = 0.02  # so that a suggestion which no student can confirm still counts
_RARE = 0.5  # of an even share
_REFUTED_BY = 2  # usable images that a source took for junk, unless it was right more often


class Opinions:
    """`features` has a row for each image of the advice, and `labels` the rows of the labelled ones."""

    def __init__(self, advice: Advice, features: np.ndarray, labels: np.ndarray) -> None:
        self.advice, self.features, self.labels = advice, features, labels

    @cached_property
    def suspects(self) -> tuple[np.ndarray, np.ndarray]:
        """Which images some source takes for junk, and which of those only by being silent on them and their like.

        Labels can refute a source, which then has no say.
        """
        called, passed_over = np.zeros((2, len(self.advice.ids)), bool)
        for junk, kinds in zip(self.advice.junk, self.advice.kinds, strict=True):
            says_junk = bool((junk > 0.5).any())
            suspects = self._called_junk(junk) if says_junk else self._passed_over(junk, kinds)
            verdicts = self.advice.is_usable[suspects[self.labels]]
            if verdicts.sum() < max(_REFUTED_BY, (~verdicts).sum()):
                (called if says_junk else passed_over)[suspects] = True
        # One source's silence counts for nothing against another's word.
        passed_over &= np.isnan(self.advice.junk).all(0) & ~called
        return called | passed_over, passed_over

    @cached_property
    def kinds(self) -> np.ndarray:
        """[images, kinds]: how much speaks for each image's being of each kind. It is 0 where no source says so."""
        scores = np.zeros(self.advice.kinds.shape[1:])
        for junk, said in zip(self.advice.junk, self.advice.kinds, strict=True):
            likely = self._by_look_alikes(said, ~np.isnan(junk))
            if likely is None:  # the source may be random. Its word is still the only way to a rare kind
                scores += said * _LEAST_LIKELY * (said.mean(0) < _RARE / max(said.shape[1], 2))
            else:
                scores += said * likely.clip(_LEAST_LIKELY, 1)
        return scores

    def _called_junk(self, junk: np.ndarray) -> np.ndarray:
        likely = self._by_look_alikes(junk[:, None], ~np.isnan(junk))
        return (junk > 0.5) if likely is None else (junk > 0.5) | (likely[:, 0] > 0.5)

    def _passed_over(self, junk: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """A source that never says junk may have been given only the task's images, or just some of the pool.

        So silence counts only for images unlike all that it covers. And a source that lacks a class, as does a list of
        cases, may be silent on that class.
        """
        is_silent = np.isnan(junk)
        names_absence = (~is_silent & ~kinds.any(1)).any()  # as with No Finding
        names_all = names_absence or (kinds.shape[1] > 1 and kinds.any(0).all())
        covered = self._by_look_alikes(~is_silent[:, None], np.ones_like(is_silent)) if names_all else None
        if covered is None:
            return np.zeros_like(is_silent)
        usual = min(np.median(covered[~is_silent]), 1)  # the share of their like that it covers
        return is_silent & (covered[:, 0] < usual * (1 + usual) / 2)  # the fuller that is, the more a gap means

    def _by_look_alikes(self, said: np.ndarray, is_covered: np.ndarray) -> np.ndarray | None:
        """Returns what a student says of each image without its own suggestion, if it has learnt anything."""
        heard = np.flatnonzero(is_covered)[:MOST_SUGGESTIONS]
        if len(heard) < FEWEST_SUGGESTIONS or not np.ptp(said[heard].astype(float), axis=0).any():
            return None
        student = Student(self._rows[heard], said[heard].astype(float), np.ones(len(heard)))
        answers = student.answers(self._rows)
        answers[heard] = student.left_out
        return answers if student.evidence >= _SURELY_LEARNT else None

    @cached_property
    def _rows(self) -> np.ndarray:
        rows = shortened(self.features, _AXES).rows
        return rows / np.sqrt(np.square(rows - rows.mean(0)).sum(1).mean()).clip(min=1e-9)
