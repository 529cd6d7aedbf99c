"""Each format gives the pixels that were written, and never its label."""

import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

from diagnose.data.phantom.slides import TILE, write_svs
from diagnose.imaging.files import Files
from diagnose.imaging.formats.slides import LABEL_FILE, SLIDE
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.reading import Reading
from diagnose.imaging.slides.headers import NO_SLIDE
from diagnose.imaging.slides.items import SlideReader
from diagnose.imaging.slides.layouts import SlideLayout
from diagnose.imaging.slides.pyramid import Box
from diagnose.imaging.slides.slide import NO_MICRONS, open_slide
from diagnose.imaging.slides.tissue import NO_TISSUE, find_tiles
from helpers import SHARED, write_dicom
from slide_files import (
    LABEL,
    damage,
    drawn_slide,
    reduced,
    shows_label,
    write_dicom_slide,
    write_leica,
    write_ndpi,
    write_ome,
    write_pyramid,
)

PIXELS, KINDS, _ = drawn_slide()
SLIDES = Reading(slices=16, unit="slide", tile_microns=128.0)
TILES = Reading(unit="tile", tile_microns=128.0)
LOSSLESS = {
    "ome": lambda folder: write_ome(folder / "a.ome.tif", PIXELS),
    "ome in planes": lambda folder: write_ome(folder / "a.ome.tif", PIXELS, in_planes=True),
    "pages": lambda folder: write_pyramid(folder / "a.tif", PIXELS),
    "strips": lambda folder: write_pyramid(folder / "a.tif", PIXELS, tile=None, rowsperstrip=50),
    "dicom": lambda folder: write_dicom_slide(folder, PIXELS),
    "on a larger canvas": lambda folder: write_leica(folder / "a.scn", PIXELS, (300, 500)),
}


def items_in(folder, reading=SLIDES, paths=None):
    """Returns the items by their paths, and the reasons for the files that gave none."""
    everything, left_out = sorted(path.name for path in folder.iterdir()), {}
    reader = SlideReader(Files(folder), reading, 1, np.asarray, left_out, [])
    return {item.layout.path: item for item in reader.read(paths or everything, everything)}, left_out


def cut(pixels, box):
    return pixels[box.y : box.y + box.height, box.x : box.x + box.width]


def error(one, other):
    return np.abs(one.astype(int) - other).mean()


@pytest.mark.parametrize("write", LOSSLESS.values(), ids=LOSSLESS)
def test_tiles_are_the_tissue_that_was_written(tmp_path, write):
    path = write(tmp_path)
    items, left_out = items_in(tmp_path)
    assert list(items) == [path.name] and not left_out
    case = items[path.name].layout.open(Files(tmp_path), SLIDES)
    assert case.slide.microns == pytest.approx(1) and (case.slide.height, case.slide.width) == PIXELS.shape[:2]
    boxes = [Box(TILE * column, TILE * row, TILE, TILE) for row, column in np.argwhere(KINDS != "glass")]
    assert [case.box(number) for number in range(case.count)] == boxes
    np.testing.assert_array_equal(list(case.parts()), [cut(PIXELS, box) for box in boxes])
    for factor in (2, 4, 32):
        small = reduced(PIXELS, factor)
        assert error(case.slide.region(case.slide.box, small.shape[1::-1]), small) < 1
    beyond = case.slide.region(Box(-40, -30, 100, 100), (100, 100))
    assert (beyond[:30] == 255).all() and (beyond[:, :40] == 255).all()
    np.testing.assert_array_equal(beyond[30:, 40:], PIXELS[:70, :60])
    np.testing.assert_array_equal(case.surroundings(9, side=3 * TILE)[TILE:-TILE, TILE:-TILE], cut(PIXELS, boxes[9]))
    assert shows_label(LABEL) and not shows_label(case.shown()) and not shows_label(case.overview())
    assert not [name for name in items[path.name].layout.files if "label" in name or "overview" in name]


def test_jpeg_slides_keep_their_colours(tmp_path):
    write_svs(tmp_path / "a.svs", PIXELS, 1, "Anna")
    write_ome(tmp_path / "b.ome.tif", PIXELS, compression="jpeg")
    write_ndpi(tmp_path / "c.ndpi", PIXELS)
    for path in tmp_path.iterdir():
        slide = open_slide(path)
        assert slide.microns == 1 and error(slide.region(slide.box, PIXELS.shape[1::-1]), PIXELS) < 4


@pytest.mark.parametrize("name", ["a.svs", "a.tif"])
def test_a_damaged_tile_is_black_and_named_and_the_others_stay(tmp_path, name):
    path = tmp_path / name
    description = "Aperio|MPP = 1" if name == "a.svs" else None
    write_pyramid(path, PIXELS, tile=(TILE, TILE), compression="jpeg", description=description)
    layout = SlideLayout.find(Files(tmp_path), [name], 128.0)
    damage(path, layout.grid.cells[7])
    case = layout.open(Files(tmp_path), SLIDES)
    assert [number for number, tile in enumerate(case.parts()) if not tile.any()] == [7]
    assert list(case.damaged) == [f"some tiles of {name}"]
    path.unlink()
    with pytest.raises(FileNotFoundError):
        list(case.parts([7]))


def test_the_id_is_that_of_the_pixels_whatever_the_format_or_the_header(tmp_path):
    same = write_ome(tmp_path / "a.ome.tif", PIXELS, 0.25), write_dicom_slide(tmp_path, PIXELS)
    changed = PIXELS.copy()
    changed[400, 500] += 1
    assert len({open_slide(path).id for path in same}) == 1
    assert open_slide(write_ome(tmp_path / "a.ome.tif", changed)).id != open_slide(same[1]).id


def test_a_large_tile_comes_from_a_smaller_level(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        options = {"tile": (96, 96), "metadata": None, "resolutionunit": "CENTIMETER", "resolution": (1e4, 1e4)}
        file.write(PIXELS, **options)
        file.write(255 - reduced(PIXELS, 2), subfiletype=1, **options)
    slide = open_slide(tmp_path / "a.tif")
    np.testing.assert_array_equal(slide.tile(Box(256, 0, 256, 256)), PIXELS[:256, 256:512])
    np.testing.assert_array_equal(slide.tile(Box(512, 0, 512, 512)), 255 - reduced(PIXELS, 2)[:256, 256:512])


def test_a_mark_finds_its_tile_at_another_size(tmp_path):
    write_ome(tmp_path / "a.ome.tif", PIXELS)
    layout = SlideLayout.find(Files(tmp_path), ["a.ome.tif"], 128.0)
    case, coarse = (layout.open(Files(tmp_path), SLIDES._replace(tile_microns=side)) for side in (128.0, 256.0))
    number = case.part_at(4 * TILE + 5, 3 * TILE + 5)
    assert case.name(number) == "tile at 512,384" and case.find(case.mark(number)) == number
    assert coarse.box(coarse.find(case.mark(number))) == Box(512, 256, 256, 256)
    assert [case.part_at(*point) for point in ((0, 0), (-5, 400), (9999, 400))] == [None] * 3


@pytest.mark.parametrize("ground", [0, 225, 255])
def test_tissue_is_found_on_any_glass(tmp_path, ground):
    is_glass = (KINDS == "glass").repeat(TILE, 0).repeat(TILE, 1)
    slide = open_slide(write_ome(tmp_path / "a.ome.tif", np.where(is_glass[..., None], np.uint8(ground), PIXELS)))
    assert list(find_tiles(slide, 128).cells) == np.flatnonzero(KINDS != "glass").tolist()


def test_one_tile_or_one_file_of_a_slide_can_be_asked_for(tmp_path):
    full = write_dicom_slide(tmp_path, PIXELS).name
    write_dicom_slide(tmp_path, drawn_slide(1).pixels, series="1.2.4")
    assert list(items_in(tmp_path, paths=["1.2.3-c-small.dcm"])[0]) == [full]
    items, left_out = items_in(tmp_path, TILES, [f"{full}#512,384", f"{full}#0,0"])
    assert list(items) == [f"{full}#512,384"] and list(left_out) == [f"{full}#0,0"]
    np.testing.assert_array_equal(items[f"{full}#512,384"].pixels, PIXELS[384:512, 512:640])


def test_what_cannot_be_read_is_named_with_its_cause(tmp_path):
    write_ome(tmp_path / "no-microns.ome.tif", PIXELS, None)
    write_pyramid(tmp_path / "72-dpi.tif", PIXELS, 25_400 / 72)
    write_pyramid(tmp_path / "coarse.tif", PIXELS, 10)
    write_ome(tmp_path / "empty.ome.tif", np.full_like(PIXELS, 240))
    Image.fromarray(PIXELS).save(tmp_path / "photo.png")
    (tmp_path / "cut.tif").write_bytes(write_pyramid(tmp_path / "cut.tif", PIXELS).read_bytes()[:1_000_000])
    (tmp_path / "text.ndpi").write_text("no slide")
    tifffile.imwrite(tmp_path / "deep.ome.tif", PIXELS.astype(np.uint16), tile=(96, 96))
    with tifffile.TiffWriter(tmp_path / "two.ome.tif") as file:
        for pixels in (PIXELS, PIXELS[:512]):
            file.write(pixels, subifds=1, tile=(96, 96))
            file.write(reduced(pixels, 2), subfiletype=1, tile=(96, 96))
    for name, shape in (("flat.tif", (40_000, 40_000, 3)), ("long.tif", (1024, 600_000, 3))):
        left_empty = (b"" for _ in range(10_000))
        tifffile.imwrite(
            tmp_path / name, left_empty, shape=shape, dtype=np.uint8, tile=(1024, 1024), compression="zlib"
        )
    causes = {
        "no-microns.ome.tif": NO_MICRONS,
        "72-dpi.tif": NO_MICRONS,
        "coarse.tif": "set tile_microns to at least 160",
        "empty.ome.tif": NO_TISSUE,
        "photo.png": NO_SLIDE,
        "cut.tif": "truncated or damaged",
        "text.ndpi": "OpenSlide cannot read",
        "deep.ome.tif": "8-bit colour",
        "two.ome.tif": "holds 2 scans",
        "flat.tif": "save it as a pyramid",
        "long.tif": "the limit is 500,000 a side",
    }
    items, left_out = items_in(tmp_path)
    assert not items and left_out.keys() == causes.keys()
    assert {name: cause for name, cause in causes.items() if cause not in left_out[name]} == {}


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    write_svs(tmp_path / "a.svs", PIXELS, 1, "Anna")
    monkeypatch.setitem(sys.modules, "openslide", None)
    assert "pip install '.[slides]'" in items_in(tmp_path)[1]["a.svs"]


def test_a_label_is_no_picture_either(tmp_path):
    write_svs(tmp_path / "a.svs", PIXELS, 1, "Anna")
    write_dicom_slide(tmp_path, PIXELS)
    write_dicom(tmp_path / "capture.dcm", LABEL, photometric="RGB", Modality="SM", ImageType=["DERIVED", "", "LABEL"])
    with tifffile.TiffWriter(tmp_path / "flat.ome.tif") as file:
        file.write(LABEL, metadata={"Name": "macro"})
        file.write(PIXELS)
    for name in ("a_macro.jpg", "a.svs.label.png", "lung_label.png"):
        Image.fromarray(LABEL).save(tmp_path / name)
    assert Files(tmp_path).picture("lung_label.png").values.shape == LABEL.shape  # which lies beside no slide
    for name in {path.name for path in tmp_path.iterdir()} - {"lung_label.png"}:
        for read in (Files(tmp_path).picture, Files(tmp_path).header):
            with pytest.raises(Unreadable, match=f"{SLIDE}|{LABEL_FILE}"):
                read(name)


@pytest.mark.skipif(not (SHARED / "full/slide").is_dir(), reason="needs the real slide")
def test_a_real_slide_gives_what_tifffile_reads():
    (path,) = (SHARED / "full/slide").iterdir()
    whole, slide = tifffile.imread(path), open_slide(path)
    grid = find_tiles(slide, 128)
    assert slide.microns == 0.499 and grid.side == 257
    is_stained = np.ptp(whole, axis=2) > 30
    boxes = list(map(grid.box, range(len(grid.cells))))
    assert sum(cut(is_stained, box).sum() for box in boxes) > 0.95 * is_stained.sum()
    assert min(cut(is_stained, box).mean() for box in boxes) > 0.05
    assert error(slide.tile(boxes[20]), cut(whole, boxes[20])) < 1
