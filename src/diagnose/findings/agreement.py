"""How a project's readers agree with each other, and with its model."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations, permutations
from statistics import fmean, median
from typing import Any

import numpy as np

from diagnose.evaluation.agreement import cohen_kappa, fleiss_kappa, krippendorff_alpha
from diagnose.evaluation.intervals import Estimate, PatientResamples, percentiles
from diagnose.project.annotations import Annotation
from diagnose.project.settings import SKIP
from diagnose.project.state import State

AGREEMENT_FORMAT = 1
BREAK_SECONDS = 600  # a longer look at one image was a break
Panels = dict[str, dict[str, str]]  # each item's labels, by reader


def panels_of(state: State) -> Panels:
    """The items with several reads. Skips, decisions and second looks at a doubted label are no independent reads."""
    several = {key: reads.blind.votes for key, reads in sorted(state.reads.items()) if len(reads.standing) > 1}
    return {key: {each.reader: each.label for each in votes} for key, votes in several.items() if len(votes) > 1}


def measure_agreement(state: State, guesses: Mapping[str, str]) -> dict[str, Any]:
    """`guesses` has the model's label for items of whose patients it saw no label."""
    panels = panels_of(state)
    overall: dict[str, Estimate] = {"kappa": None, "alpha": None}
    if panels:
        names = sorted({label for panel in panels.values() for label in panel.values()})
        counts = np.array([[tally[name] for name in names] for tally in (Counter(p.values()) for p in panels.values())])
        resamples = _resamples(state, list(panels))
        overall["kappa"] = fleiss_kappa(counts, resamples).estimate()
        overall["alpha"] = krippendorff_alpha(counts, resamples).estimate()
    return {
        "version": AGREEMENT_FORMAT,
        "reads": state.settings.reads,
        "items": len(panels),
        "patients": len(set(map(state.patients.of, panels))),
        "disputed": len(state.disputed),
        "tied": len(state.tied),
        "settled": sum(bool(reads.decision) for reads in state.reads.values()),
        **_named(**overall),
        "pairs": _pairs(state, panels),
        "confused": _confused(panels),
        "readers": _readers(state, panels, guesses),
        "model": _model(state, {key: panel for key, panel in panels.items() if key in guesses}, guesses),
    }


def _pairs(state: State, panels: Panels) -> list[dict[str, Any]]:
    shared = defaultdict(list)
    for key, panel in panels.items():
        for pair in combinations(sorted(panel), 2):
            shared[pair].append(key)
    rows = []
    for pair, keys in sorted(shared.items()):
        first, second = _codes(*([panels[key][reader] for key in keys] for reader in pair))
        resamples = _resamples(state, keys)
        counts = {"items": len(keys), "patients": resamples.count, "agreement": float(np.mean(first == second))}
        rows.append({"readers": list(pair), **counts, **_named(kappa=cohen_kappa(first, second, resamples).estimate())})
    return rows


def _confused(panels: Panels) -> list[dict[str, Any]]:
    """For two labels, the items on which both were given. The commonest come first."""
    counts = Counter(pair for panel in panels.values() for pair in combinations(sorted(set(panel.values())), 2))
    return [{"classes": list(pair), "items": items} for pair, items in counts.most_common()]


def _readers(state: State, panels: Panels, guesses: Mapping[str, str]) -> list[dict[str, Any]]:
    by_reader: dict[str, list[Annotation]] = defaultdict(list)
    for reads in state.reads.values():
        for each in reads.blind.standing:
            by_reader[each.reader].append(each)
    rows = []
    for reader, given in sorted(by_reader.items()):
        timed = [each.seconds for each in given if each.seconds and each.seconds < BREAK_SECONDS]
        # Each other read of the same items, beside this reader's and the model's.
        others = [
            (key, panel[reader], label)
            for key, panel in panels.items()
            if reader in panel
            for other, label in panel.items()
            if other != reader
        ]
        guessed = [(label, guesses[key]) for key, _, label in others if key in guesses]
        rows.append(
            {
                "reader": reader,
                "reads": len(given),
                "skipped": sum(each.label == SKIP for each in given),
                "seconds": round(median(timed), 1) if timed else None,
                "patients": len({state.patients.of(key) for key, *_ in others}),
                "agreement": fmean(own == label for _, own, label in others) if others else None,
                "model_agreement": fmean(label == guess for label, guess in guessed) if guessed else None,
            }
        )
    return rows


def _model(state: State, panels: Panels, guesses: Mapping[str, str]) -> dict[str, Any] | None:
    """Sets each read against every other read of its item, and then against the model's guess in that one's place."""
    if not panels:
        return None
    pairs = [(key, *pair) for key, panel in panels.items() for pair in permutations(panel.values(), 2)]
    keys, labels, others = zip(*pairs, strict=True)
    reader, other, model = _codes(labels, others, [guesses[key] for key in keys])
    resamples = _resamples(state, keys)
    among_readers, with_model = (cohen_kappa(reader, rival, resamples) for rival in (other, model))
    figures = _named(
        readers_kappa=among_readers.estimate(),
        kappa=with_model.estimate(),
        difference=percentiles(with_model.values - among_readers.values),
    )
    return {"items": len(panels), "patients": resamples.count, **figures}


def _resamples(state: State, keys: Sequence[str]) -> PatientResamples:
    return PatientResamples(np.array([state.patients.of(key) for key in keys]))


def _codes(*labels: Sequence[str]) -> np.ndarray:
    return np.unique(np.array(labels), return_inverse=True)[1].reshape(len(labels), -1)


def _named(**estimates: Estimate) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, estimate in estimates.items():
        named |= {name: estimate and estimate[0], f"{name}_interval": estimate and estimate[1:]}
    return named
