"""Every file that release 50cd719 could read has the id that it had then."""

import importlib.util
import itertools
import os
from contextlib import suppress
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

from diagnose.imaging.files import read_picture
from diagnose.imaging.ids import image_id
from helpers import ROOT, SHARED, run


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


@pytest.mark.filterwarnings("ignore")
def test_no_id_has_changed(released, tmp_path):
    write_rasters(tmp_path)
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
    assert [path.name for path, key in before.items() if image_id(read_picture(path).stored) != key] == []
