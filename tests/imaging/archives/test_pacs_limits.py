"""A real Orthanc that cuts the results of its searches short."""

import io
import json
import re
import sqlite3
from contextlib import closing
from datetime import date, timedelta

import numpy as np
import pytest
from pydicom import Dataset, dcmwrite
from pydicom.uid import CTImageStorage

from archives import orthanc
from diagnose import UserError
from diagnose.imaging.archives.archive import PacsFilter
from diagnose.imaging.archives.opening import open_archive

SLICES = [[20], [1] * 9, *[[1]] * 10]  # of each series of each study
FILES = sum(map(sum, SLICES))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with orthanc(tmp_path_factory.mktemp("orthanc"), LimitFindResults=5, LimitFindInstances=7) as pacs:
        yield pacs


def store(pacs, day=lambda study: f"{date(2024, 1, 1) + timedelta(study):%Y%m%d}"):
    """The last three studies are MR. Patients' ids end alike."""
    for study, counts in enumerate(SLICES):
        for series, count in enumerate(counts):
            for number in range(count):
                file = Dataset()
                file.PatientID, file.StudyDate, file.Modality = f"p{study}x", day(study), "MR" if study > 8 else "CT"
                file.StudyInstanceUID, file.SeriesInstanceUID = f"1.2.{study}.1", f"1.3.{study}.{series}"
                file.SOPClassUID, file.SOPInstanceUID = CTImageStorage, f"1.4.{study}.{series}.{number}"
                file.set_pixel_data(np.zeros((4, 4), np.uint8), "MONOCHROME2", 8, generate_instance_uid=False)
                dcmwrite(saved := io.BytesIO(), file, enforce_file_format=True)
                pacs.orthanc.post("/instances", content=saved.getvalue()).raise_for_status()


def listed(pacs, folder, **wanted):
    listing = open_archive(pacs.address, folder, PacsFilter(**wanted)).list()
    assert not listing.failed
    return len(listing.files)


def without_wildcards(path):
    return 400 if "*" in path else None


@pytest.mark.parametrize("day", [lambda study: "20240101", lambda study: "", lambda study: "20240101" * (study < 6)])
def test_all_is_listed_whatever_the_dates(pacs, tmp_path, day):
    store(pacs, day)
    assert len(pacs.orthanc.get("/dicom-web/studies").json()) < len(SLICES)
    assert listed(pacs, tmp_path) == pacs.orthanc.get("/statistics").json()["CountInstances"] == FILES


def test_a_server_without_wildcards_is_asked_by_date(pacs, tmp_path):
    store(pacs)
    pacs.spoil = without_wildcards
    assert listed(pacs, tmp_path) == FILES
    assert listed(pacs, tmp_path, since="2024-01-03", until="2024-01-11") == 9
    assert listed(pacs, tmp_path, modalities="MR") == 3


def test_studies_that_cannot_be_asked_for_apart_are_refused(pacs, tmp_path):
    store(pacs, lambda study: "20240101")
    pacs.spoil = without_wildcards
    with pytest.raises(UserError, match="at most 6 studies"):
        listed(pacs, tmp_path)


def test_fewer_files_than_a_study_says_it_has_are_refused(pacs, tmp_path):
    store(pacs)
    pacs.spoil = lambda path: without_wildcards(path) or path.replace("/metadata", "/instances")
    with pytest.raises(UserError, match=r"has (9|20) files, and lists only 8"):
        listed(pacs, tmp_path)


def test_a_catalogue_that_was_cut_short_is_completed_once(pacs, tmp_path):
    store(pacs)
    pacs.spoil = without_wildcards
    listed(pacs, tmp_path)
    with closing(sqlite3.connect(next(tmp_path.glob("*.sqlite")))) as catalogue:
        catalogue.executescript("DELETE FROM instances WHERE instance LIKE '1.4.0.0.1%'; PRAGMA user_version = 0")
    for studies in (["1.2.0.1"], []):
        pacs.requests.clear()
        assert listed(pacs, tmp_path) == FILES
        assert sorted(set(re.findall(r"/studies/([\d.]+)", json.dumps(pacs.requests)))) == studies
