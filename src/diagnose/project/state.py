"""Where a project stands, as derived from the index, the journals and the rounds."""

import json
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from diagnose.base.files import digest_json, write_json
from diagnose.data.items import TEST_PREFIX, IndexedFile
from diagnose.data.labels import SKIP
from diagnose.imaging.archives.archive import ItemSource
from diagnose.problems.parts.annotations import NO_READS, Annotation, Reads
from diagnose.problems.parts.answer_files import AnswerFiles
from diagnose.problems.parts.answer_store import AnswerStore, PackedAnswer
from diagnose.problems.parts.answers import AnswerRules
from diagnose.problems.parts.project_view import Draft
from diagnose.problems.parts.scheme import ClassHistory
from diagnose.problems.parts.suggestions import Suggestion, Suggestions
from diagnose.project.batches import HOLDOUT, HUNT, SEARCH, Pick, RoundRecord, SeenRecord
from diagnose.project.columns.values import Columns
from diagnose.project.drafts import read_drafts, shown_drafts, store_drafts
from diagnose.project.embeddings.places import lacking_embeddings
from diagnose.project.folder import ProjectFolder
from diagnose.project.hunting.hunts import Hunt, running_hunt
from diagnose.project.labels import derive_labels, derive_reads, has_majority, read_class_history, record_lists
from diagnose.project.patients import Patients, Split, derive_split
from diagnose.project.storage.records import HOLDOUT_JOURNAL, HUNTS, LABELS, NOTES, PATIENTS
from diagnose.project.suggesting.sources import read_sources, standing_records, store_source

if TYPE_CHECKING:
    from diagnose.problems.parts.scores import Evaluation

_FROM_THE_LABELS = ("suggestions", "unusable", "training", "key_parts", "test", "basis")
_FROM_THE_ANNOTATIONS = ("rules", "labels", "panels", "readers", "split", "corpus", "pool", *_FROM_THE_LABELS)
_SCORES, _ESTIMATE = "scores.json", "estimate.json"


class RememberedScores(TypedDict):
    round: int
    labeled: int
    basis: str
    learner: str
    evaluation: "Evaluation | None"


class State:
    """A project at one moment. Each part is worked out when it is first asked for."""

    awaited: tuple[str, ...] = ()  # see `look_ahead`
    replayed: SeenRecord | None = None  # in a replay, what the coming round is to see

    def __init__(self, folder: ProjectFolder) -> None:
        self.folder, self.settings = folder, folder.settings
        self.items = folder.items()  # those that are on this machine
        self.copies = folder.copies()
        self.rounds = folder.rounds()

    @cached_property
    def files(self) -> list[IndexedFile]:
        return [file for item in self.items.values() for file in item.files]

    @property
    def images(self) -> Path | None:
        return self.folder.images

    def source(self, key: str) -> ItemSource:
        return self.folder.source_at(self.items[key].path)

    def source_at(self, path: str) -> ItemSource:
        return self.folder.source_at(path)

    @property
    def store(self) -> AnswerStore:
        return self.folder.history.store

    @cached_property
    def answer_files(self) -> AnswerFiles:
        return self.settings.problem.files(self)

    @cached_property
    def annotations(self) -> list[Annotation]:
        """Every answer that was ever given, oldest first."""
        return [Annotation.from_record(record) for record in self.folder.read(LABELS)]

    @cached_property
    def class_history(self) -> ClassHistory:
        return read_class_history(self.folder, self.settings)

    @cached_property
    def rules(self) -> AnswerRules:
        return self.settings.problem.answers(self.class_history, self.store, self.annotations)

    @cached_property
    def reads(self) -> dict[str, Reads]:
        """The reads of each item on which some answer stands."""
        return derive_reads(self.annotations, self.rules)

    @cached_property
    def labels(self) -> dict[str, Annotation]:
        is_estimated = self.settings.consensus != "majority"  # otherwise the split is not needed
        test = self.split.barred | self.split.test if is_estimated else ()
        return derive_labels(self.reads, self.rules, test)

    @property
    def tied(self) -> list[str]:
        """Items that have reads and no label. They are neither trained on nor offered again."""
        return [key for key in self.reads if key not in self.labels]

    @cached_property
    def panels(self) -> dict[str, list[Annotation]]:
        """The reads of each item that has several. Skips, decisions and second looks are no independent reads."""
        votes = {key: reads.blind.votes for key, reads in sorted(self.reads.items()) if len(reads.standing) > 1}
        return {key: panel for key, panel in votes.items() if len(panel) > 1}

    @property
    def disputed(self) -> list[str]:
        """Items whose readers differ, and that nobody has settled."""
        unsettled = ((key, reads) for key, reads in self.reads.items() if not reads.decision)
        return [key for key, reads in unsettled if reads.is_reopened or self.rules.is_disputed(reads)]

    @property
    def all_drafts(self) -> list[Draft]:
        """Every draft that a model or a source has proposed, oldest first."""
        return [draft for draft in read_drafts(self.folder, self.class_history) if draft.mask]

    @cached_property
    def drafts(self) -> dict[str, list[Draft]]:
        """The drafts that a reader may have of each item, the oldest first."""
        return shown_drafts(read_drafts(self.folder, self.class_history), self.may_hint)

    def draft_of(self, key: str) -> str:
        """Returns the name of the item's latest draft, or nothing. A test image gets none."""
        return self.drafts[key][-1].mask if key in self.drafts and key not in self.split.test else ""

    def may_hint(self, key: str, batch: RoundRecord | None = None) -> bool:
        """A test label must not lean on a source that it scores, and readers who are blind to each other share none."""
        is_tested = key in self.split.test or key in self.split.barred
        return not is_tested and self.reads_wanted(key, batch) == 1

    def add_drafts(self, drafts: Mapping[str, PackedAnswer | None], batch: RoundRecord | None = None) -> None:
        """Journals those of the open batch, or of a `batch` that is about to open. None leaves an item without one."""
        allowed = {
            key: draft.of_model if draft and draft.suggestion and not self.may_hint(key, batch) else draft
            for key, draft in drafts.items()
        }
        store_drafts(self.folder, allowed, read_drafts(self.folder, self.class_history), self.record_classes())
        self._forget("drafts")

    @cached_property
    def suggestions(self) -> Suggestions:
        """What each source says of each item, in today's classes. Test images are among them."""
        return read_sources(self.folder, self.rules)

    def add_suggestions(self, source: str, new: Sequence[Suggestion], *, replace: bool = False) -> bool:
        """Stores them, and returns whether that changed anything. The files that they name must be in the store.

        What the source said of other items stays, unless these `replace` it.
        """
        replaces = replace or {each.id for each in new}.issuperset(self.suggestions.get(source, ()))
        self._forget("suggestions", "basis")
        return store_source(self.folder, source, new, self.record_classes(), replaces=replaces)

    @cached_property
    def notes(self) -> dict[str, dict[str, str]]:
        """Each item's notes, by reader."""
        latest = {(record["id"], record["reader"]): record["text"] for record in self.folder.read(NOTES)}
        notes: dict[str, dict[str, str]] = {}
        for (key, reader), text in latest.items():
            if text:
                notes.setdefault(key, {})[reader] = text
        return notes

    @cached_property
    def readers(self) -> dict[str, str]:
        """Each name that has signed an answer, by its lower case."""
        return {annotation.reader.casefold(): annotation.reader for annotation in self.annotations}

    def record_classes(self) -> str:
        """Journals today's classes, if they are new, and returns their id."""
        record_lists(self.folder, self.class_history.lists)
        return self.class_history.id

    def record(self, annotations: Sequence[Annotation]) -> None:
        """Journals answers in today's classes. Only what follows from them is worked out again."""
        reads, classes_id = self.reads, self.record_classes()
        annotations = [new._replace(classes_id=classes_id) for new in self.rules.for_journal(annotations, reads)]
        self.folder.append(LABELS, (new.as_record() for new in annotations))
        self.annotations.extend(annotations)
        keys = {new.id for new in annotations}
        changed = derive_reads((annotation for annotation in self.annotations if annotation.id in keys), self.rules)
        reads.update(changed)
        for key in keys - changed.keys():
            reads.pop(key, None)
        self._forget(*_FROM_THE_ANNOTATIONS)

    def look_ahead(self, awaited: Collection[str], unseen: Collection[str] = ()) -> None:
        """Makes this the state for picking while a batch is read. The journals stay as they are.

        The `awaited` items count as about to be known, and are neither among the labels nor in the pool. The `unseen`
        ones count as never answered.
        """
        for key in (*awaited, *unseen):
            self.reads.pop(key, None)
        self._forget(*_FROM_THE_ANNOTATIONS)
        self.awaited = tuple(sorted(set(awaited).intersection(self.corpus)))

    @cached_property
    def columns(self) -> Columns:
        """What the tables that this machine was given say of the items. `current_columns` looks for late files too."""
        return Columns(self.folder)

    def _forget(self, *parts: str) -> None:
        """Has these parts worked out again when they are next asked for."""
        for part in parts:
            vars(self).pop(part, None)

    @cached_property
    def patient_table(self) -> dict[str, str]:
        """The recorded patient of each item, by its id."""
        return {record["id"]: record["patient"] for record in self.folder.read(PATIENTS)}

    @cached_property
    def patients(self) -> Patients:
        return self.folder.patients(self.items, self.patient_table, self.settings, self.copies)

    @cached_property
    def split(self) -> Split:
        drawn = {pick.id for record in self.rounds if record.strategy == HOLDOUT for pick in record.picks}
        from_test_folder = (answer.id for answer in self.annotations if answer.path.startswith(TEST_PREFIX))
        return derive_split(self.folder.read(HOLDOUT_JOURNAL), self.patients, drawn=drawn, named=from_test_folder)

    @cached_property
    def corpus(self) -> list[str]:
        """What may be trained on or picked. All training, in any command, gets its examples from here."""
        return sorted(self.items.keys() - self.split.barred - self.unembedded)

    @cached_property
    def unembedded(self) -> set[str]:
        """Items that the project's file of embeddings lacks. No model sees them, and their labels wait."""
        return lacking_embeddings(self.folder, self.items.keys(), self.settings.learner.encoder_name)

    @cached_property
    def training(self) -> dict[str, Annotation]:
        usable = (key for key in self.corpus if key in self.labels and key not in self.unusable)
        return {key: self.labels[key] for key in usable if self.labels[key].label != SKIP}

    @cached_property
    def key_parts(self) -> dict[str, list[str]]:
        """The marks of the parts on which readers saw each training label."""
        return {key: marks for key, label in self.training.items() if (marks := self.key_parts_of(label))}

    def key_parts_of(self, label: Annotation) -> list[str]:
        """Returns the marks of all readers who gave this label. Those of outvoted readers do not count."""
        marked = [read for read in self.reads[label.id].standing if read.key_parts]
        # A label that joins several reads, such as their median, need not be spelt as any of them.
        agreeing = [read for read in marked if read.label == label.label or not self.rules.differ([read, label])]
        return sorted({mark for read in agreeing for mark in read.key_parts})

    @cached_property
    def unusable(self) -> set[str]:
        """Items whose label no longer fits their pixels. They are neither trained on nor scored."""
        return self.answer_files.unusable()

    @cached_property
    def test(self) -> dict[str, Annotation]:
        """The on-target test images, on which the model's answers are scored."""
        return {key: label for key, label in self.test_with_junk.items() if label.on_target}

    @cached_property
    def test_with_junk(self) -> dict[str, Annotation]:
        """The test images that are present, and have a majority or a settled label."""
        present = sorted(self.split.test & self.labels.keys() & self.items.keys() - self.unusable - self.unembedded)
        to_come = {pick.id: self.reads_missing(pick.id) for pick in self.batch}
        sure = [key for key in present if has_majority(self.reads[key], self.rules, to_come.get(key, 0))]
        return {key: self.labels[key] for key in sure if self.labels[key].label != SKIP}

    @cached_property
    def pool(self) -> list[str]:
        spare = self.spare_copies().union(self.awaited)
        return [key for key in self.corpus if key not in self.reads and key not in spare]

    @property
    def pool_beyond_batch(self) -> set[str]:
        return set(self.pool).difference(pick.id for pick in self.batch)

    def spare_copies(self) -> set[str]:
        """Returns the copies that are not offered, because another of their group has been, or would be."""
        offered = {pick.id for pick in self.batch} if self.copies else set()
        spare: set[str] = set()
        for group in self.copies:
            chosen = max(group, key=lambda key: (key in self.reads, key in offered, key not in self.unembedded))
            spare.update(key for key in group if key != chosen and key not in self.reads)
        return spare

    @property
    def conflicts(self) -> list[list[str]]:
        """Groups of copies whose labels differ."""
        labels = {key: label.label for key, label in self.labels.items() if label.label != SKIP}
        return [group for group in self.copies if len({labels[key] for key in group if key in labels}) > 1]

    @property
    def picked(self) -> set[str]:
        """The items that a strategy has picked, and no hunt or person, be it only by narrowing the pool."""
        rounds = (record for record in self.rounds if record.strategy not in (SEARCH, HUNT) and not record.narrowed)
        return {pick.id for record in rounds for pick in record.picks}

    @property
    def searched(self) -> set[str]:
        """The items that a person or a hunt has picked."""
        return {pick.id for record in self.rounds if record.strategy in (SEARCH, HUNT) for pick in record.picks}

    @cached_property
    def hunt(self) -> Hunt | None:
        """The hunt by which the next batch is picked, if one is running."""
        return running_hunt(self.folder.read(HUNTS), self.class_history)

    @property
    def unoffered_test(self) -> list[str]:
        """Test images that were drawn for a round which another clone's round has replaced."""
        offered = {pick.id for record in self.rounds for pick in record.picks}
        return sorted((self.split.drawn & self.items.keys()) - offered - self.reads.keys())

    @property
    def vanished(self) -> list[str]:
        """Paths of labelled images that are gone. Their labels are kept, and count again if they come back."""
        return sorted(label.path for key, label in self.labels.items() if self.items and key not in self.items)

    @property
    def duplicates(self) -> dict[str, str]:
        """The path of each further copy of an item, with the item's own path."""
        return {file.path: item.path for item in self.items.values() for file in item.files[1:]}

    @property
    def latest(self) -> RoundRecord | None:
        return self.rounds[-1] if self.rounds else None

    @property
    def round(self) -> int:
        return self.latest.number if self.latest else 0

    @property
    def batch(self) -> list[Pick]:
        """The latest round's picks, less those whose files are gone."""
        picks = self.latest.picks if self.latest else []
        return [pick for pick in picks if not self.items or pick.id in self.items]

    @property
    def pending(self) -> list[Pick]:
        """The picks of the batch that wait for a reader."""
        return [pick for pick in self.batch if self.reads_missing(pick.id)]

    def reads_wanted(self, key: str, batch: RoundRecord | None = None) -> int:
        """Returns how many readers are to answer the item. A share of each batch is read at least twice."""
        share, batch = self.settings.check_share, batch or self.latest
        is_checked = share > 0 and batch is not None and batch.lots.get(key, 1) < share
        return max(self.settings.reads, 2) if is_checked else self.settings.reads

    def reads_missing(self, key: str) -> int:
        return self.reads.get(key, NO_READS).missing(self.reads_wanted(key))

    def path(self, mention: Pick | Annotation) -> str:
        """Returns where its item is now, or else where it was."""
        return self.items[mention.id].path if mention.id in self.items else mention.path

    @cached_property
    def basis(self) -> str:
        """A digest that changes when the model or its scores would, apart from changes to the pool."""
        sets = [[(key, *label.answer) for key, label in part.items()] for part in (self.training, self.test)]
        key_parts = [self.key_parts] if self.key_parts else []  # so that the digests of earlier rounds still fit
        tables = [[record["table"] for record in records] for records in standing_records(self.folder).values()]
        return digest_json([sets, self.settings.model_basis(), *key_parts, *tables])

    # What this machine remembers of a model trained between rounds, so that `status` shows what `report` did.

    def remember_scores(self, evaluation: "Evaluation | None", learner: str) -> None:
        scores = RememberedScores(
            round=self.round, labeled=len(self.training), basis=self.basis, learner=learner, evaluation=evaluation
        )
        write_json(self.folder.local / _SCORES, scores)

    def remembered_scores(self) -> RememberedScores | None:
        """Returns the scores that were remembered last, which may be those of an earlier round."""
        path = self.folder.local / _SCORES
        return json.loads(path.read_text("utf-8")) if path.exists() else None

    def remember_estimate(self, id_remaining: int | None) -> None:
        estimate = {"pool": len(self.pool), "basis": self.basis, "id_remaining": id_remaining}
        write_json(self.folder.local / _ESTIMATE, estimate)

    def remembered_estimate(self) -> int | None:
        """Returns the number of the pool's ID images, unless the labels or the pool have changed since."""
        path = self.folder.local / _ESTIMATE
        estimate = json.loads(path.read_text("utf-8")) if path.exists() else {}
        is_current = estimate.get("pool") == len(self.pool) and estimate.get("basis") == self.basis
        return estimate["id_remaining"] if is_current else None
