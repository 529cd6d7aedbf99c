"""How a project's readers agree with each other, and with its model."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations, permutations
from statistics import fmean, median
from typing import Any

import numpy as np

from diagnose.data.labels import BAR, OOD, SKIP
from diagnose.evaluation.agreement import cohen_kappa, fleiss_kappa, krippendorff_alpha, quadratic_weights
from diagnose.evaluation.intervals import Estimate, PatientResamples, percentiles
from diagnose.evaluation.mask_scores import patient_mean
from diagnose.evaluation.withholding import FEWEST_OUTLINED, too_few, without
from diagnose.problems.annotations import Annotation
from diagnose.problems.segmentation.overlap import overlap
from diagnose.problems.segmentation.store import MaskStore
from diagnose.project.state import State

AGREEMENT_FORMAT = 1
BREAK_SECONDS = 600  # a longer look at one image was a break
_FIGURES = ("kappa", "alpha", "agreement", "model_agreement", "readers_kappa", "difference")
Panels = dict[str, dict[str, str]]  # each item's labels, by reader


def panels_of(state: State) -> Panels:
    """The items with several reads. Skips, decisions and second looks at a doubted label are no independent reads."""
    several = {key: reads.blind.votes for key, reads in sorted(state.reads.items()) if len(reads.standing) > 1}
    return {key: {each.reader: each.label for each in votes} for key, votes in several.items() if len(votes) > 1}


def measure_agreement(state: State, guesses: Mapping[str, str]) -> dict[str, Any]:
    """`guesses` has the model's label for items of whose patients it saw no label."""
    panels = panels_of(state)
    task, rated = state.settings.task, panels
    if task == "ordinal":  # junk has no place among the grades
        rated = _several({key: {who: it for who, it in panel.items() if it != OOD} for key, panel in panels.items()})
    graded = {key: guess for key, guess in guesses.items() if task != "ordinal" or guess != OOD}
    found = {
        "version": AGREEMENT_FORMAT,
        "reads": state.settings.reads,
        "items": len(panels),
        "patients": len(set(map(state.patients.of, panels))),
        "disputed": len(state.disputed),
        "tied": len(state.tied),
        "settled": sum(bool(reads.decision) for reads in state.reads.values()),
        **_overall(state, rated),
        "pairs": _pairs(state, rated),
        "confused": _confused(panels),
        "readers": _readers(state, panels, guesses),
        "model": _model(state, rated, graded),
        "weighted": task == "ordinal",
        "findings": _findings(state, panels, guesses) if task == "multilabel" else [],
        "overlaps": _overlaps(state, panels) if task == "segmentation" else [],
    }
    return _withheld(found)


def _withheld(row: dict[str, Any]) -> dict[str, Any]:
    """Without its figures, if they rest on too few patients. With no patient there are none to withhold."""
    reason = too_few("patients have been read twice", row["patients"]) if row["patients"] else None
    return without(row, _FIGURES, reason)


def _several(panels: Panels) -> Panels:
    return {key: panel for key, panel in panels.items() if len(panel) > 1}


def _overall(state: State, panels: Panels) -> dict[str, Any]:
    if not panels:
        return _named(kappa=None, alpha=None)
    names = _answers(state, *(list(panel.values()) for panel in panels.values()))
    counts = np.array([[tally[name] for name in names] for tally in (Counter(p.values()) for p in panels.values())])
    given = counts, _resamples(state, list(panels)), _weights(state)
    return _named(kappa=fleiss_kappa(*given).estimate(), alpha=krippendorff_alpha(*given).estimate())


def _findings(state: State, panels: Panels, guesses: Mapping[str, str]) -> list[dict[str, Any]]:
    """Each as a question of yes or no, among the readers who have judged it."""
    rows = []
    for name in state.settings.classes:
        judged = {key: [e for e in state.reads[key].blind.votes if name in (*e.present, *e.absent)] for key in panels}
        own = _several(
            {key: {each.reader: str(name in each.present) for each in votes} for key, votes in judged.items()}
        )
        guessed = {key: str(name in guess.split(BAR)) for key, guess in guesses.items()}
        counts = {"class": name, "items": len(own), "patients": len(set(map(state.patients.of, own)))}
        rows.append(_withheld(counts | _overall(state, own) | {"model": _model(state, own, guessed)}))
    return rows


def _overlaps(state: State, panels: Panels) -> list[dict[str, Any]]:
    """The Dice between each two readers' masks."""
    found: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for key in panels:
        drawn = sorted((each.reader, each.mask) for each in state.reads[key].blind.votes if each.mask)
        for (one, first), (other, second) in combinations(drawn, 2):
            if (dice := overlap(MaskStore.of(state), first, second)) is not None:
                found[one, other][key] = dice
    rows = []
    for pair, by_item in sorted(found.items()):
        patients = [state.patients.of(key) for key in by_item]
        dice_of_all = patient_mean(np.array(list(by_item.values())), np.array(patients), 1)
        reason = too_few("patients have been outlined by both", len(set(patients)), FEWEST_OUTLINED)
        rows.append(without({"readers": list(pair), "items": len(by_item), "dice": dice_of_all}, ["dice"], reason))
    return rows


def _pairs(state: State, panels: Panels) -> list[dict[str, Any]]:
    shared = defaultdict(list)
    for key, panel in panels.items():
        for pair in combinations(sorted(panel), 2):
            shared[pair].append(key)
    rows = []
    for pair, keys in sorted(shared.items()):
        first, second = _codes(state, *([panels[key][reader] for key in keys] for reader in pair))
        resamples = _resamples(state, keys)
        counts = {"items": len(keys), "patients": resamples.count, "agreement": float(np.mean(first == second))}
        kappa = cohen_kappa(first, second, resamples, _weights(state)).estimate()
        rows.append(_withheld({"readers": list(pair), **counts, **_named(kappa=kappa)}))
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
    return [_withheld(row) for row in rows]


def _model(state: State, panels: Panels, guesses: Mapping[str, str]) -> dict[str, Any] | None:
    """Sets each read against every other read of its item, and then against the model's guess in that one's place."""
    if not (panels := {key: panel for key, panel in panels.items() if key in guesses}):
        return None
    pairs = [(key, *pair) for key, panel in panels.items() for pair in permutations(panel.values(), 2)]
    keys, labels, others = zip(*pairs, strict=True)
    reader, other, model = _codes(state, labels, others, [guesses[key] for key in keys])
    resamples = _resamples(state, keys)
    among_readers, with_model = (cohen_kappa(reader, rival, resamples, _weights(state)) for rival in (other, model))
    figures = _named(
        readers_kappa=among_readers.estimate(),
        kappa=with_model.estimate(),
        difference=percentiles(with_model.values - among_readers.values),
    )
    return _withheld({"items": len(panels), "patients": resamples.count, **figures})


def _resamples(state: State, keys: Sequence[str]) -> PatientResamples:
    return PatientResamples(np.array([state.patients.of(key) for key in keys]))


def _weights(state: State) -> np.ndarray | None:
    return quadratic_weights(len(state.settings.classes)) if state.settings.task == "ordinal" else None


def _answers(state: State, *labels: Sequence[str]) -> list[str]:
    """Grades are in their order, given or not."""
    return state.settings.classes if state.settings.task == "ordinal" else sorted(set().union(*labels))


def _codes(state: State, *labels: Sequence[str]) -> np.ndarray:
    code_of = {name: code for code, name in enumerate(_answers(state, *labels))}
    return np.array([[code_of[name] for name in some] for some in labels])


def _named(**estimates: Estimate) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, estimate in estimates.items():
        named |= {name: estimate and estimate[0], f"{name}_interval": estimate and estimate[1:]}
    return named
