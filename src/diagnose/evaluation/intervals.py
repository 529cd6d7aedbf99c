"""95% intervals, and the test of a difference between methods over seeds."""

from collections.abc import Mapping
from statistics import NormalDist
from typing import cast

import numpy as np
import scipy  # which loads a module when it is first used. `stats` is slow to load, so a round keeps to `special`

from diagnose.evaluation.metrics import Estimate

NORMAL_95 = NormalDist().inv_cdf(0.975)  # standard errors to either side


def student_95(freedom: float) -> float:
    """Returns how many standard errors Student's interval reaches to either side."""
    return float(scipy.special.stdtrit(freedom, 0.975))


def split_estimate(estimate: Estimate) -> tuple[float | None, list[float]]:
    """Returns the value and the interval, which JSON files keep apart."""
    return (estimate[0], estimate[1:]) if estimate else (None, [])


def estimate_in(figures: Mapping[str, object], name: str) -> Estimate:
    """Returns the estimate that a record keeps under `name` and `name_interval`."""
    ends = cast(list[float], figures.get(f"{name}_interval", []))
    return None if figures[name] is None else [cast(float, figures[name]), *ends]


def wilson(hits: float, trials: float) -> Estimate:
    """Returns the share of hits, with Wilson's score interval."""
    if not trials:
        return None
    value, z = hits / trials, NORMAL_95
    shrinkage = 1 + z**2 / trials
    centre = (value + z**2 / (2 * trials)) / shrinkage
    margin = z * np.sqrt(value * (1 - value) / trials + z**2 / (4 * trials**2)) / shrinkage
    return [value, float(np.clip(centre - margin, 0, value)), float(np.clip(centre + margin, value, 1))]


def percentiles(values: np.ndarray) -> Estimate:
    """Returns the first value, with the interval of the others, its resamples. NaN is a value that could not be had."""
    if np.isnan(values[0]) or np.isnan(values[1:]).all():
        return None
    low, high = np.nanpercentile(values[1:], [2.5, 97.5])
    return [float(values[0]), float(min(low, values[0])), float(max(high, values[0]))]


def paired_interval(differences: np.ndarray) -> tuple[float, float] | tuple[None, None]:
    """Returns Student's interval of the mean. One value has none."""
    if len(differences) < 2:
        return None, None
    margin = student_95(len(differences) - 1) * np.std(differences, ddof=1) / np.sqrt(len(differences))
    return float(np.mean(differences) - margin), float(np.mean(differences) + margin)


def paired_p(differences: np.ndarray) -> float:
    """Returns the two-tailed p of a paired t-test. One pair shows nothing, and nor do differences that are all zero."""
    if len(differences) < 2 or not np.abs(differences).max() > 1e-12:
        return 1.0
    with np.errstate(divide="ignore"):  # the same difference in every pair gives p = 0
        t = differences.mean() / differences.std(ddof=1) * np.sqrt(len(differences))
    return float(2 * scipy.special.stdtr(len(differences) - 1, -abs(t)))


def spread(values: np.ndarray) -> np.ndarray:
    """Returns the standard deviation across seeds, which are the first axis."""
    return values.std(0, ddof=1) if len(values) > 1 else np.zeros_like(values[0])
