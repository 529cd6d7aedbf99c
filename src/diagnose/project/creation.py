"""Makes a project from a folder of images."""

import secrets
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, PlainValidator

from diagnose.base.config import nested
from diagnose.base.errors import UserError
from diagnose.base.files import write
from diagnose.base.yaml_files import write_yaml
from diagnose.imaging.archives.archive import as_place
from diagnose.imaging.masks.formats.challenge_folders import BACKGROUND, IGNORE
from diagnose.learning.encoders import choice
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.label_rows import ImportOptions
from diagnose.problems.segmentation.files.folders import implied_options
from diagnose.project.folder import INITIALIZING, ProjectFolder
from diagnose.project.importing.columns import remember_table
from diagnose.project.importing.label_tables import read_source
from diagnose.project.importing.plan import ImportPlan, apply_import, plan_import
from diagnose.project.settings import ProjectSettings
from diagnose.project.state import State
from diagnose.project.storage.git import LOCAL
from diagnose.project.storage.history import JOURNALS
from diagnose.project.updating import record_split

# Everything is ignored unless it is named here, so that no `git add` can take in an image.
_GITIGNORE = """\
/*
!/.dvc
!/.dvcignore
!/.gitattributes
!/.gitignore
!/README.md
!/dvc.lock
!/dvc.yaml
!/params.yaml
!/guide.md
!/holdout
!/labels
!/patients
!/rounds
!/series
/rounds/*/?*
!/rounds/*/round.json
!/rounds/*/*.dvc
*.partial
"""
_OF_MASKS = "!/masks\n/masks/*\n!/masks/*.dvc\n"
MASKS_IN_A_BATCH = 5  # an outline takes minutes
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


def _split_at_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _as_windows(value: Any) -> Any:
    """One window, or a list of them."""
    is_pair = isinstance(value, list | tuple) and all(isinstance(each, Real) for each in value)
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
    labels: Place | None = None
    class_folders: bool = False
    test_images: Place | None = None
    test_labels: Place | None = None
    patient_pattern: str | None = None
    series_cap: int | None = None
    unit: str | None = None
    reads: int | None = None
    check_share: float | None = None
    slices: int | None = None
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

    def completed(self) -> Self:
        """With what the folders of a segmentation project imply."""
        if self.masks and self.task not in (None, "segmentation"):
            raise UserError(f"--masks needs --task segmentation, not {self.task}.")
        if not self.masks and self.task != "segmentation":
            return self
        if self.class_folders:
            raise UserError("A segmentation project takes --masks, and no --class-folders.")
        implied = implied_options(self.images, self.masks, self.test_labels)
        lacking = {name: value for name, value in implied.items() if name == "masks" or not getattr(self, name)}
        completed = self.model_copy(update=lacking | {"task": "segmentation"})
        settings = {"budget": MASKS_IN_A_BATCH, "not_images": completed._not_images()} | self.settings
        return completed.model_copy(update={"settings": settings})

    def _not_images(self) -> list[str]:
        from diagnose.imaging.masks.legend import parse_values
        from diagnose.problems.segmentation.files.not_images import not_images

        if not isinstance(self.images, Path) or not self.images.is_dir():
            return []
        segments = parse_values(self.mask_values).of_segments if self.mask_values else {}
        places = [place for place in (self.masks, self.test_labels) if place]
        return not_images(self.images, places, [*map(str, self.classes), *segments])

    def project_settings(self, salt: str) -> ProjectSettings:
        if not self.classes:
            raise UserError("Name the classes with --classes, separated by commas.")
        values = self.model_dump(include={"unit", "slices", "mode", "patient_pattern", "series_cap", "share_pixels"})
        values |= {"reads": self.reads, "check_share": self.check_share}
        windows = self.ct_window or [None]
        values |= {"ct_window": windows[0]} if len(windows) == 1 else {"ct_windows": windows}
        values |= {"pacs.modalities": self.modality, "pacs.since": self.since, "pacs.until": self.until}
        nothing = (self.no_finding or ProjectSettings.model_fields["no_finding"].default).casefold()
        none_of_them = {"multilabel": [nothing], "segmentation": [nothing, BACKGROUND, IGNORE]}.get(self.task or "", [])
        values |= {"task": self.task, "no_finding": self.no_finding}
        values |= {
            "classes": [str(name) for name in self.classes if str(name).casefold() not in none_of_them],
            "final_learner.name": self.final_learner,
        }
        values |= {"learner.name": self.learner, "learner.encoder": self.encoder, "learner.input_size": self.input_size}
        return ProjectSettings.parse(nested({**values, **self.settings, "salt": salt}))


def create_project(root: Path, options: InitOptions) -> tuple[State, list[str]]:
    """Returns the state and notes for the user. Run again after an interruption or an error, it goes on."""
    marker, options = root / LOCAL / INITIALIZING, options.completed()
    if not marker.exists():
        _check_unused(root)
    if options.labels and options.class_folders:
        raise UserError("Give --labels or --class-folders, not both. `diagnose import` adds a table later.")
    if isinstance(options.images, Path) and (options.modality or options.since or options.until):
        raise UserError("--modality, --since and --until choose studies of a PACS, and --images is a folder.")
    if isinstance(options.images, str) and (options.class_folders or options.patient_pattern):
        raise UserError("A PACS has no folders, so --class-folders and --patient-pattern cannot be used with it.")
    salt = marker.read_text() if marker.exists() else secrets.token_hex(16)
    folder = ProjectFolder(root, _with_checked_encoders(options.project_settings(salt), options.weights_dir))
    for table in filter(None, (options.labels, options.test_labels)):
        if not table.exists():
            raise UserError(f"There is no file {table}.")
    folder.link(images=options.images, test_images=options.test_images, weights=options.weights_dir)
    with folder.locked():
        write(marker, salt)
        folder.scan()
        masks, labels, tests = _plan_imports(State(folder), options)
        encoder_notes = _choose_encoder(folder)
        _write_files(folder)
        folder.history.create()
        folder.set_local()  # now that its backup has a place
        folder.append("holdout", ({"id": key} for key in sorted(tests.named - State(folder).split.test)))
        notes = [note for plan in (masks, labels, tests) for note in apply_import(State(folder), plan).notes]
        record_split(folder)
        folder.commit("Start the project")
        marker.unlink()
    return State(folder), notes + encoder_notes


def _with_checked_encoders(settings: ProjectSettings, weights_dir: Path | None) -> ProjectSettings:
    learners = {"learner": settings.learner, "final_learner": settings.final_learner}
    settings = settings.changed(**{name: each and choice.checked(each, weights_dir) for name, each in learners.items()})
    if settings.task != "segmentation" or settings.unit == "series" or not settings.masks.pretrained:
        return settings
    # The encoder that the user names serves for the masks too, unless they have one of their own.
    named = settings.masks.encoder if "encoder" in settings.masks.model_fields_set else settings.learner.encoder
    learner = LearnerSettings(encoder=named or settings.masks.encoder, input_size=settings.masks.input_size)
    return settings.changed(masks=settings.masks.changed(encoder=choice.checked(learner, weights_dir).encoder))


def _choose_encoder(folder: ProjectFolder) -> list[str]:
    """Where the user named none. It goes into params.yaml, so that no later default changes a project's model."""
    learner = folder.settings.learner
    if learner.encoder or learner.name != "probe" or folder.settings.unit == "series":
        return []
    work = len(folder.items()) * learner.size(0) ** 2 // 112**2
    name, note = choice.default_encoder(work, folder.linked("weights"))
    folder.given_settings = folder.settings.changed(learner=learner.changed(encoder=name))
    return [note]


def _check_unused(root: Path) -> None:
    if (root / "params.yaml").exists() and (root / "labels").is_dir():
        raise UserError(
            f"{root} is a project already. `diagnose next` takes in new images, and `diagnose import` labels."
        )
    for name in ("params.yaml", "dvc.yaml", ".git", ".dvc", ".gitignore", "rounds", *JOURNALS):
        if (root / name).exists():
            raise UserError(f"{root} holds a {name} already. Give the project a folder of its own.")


def _plan_imports(state: State, options: InitOptions) -> tuple[ImportPlan, ImportPlan, ImportPlan]:
    """Of the masks, of the labels, and of the test set's."""
    if state.settings.patient_pattern and not state.patients and not state.patients.notes:
        raise UserError(f"patient_pattern fits no path, such as {state.files[0].file!r}.")

    def plan(given: Path | None, in_test_folder: bool) -> ImportPlan:
        if given is None:
            return ImportPlan()
        source = read_source(state, given, options, in_test_folder=in_test_folder)
        remember_table(state.folder, source, options, in_test_folder=in_test_folder)
        return plan_import(state, source, options.reader, options, in_test_folder=in_test_folder)

    labels = plan(Path(options.images) if options.class_folders else options.labels, in_test_folder=False)
    class_folders = None if state.settings.task == "segmentation" else options.test_images
    tests = plan(options.test_labels or class_folders, in_test_folder=bool(options.test_images))
    for key in labels.labels.keys() & tests.labels.keys():
        if (given := labels.labels[key]).label != tests.labels[key].label:
            raise UserError(f"The labels and the test labels disagree on {given.path}. Correct one of them.")
    return plan(options.masks, in_test_folder=False), labels, tests


def _write_files(folder: ProjectFolder) -> None:
    settings = folder.settings.stored()
    write_yaml(folder.root / "params.yaml", settings)
    write(folder.root / "dvc.yaml", _DVC_YAML)
    write(folder.root / ".gitignore", _GITIGNORE + _OF_MASKS * (folder.settings.task == "segmentation"))
    write(folder.root / ".gitattributes", "* -text\n*.jsonl merge=union\n")
    for name in JOURNALS:
        write(folder.root / name / ".keep", "")
