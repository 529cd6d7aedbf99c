"""Differences between methods over seeds."""

import numpy as np
from statsmodels.stats.weightstats import DescrStatsW


def paired_p(differences: np.ndarray) -> float:
    """The two-tailed p of a paired t-test. One pair shows nothing, and nor do differences that are all zero."""
    if len(differences) < 2 or not np.abs(differences).max() > 1e-12:
        return 1.0
    with np.errstate(divide="ignore"):  # the same difference in every pair gives p = 0
        return float(DescrStatsW(differences).ttest_mean()[1])


def paired_interval(differences: np.ndarray) -> tuple[float, float] | tuple[None, None]:
    """The 95% t interval of the mean difference. One pair has none."""
    if len(differences) < 2:
        return None, None
    low, high = DescrStatsW(differences).tconfint_mean()
    return float(low), float(high)


def spread(values: np.ndarray) -> np.ndarray:
    """The standard deviation across seeds, which are the first axis."""
    return values.std(0, ddof=1) if len(values) > 1 else np.zeros_like(values[0])
