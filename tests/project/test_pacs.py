"""Projects on a real Orthanc."""

import base64
import itertools
import re

import numpy as np
import pydicom
import pytest
from cases import write_mr_study

from archives import PASSWORD, USER, Department, earlier_decoder, orthanc, write_jpeg_dicom
from diagnose import Project, UserError
from diagnose.data.phantom import PhantomTruth
from diagnose.data.phantom.archive import write_studies
from diagnose.flows.nightly import nightly
from diagnose.imaging.archives import dicomweb
from diagnose.imaging.archives.opening import open_archive
from diagnose.imaging.reading import Reading
from diagnose.project.folder import ProjectFolder
from diagnose.project.storage.index.database import Index
from helpers import SHARED, TINY_ENCODER, cli, git, needs_real_data, rows, tree, write_rows

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with orthanc(tmp_path_factory.mktemp("orthanc")) as pacs:
        yield pacs


@pytest.fixture
def department(tmp_path, pacs):
    department = Department(tmp_path, 4)
    pacs.store(department.images)
    return department


def create(folder, images, unit="series", **options):
    return Project.create(
        folder, images=images, classes="liver,kidney", unit=unit, encoder=TINY_ENCODER, input_size=32, **options
    )


def fetched(pacs):
    return [path for path in pacs.requests if re.search(r"/instances/[\d.]+$", path)]


@pytest.mark.parametrize("unit", ["series", "image"])
def test_a_folder_and_a_pacs_give_the_same_items_and_batch(department, pacs, tmp_path, unit, monkeypatch):
    monkeypatch.setattr(dicomweb, "PAGE", 5)
    local, remote = create(tmp_path / "a", department.images, unit), create(tmp_path / "b", pacs.address, unit)
    assert list(remote.next(5)["id"]) == list(local.next(5)["id"])
    assert (tmp_path / "a/rounds/001/sheet.png").read_bytes() == (tmp_path / "b/rounds/001/sheet.png").read_bytes()
    assert set(remote.next(999, force=True)["id"]) == set(local.next(999, force=True)["id"])
    pacs.requests.clear()
    assert remote.columns(where="modality=CT").equals(local.columns(where="modality=CT"))
    assert remote.columns()["items"].min() > 0 and not fetched(pacs)


def test_a_folder_and_a_pacs_give_the_same_cases(pacs, tmp_path):
    for number in range(2):
        write_mr_study(tmp_path / f"images/{number}", number, {"t1": "T1 axial", "dwi": "DWI", "flair": "T2 FLAIR"})
    pacs.store(tmp_path / "images")
    places = {"local": tmp_path / "images", "remote": pacs.address}
    folders = [
        ProjectFolder(create(tmp_path / name, at, None, channels="t1,flair").path) for name, at in places.items()
    ]
    local, remote = ({key: item.version for key, item in folder.items().items()} for folder in folders)
    assert local == remote and len(local) == 2
    assert len(fetched(pacs)) <= 2 * 2 * 8  # nothing of the series that is no channel
    for item in folders[1].items().values():
        assert re.fullmatch(r".*/studies/[\d.]+", folders[1].locate(item.path))


def test_drift_reads_whole_series_from_a_pacs_or_a_folder(department, pacs, tmp_path, monkeypatch):
    department.init()
    project = Project(department.project)
    write_studies(tmp_path / "new", 2, PhantomTruth(), seed=1, shape=(12, 24, 24))
    pacs.store(tmp_path / "new")
    drift = project.drift(pacs.address)
    assert (drift["images"], drift["patients"], drift["own_images"]) == (6, 2, 12)
    monkeypatch.setattr("diagnose.project.drift.new_images.MOST_SERIES", 4)
    sample = project.drift(tmp_path / "new")
    assert sample["is_sample"] and len(sample["unusual"]) == 4
    for image in sample["unusual"]:
        assert pytest.approx(image["p_id"], abs=1e-3) in [other["p_id"] for other in drift["unusual"]]


@needs_real_data
def test_and_so_does_a_real_archive(pacs, tmp_path):
    pacs.store(SHARED / "full/archive")
    local, remote = create(tmp_path / "a", SHARED / "full/archive"), create(tmp_path / "b", pacs.address)
    assert list(remote.next(3)["id"]) == list(local.next(3)["id"])
    assert remote._folder.items().keys() == local._folder.items().keys()
    assert {item.version for item in remote._folder.items().values()} == {
        item.version for item in local._folder.items().values()
    }


@pytest.mark.parametrize(
    "options, count",
    [
        (["--modality", "mr"], 1),
        (["--modality", "CT,MR"], 12),
        (["--since", "2024-02-15", "--until", "20240315"], 6),
        (["--since", "2024-02-01", "--modality", "CT"], 8),
    ],
)
def test_the_filter(department, pacs, options, count):
    assert department.init("--images", pacs.address, *options, labeled=0).startswith(f"Read {count} series")


def test_a_server_that_caps_its_pages_and_has_passing_faults(department, pacs):
    faults = iter([503, None, None, "cut", *[None] * 40, 429, *[None] * 9, "cut", *[None] * 30, "cut", 502])
    pacs.spoil = lambda path: next(faults, None) or re.sub(r"limit=\d+", "limit=3", path)
    said = department.init("--images", pacs.address, labeled=0)
    assert said.startswith("Read 12 series") and "Left out" not in said and next(faults, "spent") == "spent"


def test_after_an_outage_it_resumes(department, pacs, monkeypatch):
    monkeypatch.setattr("diagnose.project.storage.index.series_scan.SERIES_AT_ONCE", 2)
    create(department.folder / "whole", pacs.address)
    needed, pacs.requests = len(fetched(pacs)), []
    pacs.spoil = lambda _: 503 if len(fetched(pacs)) > 0.8 * needed else None
    with pytest.raises(UserError, match="answered 503"):
        department.init("--images", pacs.address, labeled=0)
    pacs.spoil, pacs.requests = lambda _: None, []
    assert department.init("--images", pacs.address, labeled=0).startswith("Read 12 series")
    assert len(fetched(pacs)) < needed / 2 and not [path for path in pacs.requests if "metadata" in path]


@pytest.mark.usefixtures("prefect_server")
def test_a_night_takes_in_only_what_is_new_and_nothing_secret_is_kept(department, pacs, caplog):
    caplog.set_level("DEBUG")
    headers = [pydicom.dcmread(department.images / path / "0001.dcm") for path in department.truth]
    table = [
        {"SeriesInstanceUID": each.SeriesInstanceUID, "label": label}
        for each, label in zip(headers, department.truth.values(), strict=True)
    ]
    department.init("--images", pacs.address, "--labels", write_rows(department.folder / "a.csv", table), labeled=0)
    assert len(department.records()) == 12
    write_studies(department.folder / "new", 1, PhantomTruth(), seed=1, shape=(12, 24, 24))
    pacs.store(department.folder / "new")
    pacs.requests.clear()
    night = nightly(str(department.project), pacs.address, return_state=True)
    assert night.message == "Found 3 new series. Opened round 1, with 3 series to label."
    # No known study is listed again. The model reads the usable series, and a likely copy has its middle slices read.
    of_known = {path for path in pacs.requests for each in headers if each.StudyInstanceUID in path}
    usable = [row["SeriesInstanceUID"] for row in table if row["label"] != "ood"]
    of_junk = {path for path in of_known if not any(f"/{uid}/" in path for uid in usable)}
    assert of_known <= set(fetched(pacs)) and len(of_known - of_junk) == 12 * len(usable) and len(of_junk) <= 2
    assert all(row["address"].startswith(f"{pacs.address}/studies/1.2.") for row in rows(department.table))

    predicted = Project(department.project).predict(pacs.address)
    assert {each.SeriesInstanceUID for each in headers} < {address.split("/")[-1] for address in predicted["address"]}
    on_disk = b"".join(tree(department.project).values()) + caplog.text.encode()
    secrets = PASSWORD, base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode(), headers[0].PatientID
    assert not [secret for secret in secrets if secret.encode() in on_disk]
    in_git = git(department.project, "log", "--all", "--patch")
    assert not [
        text for text in (pacs.address, headers[0].StudyInstanceUID, headers[0].SeriesInstanceUID) if text in in_git
    ]


def test_a_series_that_grows_in_the_pacs_keeps_its_label_and_a_deleted_one_vanishes(department, pacs):
    pacs.clear()
    files = sorted((department.images / department.scans[0]).iterdir())
    pacs.store(*files[:4], department.images / department.scans[1])
    project = create(department.project, pacs.address)
    project.label(dict.fromkeys(project.next()["id"], "liver"))
    pacs.store(*files[4:])
    assert project.next().empty and sorted(item.files[0].frames for item in project._folder.items().values()) == [
        12,
        12,
    ]
    pacs.orthanc.delete(f"/patients/{pacs.orthanc.get('/patients').json()[0]}")
    project.link()
    assert (project.status()["images"], len(project.labels())) == (1, 2)


def test_an_upgrade_fetches_only_lossy_jpeg(department, pacs, tmp_path):
    pacs.clear()
    uids = {f"{level}InstanceUID": pydicom.uid.generate_uid() for level in ("Study", "Series", "SOP")}
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8)
    pacs.store(department.images / department.scans[0], write_jpeg_dicom(tmp_path / "lossy", pixels, **uids))
    archive = open_archive(pacs.address, tmp_path)
    index = Index(tmp_path, sizes=[32], reading=Reading(slices=7, unit="series"), salt="")
    with earlier_decoder():
        index.scan(archive, None)
    before, pacs.requests = {file.id for file in index.files()}, []
    assert index.scan(archive, None) == 1
    assert len(fetched(pacs)) == 3  # the start of one file of each series, and then that file
    ((lossy, former),) = index.former_ids()
    assert {file.id for file in index.files()} ^ before == {lossy, former}


def test_mistakes_are_named_and_quote_no_secret(department, pacs, monkeypatch):
    numbers = itertools.count()

    def refusal(address, *options):
        with pytest.raises(UserError) as raised:
            cli("init", department.folder / str(next(numbers)), "--images", address, "--classes", "a", *options)
        assert "hunter2" not in str(raised.value)
        return str(raised.value)

    assert "must hold no password" in refusal(pacs.address.replace("//", "//me:hunter2@"))
    assert "often ends in /dicom-web" in refusal(pacs.address.replace("dicom-web", "wado"))
    assert "Check the address, and the filter" in refusal(pacs.address, "--modality", "US")
    assert "Write it as 2024-01-31" in refusal(pacs.address, "--since", "31.1.2024")
    monkeypatch.setenv("DIAGNOSE_DICOMWEB_TOKEN", "hunter2")
    assert "answered 401. Set or correct DIAGNOSE_DICOMWEB_USER" in refusal(pacs.address)
