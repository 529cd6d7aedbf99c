"""Every file that release 50cd719 could read has the id that it had then, or for a lossy JPEG can be given it."""

import importlib.util
import io
import itertools
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

from archives import as_jpeg_dicom, earlier_decoder, write_jpeg_dicom
from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.files import read_picture
from diagnose.imaging.formats import former_jpeg
from diagnose.imaging.ids import image_id
from diagnose.imaging.reading import Reading
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage import former_ids
from diagnose.project.storage.former_ids import decoding_as_before
from diagnose.project.storage.index.database import Index
from diagnose.project.storage.records import FORMER_IDS, NOTES
from diagnose.project.updating import update_project
from helpers import ROOT, SHARED, git, run, write_rows


@pytest.fixture
def released(tmp_path):
    shown = run("git", "show", "50cd719:src/diagnose/data/pictures.py", cwd=ROOT, check=False)
    if shown.returncode and not os.environ.get("CI"):
        pytest.skip("this copy of the repository lacks the release's commit")
    (tmp_path / "pictures.py").write_text(shown.stdout)
    spec = importlib.util.spec_from_file_location("pictures", tmp_path / "pictures.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def write_rasters(folder):
    deep = np.random.default_rng(0).integers(0, 4096, (300, 20, 4)).astype("u2")
    exif = Image.Exif()
    exif[0x0112] = 6
    modes = ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "I;16", "I", "F"]
    for mode, suffix, turned in itertools.product(modes, ["png", "tif", "jpg", "webp", "gif", "bmp", "jp2"], [0, 1]):
        with suppress(OSError, ValueError):  # not every format holds every mode
            image = Image.fromarray(deep.astype("u1")).convert("RGB" if mode[0] == "P" else "RGBA").convert(mode)
            image.save(folder / f"{mode}-{turned}.{suffix}", **{"exif": exif} if turned else {})
    Image.fromarray(deep[..., 0].astype("u1")).convert("P").save(folder / "keyed.png", transparency=7)
    for samples in (2, 3, 4):
        (folder / f"deep-{samples}.png").write_bytes(imagecodecs.png_encode(deep[..., :samples].copy()))
        for kind, photometric in itertools.product(("u1", "u2", ">u2"), ["minisblack", *["rgb"] * (samples > 2)]):
            pixels = deep[..., :samples].astype(kind)
            tifffile.imwrite(
                folder / f"{samples}{kind}{photometric}.tif", pixels, photometric=photometric, planarconfig="contig"
            )


def write_lossless(path, pixels, dropped):
    """A lossless JPEG of 12 bits, whose point transform drops the lowest."""
    jpeg = bytearray(imagecodecs.jpeg8_encode(pixels >> dropped, lossless=True, bitspersample=12 - dropped))
    jpeg[jpeg.index(b"\xff\xc3") + 4], jpeg[jpeg.index(b"\xff\xda") + 9] = 12, dropped
    dataset = pydicom.dcmread(write_jpeg_dicom(path, pixels, bytes(jpeg), Modality="CR"))
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    dataset.save_as(path)


def write_jpegs(folder):
    deep = np.random.default_rng(0).integers(0, 4096, (37, 42, 3)).astype("u2")
    colour = deep.astype("u1")
    write_jpeg_dicom(folder / "deep.dcm", deep[..., 0].copy())
    for dropped in (0, 1):
        write_lossless(folder / f"lossless-{dropped}.dcm", deep[..., 0].copy(), dropped)
    for subsampling in ("444", "422", "420", "440", "411"):
        jpeg = imagecodecs.jpeg8_encode(colour, 90, subsampling=subsampling)
        write_jpeg_dicom(folder / f"{subsampling}.dcm", colour, jpeg, photometric="YBR_FULL")
    for option in ("progressive", "restart_marker_rows"):
        Image.fromarray(colour).save(jpeg := io.BytesIO(), "JPEG", **{option: 1})
        write_jpeg_dicom(folder / f"{option}.dcm", colour, jpeg.getvalue(), photometric="YBR_FULL")


@pytest.mark.filterwarnings("ignore")
def test_no_id_has_changed(released, tmp_path):
    write_rasters(tmp_path)
    write_jpegs(tmp_path)
    folders = (
        tmp_path,
        Path(pydicom.__file__).parent / "data/test_files",
        SHARED / "files",
        SHARED / "full/archive/loose",
    )
    before = {}
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        with suppress(released.Unreadable, released.NotAnImage):
            before[path] = image_id(released.read_picture(path).stored)
    assert len(before) > 200
    changed = [path for path, key in before.items() if image_id(read_picture(path).stored) != key]
    assert [path.name for path in changed if not read_picture(path).is_lossy_jpeg] == []
    with decoding_as_before():
        assert [path.name for path in changed if image_id(read_picture(path).stored) != before[path]] == []


WITHOUT_LIBJPEG = """
import sys
from importlib import metadata
from pathlib import Path
# As if it were not installed: pydicom loads every decoder that has an entry point.
sys.modules["libjpeg"], listed = None, metadata.entry_points
metadata.entry_points = lambda **chosen: [entry for entry in listed(**chosen) if entry.module != "libjpeg"]
from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.files import read_picture
from diagnose.imaging.ids import image_id
print(*(image_id(read_picture(Path(name)).stored) for name in sys.argv[1:]))
"""


def test_the_gpl_decoder_is_neither_needed_nor_used():
    names = ["SC_rgb_jpeg_dcmtk", "JPGExtended", "SC_rgb_jpeg_gdcm", "MR_small_jpeg_ls_lossless", "JPEG2000"]
    paths = [Path(pydicom.__file__).parent / f"data/test_files/{name}.dcm" for name in names]
    without = run(sys.executable, "-c", WITHOUT_LIBJPEG, *paths).stdout.split()
    assert without == [image_id(read_picture(path).stored) for path in paths]


def recorded(clinic):
    state = State(ProjectFolder(clinic.project))
    labels = {key: (state.items[key].path, label.label) for key, label in state.labels.items()}
    return labels, state.notes, state.patient_table, state.split.barred, state.pending, set(state.items)


@pytest.mark.parametrize("unit, source", [("image", "the files"), ("series", "the files"), ("image", "the index")])
def test_all_that_was_recorded_of_a_lossy_jpeg_follows_it(clinic, monkeypatch, unit, source):
    as_jpeg_dicom(clinic)
    for path in clinic.images.rglob("*.dcm"):  # so that only its pixels tell a series
        dataset = pydicom.dcmread(path)
        del dataset.SOPInstanceUID
        dataset.save_as(path)
    with earlier_decoder():
        clinic.init("--unit", unit)
        patients = [{"path": path, "patient": path[:3]} for path in clinic.truth]
        clinic("import", write_rows(clinic.folder / "patients.csv", patients))
        clinic("next", "--holdout", 6)
        clinic("import", clinic.fill(3))
        folder = ProjectFolder(clinic.project)
        folder.append(NOTES, [{"id": min(folder.items()), "reader": "ana", "text": "blurred"}])
        folder.commit("Record a note")
        before = recorded(clinic)
    git(clinic.folder, "clone", "-q", "project", "clone")
    swapped = next(name for name in clinic.truth if name not in dict(before[0].values()))
    labelled = min(path for path, _ in before[0].values())

    if source == "the index":  # as with arithmetic coding
        monkeypatch.setattr(former_jpeg, "decode_as_before", lambda _: 1 / 0)
    else:
        for path in clinic.images.rglob("*.dcm"):
            path.touch()
    update_project(ProjectFolder(clinic.project))
    assert recorded(clinic) == before
    assert {file.id for file in ProjectFolder(clinic.project).index.files()}.isdisjoint(before[0])

    if source == "the index":
        git(clinic.folder / "clone", "pull", "-q")
    git(clinic.folder / "clone", "remote", "remove", "origin")
    clinic.project = clinic.folder / "clone"  # which has no index and no key, and finds two files swapped
    copied = shutil.copytree(clinic.images, clinic.folder / "copied")
    shutil.copy(clinic.images / swapped, copied / labelled)
    shutil.copy(clinic.images / labelled, copied / swapped)
    clinic("link", "--images", copied)
    labels, *rest = recorded(clinic)
    assert labels == {key: (swapped if path == labelled else path, label) for key, (path, label) in before[0].items()}
    assert rest[:3] == list(before[1:4]) and [pick.id for pick in rest[3]] == [pick.id for pick in before[4]]

    monkeypatch.setattr(former_ids, "_decode_twice", lambda *_: pytest.fail("it is journalled"))
    (copied / swapped).unlink()
    update_project(ProjectFolder(clinic.project))


@pytest.mark.parametrize("reading", [Reading(), Reading(slices=7, unit="series")])
def test_an_upgrade_reads_only_lossy_jpeg_and_its_index_vouches_only_for_unchanged_files(tmp_path, reading):
    (images := tmp_path / "images").mkdir()
    noise = np.random.default_rng(0).integers(0, 4096, (8, 32, 32)).astype("u2")
    Image.fromarray(noise[0]).save(images / "plain.png")
    write_jpeg_dicom(images / "kept", noise[1], Modality="CR")
    write_jpeg_dicom(images / "replaced", noise[2], Modality="CR")
    for number, (name, dropped) in enumerate({"whole": 0, "cut": 1, "white": 2, "white too": 2}.items()):
        write_lossless(images / name, noise[3 + number], dropped)
    index = Index(tmp_path, sizes=[32], reading=reading, salt="")
    with earlier_decoder():
        index.scan(Archive(images), None)
    before = {file.path: file.id for file in index.files()}
    write_jpeg_dicom(images / "replaced", noise[7], Modality="CR")
    assert [index.scan(Archive(images), None) for _ in range(2)] == [5, 0]
    now = {file.path: file.id for file in index.files()}
    assert [path for path in now if now[path] == before[path]] == ["plain.png", "whole"]
    assert before["white"] == before["white too"]
    assert set(index.former_ids()) == {(now[path], before[path]) for path in ("kept", "cut")}


def test_a_new_project_seeks_no_former_id(clinic):
    as_jpeg_dicom(clinic)
    clinic.init()
    (clinic.images / min(clinic.truth)).unlink()
    state = update_project(ProjectFolder(clinic.project))
    assert state.vanished and len(state.folder.read(FORMER_IDS)) == 1
