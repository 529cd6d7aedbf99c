"""Sets today's model against a round's, on the test patients of whom neither has seen a label."""

import csv
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.data.labels import OOD, is_turned_away
from diagnose.engine.runs import SET_FILES, round_folder
from diagnose.evaluation.metrics import Estimate
from diagnose.evaluation.patients import paired_difference
from diagnose.problems.parts.marking import Candidate, Marks
from diagnose.problems.stored_model import StoredModel
from diagnose.project.batches import RoundRecord
from diagnose.project.embeddings.answering import answers_on_items
from diagnose.project.model import ProjectModel
from diagnose.project.predicting.choosing import NO_MODEL, model_of_round
from diagnose.project.predicting.kept_features import kept_features
from diagnose.project.predicting.loading import answer_on, running_model
from diagnose.project.predicting.running import ModelAnswer
from diagnose.project.state import State

MENDED, BROKEN, OTHER_MISS = "mended", "broken", "wrong in another way"
REFUSED, ACCEPTED = "newly refused", "newly accepted"
_NO_TEST_SET = (
    "--against needs a labelled test set, since the other labels are what the models were trained on. "
    "Draw one with `diagnose next --holdout N`, and label it."
)


class ChangedItem(NamedTuple):
    """A test item that the two models treat differently. The answers are those that they give if it is ID."""

    id: str
    path: str
    change: str  # MENDED, BROKEN, OTHER_MISS or nothing
    gate: str  # REFUSED, ACCEPTED or nothing
    given: str
    before: str
    today: str
    p_id_before: float | None
    p_id_today: float | None


@dataclass(frozen=True)
class Entrant:
    """One of the two models, and how it did."""

    labeled: int
    candidate: Candidate
    marks: Marks  # of the usable items
    p_id: dict[str, float | None]  # of the junk too. A model without a gate has none

    @property
    def score(self) -> float:
        return float(self.marks.parts.sum())

    def refuses(self, key: str) -> bool:
        return is_turned_away(self.p_id[key])


class EarlierRound(NamedTuple):
    record: RoundRecord
    model: StoredModel


def earlier_round(state: State, number: int) -> EarlierRound:
    """Returns that round with its model, unless it is plain before any training that it cannot be compared."""
    model = model_of_round(state, number)
    if not state.split.test:
        raise UserError(_NO_TEST_SET)
    return EarlierRound(next(record for record in state.rounds if record.number == number), model)


class RoundComparison:
    """Both models answer as `predict` has them do: each reads the files in its own way, and has its own encoder."""

    def __init__(self, trained: ProjectModel, earlier: EarlierRound) -> None:
        state, scored, number = trained.state, trained.scored, earlier.record.number
        if trained.stored is None:
            raise UserError(NO_MODEL)
        if scored is None or scored.source != "test":
            raise UserError(_NO_TEST_SET)
        self.state, self.run, self.number = state, trained.run, number

        # A later table of patients, or a copy that came later, can make a test patient of one who was trained on.
        seen = _patients_trained_on(state, number)
        is_fair = np.array([state.patients.of(key) not in seen for key in scored.keys])
        if not is_fair.any():
            raise UserError(
                f"The model of round {number} was trained on labels of every test patient, so they cannot judge it. "
                "Name a later round, or draw more test patients with `diagnose next --holdout N`."
            )
        fair = scored.only(is_fair)
        self.usable, self.left_out = fair.keys, scored.only(~is_fair)
        self.junk = [key for key in _test_junk(state) if state.patients.of(key) not in seen]
        self.withheld: str | None = state.settings.scoring.evaluate(fair)["withheld"]

        self.marking = state.settings.problem.marking(state, trained, self.usable)
        self.before = self._entrant(earlier.model, earlier.record.labeled, _meanings(state, earlier))
        self.today = self._entrant(trained.stored, len(state.training), state.settings.classes)

    @property
    def difference(self) -> Estimate:
        """Today's score less the earlier one, with its paired interval, unless the scores are withheld."""
        if self.withheld:
            return None
        return paired_difference(self.today.marks.parts - self.before.marks.parts, self.marking.patients)

    @property
    def new_classes(self) -> list[str]:
        """Today's classes that the earlier model does not know."""
        return [name for name in self.state.settings.classes if name not in self.before.candidate.meanings]

    def changes(self) -> list[ChangedItem]:
        """Returns the items that changed: the most broken first, the most mended last, and then the junk."""
        before, today = self.before.marks, self.today.marks
        growth, least = today.misses - before.misses, self.marking.least_change(before)
        items = []
        for row in np.argsort(-growth, kind="stable"):
            answers = before.answers[row], today.answers[row]
            if abs(growth[row]) > least:
                change = BROKEN if growth[row] > 0 else MENDED
            else:
                change = OTHER_MISS if today.misses[row] and not growth[row] and answers[0] != answers[1] else ""
            items.append(self._item(self.usable[row], change, *answers))
        items += [self._item(key, "", "", "") for key in self.junk]
        return [item for item in items if item.change or item.gate]

    def _item(self, key: str, change: str, before: str, today: str) -> ChangedItem:
        gate = ""
        if self.before.refuses(key) != self.today.refuses(key):
            gate = REFUSED if self.today.refuses(key) else ACCEPTED
        path, given = self.state.items[key].path, self.state.labels[key].label
        return ChangedItem(key, path, change, gate, given, before, today, self.before.p_id[key], self.today.p_id[key])

    def _entrant(self, model: StoredModel, labeled: int, meanings: list[str]) -> Entrant:
        keys = self.usable + self.junk
        answers = self._answers(model, keys)
        predictions = np.array([answer.predictions for answer in answers[: len(self.usable)]])
        candidate = Candidate(model.output, meanings, predictions, model.networks)
        p_id_of = {key: answer.p_id for key, answer in zip(keys, answers, strict=True)}
        return Entrant(labeled, candidate, self.marking.mark(candidate), p_id_of)

    def _answers(self, model: StoredModel, keys: list[str]) -> list[ModelAnswer]:
        if model.classifier.on_embeddings:
            return answers_on_items(model, self.state, keys, self.run)
        # The index has thumbnails only for today's settings, so the files are read.
        running = running_model(model, model.module(self.run.weights_dir), self.run.device)
        answers = []
        for done, key in enumerate(keys):
            working(f"Running each model: {done:,} of {self.state.settings.counted(len(keys))}")
            features = kept_features(self.state, self.run, model.classifier, model.reading, key)
            answers.append(answer_on(running, model, self.state.source(key), features))
        return answers


def _patients_trained_on(state: State, number: int) -> set[str]:
    """The patients, as they are known today, of the round's labelled set."""
    merged = state.folder.merged_ids()
    with (round_folder(state.folder.root, number) / SET_FILES[0]).open(encoding="utf-8-sig", newline="") as table:
        return {state.patients.of(merged.get(row["id"], row["id"])) for row in csv.DictReader(table)}


def _test_junk(state: State) -> list[str]:
    present = sorted(state.split.test & state.labels.keys() & state.items.keys() - state.unembedded)
    return [key for key in present if state.labels[key].label == OOD]


def _meanings(state: State, earlier: EarlierRound) -> list[str]:
    """Today's label for each class of a round's model. A name may since have been given to another class."""
    history, classes = state.class_history, earlier.model.output.classes
    opened = datetime.fromisoformat(earlier.record.time).timestamp()
    alike = [index for index, then in enumerate(history.lists) if then.classes == classes] or [history.today]
    index = max((index for index in alike if history.lists[index].since <= opened), default=alike[0])
    return [history.meaning(name, index) for name in classes]
