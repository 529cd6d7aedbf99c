"""Any sequence of answers, imports, changes of the classes and arriving slices gives the labels of a simple model.

The model knows no names. A class is a set of atoms, one for each class that has gone into it, and an answer is the
atoms that it saw and those that it judged.
"""

import random
import shutil
from itertools import count
from typing import NamedTuple

import nibabel
import numpy as np
import pydicom
import pytest
from drawn import QUICK, Drawn

from diagnose import Project
from diagnose.imaging.masks import UNJUDGED
from diagnose.problems.segmentation.store import MaskStore, item_grid

READERS, STEPS, ITEMS = ("ana", "ben"), 24, 3
SIDE, SLICES = 32, 6


class Said(NamedTuple):
    seen: tuple[frozenset[int], ...]  # the atoms of each class that is present
    judged: frozenset[int]
    row: int = 0  # of a mask's outlines
    slices: frozenset[int] = frozenset()  # that its series had


def label_of(history, item):
    """The rules, for two readers: the classes that are present and those that are unjudged, or None."""
    reads, answers = list(history.reads[item].values()), history.counting(item)
    if not answers or (history.task != "multilabel" and history.clash(answers[0], answers[-1])):
        return None
    if history.task != "multilabel":
        present = set().union(*map(history.present, answers))
        return present, min(map(history.unjudged, answers), key=len) if history.task == "segmentation" else set()
    verdicts = {name: history.verdicts(answers, answers, name) for name in history.classes}
    verdicts = {name: found or history.verdicts(reads, reads + answers, name) for name, found in verdicts.items()}
    return {n for n, found in verdicts.items() if found == {True}}, {n for n in verdicts if len(verdicts[n]) != 1}


class LabelHistory(Drawn):
    def __init__(self, folder, task, seed):
        self.task, self.random, self.numbers = task, random.Random(seed), count(3)
        self.classes, self.former = {f"c{atom}": {atom} for atom in range(3)}, []
        self.reads, self.decisions, self.decided_on = {item: {} for item in range(ITEMS)}, {}, {}
        self.files, self.rows, self.told = [], count(), []
        self.begin(folder)

    def begin(self, folder):
        super().__init__(folder, list(self.classes), self.task, ITEMS, reads=2)

    def present(self, said):
        return {name for name, atoms in self.classes.items() if any(part <= atoms for part in said.seen)}

    def unjudged(self, said):
        return {name for name, atoms in self.classes.items() if not atoms <= said.judged}

    def verdict(self, said, name):
        return True if name in self.present(said) else None if name in self.unjudged(said) else False

    def verdicts(self, answers, objectors, name):
        """A yes to a part of a finding counts unless an objector said no to that part, and nothing of the rest."""
        denied = [said.judged for said in objectors if self.verdict(said, name) is None]
        parts = [part for said in answers for part in said.seen if part <= self.classes[name]]
        found = {self.verdict(said, name) for said in answers} - {None, True}
        return found | {True for part in parts if found or not any(part <= judged for judged in denied)}

    def counting(self, item):
        is_decided = item in self.decisions and not any(self.corrects(item, reader) for reader in self.reads[item])
        return [self.decisions[item]] if is_decided else list(self.reads[item].values())

    def clash(self, one, other):
        if self.task == "classification":
            return self.present(one) != self.present(other)
        return any({self.verdict(one, name), self.verdict(other, name)} == {True, False} for name in self.classes)

    def corrects(self, item, reader):
        now, then = self.reads[item][reader], self.decided_on[item].get(reader)
        return then is not None and self.differs(now, then) and self.differs(now, self.decisions[item])

    def differs(self, one, other):
        return self.clash(one, other)

    def fresh(self, item):
        many = 1 if self.task == "classification" else self.random.randint(0, 2)
        chosen = self.random.sample(list(self.classes), min(many, len(self.classes)))
        return Said(tuple(frozenset(self.classes[name]) for name in chosen), frozenset().union(*self.classes.values()))

    def cell(self, item, said):
        return "|".join(self.present(said)) or "No Finding"

    def answer(self):
        item, reader = self.random.randrange(ITEMS), self.random.choice(READERS)
        said = self.fresh(item)
        self.project.label({self.name(item): self.cell(item, said)}, reader)
        self.reads[item][reader] = said

    def settle(self):
        item = self.random.randrange(ITEMS)
        said = self.fresh(item)
        stands = self.decisions.get(item) in self.counting(item)
        if not stands or self.differs(said, self.decisions[item]):
            self.project.label({self.name(item): self.cell(item, said)}, "chief", settle=True)
            self.decisions[item], self.decided_on[item] = said, dict(self.reads[item])

    def import_file(self, reader):
        answers = {item: self.fresh(item) for item in range(ITEMS)}
        self.files.append((self.file_of(reader, answers), reader))
        self.project.import_labels(*self.files[-1])
        for item, said in answers.items():
            self.reads[item][reader] = said

    def file_of(self, reader, answers):
        return self.table(f"{reader}.csv", {item: self.cell(item, said) for item, said in answers.items()})

    def import_again(self):
        path, reader = self.random.choice(self.files)
        is_copied = self.random.random() < 0.7
        self.project.import_labels(self.copy(path, f"{next(self.numbers)}{path.suffix}") if is_copied else path, reader)

    def new_name(self):
        is_reused = self.former and self.task != "segmentation" and self.random.random() < 0.6
        return self.former.pop(self.random.randrange(len(self.former))) if is_reused else f"c{next(self.numbers)}"

    def add_class(self):
        name = self.new_name()
        self.project.classes(add=name)
        self.classes[name] = {next(self.numbers)}

    def rename(self):
        old, new = self.random.choice(list(self.classes)), self.new_name()
        self.project.classes(rename=(old, new))
        self.classes = {new if name == old else name: atoms for name, atoms in self.classes.items()}
        self.former.append(old)

    def merge(self):
        if len(self.classes) > 2:
            old, new = self.random.sample(list(self.classes), 2)
            self.project.classes(merge=(old, new))
            self.classes[new] = self.classes[new] | self.classes.pop(old)
            self.former.append(old)

    def shuffle(self):
        self.classes = dict(self.random.sample(list(self.classes.items()), len(self.classes)))
        self.reorder(*self.classes)

    def name(self, item):
        return f"{item}.png"

    def steps(self):
        changes = [self.add_class, self.rename, self.merge, self.shuffle]
        return [self.answer] * 3 + [self.import_again] * 3 + [self.settle, *changes]

    def check(self):
        state = self.state
        labels = {each.path.split("/")[0].removesuffix(".png"): each for each in state.labels.values()}
        for item in range(ITEMS):
            label, expected = labels.get(str(item)), label_of(self, item)
            found = label and (set(label.classes), set(label.unjudged(self.classes)))
            if expected == (set(), set(self.classes)) and self.task == "multilabel":
                found = found or expected  # with nothing known, it makes no difference
            assert found == expected, (item, self.told)
            if label and label.mask:
                self.check_voxels(state, item, label)


class MaskHistory(LabelHistory):
    """On DICOM series. An outline is a bar for each class, in a row of its own, on every slice."""

    def begin(self, folder):
        self.folder, self.images = folder, folder / "images"
        self.slices = {item: set() for item in range(ITEMS)}
        for item in range(ITEMS):
            for position in (2, 3, 4):
                self.write_slice(item, position)
        options = {"classes": list(self.classes), "task": self.task, "unit": "series", "reads": 2}
        self.project = Project.create(folder / "p", images=self.images, **options, **QUICK)

    def write_slice(self, item, position):
        data = pydicom.Dataset()
        data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.CTImageStorage, f"1.2.{item + 1}.1.{position + 1}"
        data.StudyInstanceUID, data.SeriesInstanceUID = f"1.2.{item + 1}", f"1.2.{item + 1}.1"
        data.Modality, data.PatientID, data.PixelSpacing = "CT", f"patient-{item}", [1, 1]
        data.ImageOrientationPatient, data.ImagePositionPatient = [1, 0, 0, 0, 1, 0], [0, 0, position]
        pixels = np.random.default_rng([item, position]).integers(0, 900, (SIDE, SIDE), np.uint16)
        data.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        (self.images / str(item)).mkdir(parents=True, exist_ok=True)
        data.save_as(self.images / f"{item}/{position}.dcm", enforce_file_format=True)
        self.slices[item].add(position)

    def slices_arrive(self):
        item = self.random.randrange(ITEMS)
        self.write_slice(item, self.random.choice([max(0, min(self.slices[item]) - 1), max(self.slices[item]) + 1]))
        self.state.folder.scan()

    def steps(self):
        return [*super().steps(), self.slices_arrive, self.slices_arrive]

    def name(self, item):
        return next(key for key, each in self.state.items.items() if each.path.split("/")[0] == str(item))

    def fresh(self, item):
        """Half of them agree with a mask that stands, in today's classes."""
        said = super().fresh(item)._replace(slices=frozenset(self.slices[item]))
        if self.reads[item] and self.random.random() < 0.5:
            like = self.random.choice(list(self.reads[item].values()))
            return said._replace(seen=like.seen, row=like.row)
        return said._replace(seen=said.seen or (frozenset({0}),), row=next(self.rows) % SIDE)

    def clash(self, one, other):
        judged_by_both = (n for n, atoms in self.classes.items() if atoms & one.judged and atoms & other.judged)
        return any(self.places(one, name) != self.places(other, name) for name in judged_by_both)

    def places(self, said, name):
        return {(said.row, at) for at, part in enumerate(said.seen) if part <= self.classes[name]}

    def differs(self, one, other):
        return one is not other

    def voxels(self, said):
        """Rows by columns."""
        mask = np.zeros((SIDE, SIDE), np.uint8)
        for value, name in enumerate(self.classes, 1):
            for row, at in self.places(said, name):
                mask[row, 16 * at : 16 * at + 16] = value
        return mask

    def cell(self, item, said):
        """No two files are the same: each lacks a voxel of its own at the right of the first bar."""
        volume = np.stack([self.voxels(said)] * len(said.slices))
        for bit, is_set in enumerate(f"{next(self.numbers):08b}"):
            volume[bit % 3, said.row, 13 + bit // 3] *= is_set == "0"
        affine = np.diag([-1.0, -1, 1, 1])
        affine[2, 3] = min(said.slices)
        path = self.folder / f"mask-{next(self.numbers)}.nii.gz"
        nibabel.save(nibabel.Nifti1Image(volume.T, affine), path)
        return path

    def file_of(self, reader, answers):
        (self.folder / reader).mkdir()
        for item, said in answers.items():
            shutil.move(self.cell(item, said), self.folder / reader / f"{item}.nii.gz")
        return self.folder / reader

    def check_voxels(self, state, item, label):
        answers = self.counting(item)
        fewest = min(len(self.unjudged(said)) for said in answers)
        answers = [said for said in answers if len(self.unjudged(said)) == fewest]
        mask = MaskStore.of(state).read(label.mask, item_grid(state, label.id))
        for position, found in zip(sorted(self.slices[item]), mask, strict=True):
            is_judged = any(position in said.slices for said in answers)
            expected = self.voxels(answers[0]) if is_judged else np.full_like(found, UNJUDGED)
            assert np.array_equal(found[:, [4, 20]], expected[:, [4, 20]]), (item, position, self.told)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("task", ["classification", "multilabel", "segmentation"])
def test_the_labels_are_those_of_the_rules(tmp_path, task, seed):
    history = (MaskHistory if task == "segmentation" else LabelHistory)(tmp_path, task, seed)
    history.import_file("ana")
    for number in range(STEPS):
        step = history.random.choice(history.steps())
        history.told.append(step.__name__)
        step()
        if number == 4 and not any("ben" in reads for reads in history.reads.values()):
            history.import_file("ben")
        history.check()
