"""`diagnose.Project`: what the commands do, from Python."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import pandas as pd

from diagnose.base.code import preload
from diagnose.base.config import nested
from diagnose.base.errors import UserError
from diagnose.base.progress import announce, warn
from diagnose.base.text import agreeing
from diagnose.engine import pruning
from diagnose.engine.runner import Runner
from diagnose.engine.runs import prepare_output
from diagnose.engine.training_run import train_once
from diagnose.imaging.archives.archive import as_place
from diagnose.jobs import BatchRequest, Machine, ReportRequest
from diagnose.jobs.training import Training
from diagnose.labeling.hosting import LabelingPage, PageOptions, open_page
from diagnose.learning.training_metrics import TrainingMetrics
from diagnose.problems.parts.agreement import Agreement
from diagnose.problems.parts.label_rows import ImportOptions, LabelSource
from diagnose.problems.parts.outputs import OutputRequest
from diagnose.project import editing
from diagnose.project.columns.changing import change_columns
from diagnose.project.columns.listing import LISTED, list_columns
from diagnose.project.creation import InitOptions, create_project
from diagnose.project.exploring import search
from diagnose.project.exploring.encoders import change_encoder, compare_encoders
from diagnose.project.exporting import dataset
from diagnose.project.exporting.batch_files import batch_table
from diagnose.project.exporting.export import export_model
from diagnose.project.exporting.torch_dataset import LabeledImages
from diagnose.project.folder import ProjectFolder
from diagnose.project.hunting.asking import give_examples
from diagnose.project.hunting.tally import HuntTally
from diagnose.project.importing.frames import Labels, read_frame
from diagnose.project.importing.matching import keys_of_all
from diagnose.project.importing.recording import Imported
from diagnose.project.model import ProjectModel, train_model
from diagnose.project.predicting.choosing import pin_round
from diagnose.project.predicting.prediction import predict_images
from diagnose.project.predicting.thresholds import Wanted, threshold_lines
from diagnose.project.rounds import next_batch, open_chosen
from diagnose.project.sampling import background as in_background
from diagnose.project.sampling.embedding import finish_embedding
from diagnose.project.sampling.replay import Replay, replay_round
from diagnose.project.state import State
from diagnose.project.storage.git import SyncError
from diagnose.project.suggesting import adding
from diagnose.project.suggesting.listing import SUGGESTION_COLUMNS, suggestion_rows
from diagnose.project.suggesting.reading.records import records_of
from diagnose.project.suggesting.reading.tables import SuggestOptions
from diagnose.project.training_input import TrainingSource, opened_data
from diagnose.project.updating import update_project
from diagnose.reports.audit import DOUBTED_COLUMNS, POOL_COLUMNS, audit_project
from diagnose.reports.drift import drift_record, report_drift
from diagnose.reports.explanation import write_explanation
from diagnose.reports.messages import describe_contents
from diagnose.reports.notebook import BatchFrame, Status, answers_frame, batch_frame, labels_frame
from diagnose.reports.project import report
from diagnose.reports.project.agreement import compare_readers
from diagnose.reports.project.status import summarize
from diagnose.reports.studies.training_page import write_training_page

Place = str | os.PathLike[str]


class Project:
    """A labelling project. It needs no Prefect server, and shares its cache with the commands and the flows."""

    def __init__(self, path: Place, **machine: Any) -> None:
        """`machine` takes `device`, `cache_dir` and `weights_dir`."""
        self._folder = ProjectFolder(_path(path))
        self._machine = Machine.parse(machine)
        self.path = self._folder.root
        preload()

    @classmethod
    def open(cls, path: Place, **machine: Any) -> Self:
        """Returns the project, or the clone, in this folder."""
        return cls(path, **machine)

    @classmethod
    def create(cls, path: Place, **options: Any) -> Self:
        """Returns a new project. It takes the options of `diagnose init`, and `settings` for its `--set`."""
        settings = {name: options.pop(name) for name in ("budget", "strategy", "seed") if name in options}
        options["settings"] = settings | _checked(options.get("settings", {}), dict, "settings must be a dict")
        state, notes = create_project(_path(path), InitOptions.parse(options))
        headline, *warnings = describe_contents(state)
        announce(headline)
        _warn_of(warnings + notes)
        return cls(path)

    def __repr__(self) -> str:
        return f"Project({str(self.path)!r})"

    def next(
        self,
        budget: int | None = None,
        *,
        strategy: str | None = None,
        holdout: int | None = None,
        force: bool = False,
        where: Sequence[str] = (),
        spread: str | None = None,
        find: str | int | None = None,
        like: Place | Sequence[Place] = (),
        end_hunt: bool = False,
    ) -> pd.DataFrame:
        """Trains on all labels, and returns the next batch: the open one again, or no rows if nothing is left.

        `where` has conditions such as `site=north`, and `spread` names a column. `find` starts the hunt for a class,
        which may be `like` some images, and goes on until `end_hunt`.
        """
        asked = {"budget": budget, "strategy": strategy, "holdout": holdout, "force": force, "spread": spread}
        asked |= {"find": None if find is None else str(find), "end_hunt": end_hunt}
        request = BatchRequest.parse(asked | {"where": list(where) if isinstance(where, tuple) else where or []})
        give_examples(self._folder, request, _names(like))
        outcome = next_batch(self._folder, request, self._runner())
        state = State(self._folder)
        if state.hunt:
            announce(str(HuntTally.of(state, state.hunt)))
        if outcome.status == "nothing left":
            warn("There is nothing left to label.")
            return BatchFrame(columns=batch_table(state)[0])
        if outcome.status == "still open":
            waiting = f"{state.settings.counted(len(state.pending))} {agreeing(len(state.pending), 'has', 'have')}"
            warn(f"Round {state.round} is still open: {waiting} no label. force=True goes on.")
        elif state.latest:
            _warn_of(state.latest.notes)
        return batch_frame(state)

    def columns(
        self,
        table: Place | pd.DataFrame | None = None,
        *,
        where: Sequence[str] = (),
        drop: Sequence[str] = (),
        **options: Any,
    ) -> pd.DataFrame:
        """Returns the columns with their commonest values, among all images or those that meet `where`.

        First it adds those of a `table`, which gives no labels, and takes `path_column` and `patient_column`.
        """
        added = table if table is None or isinstance(table, pd.DataFrame) else _path(table)
        for note in change_columns(self._folder, added, ImportOptions.parse(options), _listed(drop)):
            announce(note)
        return pd.DataFrame(list_columns(State(self._folder), _listed(where)).columns, columns=LISTED)

    def embed(self, *, background: bool = False, stop: bool = False) -> None:
        """Embeds the rest of a large pool: now, or in the `background`. `stop` ends that, and keeps it off."""
        if background and stop:
            raise UserError("Give background or stop, not both.")
        if stop:
            in_background.turn_off(self._folder)
        elif background:
            in_background.turn_on(State(self._folder))
        else:
            finish_embedding(self._folder, self._runner())

    def replay(self, round: int, *, where: str | Sequence[str] = (), spread: str | None = None) -> Replay:
        """Picks a round's batch again from what it could see then, and returns both batches. It changes nothing."""
        asked = BatchRequest.parse({"where": _listed(where), "spread": spread})
        return replay_round(self._folder, round, asked, self._runner())

    def batch(self) -> pd.DataFrame:
        """Returns the latest batch, with the labels that it has so far."""
        return batch_frame(State(self._folder))

    def label(
        self,
        labels: Labels,
        reader: str | None = None,
        *,
        on_target: bool = True,
        ignore_missing: bool = False,
        settle: bool = False,
    ) -> Imported:
        """Records answers by path or id, or from a table like a batch: all, or none. Returns how many were new.

        Findings may be a list or a set. A mask is its file's path, or `accept`. `settle` makes them decisions.
        Boxes are that too, or a table with a box a row: `label`, `x_min`, `y_min`, `x_max` and `y_max`.
        A table's column `key_slice` takes a slice's number from 1, a part's name, or a list of those.
        """
        wanted = "labels must be a dict or a Series keyed by path or id, or a DataFrame. `import_labels` reads a file"
        _checked(labels, Mapping | pd.Series | pd.DataFrame, wanted)
        rows = read_frame(labels, self._folder.settings.no_finding, on_target=on_target)
        return self._import(rows, reader, ImportOptions(overrule=True, ignore_missing=ignore_missing, settle=settle))

    def import_labels(self, file: Place, reader: str | None = None, **options: Any) -> Imported:
        """Takes the files and the options of `diagnose import`, and returns how many labels were new."""
        editing.configure(self._folder, reads=options.pop("reads", None), check_share=options.pop("check_share", None))
        return self._import(_path(file), reader, ImportOptions.parse(options))

    def suggest(self, suggestions: Place | Labels, source: str | None = None, **options: Any) -> adding.Suggested:
        """Stores a machine's answers, which are never labels: all, or none. Takes the options of `diagnose suggest`.

        They are a file or folder, a DataFrame with such a file's columns, or a dict or a Series by path or id. Its
        values are answers, pairs of an answer and its confidence, or dicts of probabilities by class.
        """
        given = _path(suggestions) if isinstance(suggestions, str | os.PathLike) else records_of(suggestions)
        suggested = adding.suggest(self._folder, given, SuggestOptions.parse(options | {"source": source}))
        _warn_of(suggested.notes)
        return suggested

    def suggestions(self, source: str | None = None) -> pd.DataFrame:
        """Returns what one source, or each, says of each image."""
        rows = suggestion_rows(State(self._folder), source)
        return pd.DataFrame(rows, columns=None if rows else SUGGESTION_COLUMNS)

    def remove_suggestions(self, source: str) -> None:
        """Removes a source, here and in the clones."""
        adding.remove_suggestions(self._folder, _checked(source, str, "Give the source's name"))

    def page(self, readers: Sequence[str] = (), *, settlers: Sequence[str] = (), **options: Any) -> LabelingPage:
        """Returns the labelling page, which is served until its `stop()`. Takes the options of `diagnose label`."""
        names = {"readers": _listed(readers), "settlers": _listed(settlers)}
        page = open_page(self._folder, PageOptions.parse(names | options))
        _warn_of(page.notes)
        threading.Thread(target=page.serve, daemon=True).start()
        return page

    def labels(self) -> pd.DataFrame:
        """Returns the label that stands for each image, skipped and vanished ones included."""
        return labels_frame(State(self._folder))

    def reads(self) -> pd.DataFrame:
        """Returns each reader's answers that stand, with their notes."""
        columns, rows = dataset.table_of_reads(State(self._folder))
        return pd.DataFrame(rows, columns=columns)

    def agreement(self, *, model: bool = True) -> Agreement:
        """Returns the dict of `diagnose agreement --json`."""
        return compare_readers(self._folder, self._train if model else None)

    def status(self) -> Status:
        """Returns the dict of `diagnose status --json`, which a notebook shows as a page."""
        return Status(summarize(State(self._folder)), self._folder.settings.scoring)

    def history(self, image: str | None = None) -> pd.DataFrame:
        """Returns the rounds, or every answer that an image has had."""
        state = State(self._folder)
        return pd.DataFrame(summarize(state)["rounds"]) if image is None else answers_frame(state, image)

    def classes(
        self,
        *,
        add: Sequence[str] = (),
        rename: tuple[str, str] | None = None,
        merge: tuple[str, str] | None = None,
        drop: str | None = None,
    ) -> list[str]:
        """Returns the classes, after any change."""
        for pair in filter(None, (rename, merge)):
            if isinstance(pair, str) or len(pair) != 2:
                raise UserError(f"Give the old name and the new one, as in ('old', 'new'), not {pair!r}.")
        _checked(drop, str | None, "Give `drop` one class's name")
        editing.edit_classes(self._folder, add=_listed(add), rename=rename, merge=merge, drop=drop)
        return list(self._folder.settings.classes)

    def put_back(self, images: Sequence[str] = (), reader: str | None = None) -> int:
        """Puts skipped images back in the pool, all by default, and returns their number."""
        return editing.put_back(self._folder, _listed(images), reader)

    def report(
        self, out: Place | None = None, *, target: float | None = None, by: Sequence[str] = (), **options: Any
    ) -> Path:
        """Trains on all labels, and returns the page.

        It also takes `against`, `sensitivity`, `table`, `path_column` and `images`.
        """
        request = ReportRequest.parse({"targets": [] if target is None else [target], "by": _listed(by), **options})
        written = report.write_report(self._folder, _path(out) if out else self.path / "report", self._train, request)
        if written.changes:
            announce(str(written.changes.verdict))
        return written.page

    def audit(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Returns each pool image's probability of being ID, and the labels in doubt, the most suspect first."""
        audit = audit_project(self._folder, self._runner())
        return pd.DataFrame(audit.pool, columns=POOL_COLUMNS), pd.DataFrame(audit.doubted, columns=DOUBTED_COLUMNS)

    def predict(
        self,
        folder: Place,
        out: Place | None = None,
        *,
        round: int | None = None,
        sensitivity: Wanted = None,
        dicom_seg: bool = False,
        outline_ood: bool = False,
        studies: Place | None = None,
        embeddings: Place | Sequence[Place] = (),
    ) -> pd.DataFrame:
        """Returns the model's answer for each image. `out` is a table to write, or a folder for masks.

        `sensitivity`, such as `{"covid": 0.95}`, is the share of a class that the labels are to find.
        `embeddings` is the file of these images' own, for a project that runs on embeddings.
        """
        request = OutputRequest(_path(out) if out else None, dicom_seg, outline_ood)
        table = predict_images(
            self._folder,
            as_place(folder),
            request,
            number=_round(round),
            machine=self._machine,
            train=self._train,
            sensitivity=sensitivity,
            studies=_path(studies) if studies else None,
            embeddings=list(map(_path, _places(embeddings))),
        )
        for line in threshold_lines(table.model):
            announce(line)
        _warn_of([*table.model.warnings, *table.notes])
        return pd.DataFrame(table.rows, columns=table.columns)

    def drift(self, folder: Place, out: Place | None = None, *, studies: Place | None = None) -> dict[str, object]:
        """Returns the dict of `diagnose drift --json`, and writes its page into the folder `out`."""
        page, table = _path(out) if out else None, _path(studies) if studies else None
        return drift_record(*report_drift(self._folder, as_place(folder), page, self._runner(), table))

    def similar(
        self, images: Place | Sequence[Place], *, count: int = 100, unlabelled: bool = False, where: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Returns images like these, of other patients first: by paths in the project, ids, or any files.

        `offer` takes some.
        """
        asked = search.SimilarRequest(_names(images), count, unlabelled, _listed(where))
        return pd.DataFrame(search.find_similar(self._folder, asked, self._runner()), columns=search.SIMILAR_COLUMNS)

    def offer(self, images: Sequence[str]) -> pd.DataFrame:
        """Returns a new batch of these pool images, by path or id. What still waits in the open one comes along."""
        open_chosen(self._folder, keys_of_all(State(self._folder), _listed(images)), self._runner())
        return self.batch()

    def explain(self, image: Place, out: Place | None = None, *, round: int | None = None) -> search.ExplainResult:
        """Returns the answer, the parts that it was `decided_by`, the `nearest` labelled images, and the `heat`.

        That is [pictures, h, w], on the own grid of the pictures that `heat_on` names.
        """
        picture = _path(out) if out else None
        explained = write_explanation(
            self._folder, os.fspath(image), picture, self._runner(), number=_round(round), train=self._train
        )
        return explained.result()

    def compare_encoders(self, encoders: Sequence[str] = (), sizes: Sequence[int] = ()) -> pd.DataFrame:
        """Returns the table of `diagnose encoders`. The first row is the present one."""
        return pd.DataFrame(compare_encoders(self._folder, _listed(encoders), sizes, self._runner()).rows)

    def use_encoder(self, encoder: Place | None = None, *, input_size: int | None = None) -> None:
        """Changes the project's encoder, or the size of its input."""
        change_encoder(self._folder, None if encoder is None else os.fspath(encoder), input_size, self._machine)

    def export(self, out: Place, *, round: int | None = None, sensitivity: Wanted = None) -> Path:
        """Writes the model as ONNX and safetensors, with its card, and returns the folder."""
        model = export_model(
            self._folder,
            _path(out),
            number=_round(round),
            machine=self._machine,
            train=self._train,
            sensitivity=sensitivity,
        )
        for line in threshold_lines(model):
            announce(line)
        _warn_of(model.warnings)
        return _path(out)

    def dataset(self, out: Place, *, class_folders: bool = False) -> pd.DataFrame:
        """Writes the labelled set for other tools, and returns its table."""
        return pd.DataFrame(dataset.write_dataset(self._folder, _path(out), class_folders=class_folders))

    def torch_dataset(
        self,
        split: str = "train",
        *,
        size: int | None = None,
        with_ood: bool = False,
        all_parts: bool = False,
        transform: Callable[..., Any] | None = None,
    ) -> LabeledImages:
        """Returns the labelled images as float [3, size, size] in 0..1, or as `transform` makes them of PIL images.

        A series, a study or a slide is a stack of a few of its parts, or of `all_parts`. Channels are a further axis.
        With boxes, an image keeps its shape, its target is torchvision's, and `transform` takes and returns both.
        """
        _checked(size, int | None, "size is one side, in pixels")
        with self._folder.locked():
            state = update_project(self._folder)
        return LabeledImages(state, split, size=size, with_ood=with_ood, all_parts=all_parts, transform=transform)

    def train(self, out: Place, **settings: Any) -> TrainingMetrics:
        """Returns the metrics of `diagnose train`. Takes `method`, `labeled`, `seed`, `lambdas` and `regimen`."""
        source = TrainingSource.at(self.path)
        defaults = {"method": source.default_method, "regimen.task": None if "regimen" in settings else source.task}
        job = Training.parse(nested({**defaults, **settings, "data": str(self.path)}))
        prepare_output(_path(out))
        with opened_data(job, self._machine, Runner) as data:
            metrics = train_once(self._runner(), job, data, _path(out), arm=job.method, keep_model=True)
        write_training_page([_path(out)], _path(out))
        return metrics

    def restore(self, round: int | None = None) -> Path | None:
        """Brings back a round, pins its model and returns its folder. Without a round, it unpins the model."""
        if round is None:
            self._folder.set_local(round=None)
            return None
        return pin_round(self._folder, _round(round) or 0)

    def link(
        self,
        images: Place | None = None,
        *,
        test_images: Place | None = None,
        weights_dir: Place | None = None,
        studies: Place | None = None,
    ) -> None:
        """Says where things are on this machine, after a clone or a move."""
        places = {"images": images, "test_images": test_images, "weights": weights_dir}
        editing.link(
            self.path,
            _path(studies) if studies else None,
            **{name: as_place(place) for name, place in places.items() if place},
        )

    def sync(self) -> bool:
        """Exchanges labels and rounds with the remotes, and returns whether there are any."""
        try:
            return editing.sync(self._folder)
        except SyncError as error:
            raise UserError(str(error)) from None

    def cache_size(self) -> dict[str, int]:
        """Returns the bytes that each part of the cache takes."""
        return pruning.cache_size(self._machine.cache_dir or self._folder.cache)

    def prune_cache(self, *, older_than: float | None = 30, max_size: float | None = None) -> int:
        """Drops results unused for so many days, or past so many GB. Returns the bytes freed."""
        with self._folder.locked():
            return pruning.prune_to(self._machine.cache_dir or self._folder.cache, days=older_than, gigabytes=max_size)

    def _runner(self) -> Runner:
        return Runner(self._folder.machine(self._machine))

    def _train(self) -> ProjectModel:
        return train_model(self._folder, self._runner())

    def _import(self, source: Path | LabelSource, reader: str | None, options: ImportOptions) -> Imported:
        imported = editing.import_labels(self._folder, source, reader, options)
        _warn_of(imported.notes)
        return imported


def _places(given: Place | Sequence[Place]) -> Sequence[Place]:
    return [given] if isinstance(given, str | os.PathLike) else given


def _names(images: Place | Sequence[Place]) -> list[str]:
    return [os.fspath(image) for image in _places(images)]


def _path(place: Place) -> Path:
    return Path(_checked(place, str | os.PathLike, "Expected the path of a file or folder")).expanduser()


def _round(number: Any) -> int | None:
    return None if number is None else int(_checked(number, Integral, "A round is a whole number"))


def _checked(value: Any, kind: Any, expectation: str) -> Any:
    if not isinstance(value, kind):
        raise UserError(f"{expectation}; got {type(value).__name__}.")
    return value


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _warn_of(notes: list[str]) -> None:
    for note in notes:
        warn(note)
