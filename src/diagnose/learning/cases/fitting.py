"""Fits the last layer of a model that sees whole cases.

Each way of pooling the parts gives further views, and the labels weigh them all. So a property of the whole item is
read from the means, and a finding in a few parts from the maxima and the spotters.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from diagnose.data.dataset import Examples
from diagnose.data.images import Cases
from diagnose.evaluation.patients import patient_folds
from diagnose.imaging.ids import id_list
from diagnose.learning.cases.features import PartCache
from diagnose.learning.cases.network import seen_in, summaries, tamed
from diagnose.learning.cases.spotting import Bags, Spotters, fit_spotters, mean_and_deviation
from diagnose.learning.encoders.names import OverParts
from diagnose.learning.head import Head
from diagnose.learning.linear import fit_binary
from diagnose.learning.networks import Weights
from diagnose.learning.pooled_probe import fit_pooled_probe, z_scores
from diagnose.learning.teaching.starts import Prior, start_over_parts

_FOLDS = 5
_ODDS_C = 100.0  # the inverse penalty of the fit that makes log-odds of a spotter's scores
_TRUST = 24.0  # how much more of the signal a perfect spotter is expected to hold than all other views together


@dataclass(frozen=True)
class AllParts:
    """Lets a model see every part of its items, and not only their overviews."""

    cases: Cases
    over_parts: Sequence[OverParts]
    key_parts: Mapping[str, Sequence[int]]  # that readers have marked, by item


def fit_case_layer(
    cache: PartCache,
    all_parts: AllParts,
    labeled: Examples,
    patients: np.ndarray,
    head: Head,
    c: float,
    seed: int,
    prior: Prior | None = None,
) -> Weights:
    """Returns the weights of a `CaseLayer`. `patients` are those of the labelled items."""
    cache.compute(labeled.ids)
    keys = id_list(labeled.ids)
    features = [cache.of(key) for key in keys]
    parts, key_parts = [each.values for each in features], [all_parts.key_parts.get(key, ()) for key in keys]
    widths, ways = features[0].widths, all_parts.over_parts
    return fit_over_parts(parts, widths, key_parts, labeled.targets, patients, head, ways, c, seed, prior)


def fit_over_parts(
    parts: Sequence[np.ndarray],
    widths: Sequence[int],
    key_parts: Sequence[Sequence[int]],
    targets: np.ndarray,
    patients: np.ndarray,
    head: Head,
    over_parts: Sequence[OverParts],
    c: float,
    seed: int,
    prior: Prior | None = None,
) -> Weights:
    """Each item's `parts` are [parts, channels, width], where the width holds views of these `widths`.

    The `prior` is what suggestions have taught of the means over the parts.
    """
    pooled, has_channel = _summarised(parts)
    scales = {way: mean_and_deviation(rows, has_channel) for way, rows in pooled.items()}
    ways = [way for way in over_parts if way != "top"]
    columns = [((pooled[way] - scales[way][0]) / scales[way][1] * has_channel).reshape(len(parts), -1) for way in ways]
    view_widths = list(widths) * has_channel.shape[1] * len(ways)
    expected = [1 / len(view_widths)] * len(view_widths)

    answers = head.as_numbers(targets).astype(float)
    # In an item of one part there is nothing to spot.
    is_spotted = "top" in over_parts and any(len(each) > 1 for each in parts)
    bags = Bags(parts, np.where(has_channel, pooled["max"], scales["max"][0]), key_parts)
    folds = patient_folds(head.strata(targets), patients, _FOLDS)
    spotters = fit_spotters(bags, answers if is_spotted else answers[:, :0], folds, seed)
    spotters, middles, skills = _on_one_scale(spotters, answers)
    if len(skills):
        columns.append(tamed(torch.from_numpy(spotters.held_out - middles)).numpy())
        view_widths.append(len(skills))
        expected.append(_TRUST * skills.max() ** 2)

    start = None
    if prior:
        first = ways.index("mean") * columns[0].shape[1]
        start = start_over_parts(
            prior, widths, scales["mean"][1], slice(first, first + columns[0].shape[1]), sum(view_widths)
        )
    layer = fit_pooled_probe(np.concatenate(columns, 1), view_widths, targets, patients, head, c, expected, start)
    return layer.as_weights() | {
        "head.mean": np.stack([scales[way][0] for way in ways]),
        "head.deviation": np.stack([scales[way][1] for way in ways]),
        "head.spot_weight": spotters.weight,
        "head.spot_bias": spotters.bias,
        "head.spot_middle": middles,
    }


def _summarised(parts: Sequence[np.ndarray]) -> tuple[dict[OverParts, np.ndarray], np.ndarray]:
    """Returns each summary as [items, channels, width], and which channels the items have, as [items, channels, 1]."""
    of_items, has_channel = [], []
    for values in parts:
        batch = torch.from_numpy(values)[None]
        seen = seen_in(batch)
        of_items.append(summaries(batch, seen))
        has_channel.append(seen.any(1))
    pooled = {way: torch.cat([each[way] for each in of_items]).numpy() for way in of_items[0]}
    return pooled, torch.cat(has_channel).numpy()


def _on_one_scale(spotters: Spotters, answers: np.ndarray) -> tuple[Spotters, np.ndarray, np.ndarray]:
    """Returns the spotters scaled to log-odds, the score at which each is in doubt, and its held-out correlation.

    One that is no better than chance is dropped, since it could help only by the chance of these labels.
    """
    standard = z_scores(answers[:, spotters.answers])
    correlations = (z_scores(spotters.held_out) * standard).mean(0)
    slopes, middles = np.zeros((2, len(correlations)), np.float32)
    for index in np.flatnonzero(correlations > 0):
        is_known = ~np.isnan(answers[:, spotters.answers[index]])
        scores, spread = spotters.held_out[is_known, index : index + 1], spotters.held_out[:, index].std()
        (slope,), offset = fit_binary(scores / spread, standard[is_known, index] > 0, _ODDS_C)
        slopes[index], middles[index] = slope / spread, -offset
    kept = slopes > 0
    weight, bias = (values[:, kept] * slopes[kept, None] for values in (spotters.weight, spotters.bias))
    scaled = Spotters(spotters.answers[kept], weight, bias, spotters.held_out[:, kept] * slopes[kept])
    return scaled, middles[kept], correlations[kept]
