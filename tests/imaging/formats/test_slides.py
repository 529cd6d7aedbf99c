"""Whole slides are left out, with that reason."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.files import Files
from diagnose.imaging.formats.slides import SLIDE
from diagnose.imaging.reading import Reading
from diagnose.project.storage.index.database import Index
from helpers import write_dicom

TISSUE = np.random.default_rng(0).integers(0, 255, (256, 256, 3), np.uint8)


def write_levels(path, steps, *, nested=False, kind=1, **options):
    with tifffile.TiffWriter(path) as file:
        file.write(TISSUE, subifds=len(steps) if nested else None, **options)
        for step in steps:
            file.write(TISSUE[::step, ::step], subfiletype=kind, **options)


@pytest.mark.parametrize("reading", [Reading(), Reading(slices=7, unit="series")])
def test_every_kind_of_slide_is_named_and_plain_pictures_stay(tmp_path, reading):
    (images := tmp_path / "images").mkdir()
    tiled = {"tile": (32, 32)}
    write_levels(images / "slide-nested.ome.tif", [2, 4], nested=True, **tiled)
    write_levels(images / "slide-pages.tif", [4], metadata=None, **tiled)
    write_levels(images / "slide-shaped.tif", [2], **tiled)
    write_levels(images / "slide-strips.tif", [2, 4], metadata=None)
    write_levels(images / "slide-unmarked.tif", [2, 4], kind=0)
    write_levels(images / "slide-unmarked-nested.tif", [2, 4], nested=True, kind=0, **tiled)
    write_levels(images / "slide.SVS", [], **tiled)
    write_levels(images / "slide-renamed.tif", [], description="Aperio Image Library v11", metadata=None, **tiled)
    Image.fromarray(TISSUE).save(images / "slide.mrxs", "JPEG")
    whole = {"photometric": "RGB", "Modality": "SM", "SOPClassUID": VLWholeSlideMicroscopyImageStorage}
    write_dicom(images / "slide-tiles.dcm", TISSUE.reshape(4, 128, 128, 3), **whole)
    write_dicom(images / "slide-overview.dcm", TISSUE, **whole)
    write_levels(images / "tiled.tif", [], **tiled)
    write_levels(images / "with-preview.tif", [4], metadata=None)
    write_dicom(images / "field.dcm", TISSUE, photometric="RGB", Modality="SM")
    index = Index(tmp_path, sizes=[32], reading=reading, salt="")
    index.scan(Archive(images), None)
    assert index.problems() == {path.name: SLIDE for path in images.glob("slide*")}
    assert [file.path for file in index.files()] == ["field.dcm", "tiled.tif", "with-preview.tif"]
    np.testing.assert_array_equal(Files(images).picture("with-preview.tif").display(), TISSUE)


def test_an_index_of_earlier_readers_reads_its_files_again(tmp_path):
    (images := tmp_path / "images").mkdir()
    Image.fromarray(TISSUE).save(images / "a.png")
    index = Index(tmp_path, sizes=[32], reading=Reading(), salt="")
    assert [index.scan(Archive(images), None) for _ in range(2)] == [1, 0]
    with closing(sqlite3.connect(index.path)) as database:
        database.execute("PRAGMA user_version = 1")
    assert index.scan(Archive(images), None) == 1
