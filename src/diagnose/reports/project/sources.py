"""Scores each source of suggestions against the readers, beside the project's model on the same items."""

from collections.abc import Mapping
from typing import TypedDict

import numpy as np

from diagnose.base.blocks import Cell, Text, TextTable, Withheld
from diagnose.evaluation.gate_scores import GateScores, score_gate
from diagnose.evaluation.intervals import estimate_in
from diagnose.evaluation.metrics import Estimate, Metric, share
from diagnose.evaluation.patients import paired_difference
from diagnose.evaluation.withholding import unless_withheld
from diagnose.problems.parts.scores import ScoredItems
from diagnose.problems.parts.suggestions import Suggestion
from diagnose.project.model import ProjectModel
from diagnose.project.settings import ProjectSettings
from diagnose.reports.project.counts import counted_items

SOURCE_FIGURES = "suggestions.json"
_NOTHING_SHARED = "none of its images has both a label and a held-out answer of the model"
_ON_THE_TABLE = (
    "The source and the model are scored on the same usable images, and the model has seen no label of their patients. "
    "In brackets: where the true figure lies, with 95% confidence. A source that was itself trained on these patients "
    "looks better than it is."
)
_ON_PICKED_IMAGES = (
    "On training labels the model is cross-validated. Those figures are biased: the images were not drawn at random, "
    "and their readers may have seen the suggestions."
)


class SourceScores(TypedDict):
    """An entry of suggestions.json. An estimate is a value with the ends of its interval."""

    source: str
    metric: str
    scored_on: str | None  # `test` or `cross-validation`
    images: int
    patients: int
    score: Estimate
    model_score: Estimate
    difference: Estimate  # the source's less the model's
    withheld: str | None
    junk: GateScores | None  # where the source or a reader has called one of its items junk


def score_sources(trained: ProjectModel) -> list[SourceScores]:
    """A source goes by the test set, or by the training labels where it covers too little of that."""
    sources, has_more = trained.state.suggestions, not trained.modelling.cross_validates_slowly
    entries = [_scores(trained, trained.scored, name, source) for name, source in sources.items()]
    if has_more and trained.scored and trained.scored.source == "test" and any(each["withheld"] for each in entries):
        of_training = trained.modelling.cross_validated()
        for index, entry in enumerate(entries):
            if entry["withheld"]:
                other = _scores(trained, of_training, entry["source"], sources[entry["source"]])
                entries[index] = other if not (other["withheld"] and entry["images"]) else entry
    return entries


def _scores(
    trained: ProjectModel, scored: ScoredItems | None, name: str, source: Mapping[str, Suggestion]
) -> SourceScores:
    state = trained.state
    scoring, marking_class = state.settings.scoring, state.settings.problem.marking
    entry = SourceScores(
        source=name,
        metric=scoring.metric.name,
        scored_on=None,
        images=0,
        patients=0,
        score=None,
        model_score=None,
        difference=None,
        withheld=_NOTHING_SHARED,
        junk=_junk_scores(trained, source, is_test=scored is not None and scored.source == "test"),
    )
    is_shared = [key in source and marking_class.can_score(source[key]) for key in (scored.keys if scored else ())]
    if scored is None or not any(is_shared):
        return entry
    shared = scored.only(np.array(is_shared))
    marking = marking_class(state, trained, shared.keys)
    of_model, of_source = marking.beside(shared, [source[key] for key in shared.keys])
    evaluation = scoring.evaluate(of_source)
    entry["scored_on"], entry["images"], entry["patients"] = shared.source, len(shared.keys), len(set(shared.patients))
    entry["withheld"] = evaluation["withheld"]
    if not entry["withheld"]:
        entry["score"], entry["model_score"] = scoring.score(evaluation), scoring.score(scoring.evaluate(of_model))
        entry["difference"] = paired_difference(marking.parts(of_source) - marking.parts(of_model), shared.patients)
    return entry


def _junk_scores(trained: ProjectModel, source: Mapping[str, Suggestion], *, is_test: bool) -> GateScores | None:
    labels = trained.state.test_with_junk if is_test else trained.state.training
    keys = [key for key in labels if key in source]
    is_accepted = np.array([source[key].answer.on_target for key in keys], bool)
    is_usable = np.array([labels[key].on_target for key in keys], bool)
    if is_accepted.all() and is_usable.all():
        return None
    return score_gate(
        is_accepted.astype(float), is_usable, trained.patients_of(keys), "test" if is_test else "training"
    )


def source_text(entries: list[SourceScores], settings: ProjectSettings) -> list[Text]:
    """Returns what the terminal and the page both show, which is nothing without a source."""
    if not entries:
        return []
    verdicts = [_verdict(entry, settings.scoring.metric) for entry in entries if entry["difference"]]
    summary = [" ".join(verdicts)] if verdicts else []
    return [*summary, _table(entries, settings), *_junk_table(entries)]


def _verdict(entry: SourceScores, metric: Metric) -> str:
    """A source is better or worse only if the whole interval says so."""
    gains = [metric.direction * value for value in entry["difference"] or [0]]
    outcome = "is better than" if min(gains) > 0 else "is worse than" if max(gains) < 0 else "cannot be told from"
    return f"The source {entry['source']!r} {outcome} the project's model."


def _table(entries: list[SourceScores], settings: ProjectSettings) -> TextTable:
    metric = settings.scoring.metric
    rows: list[list[Cell]] = []
    for entry in entries:
        figures: list[Cell] = [Withheld(entry["withheld"] or "")] * 3
        if entry["difference"]:
            change, *ends = map(metric.change, entry["difference"])
            difference = f"{change} ({' to '.join(end.split()[0] for end in ends)})"  # the ends without the unit
            figures = [metric.with_interval(entry["score"]), metric.with_interval(entry["model_score"]), difference]
        kind = "test" if entry["scored_on"] == "test" else "training"
        rows.append([entry["source"], counted_items(entry["images"], settings.reading.nouns, kind), *figures])
    header = ["Source", "Scored on", f"Its {metric.name}", "The model's", "Difference"]
    remarks = [_ON_PICKED_IMAGES] if any(entry["scored_on"] == "cross-validation" for entry in entries) else []
    legend = filter(None, (_ON_THE_TABLE, settings.problem.marking.suggestion_legend))
    return TextTable(header, rows, remarks, list(legend))


def _junk_table(entries: list[SourceScores]) -> list[TextTable]:
    rows: list[list[Cell]] = []
    for entry in entries:
        if junk := entry["junk"]:
            kinds = junk["usable_refused"], junk["junk_accepted"]
            cells = (unless_withheld(kind, share(estimate_in(kind, "share"), digits=1)) for kind in kinds)
            rows.append([entry["source"], *cells])
    return [TextTable(["Source", "Usable images called junk", "Junk given an answer"], rows)] if rows else []
