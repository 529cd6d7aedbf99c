"""The DICOM fields that are no names."""

import numpy as np
import pydicom
import pytest
from pydicom.uid import generate_uid

from diagnose import Project
from diagnose.project.columns.narrowing import narrowed
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import TINY_ENCODER, tree, write_dicom, write_rows


def write_mammograms(folder):
    """Three studies, whose two views are one series. The last has a second view of another kind."""
    folder.mkdir()
    random = np.random.default_rng(0)
    for number, maker in enumerate(["Hologic", "Hologic", "GE"]):
        shared = {"StudyInstanceUID": generate_uid(), "SeriesInstanceUID": generate_uid(), "Modality": "MG"}
        shared |= {"PatientID": f"mrn{number}", "PatientName": "Quill^Ada", "StudyDescription": "for Dr Quill"}
        shared |= {"Manufacturer": maker, "StudyDate": f"202{number}0315", "PatientAge": f"0{50 + number}Y"}
        shared |= {"AccessionNumber": f"ACC77{number}", "BodyPartExamined": "BREAST"}
        for view in ("CC", "ML" if maker == "GE" else "MLO"):
            pixels = random.integers(0, 255, (24, 24), np.uint8)
            write_dicom(folder / f"{number}{view}.dcm", pixels, ViewPosition=view, **shared)
    return folder


def count(project, *where):
    return len(narrowed(State(ProjectFolder(project.path)), where))


@pytest.mark.parametrize(("unit", "a_study"), [("image", 2), ("study", 1)])
def test_headers_give_columns_and_join_tables(tmp_path, unit, a_study):
    images = write_mammograms(tmp_path / "images")
    project = Project.create(tmp_path / "project", images=images, classes="a,b", unit=unit, encoder=TINY_ENCODER)
    index = ProjectFolder(project.path).index.path
    before = index.read_bytes()
    assert count(project, "maker=hologic", "body_part=breast", "Modality=MG") == 2 * a_study
    assert count(project, "view=MLO") == 2 and count(project, "ViewPosition=CC") == 3
    assert count(project, "StudyDate=20210101-20211231") == count(project, "age>51") == a_study
    assert index.read_bytes() == before
    assert not any(word in content for content in tree(project.path).values() for word in (b"Quill", b"ACC77", b"mrn"))

    project.columns(write_rows(tmp_path / "ris.csv", [{"AccessionNumber": "ACC771", "report": "A mass."}]))
    project.columns(write_rows(tmp_path / "people.csv", [{"PatientID": "mrn1", "maker": "Siemens"}]))
    assert count(project, "report~mass", "maker=siemens") == count(project, "maker=hologic") == a_study

    for path in images.glob("0*"):
        dataset = pydicom.dcmread(path)
        dataset.BodyPartExamined = "CHEST"
        dataset.save_as(path)
    project.link()
    assert count(project, "body part=chest") == a_study
