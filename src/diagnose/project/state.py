"""Where a project stands: derived from the index, the journals and the rounds, and never stored."""

from collections import defaultdict
from functools import cached_property

from diagnose.errors import UserError
from diagnose.files import digest_json
from diagnose.project.index import TEST_PREFIX, Index
from diagnose.project.journal import Record
from diagnose.project.project import Project
from diagnose.project.rounds import Pick, RoundRecord, read_rounds
from diagnose.project.settings import OOD, SKIP, compile_pattern


class State:
    def __init__(self, project: Project) -> None:
        self.project, self.settings, self.index = project, project.settings, Index(project)
        self.entries = self.index.entries()
        self.rounds = read_rounds(project.root)

    @cached_property
    def paths(self) -> dict[str, str]:
        """One path for each image that is present."""
        return {entry.id: entry.path for entry in reversed(self.entries)}

    @cached_property
    def labels(self) -> dict[str, Record]:
        """The newest label of each image, under today's class names."""
        spellings, labels = self.settings.spellings(), {}
        for key, record in self.project.journal("labels").latest().items():
            if label := record["label"]:
                if label.casefold() not in spellings:
                    raise UserError(
                        f"Some images are labelled {label!r}, which params.yaml no longer lists. Put it back under "
                        "classes, then use `diagnose classes` to rename or merge it."
                    )
                label = spellings[label.casefold()]
                labels[key] = {**record, "label": label, "on_target": record["on_target"] and label != OOD}
        return labels

    @cached_property
    def _groupings(self) -> tuple[dict[str, str], dict[str, str]]:
        """Each image's patient and series. Images that share pixels, a patient id or a series are one patient's."""
        pattern = self.settings.patient_pattern and compile_pattern(self.settings.patient_pattern)
        members, series = defaultdict(list), {}
        for key, record in self.project.journal("patients").latest().items():
            members["table", record["patient"]].append(key)
        for path, key, dicom_patient, dicom_series in self.entries:
            if pattern and (match := pattern.search(path.removeprefix(TEST_PREFIX))):
                patient = match.groupdict().get("patient") or match[1]
                members["path", patient].append(key)
                if name := match.groupdict().get("series"):
                    series[key] = f"{patient}/{name}"
            elif dicom_patient or dicom_series:
                members["dicom", dicom_patient or dicom_series].append(key)
            if dicom_series:
                series.setdefault(key, dicom_series)
        return _connected(list(members.values())), series

    @property
    def grouped(self) -> dict[str, str]:
        return self._groupings[0]

    def patient(self, key: str) -> str:
        """An image without a known patient is one of its own."""
        return self.grouped.get(key, key)

    def series(self, key: str) -> str:
        return self._groupings[1].get(key) or self.patient(key)

    @cached_property
    def holdout(self) -> set[str]:
        """The images of the test set, labelled or not."""
        drawn = {pick.id for record in self.rounds if record.strategy == "holdout" for pick in record.picks}
        in_folder = {entry.id for entry in self.entries if entry.path.startswith(TEST_PREFIX)}
        return drawn | in_folder | set(self.project.journal("holdout").latest())

    @cached_property
    def corpus(self) -> list[str]:
        """What may be trained on or picked: no image of a test patient."""
        barred = {self.patient(key) for key in self.holdout}
        return sorted(key for key in self.paths if not barred or self.patient(key) not in barred)

    @cached_property
    def training(self) -> dict[str, Record]:
        return {
            key: self.labels[key] for key in self.corpus if key in self.labels and self.labels[key]["label"] != SKIP
        }

    @cached_property
    def test(self) -> dict[str, Record]:
        """The on-target test images that are present and labelled."""
        present = {key: self.labels[key] for key in sorted(self.holdout) if key in self.labels and key in self.paths}
        return {key: record for key, record in present.items() if record["on_target"]}

    @cached_property
    def pool(self) -> list[str]:
        return [key for key in self.corpus if key not in self.labels]

    @property
    def vanished(self) -> list[str]:
        """Paths of labelled images that are gone. Their labels are kept, and count again if they come back."""
        return sorted(record["path"] for key, record in self.labels.items() if self.entries and key not in self.paths)

    @property
    def duplicates(self) -> list[tuple[str, str]]:
        return [(entry.path, self.paths[entry.id]) for entry in self.entries if self.paths[entry.id] != entry.path]

    @property
    def latest(self) -> RoundRecord | None:
        return self.rounds[-1] if self.rounds else None

    @property
    def batch(self) -> list[Pick]:
        """The latest round's picks, less those whose files are gone."""
        picks = self.latest.picks if self.latest else []
        return [pick for pick in picks if not self.entries or pick.id in self.paths]

    @property
    def pending(self) -> list[Pick]:
        return [pick for pick in self.batch if pick.id not in self.labels]

    @property
    def basis(self) -> str:
        """Changes when the model or its scores would, apart from changes to the pool."""
        sets = [
            [(key, row["label"], row["on_target"]) for key, row in part.items()] for part in (self.training, self.test)
        ]
        settings = self.settings.model_dump(mode="json", include={"classes", "learner", "seed", "ct_window"})
        return digest_json([sets, settings])


def _connected(groups: list[list[str]]) -> dict[str, str]:
    """Joins groups that overlap, and names each by its first member."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while parent.setdefault(key, key) != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    for group in groups:
        roots = set(map(root, group))
        parent.update(dict.fromkeys(roots, min(roots)))
    return {key: root(key) for key in list(parent)}
