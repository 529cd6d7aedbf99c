"""Where a project stands: derived from the index, the journals and the rounds, and never stored."""

from functools import cached_property

from diagnose.base.files import digest_json
from diagnose.project.annotations import Annotation, derive_labels
from diagnose.project.batches import HOLDOUT, Pick, RoundRecord, read_rounds
from diagnose.project.folder import ProjectFolder
from diagnose.project.patients import Patients
from diagnose.project.settings import SKIP
from diagnose.project.split import Split, derive_split
from diagnose.storage.index import TEST_PREFIX, IndexedFile


class State:
    def __init__(self, folder: ProjectFolder) -> None:
        self.folder, self.settings = folder, folder.settings
        self.items = folder.items()  # those that are on this machine
        self.rounds = read_rounds(folder.root, folder.merged_ids())

    @cached_property
    def files(self) -> list[IndexedFile]:
        return [file for item in self.items.values() for file in item.files]

    @cached_property
    def annotations(self) -> list[Annotation]:
        """Oldest first."""
        return [Annotation.from_record(record) for record in self.folder.read("labels")]

    @cached_property
    def labels(self) -> dict[str, Annotation]:
        return derive_labels(self.annotations, self.settings)

    @cached_property
    def patient_table(self) -> dict[str, str]:
        return {record["id"]: record["patient"] for record in self.folder.read("patients")}

    @cached_property
    def patients(self) -> Patients:
        return Patients(self.items, self.patient_table, self.settings)

    @cached_property
    def split(self) -> Split:
        drawn = {pick.id for record in self.rounds if record.strategy == HOLDOUT for pick in record.picks}
        from_test_folder = (each.id for each in self.annotations if each.path.startswith(TEST_PREFIX))
        return derive_split(self.folder.read("holdout"), self.items, self.patients, drawn=drawn, named=from_test_folder)

    @cached_property
    def corpus(self) -> list[str]:
        """What may be trained on or picked. All training, in any command, gets its examples from here."""
        return sorted(self.items.keys() - self.split.barred)

    @cached_property
    def training(self) -> dict[str, Annotation]:
        return {key: self.labels[key] for key in self.corpus if key in self.labels and self.labels[key].label != SKIP}

    @cached_property
    def test(self) -> dict[str, Annotation]:
        """The on-target test images that are present and labelled."""
        present = sorted(self.split.test & self.labels.keys() & self.items.keys())
        return {key: self.labels[key] for key in present if self.labels[key].on_target}

    @cached_property
    def pool(self) -> list[str]:
        return [key for key in self.corpus if key not in self.labels]

    @property
    def unoffered_test(self) -> list[str]:
        """Test images that were drawn for a round which another clone's round has replaced."""
        offered = {pick.id for record in self.rounds for pick in record.picks}
        return sorted((self.split.drawn & self.items.keys()) - offered - self.labels.keys())

    @property
    def vanished(self) -> list[str]:
        """Paths of labelled images that are gone. Their labels are kept, and count again if they come back."""
        return sorted(each.path for key, each in self.labels.items() if self.items and key not in self.items)

    @property
    def duplicates(self) -> dict[str, str]:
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
        return [pick for pick in self.batch if pick.id not in self.labels]

    def path(self, known: Pick | Annotation) -> str:
        """Where its item is now, or else where it was."""
        return self.items[known.id].path if known.id in self.items else known.path

    @cached_property
    def basis(self) -> str:
        """Changes when the model or its scores would, apart from changes to the pool."""
        sets = [[(key, *each.answer) for key, each in part.items()] for part in (self.training, self.test)]
        settings = self.settings.model_dump(mode="json", include={"classes", "learner", "seed", "ct_window"})
        if self.settings.unit == "series":
            settings["reading"] = self.settings.reading
        return digest_json([sets, settings])
