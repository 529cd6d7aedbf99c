"""Makes a project from a folder of images."""

import secrets
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, PlainValidator

from diagnose.base.config import nested
from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.base.text import first_left_out
from diagnose.base.yaml_files import write_yaml
from diagnose.data.studies import read_study_table
from diagnose.imaging.archives.archive import as_place
from diagnose.imaging.groups.guessing import unit_of_channels
from diagnose.learning.encoders import choice
from diagnose.learning.encoders.names import anchored
from diagnose.problems.parts.answer_files import InitInputs
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.problems.problem import Problem
from diagnose.problems.registry import DEFAULT_PROBLEM, PROBLEMS
from diagnose.project.columns.keeping import keep_columns
from diagnose.project.folder import INITIALIZING, ProjectFolder
from diagnose.project.importing.label_tables import read_source
from diagnose.project.importing.plan import plan_import
from diagnose.project.importing.recording import ImportPlan, apply_import
from diagnose.project.importing.study_tables import (
    add_new_studies,
    implied_study_column,
    remember_studies,
)
from diagnose.project.settings import ProjectSettings
from diagnose.project.state import State
from diagnose.project.storage.git import LOCAL
from diagnose.project.storage.records import HOLDOUT_JOURNAL, JOURNALS, HoldoutRecord
from diagnose.project.updating import record_split

# Everything is ignored unless it is named here, so that no `git add` can take in an image.
_SHARED_SETUP = (".dvc", ".dvcignore", ".gitattributes", ".gitignore", "README.md", "dvc.lock", "dvc.yaml")
_SHARED_WORK = ("params.yaml", "guide.md", "holdout", "labels", "patients", "rounds", "series")
_GITIGNORE = "/*\n" + "".join(f"!/{name}\n" for name in (*_SHARED_SETUP, *_SHARED_WORK))
_GITIGNORE += "/rounds/*/?*\n!/rounds/*/round.json\n!/rounds/*/*.dvc\n*.partial\n"
_STORE_IN_GITIGNORE = "!/{0}\n/{0}/*\n!/{0}/*.dvc\n"
# The options of `init` that are settings too: under the same name, and under another.
_SAME_IN_SETTINGS = {"task", "no_finding", "unit", "channels", "slices", "tile_microns", "mode", "reads", "check_share"}
_SAME_IN_SETTINGS |= {"patient_pattern", "series_cap", "share_pixels", "study_column"}
_KEYS_IN_SETTINGS = {"modality": "pacs.modalities", "since": "pacs.since", "until": "pacs.until"}
_KEYS_IN_SETTINGS |= {"learner": "learner.name", "encoder": "learner.encoder", "input_size": "learner.input_size"}
_KEYS_IN_SETTINGS |= {"final_learner": "final_learner.name"}
_DVC_YAML = """\
stages:
  rebuild:
    cmd: diagnose stage rebuild
    always_changed: true # the images lie outside the project; Prefect's cache skips what is unchanged
    deps: [labels, patients, holdout]
    params:
      - params.yaml:
    outs:
      - model/model.safetensors: {cache: false}
      - report/index.html: {cache: false}
    metrics:
      - report/metrics.json: {cache: false}
"""


def _split_at_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _as_windows(value: object) -> object:
    """Lets one window be given in place of a list of them."""
    is_pair = isinstance(value, list | tuple) and all(isinstance(number, Real) for number in value)
    return [value] if isinstance(value, str) or (is_pair and value) else value


Place = Annotated[Path, AfterValidator(Path.expanduser)]
CommaList = Annotated[list[Any], BeforeValidator(_split_at_commas)]


class InitOptions(ImportOptions):
    """What the user brings. `labels` is a table, or a folder of class folders within `images`."""

    images: Annotated[Path | str, PlainValidator(as_place)]
    classes: CommaList = []  # noqa: RUF012
    task: str | None = None
    no_finding: str | None = None
    masks: Place | None = None
    boxes: Place | None = None
    labels: Place | None = None
    class_folders: bool = False
    test_images: Place | None = None
    test_labels: Place | None = None
    patient_pattern: str | None = None
    series_cap: int | None = None
    unit: str | None = None
    reads: int | None = None
    check_share: float | None = None
    channels: CommaList | None = None
    study_column: str | None = None
    studies: Place | None = None
    slices: int | None = None
    tile_microns: float | None = None
    ct_window: Annotated[list[Any], BeforeValidator(_as_windows)] | None = None
    modality: CommaList | None = None
    since: Any = None
    until: Any = None
    mode: str | None = None
    learner: str | None = None
    final_learner: str | None = None
    encoder: str | None = None
    input_size: int | None = None
    share_pixels: bool = False
    weights_dir: Place | None = None
    reader: str | None = None
    settings: dict[str, Any] = {}  # any others of params.yaml, by dotted keys  # noqa: RUF012

    @property
    def problem(self) -> Problem:
        """The one that is named, or else implied by a folder of answer files. A wrong name is refused later."""
        implied = [problem for problem in PROBLEMS.values() if self.answer_files(problem)]
        if len(implied) > 1:
            options = " and ".join(f"--{problem.files.option}" for problem in implied)
            raise UserError(f"A project has one kind of answer, so {options} each need a project of their own.")
        for problem in implied:
            if self.task not in (None, problem.name):
                raise UserError(f"--{problem.files.option} needs --task {problem.name}, not {self.task}.")
            return problem
        return PROBLEMS.get(self.task or "", DEFAULT_PROBLEM)

    def answer_files(self, problem: Problem) -> Path | None:
        """Returns the folder that was given with the problem's own option, such as --masks."""
        return getattr(self, problem.files.option) if problem.files.option else None

    def completed(self) -> Self:
        """Returns the options with what the files and the tables imply, where the user has said nothing."""
        return self._with_studies()._with_answer_files()._with_unit_of_channels()

    def _with_studies(self) -> Self:
        column, unit = self.study_column, self.unit or ("study" if self.study_column or self.studies else None)
        if not column and self.studies:
            column = read_study_table(self.studies, None, self.path_column).headers["study"]
        elif not column and unit == "study" and self.labels and isinstance(self.images, Path):
            column = implied_study_column(self.images, self.labels, self.path_column)
        return self.model_copy(update={"unit": unit, "study_column": column})

    def _with_unit_of_channels(self) -> Self:
        if self.unit or not self.channels:
            return self
        return self.model_copy(update={"unit": unit_of_channels(self.images)})

    def _with_answer_files(self) -> Self:
        problem = self.problem
        option = problem.files.option
        if not option:
            return self
        if self.class_folders:
            raise UserError(f"A {problem.name} project takes --{option}, and no --class-folders.")
        classes = list(map(str, self.classes))
        inputs = InitInputs(self.images, self.answer_files(problem), self.test_labels, classes, self.unit)
        inputs = replace(inputs, channels=list(map(str, self.channels or [])))
        inputs = problem.files.complete_inputs(inputs, self)
        implied = {option: inputs.answers, "test_labels": inputs.test_labels, "classes": inputs.classes}
        implied["channels"] = inputs.channels or None
        settings = {"not_images": inputs.not_images} | self.settings
        return self.model_copy(update=implied | {"task": problem.name, "unit": inputs.unit, "settings": settings})

    def project_settings(self, salt: str) -> ProjectSettings:
        """Returns the checked settings of the new project."""
        rules = self.problem.answers
        if "classes" in rules.own_settings and not self.classes:
            option = self.problem.files.option
            instead = f"your {option} with --{option}" if option else "a --task that has none"
            raise UserError(f"Name the classes with --classes, separated by commas, or give {instead}.")
        no_finding = self.no_finding or ProjectSettings.model_fields["no_finding"].default
        windows = self.ct_window or [None]
        values = self.model_dump(include=_SAME_IN_SETTINGS)
        values |= {key: getattr(self, option) for option, key in _KEYS_IN_SETTINGS.items()}
        values |= {"ct_window": windows[0]} if len(windows) == 1 else {"ct_windows": windows}
        values |= rules.initial_settings(list(map(str, self.classes)), no_finding)
        settings = ProjectSettings.parse(nested({**values, **self.settings, "salt": salt}))
        if settings.click_model and not settings.is_default("click_model"):
            settings = settings.changed(click_model=anchored(settings.click_model))
        check = partial(choice.checked, weights_dir=self.weights_dir)
        return settings.problem.answers.with_checked_encoders(settings, check)


def create_project(root: Path, options: InitOptions) -> tuple[State, list[str]]:
    """Returns the state and notes for the user. Run again after an interruption or an error, it goes on."""
    marker, options = root / LOCAL / INITIALIZING, options.completed()
    if not marker.exists():
        _check_unused(root)
    _check_options(options)
    salt = marker.read_text() if marker.exists() else secrets.token_hex(16)
    folder = ProjectFolder(root, options.project_settings(salt))
    choice.check_size(folder.settings.learner.encoder_name, options.input_size)
    for table in filter(None, (options.labels, options.test_labels)):
        if not table.exists():
            raise UserError(f"There is no file {table}.")
    folder.link(images=options.images, test_images=options.test_images, weights=options.weights_dir)
    with folder.locked():
        write(marker, salt)
        study_notes = _take_in_studies(folder, options)
        folder.scan()
        _check_channels(State(folder))
        _take_in_embeddings(folder)
        files, labels, tests = _plan_imports(State(folder), options)
        encoder_notes = _choose_encoder(folder)
        _write_files(folder)
        folder.history.create()
        folder.set_local()  # now that its backup has a place
        new_tests = sorted(tests.named - State(folder).split.test)
        folder.append(HOLDOUT_JOURNAL, [HoldoutRecord(id=key) for key in new_tests])
        notes = [note for plan in (files, labels, tests) for note in apply_import(State(folder), plan).notes]
        _keep_columns(record_split(folder), options)
        folder.commit("Start the project")
        marker.unlink()
    return State(folder), study_notes + notes + encoder_notes


def _check_options(options: InitOptions) -> None:
    is_pacs = isinstance(options.images, str)
    if options.labels and options.class_folders:
        raise UserError("Give --labels or --class-folders, not both. `diagnose import` adds a table later.")
    if not is_pacs and (options.modality or options.since or options.until):
        raise UserError("--modality, --since and --until choose studies of a PACS, and --images is a folder.")
    if is_pacs and (options.class_folders or options.patient_pattern):
        raise UserError("A PACS has no folders, so --class-folders and --patient-pattern cannot be used with it.")
    if is_pacs and options.study_column:
        raise UserError("A PACS knows its studies, so it takes no --study-column or --studies.")
    if is_pacs and options.unit in ("slide", "tile"):
        raise UserError("Slides are read from a folder, and not from a PACS. Export them, and give that folder.")
    if options.study_column and not (options.studies or options.labels):
        raise UserError("--study-column names a column of a table. Give that with --labels or --studies.")


def _check_channels(state: State) -> None:
    """Refuses a channel that no case has, as its name is most likely misspelt."""
    from diagnose.imaging.groups.layout import GroupLayout  # which imports NumPy

    unseen = dict(enumerate(state.settings.channels))
    for key in state.items:
        if not unseen:
            return
        layout = state.source(key).layout
        assert isinstance(layout, GroupLayout)
        unseen = {
            number: name for number, name in unseen.items() if not any(view.channels[number] for view in layout.views)
        }
    if unseen:
        name, first = next(iter(unseen.values())), first_left_out(state.folder.index.problems())
        raise UserError(
            f"No case has the channel {name}. Spell it as the files or the series' descriptions do, "
            f"or leave it out of --channels.{first}"
        )


def _take_in_studies(folder: ProjectFolder, options: InitOptions) -> list[str]:
    """Keeps what the tables say of studies, and returns a note on it."""
    column, table = folder.settings.study_column, options.studies or options.labels
    if not (column and table):
        return []
    remember_studies(folder, table, options.path_column)
    for other, in_test_folder in ((options.labels, False), (options.test_labels, bool(options.test_images))):
        if other:
            add_new_studies(folder, other, options.path_column, in_test_folder=in_test_folder)
    return [
        f"The column {column!r} joins the views. Give `predict`, and `link` in a clone, such a table with --studies."
    ]


def _take_in_embeddings(folder: ProjectFolder) -> None:
    """Puts a name into the settings in place of any file of embeddings, and matches its rows to the images."""
    if folder.settings.learner.on_embeddings:
        from diagnose.project.embeddings.taking_in import update_embeddings, without_files  # which imports NumPy

        folder.given_settings = folder.settings.changed(learner=without_files(folder, folder.settings.learner))
        update_embeddings(State(folder), folder.settings.learner.encoder_name)


def _choose_encoder(folder: ProjectFolder) -> list[str]:
    """Writes the default encoder into the settings if the user named none, so that no later default changes it."""
    learner = folder.settings.learner
    if learner.encoder or learner.name != "probe" or folder.settings.reading.has_parts:
        return []
    work = len(folder.items()) * learner.size(0) ** 2 // 112**2
    name, note = choice.default_encoder(work, folder.linked("weights"))
    folder.given_settings = folder.settings.changed(learner=learner.changed(encoder=name))
    return [note]


def _check_unused(root: Path) -> None:
    if (root / "params.yaml").exists() and (root / "labels").is_dir():
        raise UserError(f"{root} is a project already. `diagnose next` takes in new images, `diagnose import` labels.")
    for name in ("params.yaml", "dvc.yaml", ".git", ".dvc", ".gitignore", "rounds", *JOURNALS):
        if (root / name).exists():
            raise UserError(f"{root} holds a {name} already. Give the project a folder of its own.")


def _plan_imports(state: State, options: InitOptions) -> tuple[ImportPlan, ImportPlan, ImportPlan]:
    """Returns the plans of the answer files, of the labels, and of the test set's labels."""
    if state.settings.patient_pattern and not state.patients.are_named and not state.patients.notes:
        raise UserError(f"patient_pattern fits no path, such as {state.files[0].file!r}.")

    def plan(path: Path | None, in_test_folder: bool) -> ImportPlan:
        if path is None:
            return ImportPlan()
        source = read_source(state, path, options, in_test_folder=in_test_folder)
        return plan_import(state, source, options.reader, options, in_test_folder=in_test_folder)

    labels = plan(Path(options.images) if options.class_folders else options.labels, in_test_folder=False)
    class_folders = options.test_images if state.settings.classes and not state.answer_files.option else None
    tests = plan(options.test_labels or class_folders, in_test_folder=bool(options.test_images))
    for slot, answer in labels.labels.items():
        if tests.labels.get(slot, answer).label != answer.label:
            raise UserError(f"The labels and the test labels disagree on {answer.path}. Correct one of them.")
    return plan(options.answer_files(state.settings.problem), in_test_folder=False), labels, tests


def _keep_columns(state: State, options: InitOptions) -> None:
    for table in dict.fromkeys([options.studies, options.answer_files(state.settings.problem), options.labels]):
        keep_columns(state, table, options)
    keep_columns(state, options.test_labels, options, in_test_folder=bool(options.test_images))


def _write_files(folder: ProjectFolder) -> None:
    write_yaml(folder.root / "params.yaml", folder.settings.stored())
    write(folder.root / "dvc.yaml", _DVC_YAML)
    files = folder.settings.problem.files
    write(folder.root / ".gitignore", _GITIGNORE + (_STORE_IN_GITIGNORE.format(files.folder) if files.option else ""))
    write(folder.root / ".gitattributes", "* -text\n*.jsonl merge=union\n")
    for name in JOURNALS:
        write(folder.root / name / ".keep", "")
