"""Statistics on images of which a patient may have many: intervals, means and folds.

Resampling patients gives a score's variance, and so the number of independent images that it is worth. Wilson's
interval on that number keeps a width at a perfect score, where the resamples themselves are all alike.
"""

import numpy as np

from diagnose.evaluation.intervals import NORMAL_95, paired_interval, student_95, wilson
from diagnose.evaluation.metrics import Estimate

RESAMPLES = 1000
_RESAMPLES_AT_ONCE = 50
_MANY_PATIENTS = 5000  # past this the intervals are narrow, and fewer resamples save memory


class PatientResamples:
    """Seeded bootstrap draws of whole patients. `patients` has an entry for each image."""

    def __init__(self, patients: np.ndarray) -> None:
        names, self.patients = np.unique(patients, return_inverse=True)
        self.count = len(names)
        self.times_drawn = _times_drawn(self.count)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Returns the sum of `values`, [image, ...], over the images themselves and then over each resample."""
        by_patient = np.zeros((self.count, *values.shape[1:]))
        np.add.at(by_patient, self.patients, values)
        return np.concatenate([by_patient.sum(0)[None], self.times_drawn @ by_patient])

    def balanced_accuracy(self, hits: np.ndarray, targets: np.ndarray) -> Estimate:
        """Returns the mean of each class's share of `hits`."""
        scores = self.balanced_accuracies(hits, targets)
        classes = [targets == target for target in np.unique(targets)]
        # A mean over classes is worth their number times the harmonic mean of what each is worth.
        patients = len(classes) ** 2 / sum(1 / self._patient_count(members) for members in classes)
        return _interval(scores[0], scores[1:], patients, len(hits))

    def balanced_accuracies(self, hits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Returns the images' balanced accuracy, then each resample's."""
        members = targets[:, None] == np.unique(targets)
        sizes = self.sums(members)
        sizes[sizes == 0] = np.nan
        return np.nanmean(self.sums(members * hits[:, None]) / sizes, 1)

    def share(self, hits: np.ndarray, members: np.ndarray) -> Estimate:
        """Returns the share of the `members` that are `hits`."""
        images = int(members.sum())
        if len(np.unique(self.patients[members])) == images:
            return wilson(int(hits[members].sum()), images)
        return _interval(hits[members].mean(), self._means(hits, members), self._patient_count(members), images)

    def of_things(self, scores: np.ndarray, things: np.ndarray) -> Estimate:
        """Returns a score from 0 to 1, which is followed by its resamples. Each image has so many `things` to score.

        For a mean over classes, `things` has a column for each. Such a mean is worth little if one class is rare.
        """
        if np.isnan(scores[0]):
            return None
        things = things.reshape(len(things), -1)
        things = things[:, things.any(0)]
        totals = things.sum(0)
        weights = np.bincount(self.patients, (things / totals).sum(1))
        patients = float(weights.sum() ** 2 / np.square(weights).sum())
        return _interval(scores[0], scores[1:], patients, round(len(totals) ** 2 / (1 / totals).sum()))

    def auroc(self, scores: np.ndarray, positive: np.ndarray) -> Estimate:
        """Returns the area under the ROC curve, or None unless both sides have images."""
        smaller_side = min(int(positive.sum()), int((~positive).sum()))
        if not smaller_side:
            return None
        areas = self.aurocs(scores, positive, ~positive)
        patients = min(self._patient_count(positive), self._patient_count(~positive))
        return _interval(areas[0], areas[1:], patients, 3 * smaller_side)

    def aurocs(self, scores: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
        """Returns the images' AUROC, then each resample's to the first order. Those on neither side do not count."""
        placed = placements(scores, positive, negative)
        area = placed[positive].mean()
        return np.r_[area, (self._means(placed, positive) + self._means(placed, negative) - area)]

    def _patient_count(self, members: np.ndarray) -> float:
        return effective_patients(self.patients[members])

    def _means(self, values: np.ndarray, members: np.ndarray) -> np.ndarray:
        """The members' mean in each resample; NaN where it holds none of them."""
        totals = self.times_drawn @ np.bincount(self.patients, values * members)
        counts = self.times_drawn @ np.bincount(self.patients, members)
        return totals / np.where(counts > 0, counts, np.nan)


def _times_drawn(count: int) -> np.ndarray:
    """Returns [resamples, count]: how often each resample holds each patient."""
    random = np.random.default_rng(0)
    resamples = RESAMPLES if count <= _MANY_PATIENTS else RESAMPLES // 5
    times = np.empty((resamples, count))
    for block in np.split(times, resamples // _RESAMPLES_AT_ONCE):
        places = random.integers(max(count, 1), size=block.shape) + count * np.arange(len(block))[:, None]
        block[:] = np.bincount(places.ravel(), minlength=block.size).reshape(block.shape)
    return times


def effective_patients(patients: np.ndarray) -> float:
    """Returns Kish's effective number, which is lower where a few patients have most of the images."""
    images = np.unique(patients, return_counts=True)[1]
    return float(images.sum() ** 2 / np.square(images).sum())


def _interval(value: float, resampled: np.ndarray, patients: float, most: int) -> Estimate:
    """The score is worth at least its `patients`, and at `most` what independent images could give."""
    worth = patients
    variance = np.nanvar(resampled)
    if patients >= 2 and variance > 1e-12:
        few_patients = (NORMAL_95 / student_95(patients - 1)) ** 2 * (patients - 1) / patients
        worth = float(np.clip(few_patients * value * (1 - value) / variance, patients, most))
    return [float(value), *(wilson(value * worth, worth) or [])[1:]]


def midranks(values: np.ndarray) -> np.ndarray:
    """Returns the ranks from 1. Equal values share the mean of theirs."""
    in_order = np.sort(values)
    return (np.searchsorted(in_order, values, "left") + np.searchsorted(in_order, values, "right") + 1) / 2


def placements(scores: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """Returns DeLong's placements: the share of the other side that each image is rightly ordered against."""
    others_below = np.zeros(len(scores))
    others_below[positive | negative] = midranks(scores[positive | negative])
    for side in (positive, negative):
        others_below[side] -= midranks(scores[side])
    return np.where(positive, others_below / negative.sum(), 1 - others_below / positive.sum())


def patient_shares(patients: np.ndarray) -> np.ndarray:
    """Returns each image's weight, so that each patient counts once."""
    _, patient_of, images = np.unique(patients, return_inverse=True, return_counts=True)
    return 1 / images[patient_of]


def paired_difference(parts: np.ndarray, patients: np.ndarray) -> Estimate:
    """Returns a difference between two scores, from each image's part of it, with Student's interval over patients.

    That is too narrow where a few patients make the whole difference. So one more of those is then counted on each
    side, as Bonett and Price (2012) do for paired shares.
    """
    totals = np.bincount(np.unique(patients, return_inverse=True)[1], parts)
    count, difference = len(totals), float(totals.sum())
    if count < 2:
        return [difference]
    if not totals.any():
        return [0.0, 0.0, 0.0]
    movers = np.square(totals).sum() ** 2 / np.power(totals, 4).sum()  # a third of all, if the totals are normal
    widening = 1 + 2 * max(0, 1 / movers - 3 / count)
    margin = float(student_95(count - 1) * np.sqrt(widening * count * totals.var(ddof=1)))
    return [difference, difference - margin, difference + margin]


def patient_mean(values: np.ndarray, patients: np.ndarray, limits: tuple[float, float] = (0, np.inf)) -> Estimate:
    """Returns the mean of each patient's mean, leaving out NaN.

    The interval is Student's, cut to the `limits`. Unlike resampling, it is honest about a handful of patients.
    """
    is_known = ~np.isnan(values)
    means = np.array([values[is_known & (patients == patient)].mean() for patient in np.unique(patients[is_known])])
    if len(means) < 2:
        return means.tolist() or None
    return [float(means.mean()), *np.clip(np.array(paired_interval(means)), *limits).tolist()]


def patient_folds(targets: np.ndarray, patients: np.ndarray, folds: int) -> np.ndarray:
    """Returns a fold for each image. A patient stays whole, and the folds get like shares of each class."""
    _, patient_of = np.unique(patients, return_inverse=True)
    _, class_of = np.unique(targets, return_inverse=True)
    counts = np.zeros((patient_of.max(initial=-1) + 1, class_of.max(initial=-1) + 1))
    np.add.at(counts, (patient_of, class_of), 1)
    shares = counts / counts.sum(0)  # of each class, by patient
    held, sizes, fold_of = np.zeros((folds, counts.shape[1])), np.zeros(folds), np.zeros(len(counts), int)
    # The patients who weigh most go first, each to the fold that has least of their classes, or else is smallest.
    for patient in np.argsort(-np.square(shares).sum(1), kind="stable"):
        fold = np.lexsort([sizes, (held @ shares[patient]).round(12)])[0]
        held[fold] += shares[patient]
        sizes[fold] += counts[patient].sum()
        fold_of[patient] = fold
    return fold_of[patient_of]
