"""The DICOM fields that are no names, as columns. A header is read when a column first needs it, and then kept."""

import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from diagnose.base.progress import working
from diagnose.data.identifiers import salted
from diagnose.data.items import TEST_PREFIX
from diagnose.data.tables import header_key
from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.archives.folders import LeftOut, read_each
from diagnose.project.columns.store import ColumnStore
from diagnose.project.folder import ProjectFolder

if TYPE_CHECKING:
    from pydicom import Dataset

# Each with the plainer names that it also goes by. No description is among them, since people type names into those.
FIELDS = {
    "Modality": (),
    "BodyPartExamined": ("body part",),
    "ViewPosition": ("view",),
    "Laterality": (),
    "Manufacturer": ("maker", "vendor"),
    "ManufacturerModelName": ("scanner",),
    "StudyDate": ("date",),
    "PatientAge": ("age",),
    "PatientSex": ("sex",),
    "SliceThickness": (),
}
KEYWORDS = {header_key(name): keyword for keyword, plain in FIELDS.items() for name in (keyword, *plain)}
ACCESSION = "AccessionNumber"  # is no column. It is kept salted, for tables of studies
_IN_A_YEAR = {"Y": 1, "M": 12, "W": 52, "D": 365}
_LONGEST = 64


class DicomColumns:
    """One file stands for a series, and for each view of a study."""

    def __init__(self, folder: ProjectFolder, store: ColumnStore) -> None:
        self._folder, self._store = folder, store

    @cached_property
    def are_there(self) -> bool:
        return any(item.files[0].instance or item.files[0].series for item in self._folder.items().values())

    def values(self, keyword: str, but_for: Collection[str] = ()) -> dict[str, tuple[str, ...]]:
        """Returns each item's values of the field. It leaves out the items that are named in `but_for`."""
        files = [(key, path) for key, path in self._files if key not in but_for]
        self._read_new([path for _, path in files])
        known = self._store.header_values(keyword) if files else {}
        values: dict[str, tuple[str, ...]] = {}
        for key, path in files:
            if (value := known.get(self._stamps[path])) and value not in values.get(key, ()):
                values[key] = (*values.get(key, ()), value)
        return values

    @cached_property
    def _listed(self) -> list[tuple[str, str, str]]:
        return self._folder.index.dicom_files() if self.are_there else []

    @cached_property
    def _files(self) -> list[tuple[str, str]]:
        """Each item with the files that describe it."""
        ids = {file.path: key for key, item in self._folder.items().items() for file in item.files}
        return [(ids[item], path) for item, path, _ in self._listed if item in ids]

    @cached_property
    def _stamps(self) -> dict[str, str]:
        """The name under which each file's fields are kept, which changes when the file does."""
        return {path: ascii(f"{stamp} {path}") for _, path, stamp in self._listed}

    def _read_new(self, paths: list[str]) -> None:
        """An interrupted reading keeps its work. A file that cannot be read now is tried again the next time."""
        known = self._store.header_names() if paths else set()
        new = [path for path in dict.fromkeys(paths) if self._stamps[path] not in known]
        if not new:
            return
        archives = {False: self._folder.archive, True: Archive(self._folder.test_images or Path())}
        salt, done = self._folder.settings.salt, 0

        def read(path: str) -> dict[str, str]:
            files = archives[path.startswith(TEST_PREFIX)].files
            return _fields_of(files.dicom_fields(path.removeprefix(TEST_PREFIX)), salt)

        for chunk in read_each(read, new, archives[False].threads):
            read_now = {path: fields for path, fields in chunk.items() if not isinstance(fields, LeftOut)}
            self._store.save_headers({self._stamps[path]: fields for path, fields in read_now.items()})
            done += len(chunk)
            working(f"Reading DICOM fields, which is done once: {done:,} of {len(new):,} files")
        self._store.keep_only_headers(self._stamps.values())


def _fields_of(dataset: "Dataset", salt: str) -> dict[str, str]:
    from diagnose.imaging.formats.dicom import of_frame
    from diagnose.imaging.limits import explaining_faults

    with explaining_faults():
        fields = {keyword: _text(dataset, keyword) for keyword in FIELDS}
        fields["Laterality"] = _text(dataset, "ImageLaterality") or fields["Laterality"]
        fields["SliceThickness"] = _text(of_frame(dataset, 0, "PixelMeasuresSequence"), "SliceThickness")
        for keyword, codes in (("ViewPosition", "ViewCodeSequence"), ("BodyPartExamined", "AnatomicRegionSequence")):
            if not fields[keyword] and dataset.get(codes):
                fields[keyword] = _text(dataset.get(codes)[0], "CodeMeaning")
        fields[ACCESSION] = salted(salt, _text(dataset, ACCESSION))
    fields["StudyDate"] = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", fields["StudyDate"])
    if age := re.fullmatch(r"(\d{1,3})([YMWD])", fields["PatientAge"]):
        fields["PatientAge"] = f"{round(int(age[1]) / _IN_A_YEAR[age[2]], 3):g}"
    return {keyword: value for keyword, value in fields.items() if value}


def _text(dataset: "Dataset", keyword: str) -> str:
    return " ".join(str(dataset.get(keyword) or "").split())[:_LONGEST]
