"""Who is a test patient. It is journalled like the annotations, so every clone and worker has the same."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from diagnose.data.items import TEST_PREFIX, Item
from diagnose.project.patients import COPY, TABLE, Patients
from diagnose.project.storage.records import HoldoutRecord


@dataclass(frozen=True)
class Split:
    test: set[str]  # the items of the test set, labelled or not, on this machine or not
    drawn: set[str]  # those of them that were drawn at random, to be offered as a batch
    barred: set[str]  # every item of a test patient: none is trained on or picked
    unrecorded: list[HoldoutRecord]  # what this clone knows and the journal lacks


def derive_split(
    journal: list[HoldoutRecord],
    items: Mapping[str, Item],
    patients: Patients,
    *,
    drawn: set[str],
    named: Iterable[str],
) -> Split:
    """Returns the split. `drawn` has the picks of the holdout rounds, and `named` any other known test images.

    A record holds an item and the names of its patient and its copies, so that a clone without that file bars them.
    Or it holds a `folder` within the image folder, all of whose files are test images, now and later.
    """
    recorded: dict[str, set[str]] = defaultdict(set)
    for record in journal:
        if "folder" not in record:
            recorded[record["id"]].update(record.get("patient", ()))
    recorded_as_drawn = {record["id"] for record in journal if record.get("drawn")}
    folders = (TEST_PREFIX, *(f"{record['folder']}/" for record in journal if "folder" in record))
    in_folders = [file.id for item in items.values() for file in item.files if file.file.startswith(folders)]
    test = drawn.union(recorded, named, in_folders)

    unrecorded: list[HoldoutRecord] = []
    for key in sorted(test):
        # Tables of patients are journalled already, and a later one may correct them.
        names = {name for name in _joining_names(key, patients) if not name.startswith(TABLE)}
        names.update(COPY + other for other in patients.copies.get(key, ()) if other not in test)
        if key not in recorded or names - recorded[key] or (key in drawn and key not in recorded_as_drawn):
            unrecorded.append({"id": key, "patient": sorted(names), "drawn": key in drawn})

    test_names = set().union(*recorded.values())
    known_by_name = [key for key, names in patients.names.items() if names & test_names and key not in patients.shared]
    known_copies = [name.removeprefix(COPY) for name in test_names if name.startswith(COPY)]
    test_patients = {patients.of(key) for key in (*test, *known_by_name, *known_copies)}
    barred = {key for key in items if patients.of(key) in test_patients}
    test_names.update(*(_joining_names(key, patients) for key in barred))
    shared = {patients.of(key) for key in patients.shared if patients.names.get(key, set()) & test_names}
    barred.update(key for key in patients.shared if patients.of(key) in shared)
    return Split(test, drawn | recorded_as_drawn, barred, unrecorded)


def folder_record(relative: str) -> HoldoutRecord:
    """Returns the journal's line that makes a folder within the image folder one of test images."""
    return {"id": "", "folder": relative}


def _joining_names(key: str, patients: Patients) -> set[str]:
    """An item that many patients hold names none of them."""
    return set() if key in patients.shared else patients.names.get(key, set())
