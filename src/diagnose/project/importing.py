"""Takes labels in from tables, class folders and Label Studio exports: all of a file, or none of it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from diagnose.data.paths import PathMatcher
from diagnose.data.tables import Column, clean, read_table
from diagnose.errors import UserError, bullets, nearest
from diagnose.labeling.label_studio import Claim, read_export
from diagnose.project.index import TEST_PREFIX, salted
from diagnose.project.journal import Record
from diagnose.project.settings import OOD, SKIP
from diagnose.project.state import State

_PATH_NAMES = ("path", "file", "filename", "filepath", "image", "image_id", "image_name", "image_path", "id_code")
_YES_NO = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)
_MOST_SUGGESTIONS = 3


class UnmatchedRows(UserError):
    """Some rows name no known file, which a new scan might mend."""


@dataclass(frozen=True)
class TableOptions:
    path_column: str | None = None
    label_column: str | None = None
    patient_column: str | None = None
    ignore_missing: bool = False
    skip_disagreements: bool = False


@dataclass
class Plan:
    """What an import would record."""

    labels: dict[str, Record] = field(default_factory=dict)
    patients: dict[str, str] = field(default_factory=dict)
    named: set[str] = field(default_factory=set)  # every image in the file, labelled or not
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Imported:
    new: int
    corrected: int
    unchanged: int
    notes: list[str]


def label_record(key: str, label: str, reader: str, path: str, on_target: bool = True) -> Record:
    """An empty label withdraws the one before it."""
    return {
        "id": key,
        "label": label,
        "on_target": on_target and label not in (OOD, SKIP, ""),
        "reader": reader,
        "path": path,
    }


def read_claims(path: Path, options: TableOptions) -> list[Claim]:
    if path.suffix.lower() == ".json":
        return read_export(path)
    columns = {
        "path": Column(_PATH_NAMES, "--path-column", options.path_column),
        "id": Column(("id",), "--path-column"),
        "label": Column(("label", "class", "dx", "diagnosis", "category"), "--label-column", options.label_column),
        "patient": Column(
            ("patient", "patient_id", "lesion_id", "subject_id"), "--patient-column", options.patient_column
        ),
        "on_target": Column(("on_target",), "its header"),
        "reader": Column(("reader",), "its header"),
    }
    table = read_table(path, columns, [("path", "id"), ("label", "patient") if options.patient_column else ("label",)])
    return [Claim(f"row {number}", **cells) for number, cells in table.rows]


def folder_prefix(state: State, folder: Path) -> str:
    root = state.project.images.resolve()
    if not folder.resolve().is_relative_to(root):
        raise UserError(f"The class folders in {folder} must lie within the image folder.")
    return "".join(f"{part}/" for part in folder.resolve().relative_to(root).parts)


def folder_claims(state: State, prefix: str) -> list[Claim]:
    """Images under `prefix` take the name of their nearest folder that is a class, `ood` or `skip`."""
    spellings, claims = state.settings.spellings(), []
    for entry in state.entries:
        if entry.path.startswith(prefix) and entry.path.startswith(TEST_PREFIX) == (prefix == TEST_PREFIX):
            folders = map(clean, reversed(PurePosixPath(entry.path.removeprefix(prefix)).parent.parts))
            if label := next((name for name in folders if name.casefold() in spellings), None):
                claims.append(Claim(entry.path, id=entry.id, label=label))
    if not claims:
        raise UserError(f"No folder of images is named after a class ({', '.join(state.settings.classes)}).")
    return claims


def plan_import(
    state: State, claims: Iterable[Claim], origin: str, reader: str, options: TableOptions, prefix: str = ""
) -> Plan:
    """Checks every row. `prefix` limits the paths to those of the test folder."""
    return _Planner(state, list(claims), reader, options, prefix).plan(origin)


def apply_import(state: State, plan: Plan) -> Imported:
    def meaning(record: Record) -> tuple[str, bool]:
        return record["label"], record["on_target"]

    fresh = [record for key, record in plan.labels.items() if key not in state.labels]
    corrected = [
        record
        for key, record in plan.labels.items()
        if key in state.labels and meaning(record) != meaning(state.labels[key])
    ]
    patients = state.project.journal("patients")
    known = {key: record["patient"] for key, record in patients.latest().items()}
    patients.append(
        {"id": key, "patient": patient} for key, patient in plan.patients.items() if known.get(key) != patient
    )
    state.project.journal("labels").append(fresh + corrected)
    changes = [
        f"{record['path']}: {state.labels[record['id']]['label']} is now {record['label']}" for record in corrected
    ]
    notes = plan.notes + [f"Corrected, with the old labels kept in history:\n{bullets(changes)}"] * bool(changes)
    return Imported(len(fresh), len(corrected), len(plan.labels) - len(fresh) - len(corrected), notes)


class _Planner:
    def __init__(self, state: State, claims: list[Claim], reader: str, options: TableOptions, prefix: str) -> None:
        self.state, self.claims, self.reader, self.options = state, claims, reader, options
        self.spellings = state.settings.spellings()
        picked = {pick.id: pick.path for record in state.rounds for pick in record.picks}
        self.paths = picked | {key: record["path"] for key, record in state.labels.items()} | state.paths
        self.ids = {path: key for key, path in picked.items() if key not in state.paths and not prefix}
        for entry in state.entries:
            if entry.path.startswith(TEST_PREFIX) == bool(prefix):
                self.ids[entry.path.removeprefix(prefix)] = entry.id
        folder = state.project.folder("test_images" if prefix else "images")
        self.matcher = PathMatcher(self.ids, folder.name if folder else "")
        self.claimed_ids = {claim.id.lower() for claim in claims}
        self.problems: list[str] = []
        self.unmatched: list[Claim] = []

    def plan(self, origin: str) -> Plan:
        plan, disputes = Plan(), {}
        first: dict[str, str] = {}
        for claim in self.claims:
            try:
                key, record = self._check(claim)
            except UserError as error:
                self.problems.append(f"{claim.place}: {error}")
                continue
            if key:
                plan.named.add(key)
                plan.patients.update(
                    {key: salted(self.state.settings.salt, claim.patient.casefold())} if claim.patient else {}
                )
            if key and record:
                earlier, where = plan.labels.setdefault(key, record), first.setdefault(key, claim.place)
                if _said(earlier) != _said(record):
                    disputes[key] = (
                        f"{where} and {claim.place} disagree on {record['path']}: {_said(earlier)} or {_said(record)}"
                    )
        if self.options.skip_disagreements and disputes:
            plan.labels = {key: record for key, record in plan.labels.items() if key not in disputes}
            plan.notes.append(f"Left as they were:\n{bullets(list(disputes.values()))}")
        elif disputes:
            self.problems += [*disputes.values(), "settle the disagreements, or pass --skip-disagreements"]
        if self.options.ignore_missing and self.unmatched:
            plan.notes.append(f"{len(self.unmatched)} rows name no file and were passed over.")
        elif self.unmatched:
            raise UnmatchedRows(self._refusal(origin, self._missing()))
        if self.problems:
            raise UserError(self._refusal(origin, []))
        return plan

    def _check(self, claim: Claim) -> tuple[str | None, Record | None]:
        if claim.label and claim.label.casefold() not in self.spellings:
            suggestion = nearest(claim.label[:100], self.state.settings.labels)
            raise UserError(
                f"{claim.label[:100]!r} is not a class. Did you mean {suggestion!r}? `diagnose classes` adds one"
            )
        key = self._image(claim)
        if not claim.label:
            return key, None
        if key is None:
            self.unmatched.append(claim)
            return None, None
        label, on_target = self.spellings[claim.label.casefold()], True
        if self.state.settings.mode == "site" and label not in (OOD, SKIP):
            if claim.on_target.casefold() not in _YES_NO:
                raise UserError(f"on_target must be yes or no in a project of mode site, not {claim.on_target!r}")
            on_target = _YES_NO[claim.on_target.casefold()]
        record = label_record(key, label, claim.reader or self.reader, self.paths[key], on_target)
        return key, record | ({"time": claim.time} if claim.time else {})

    def _image(self, claim: Claim) -> str | None:
        if (key := claim.id.lower()) in self.paths:
            by_path = self.ids.get(claim.path, key)
            if by_path != key and by_path in self.claimed_ids and claim.path != self.paths[key]:
                raise UserError("its id and its path name different images. Was one column sorted alone?")
            return key
        if re.fullmatch(r"i[0-9a-f]{20}", key):
            return None  # the file at that path has other pixels than those that were labelled
        path = self.matcher.match(claim.path or claim.id)
        return path and self.ids[path]

    def _missing(self) -> list[str]:
        lines = []
        for number, claim in enumerate(self.unmatched):
            name = claim.path or claim.id
            close = self.matcher.nearest(name) if number < _MOST_SUGGESTIONS and name else ""
            lines.append(
                f"{claim.place}: no readable image is {name[:200]!r}" + f". The nearest is {close!r}" * bool(close)
            )
        return lines

    def _refusal(self, origin: str, missing: list[str]) -> str:
        hint = "\nPass --ignore-missing to pass over rows that have no file." * bool(missing)
        return f"Nothing was imported from {origin}:\n{bullets(self.problems + missing)}{hint}"


def _said(record: Record) -> str:
    return repr(record["label"]) + " (off target)" * (not record["on_target"] and record["label"] not in (OOD, SKIP))
