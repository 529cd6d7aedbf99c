"""Which items belong together, as near-duplicates or as one patient's, and so which are barred by the test set."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from diagnose.base.files import digest_json
from diagnose.base.text import counted
from diagnose.data.identifiers import PLACEHOLDERS, is_placeholder, salted
from diagnose.data.items import TEST_PREFIX, IndexedFile, Item
from diagnose.project.settings import ProjectSettings, compile_pattern
from diagnose.project.storage.records import HoldoutRecord

_TABLE, _COPY, _FILE = "table:", "copy:", "file:"
_MANY_PATIENTS = 3  # an image that so many hold is a logo or a dose sheet; in two, it is one person registered twice

Items = Mapping[str, Item]
Groups = Sequence[list[str]]  # of ids


class Patients:
    """Items that share a patient's name are one patient's, and so are names that share an item or its copies.

    A name is from the `table` of salted ids that were imported, a path, a DICOM header, or a file that items share.
    """

    def __init__(self, items: Items, table: Mapping[str, str], settings: ProjectSettings, copies: Groups = ()) -> None:
        self.notes: list[str] = []
        self.names: dict[str, set[str]] = defaultdict(set)  # of each item; a name begins with where it is from
        self.shared: set[str] = set()  # items that many patients hold, and that so join none
        self._series: dict[str, str] = {}
        self.items = items
        self._name_by_table(table, settings.salt)
        files = self.files = [file for item in items.values() for file in item.files]
        self._name_by_header(self._name_by_path(files, settings.patient_pattern))
        self._series = {file.id: file.series for file in files if file.series} | self._series
        self.copies = {key: group for group in copies for key in group}
        for group in copies:
            if self._is_of_many(group):
                self.shared.update(group)
        joining = {key: names for key, names in self.names.items() if key not in self.shared}
        self.are_named = bool(joining)
        self._are_tiles = settings.unit == "tile"
        for key, names in _names_by_file(files).items():
            if key not in self.shared:
                self.names[key] |= names
                joining[key] = self.names[key]
            elif self._are_tiles:  # a slide stays whole, whoever holds it
                joining[key] = names
        # Copies stay together even where they join no patients.
        joining |= {key: {*joining.get(key, ()), _COPY + group[0]} for key, group in self.copies.items()}
        self._patient = _connect(joining)

    def __bool__(self) -> bool:
        return self.are_named or self._are_tiles

    def of(self, key: str) -> str:
        """Returns the id that stands for the item's patient. An item without a known patient is one of its own."""
        return self._patient.get(key, key)

    def name(self, key: str) -> str:
        """Returns the patient's name for tables, which tells nothing of their real id."""
        return "p" + self.of(key)[1:]

    def series(self, key: str) -> str:
        """Returns the item's series, or its patient where no series is known."""
        return self._series.get(key) or self.of(key)

    def count(self) -> int:
        return len({self.of(key) for key in self.items if key not in self.shared})

    def _is_of_many(self, group: list[str]) -> bool:
        names = {name for key in group for name in self.names.get(key, ())}
        by_source = Counter(name.partition(":")[0] for name in names)
        return max(by_source.values(), default=0) >= _MANY_PATIENTS or not self.shared.isdisjoint(group)

    def _name_by_table(self, table: Mapping[str, str], salt: str) -> None:
        placeholders = {salted(salt, text) for text in PLACEHOLDERS}
        named = [(key, name) for key, name in table.items() if name not in placeholders]
        if not self._is_same_throughout(named, "The table gives"):
            self._add(_TABLE, named)

    def _name_by_path(self, files: list[IndexedFile], pattern: str | None) -> list[IndexedFile]:
        """Returns the files whose paths name no patient."""
        if not pattern:
            return files
        search = compile_pattern(pattern).search
        named, unnamed, series = [], [], {}
        for file in files:
            match = search(file.file.removeprefix(TEST_PREFIX))
            patient = match and (match.groupdict().get("patient") or match[1])
            if not match or not patient or is_placeholder(patient):
                unnamed.append(file)
                continue
            named.append((file.id, patient))
            if name := match.groupdict().get("series"):
                series[file.id] = f"{patient}/{name}"
        self._series = series
        if self._is_same_throughout(named, "The paths give"):
            return files
        self._add("path:", named)
        return unnamed

    def _name_by_header(self, files: list[IndexedFile]) -> None:
        named = [(file.id, file.patient) for file in files if file.patient]
        if self._is_same_throughout(named, "The DICOM headers give"):
            named = []
        of_dicom = (file for file in files if file.study or file.series)
        by_study = [(file.id, file.study or file.series) for file in of_dicom if not (named and file.patient)]
        if by_study:
            files_name = counted(len(by_study), "DICOM file names", "DICOM files name")
            self.notes.append(f"{files_name} no patient, so each study counts as one.")
        self._add("dicom:", named + by_study)

    def _is_same_throughout(self, named: list[tuple[str, str]], subject: str) -> bool:
        same = len({name for _, name in named}) == 1 and len(named) > max(1, len(self.items) / 2)
        if same:
            self.notes.append(f"{subject} the same patient id throughout, so it is taken for a placeholder.")
        return same

    def _add(self, source: str, named: list[tuple[str, str]]) -> None:
        by_item = defaultdict(set)
        for key, name in named:
            by_item[key].add(source + name)
        for key, names in by_item.items():
            self.names[key] |= names
            if len(names) >= _MANY_PATIENTS or (len(names) > 1 and self.items[key].files[0].blank):
                self.shared.add(key)


def _names_by_file(files: list[IndexedFile]) -> dict[str, set[str]]:
    """The time points, echoes or tiles of one file are one patient's. A blank one may be any file's, and joins none.

    So are two cases or studies that have a channel or a view in common.
    """
    stacks = defaultdict(set)
    for file in files:
        if file.first and not file.blank:
            stacks[file.first].add(file.id)
    names = defaultdict(set)
    for keys in stacks.values():
        if len(keys) > 1:
            name = _FILE + digest_json(sorted(keys))[:16]
            for key in keys:
                names[key].add(name)
    for file in files:
        for mark in file.in_common:
            names[file.id].add(_FILE + mark)
    return names


def _connect(names: Mapping[str, set[str]]) -> dict[str, str]:
    """Returns for each item the first of all those that a chain of shared names joins it to."""
    if not names:
        return {}
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    keys = sorted(names)
    nodes = {name: node for node, name in enumerate([*keys, *set().union(*names.values())])}
    ends = [(nodes[key], nodes[name]) for key in keys for name in names[key]]
    graph = coo_array(([True] * len(ends), tuple(zip(*ends, strict=True))), shape=(len(nodes), len(nodes)))
    components = connected_components(graph, directed=False)[1].tolist()
    first: dict[int, str] = {}
    return {key: first.setdefault(component, key) for key, component in zip(keys, components, strict=False)}


def group_copies(items: Items, links: Sequence[tuple[str, str]], sizes: Mapping[str, int]) -> list[list[str]]:
    """Returns the groups of near-duplicates, each with its largest file, the likely original, first."""
    # `links` are between versions. Of volumes that differ only in slices which the model does not see, one is linked.
    linked = {version for link in links for version in link}
    if not linked:
        return []
    key_of = {file.version: key for key, item in items.items() for file in item.files if file.version in linked}
    shared: dict[str, set[str]] = defaultdict(set)
    for number, link in enumerate(links):
        for version in key_of.keys() & set(link):
            shared[key_of[version]].add(f"link {number}")
    members = defaultdict(list)
    for key, first in _connect(shared).items():
        members[first].append(key)
    groups = [sorted(keys, key=lambda key: (-sizes.get(items[key].version, 0), key)) for keys in members.values()]
    return sorted((group for group in groups if len(group) > 1), key=lambda group: items[group[0]].path)


@dataclass(frozen=True)
class Split:
    """Who is a test patient. It is journalled like the annotations, so every clone and worker has the same."""

    test: set[str]  # the items of the test set, labelled or not, on this machine or not
    drawn: set[str]  # those of them that were drawn at random, to be offered as a batch
    barred: set[str]  # every item of a test patient: none is trained on or picked
    unrecorded: list[HoldoutRecord]  # what this clone knows and the journal lacks


def derive_split(journal: list[HoldoutRecord], patients: Patients, *, drawn: set[str], named: Iterable[str]) -> Split:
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
    in_folders = [file.id for file in patients.files if (file.first or file.path).startswith(folders)]
    test = drawn.union(recorded, named, in_folders)
    if not test:
        return Split(test, set(), set(), [])

    unrecorded: list[HoldoutRecord] = []
    for key in sorted(test):
        # Tables of patients are journalled already, and a later one may correct them.
        names = {name for name in _joining_names(key, patients) if not name.startswith(_TABLE)}
        names.update(_COPY + other for other in patients.copies.get(key, ()) if other not in test)
        if key not in recorded or names - recorded[key] or (key in drawn and key not in recorded_as_drawn):
            unrecorded.append({"id": key, "patient": sorted(names), "drawn": key in drawn})

    test_names = set().union(*recorded.values())
    known_by_name = [key for key, names in patients.names.items() if names & test_names and key not in patients.shared]
    known_copies = [name.removeprefix(_COPY) for name in test_names if name.startswith(_COPY)]
    test_patients = {patients.of(key) for key in (*test, *known_by_name, *known_copies)}
    barred = {key for key in patients.items if patients.of(key) in test_patients}
    test_names.update(*(_joining_names(key, patients) for key in barred))
    shared = {patients.of(key) for key in patients.shared if patients.names.get(key, set()) & test_names}
    barred.update(key for key in patients.shared if patients.of(key) in shared)
    return Split(test, drawn | recorded_as_drawn, barred, unrecorded)


def _joining_names(key: str, patients: Patients) -> set[str]:
    """An item that many patients hold names none of them."""
    return set() if key in patients.shared else patients.names.get(key, set())
