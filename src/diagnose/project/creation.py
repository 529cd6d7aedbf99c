"""Makes a project from a folder of images."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from diagnose.errors import UserError
from diagnose.files import write
from diagnose.project.history import History
from diagnose.project.importing import (
    Plan,
    TableOptions,
    apply_import,
    folder_claims,
    folder_prefix,
    plan_import,
    read_claims,
)
from diagnose.project.index import TEST_PREFIX, Index
from diagnose.project.project import JOURNALS, LOCAL, Project
from diagnose.project.settings import ProjectSettings
from diagnose.project.state import State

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
!/holdout
!/labels
!/patients
!/rounds
/rounds/*/?*
!/rounds/*/round.json
!/rounds/*/*.dvc
*.partial
"""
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


@dataclass(frozen=True)
class Start:
    """What the user brings. `labels` is a table, or a folder of class folders within `images`."""

    images: Path
    labels: Path | None = None
    test_images: Path | None = None
    test_labels: Path | None = None
    weights: Path | None = None
    table: TableOptions = field(default_factory=TableOptions)


def create_project(root: Path, values: dict[str, Any], start: Start, reader: str) -> tuple[State, list[str]]:
    """Returns the state and notes for the user. Run again after an interruption or an error, it goes on."""
    marker = root / LOCAL / "initializing"
    if (root / "params.yaml").exists() and (root / "labels").is_dir() and not marker.exists():
        raise UserError(
            f"{root} is a project already. `diagnose next` takes in new images, and `diagnose import` labels."
        )
    if not marker.exists():
        for name in ("params.yaml", "dvc.yaml", ".git", ".dvc", ".gitignore", "rounds", *JOURNALS):
            if (root / name).exists():
                raise UserError(f"{root} holds a {name} already. Give the project a folder of its own.")
    salt = marker.read_text() if marker.exists() else secrets.token_hex(16)
    project = Project(root, ProjectSettings.parse({**values, "salt": salt}))
    for table in filter(None, (start.labels, start.test_labels)):
        if not table.exists():
            raise UserError(f"There is no file {table}.")
    project.link(images=start.images, test_images=start.test_images, weights=start.weights)
    with project.locked():
        write(marker, salt)
        Index(project).scan()
        state = State(project)
        if project.settings.patient_pattern and not state.grouped:
            raise UserError(f"patient_pattern fits no path, such as {state.entries[0].path!r}.")
        labels, tests = _plans(state, start, reader)
        _write_files(project)
        project.journal("holdout").append({"id": key} for key in sorted(tests.named - state.holdout))
        notes = [note for plan in (labels, tests) for note in apply_import(State(project), plan).notes]
        history = History(project)
        history.create()
        history.commit("Start the project")
        marker.unlink()
    return State(project), notes


def _plans(state: State, start: Start, reader: str) -> tuple[Plan, Plan]:
    labels = tests = Plan()
    if start.labels and start.labels.is_dir():
        claims = folder_claims(state, folder_prefix(state, start.labels))
        labels = plan_import(state, claims, "the class folders", reader, start.table)
    elif start.labels:
        labels = plan_import(state, read_claims(start.labels, start.table), str(start.labels), reader, start.table)
    prefix = TEST_PREFIX if start.test_images else ""
    if start.test_labels or start.test_images:
        claims = read_claims(start.test_labels, start.table) if start.test_labels else folder_claims(state, prefix)
        tests = plan_import(state, claims, str(start.test_labels or start.test_images), reader, start.table, prefix)
    for key in labels.labels.keys() & tests.labels.keys():
        if labels.labels[key]["label"] != tests.labels[key]["label"]:
            raise UserError(f"The labels and the test labels disagree on {state.paths[key]}. Correct one of them.")
    return labels, tests


def _write_files(project: Project) -> None:
    settings = project.settings.model_dump(mode="json")
    write(project.root / "params.yaml", yaml.safe_dump(settings, sort_keys=False, allow_unicode=True), durable=True)
    write(project.root / "dvc.yaml", _DVC_YAML)
    write(project.root / ".gitignore", _GITIGNORE)
    write(project.root / ".gitattributes", "* -text\n*.jsonl merge=union\n")
    for name in JOURNALS:
        write(project.root / name / ".keep", "")
