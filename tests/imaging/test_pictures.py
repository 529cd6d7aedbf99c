import struct
import zlib
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.pixels import apply_color_lut
from pydicom.uid import JPEG2000Lossless, RLELossless

from diagnose.imaging.files import read_picture
from diagnose.imaging.ids import image_id
from diagnose.imaging.limits import NotAnImage, Unreadable
from diagnose.imaging.preprocessing import letterbox
from helpers import SHARED, needs_real_data, write_dicom

PYDICOM_FILES = Path(pydicom.__file__).parent / "data/test_files"
COLOURS = np.kron(
    np.array([[[255, 0, 0], [0, 255, 0], [0, 0, 255]], [[0] * 3, [255] * 3, [102] * 3]]), np.ones((32, 32, 1))
).astype("u1")
RAMP = np.arange(0, 4096, 16, dtype="u2").reshape(16, 16)


@pytest.mark.parametrize(
    "name, mode",
    [
        *[("a.png", mode) for mode in ("L", "LA", "RGB", "RGBA", "P")],
        *[("a.JPG", mode) for mode in ("L", "RGB", "CMYK")],
        *[("a.tif", mode) for mode in ("RGB", "CMYK", "P")],
        ("a.bmp", "RGB"),
        ("a.webp", "RGBA"),
    ],
)
def test_formats_and_modes_show_the_same_picture(tmp_path, name, mode):
    Image.fromarray(COLOURS).convert(mode).save(tmp_path / name)
    expected = COLOURS @ [[0.299], [0.587], [0.114]] if mode[0] == "L" else COLOURS
    shown = np.atleast_3d(read_picture(tmp_path / name).display())
    assert np.abs(shown.astype(int) - expected)[16::32, 16::32].max() < 6


def test_transparent_pixels_are_black(tmp_path):
    Image.new("RGBA", (4, 4), (255, 255, 255, 0)).save(tmp_path / "a.png")
    assert not read_picture(tmp_path / "a.png").display().any()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_exif_rotation_is_applied(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(COLOURS).save(tmp_path / name, exif=exif)
    assert np.abs(read_picture(tmp_path / name).display().astype(int) - np.rot90(COLOURS, -1))[16::32, 16::32].max() < 6


@pytest.mark.parametrize(
    "name, values", [("a.png", RAMP), ("a.png", RAMP * 16), ("a.tif", RAMP), ("a.tif", RAMP.astype("f4") / -1e3 + 9)]
)
def test_deep_images_are_scaled_and_keep_their_depth(tmp_path, name, values):
    Image.fromarray(values).save(tmp_path / name)
    picture = read_picture(tmp_path / name)
    assert sorted(picture.display().ravel()) == list(range(256))
    assert np.array_equal(picture.values, values)


@pytest.mark.parametrize("syntax", [None, RLELossless, JPEG2000Lossless])
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_dicom_follows_the_standards_window_formula(tmp_path, syntax, photometric):
    pixels = np.tile(RAMP, (4, 4))
    fields = dict(RescaleSlope=0.5, RescaleIntercept=-1024, WindowCenter=[40, 0], WindowWidth=[400, 9])
    path = write_dicom(tmp_path / "IM1", pixels, syntax=syntax, photometric=photometric, **fields)
    for window, (centre, width) in ((None, (40, 400)), ((-600, 1500), (-600, 1500))):
        expected = (((pixels * 0.5 - 1024 - (centre - 0.5)) / (width - 1) + 0.5) * 255).clip(0, 255)
        np.testing.assert_allclose(
            read_picture(path, window).display(), 255 - expected if photometric[-1] == "1" else expected, atol=0.51
        )


def test_an_id_survives_new_headers_and_compression(tmp_path):
    pixels = np.tile(RAMP, (4, 4))
    paths = [
        write_dicom(tmp_path / "a", pixels, PatientID="1"),
        write_dicom(tmp_path / "b", pixels, PatientID="2", syntax=RLELossless),
    ]
    assert {image_id(read_picture(path).stored) for path in paths} == {image_id(pixels)}
    assert image_id(pixels) != image_id(pixels.reshape(32, 128))


@pytest.mark.parametrize(
    "name",
    ["MR_small_bigendian.dcm", "MR_small_implicit.dcm", "MR_small_jpeg_ls_lossless.dcm", "MR_small_jp2klossless.dcm"],
)
def test_transfer_syntaxes_give_one_picture(name):
    plain, other = read_picture(PYDICOM_FILES / "MR_small.dcm"), read_picture(PYDICOM_FILES / name)
    assert image_id(plain.stored) == image_id(other.stored)
    assert np.array_equal(plain.display(), other.display())


def test_a_dicom_palette_is_applied():
    dataset = pydicom.dcmread(PYDICOM_FILES / "examples_palette.dcm")
    expected = apply_color_lut(dataset.pixel_array, dataset) // 256
    assert np.array_equal(read_picture(PYDICOM_FILES / "examples_palette.dcm").display(), expected)


@pytest.mark.parametrize(
    "name, reason", [("rtdose.dcm", "multi-frame"), ("MR_truncated.dcm", "truncated"), ("rtplan.dcm", "no image")]
)
def test_unusable_dicom_gives_its_reason(name, reason):
    with pytest.raises(Unreadable, match=reason):
        read_picture(PYDICOM_FILES / name)


def test_other_unusable_files(tmp_path):
    Image.fromarray(COLOURS).save(tmp_path / "stack.tif", save_all=True, append_images=[Image.fromarray(COLOURS)])
    Image.fromarray(COLOURS).save(tmp_path / "whole.jpg")
    whole = (tmp_path / "whole.jpg").read_bytes()
    for name, content in {"cut.jpg": whole[:-200], "empty.png": b"", "text.png": b"hello", "a.nii.gz": b"x"}.items():
        (tmp_path / name).write_bytes(content)
    for name, reason in {
        "stack.tif": "stack",
        "cut.jpg": "truncated",
        "empty.png": "empty",
        "text.png": "not a valid",
        "a.nii.gz": "NIfTI",
    }.items():
        with pytest.raises(Unreadable, match=reason):
            read_picture(tmp_path / name)
    for name in (".DS_Store", "._x.png", "DICOMDIR", "notes.txt"):
        (tmp_path / name).write_bytes(b"\0\5\x16\7")
        with pytest.raises(NotAnImage):
            read_picture(tmp_path / name)


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_the_pixel_limit_is_read_from_the_header(tmp_path, side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    (tmp_path / "a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    )
    for path in (tmp_path / "a.png", write_dicom(tmp_path / "a.dcm", RAMP, Rows=side, Columns=side)):
        with pytest.raises(Unreadable, match="limit"):
            read_picture(path)


@pytest.mark.parametrize("shape, filled", [((1, 1), 64), ((10, 40), 16), ((3000, 1), 8)])
def test_any_aspect_is_kept(shape, filled):
    result = letterbox(np.full(shape, 9, "u1"), 8)
    assert result.shape == (8, 8, 3)
    assert (result[..., 0] == 9).sum() == filled


@needs_real_data
def test_real_ct_files_are_one_series():
    pictures = [read_picture(path) for path in (SHARED / "files/dicom_ct").iterdir()]
    assert {(picture.values.shape, picture.series) for picture in pictures} == {((512, 512), pictures[0].series)}
    assert all(picture.values.min() <= -1000 and 10 < picture.display().mean() < 200 for picture in pictures)
