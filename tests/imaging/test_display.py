"""Pictures that need more than decoding. The oracle is DICOM's formula, or the pixels as they were made."""

import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageOps
from pydicom import Dataset
from pydicom.pixels import pixel_array

from diagnose.imaging.files import read_picture
from diagnose.imaging.ids import image_id
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.picture import tissue_range
from helpers import run, write_dicom

PYDICOM_FILES = Path(pydicom.__file__).parent / "data/test_files"
RAMP = np.arange(1024, dtype="i2").reshape(32, 32)
TISSUE = np.random.default_rng(0).integers(100, 1200, (64, 64)).astype("u2")


def item(**fields):
    dataset = Dataset()
    dataset.update(fields)
    return [dataset]


def shown(tmp_path, pixels, **fields):
    return read_picture(write_dicom(tmp_path / "a.dcm", pixels, **fields)).display()


def scaled(values, low, high):
    return ((values.astype(float) - low) / (high - low) * 255).clip(0, 255)


@pytest.mark.parametrize(
    "fields, shape",
    [
        ({"PixelSpacing": [2, 1]}, (64, 32)),
        ({"ImagerPixelSpacing": [0.1, 0.15]}, (32, 48)),
        ({"PixelAspectRatio": [5, 4]}, (40, 32)),
        ({"PixelSpacing": [0, 0]}, (32, 32)),
        ({"SharedFunctionalGroupsSequence": item(PixelMeasuresSequence=item(PixelSpacing=[1, 3]))}, (32, 96)),
    ],
)
def test_pixels_that_are_not_square_are_shown_in_true_proportions(tmp_path, fields, shape):
    picture = read_picture(write_dicom(tmp_path / "a.dcm", RAMP, **fields))
    assert (picture.display().shape, image_id(picture.stored)) == (shape, image_id(RAMP))


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("padding, limit", [(-3000, None), (30000, None), (-3000, -2990)])
def test_padding_is_black_and_outside_the_window(tmp_path, photometric, padding, limit):
    pixels = RAMP.copy()
    pixels[:8], pixels[0] = padding, limit or padding
    fields = {"PixelPaddingValue": padding} | ({"PixelPaddingRangeLimit": limit} if limit else {})
    result = shown(tmp_path, pixels, photometric=photometric, **fields)
    expected = scaled(RAMP[8:], 256, 1023)
    assert not result[:8].any()
    np.testing.assert_allclose(result[8:], 255 - expected if photometric[-1] == "1" else expected, atol=0.51)


@pytest.mark.parametrize("groups", ["SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"])
def test_window_and_rescale_are_found_in_functional_groups(tmp_path, groups):
    window, rescale = dict(WindowCenter=40, WindowWidth=400), dict(RescaleSlope=2, RescaleIntercept=-1000)
    inside = item(FrameVOILUTSequence=item(**window), PixelValueTransformationSequence=item(**rescale))
    np.testing.assert_allclose(shown(tmp_path, RAMP, **{groups: inside}), scaled(RAMP * 2 - 1000, -160, 239), atol=0.51)


@pytest.mark.parametrize("bits, word", [(8, "u1"), (8, "<u2"), (12, "<u2"), (16, "<u2")])
def test_a_voi_table_is_applied_and_not_stretched_again(tmp_path, bits, word):
    top = 2**bits - 1
    levels = np.linspace(0.2 * top, 0.6 * top, 600).round().astype(word)
    (table,) = item()
    table.add_new("LUTDescriptor", "SS", [600, -100, bits])
    table.add_new("LUTData", "OW", levels.tobytes())
    result = shown(tmp_path, RAMP - 300, VOILUTSequence=[table])
    np.testing.assert_allclose(result, levels[(RAMP - 200).clip(0, 599)] / top * 255, atol=0.51)


@pytest.mark.parametrize(
    "function, formula",
    [
        ("SIGMOID", lambda x: 255 / (1 + np.exp(-4 * (x - 0.5) / 0.8))),
        ("LINEAR_EXACT", lambda x: (((x - 0.5) / 0.8 + 0.5) * 255).clip(0, 255)),
    ],
)
def test_other_window_functions_follow_their_formula(tmp_path, function, formula):
    fields = dict(RescaleSlope=0.001, RescaleIntercept=0, WindowCenter=0.5, WindowWidth=0.8, VOILUTFunction=function)
    np.testing.assert_allclose(shown(tmp_path, RAMP, **fields), formula(RAMP / 1000), atol=0.51)


def test_an_empty_slope_is_one(tmp_path):
    fields = dict(RescaleSlope=None, RescaleIntercept=-500, WindowCenter=0, WindowWidth=200)
    np.testing.assert_allclose(shown(tmp_path, RAMP, **fields), scaled(RAMP - 500, -100, 99), atol=0.51)


@pytest.mark.parametrize("start", [128, 132, None], ids=["no preamble", "no prefix", "no meta"])
def test_dicom_without_a_preamble(tmp_path, start):
    whole = write_dicom(tmp_path / "a.dcm", RAMP)
    start = start or 144 + pydicom.dcmread(whole).file_meta.FileMetaInformationGroupLength
    (tmp_path / "IM1").write_bytes(whole.read_bytes()[start:])
    assert np.array_equal(read_picture(tmp_path / "IM1").stored, RAMP)


def test_pydicoms_lossy_jpeg_is_the_picture_of_its_mended_twin():
    lossy, mended = (read_picture(PYDICOM_FILES / name).stored for name in ("JPEG-lossy.dcm", "JPGExtended.dcm"))
    assert np.abs(lossy.astype(int) - mended).max() <= 1


@pytest.mark.parametrize("name", ["SC_rgb_jpeg_dcmtk.dcm", "SC_jpeg_no_color_transform.dcm", "SC_rgb_jpeg_gdcm.dcm"])
def test_the_second_jpeg_decoder_agrees_with_the_first(name):
    first, second = (
        pixel_array(PYDICOM_FILES / name, decoding_plugin="pylibjpeg"),
        read_picture(PYDICOM_FILES / name).stored,
    )
    assert np.abs(first.astype(int) - second).max() <= 2


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.dcm"])
@pytest.mark.parametrize("spot", [np.s_[5, 5], np.s_[:4, :20]], ids=["hot pixel", "marker"])
def test_the_default_window_is_the_tissues(tmp_path, name, spot):
    pixels = TISSUE.copy()
    pixels[spot] = 65535
    write_dicom(tmp_path / name, pixels) if name == "a.dcm" else Image.fromarray(pixels).save(tmp_path / name)
    np.testing.assert_allclose(read_picture(tmp_path / name).display(), scaled(pixels, 100, 1199), atol=0.51)


def test_a_rare_bright_finding_or_a_mask_is_no_outlier():
    sparse = np.random.default_rng(0).normal(100, 5, (200, 200))
    sparse[:20, :20] = np.linspace(100, 4000, 400).reshape(20, 20)
    assert tissue_range(sparse) == (sparse.min(), 4000)
    assert tissue_range(np.pad(np.full((2, 2), 900), 50)) == (0, 900)


@pytest.mark.parametrize("name", ["a.tif", "planes.tif", "a.png"])
@pytest.mark.parametrize("top", [255, 4095, 65535])
def test_deep_colour_is_scaled(tmp_path, name, top):
    colours = np.random.default_rng(0).integers(0, top + 1, (40, 50, 3)).astype("u2")
    if name == "a.png":
        (tmp_path / name).write_bytes(imagecodecs.png_encode(colours))
    else:
        planar = (
            {"data": np.moveaxis(colours, 2, 0), "planarconfig": "separate"} if "planes" in name else {"data": colours}
        )
        tifffile.imwrite(tmp_path / name, **planar, photometric="rgb")
    picture = read_picture(tmp_path / name)
    np.testing.assert_allclose(picture.display(), scaled(colours, 0, colours.max()), atol=0.51)
    assert np.ptp(picture.stored), "or all such images would have one id"


def test_a_float64_tiff(tmp_path):
    values = TISSUE / 1e4 - 3
    tifffile.imwrite(tmp_path / "a.tif", values)
    np.testing.assert_allclose(read_picture(tmp_path / "a.tif").display(), scaled(TISSUE, 100, 1199), atol=0.6)


@pytest.mark.parametrize("count", [2, 3, 5])
@pytest.mark.parametrize("layout", ["imagej", "ome", "samples"])
def test_each_channel_of_a_tiff_has_a_colour_and_a_scale(tmp_path, count, layout):
    channels = np.zeros((count, 8, 64), "u2")
    for channel in range(count):
        channels[channel, channel] = np.arange(64) * 10 ** (channel % 3)
    if layout == "samples":
        tifffile.imwrite(
            tmp_path / "a.tif", np.moveaxis(channels, 0, 2), photometric="minisblack", planarconfig="contig"
        )
    else:
        tifffile.imwrite(
            tmp_path / "a.tif", channels, photometric="minisblack", metadata={"axes": "CYX"}, **{layout: True}
        )
    colours = [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 0, 255], [0, 255, 255]]
    assert read_picture(tmp_path / "a.tif").display()[:count, -1].tolist() == colours[:count]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_pillows(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(TISSUE[:20].astype("u1")).save(tmp_path / name, exif=exif)
    with (tmp_path / name).open("rb") as stream:
        assert np.array_equal(read_picture(tmp_path / name).display(), ImageOps.exif_transpose(Image.open(stream)))


READ_LARGE = """
import resource, sys
from pathlib import Path
from diagnose.imaging.archives.folders import read_each
from diagnose.imaging.files import Unreadable, read_picture
from diagnose.imaging.preprocessing import letterbox
folder = Path(sys.argv[1])
def used(name): return 1024 * int(Path("/proc/self/status").read_text().split(name)[1].split()[0])
(chunk,) = read_each(lambda name: letterbox(read_picture(folder / name).display(), 8).max(), ["a.png", "b.png"], 2)
print(*chunk.values(), used("VmHWM:"))
resource.setrlimit(resource.RLIMIT_AS, (used("VmSize:") + (100 << 20),) * 2)
try:
    read_picture(folder / "a.png")
except Unreadable as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("mode", ["RGB", "I;16"])
def test_large_pictures_take_turns_and_a_lack_of_memory_is_named(tmp_path, mode):
    image = Image.new(mode, (8800, 8800))
    image.paste(Image.fromarray(np.full((4000, 4000), 255, "u1")).convert(mode))
    image.save(tmp_path / "a.png", compress_level=1)
    (tmp_path / "b.png").symlink_to("a.png")
    figures, complaint = run(sys.executable, "-c", READ_LARGE, tmp_path).stdout.splitlines()
    assert figures.startswith("255 255 ") and int(figures.split()[2]) < 1e9
    assert "not enough memory" in complaint


def test_a_volume_names_the_option_that_reads_it(tmp_path):
    (tmp_path / "a.mha").write_bytes(b"ObjectType = Image")
    with pytest.raises(Unreadable, match="MetaImage volume, which needs --unit series"):
        read_picture(tmp_path / "a.mha")
