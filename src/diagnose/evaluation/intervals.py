"""95% intervals for scores on images, of which a patient may have many.

Resampling patients gives a score's variance, and so the number of independent images that it is worth. Wilson's
interval on that number keeps a width at a perfect score, where the resamples themselves are all alike.
"""

from typing import Any

import numpy as np
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

Z = float(stats.norm.ppf(0.975))
RESAMPLES = 1000
_MANY_PATIENTS = 5000  # past this the intervals are narrow, and fewer resamples save memory
Estimate = list[float] | None  # the value, then its interval


def wilson(hits: float, trials: float) -> Estimate:
    if not trials:
        return None
    low, high = proportion_confint(hits, trials, method="wilson")
    value = hits / trials
    return [value, float(np.clip(low, 0, value)), float(np.clip(high, value, 1))]


def as_score(estimate: Estimate) -> dict[str, Any]:
    """As an evaluation holds the figure that its task goes by."""
    return {"score": estimate[0] if estimate else None, "score_interval": (estimate or [])[1:]}


def percentiles(values: np.ndarray) -> Estimate:
    """The first is the data's own, and the others are its resamples'. NaN is a value that could not be had."""
    if np.isnan(values[0]) or np.isnan(values[1:]).all():
        return None
    low, high = np.nanpercentile(values[1:], [2.5, 97.5])
    return [float(values[0]), float(min(low, values[0])), float(max(high, values[0]))]


class PatientResamples:
    """Seeded bootstrap draws of whole patients. `patients` has an entry for each image."""

    def __init__(self, patients: np.ndarray) -> None:
        names, self.patients = np.unique(patients, return_inverse=True)
        self.count = count = len(names)
        random = np.random.default_rng(0)
        resamples = RESAMPLES if count <= _MANY_PATIENTS else RESAMPLES // 5
        self.times_drawn = np.empty((resamples, count))
        for row in self.times_drawn:
            row[:] = np.bincount(random.integers(max(count, 1), size=count), minlength=count)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Of `values`, [image, ...], over the images themselves and then over each resample."""
        by_patient = np.zeros((self.count, *values.shape[1:]))
        np.add.at(by_patient, self.patients, values)
        return np.concatenate([by_patient.sum(0)[None], self.times_drawn @ by_patient])

    def balanced_accuracy(self, hits: np.ndarray, targets: np.ndarray) -> Estimate:
        """The mean of each class's share of `hits`."""
        classes = [targets == target for target in np.unique(targets)]
        value = np.mean([hits[members].mean() for members in classes])
        resampled = np.nanmean([self._means(hits, members) for members in classes], 0)
        # A mean over classes is worth their number times the harmonic mean of what each is worth.
        patients = len(classes) ** 2 / sum(1 / self._patient_count(members) for members in classes)
        return _interval(float(value), resampled, patients, len(hits))

    def share(self, hits: np.ndarray, members: np.ndarray) -> Estimate:
        """The share of the `members` that are `hits`."""
        images = int(members.sum())
        if len(np.unique(self.patients[members])) == images:
            return wilson(int(hits[members].sum()), images)
        return _interval(hits[members].mean(), self._means(hits, members), self._patient_count(members), images)

    def auroc(self, scores: np.ndarray, positive: np.ndarray) -> Estimate:
        positives = int(positive.sum())
        negatives = int((~positive).sum())
        if not positives or not negatives:
            return None
        areas = self.aurocs(scores, positive, ~positive)
        patients = min(self._patient_count(positive), self._patient_count(~positive))
        return _interval(areas[0], areas[1:], patients, 3 * min(positives, negatives))

    def aurocs(self, scores: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
        """The images' own, and then each resample's to the first order. An image on neither side does not count."""
        # DeLong's placements: the share of the other side that an image is rightly ordered against.
        others_below = np.zeros(len(scores))
        others_below[positive | negative] = stats.rankdata(scores[positive | negative])
        for side in (positive, negative):
            others_below[side] -= stats.rankdata(scores[side])
        placements = np.where(positive, others_below / negative.sum(), 1 - others_below / positive.sum())
        area = placements[positive].mean()
        return np.r_[area, (self._means(placements, positive) + self._means(placements, negative) - area)]

    def _patient_count(self, members: np.ndarray) -> float:
        """Kish's effective number, which is lower where a few patients have most of the images."""
        images = np.bincount(self.patients, members)
        return float(images.sum() ** 2 / np.square(images).sum())

    def _means(self, values: np.ndarray, members: np.ndarray) -> np.ndarray:
        """The members' mean in each resample; NaN where it holds none of them."""
        totals = self.times_drawn @ np.bincount(self.patients, values * members)
        counts = self.times_drawn @ np.bincount(self.patients, members)
        return totals / np.where(counts > 0, counts, np.nan)


def _interval(value: float, resampled: np.ndarray, patients: float, most: int) -> Estimate:
    """The score is worth at least its `patients`, and at `most` what independent images could give."""
    worth = patients
    variance = np.nanvar(resampled)
    if patients >= 2 and variance > 1e-12:
        few_patients = (Z / stats.t.ppf(0.975, patients - 1)) ** 2 * (patients - 1) / patients
        worth = float(np.clip(few_patients * value * (1 - value) / variance, patients, most))
    return [float(value), *(wilson(value * worth, worth) or [])[1:]]
