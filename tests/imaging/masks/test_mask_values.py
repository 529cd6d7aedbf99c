"""A mask's values give the outline that a person sees. The drawings are made here, and so say what is right."""

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

from diagnose.data.phantom import phantom_slice
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.formats.reading import read_layers
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.values.legend import Legend, parse_values
from diagnose.imaging.masks.writing import COLOURS, write_mask

BLACK, WHITE, GREY = (0, 0, 0), (255, 255, 255), (128, 128, 128)
RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


def disc(radius, centre=(40, 50), fineness=1):
    rows, columns = (np.mgrid[: 96 * fineness, : 128 * fineness] + 0.5) / fineness - 0.5
    return (np.hypot(rows - centre[0], columns - centre[1]) < radius).astype(np.uint8)


def two_classes(fineness=1):
    """The second lies within the first, and also on its own."""
    return disc(22, fineness=fineness) + disc(10, fineness=fineness) + 2 * disc(14, (70, 100), fineness)


ONE, TWO = disc(22), two_classes()


def painted(mask, *paints):
    return Image.fromarray(np.array(paints, np.uint8)[mask])


def read(path, classes="lesion", values=None):
    stated = parse_values(values or "unused=background")
    layers = Legend(classes.split(","), names=stated.of_values).translate(stated.renamed(read_layers(path)))
    return np.max([layer.values for layer in layers], 0).squeeze()


@pytest.fixture
def saved(tmp_path):
    def save(picture, name="mask.png", **options):
        picture.save(tmp_path / name, **options)
        return tmp_path / name

    return save


def share_wrong(mask, truth):
    return np.count_nonzero(mask != truth) / np.count_nonzero(truth)


@pytest.mark.parametrize(
    "paints",
    [
        (255, 0),
        (255, 128),
        (255, 20),
        (100, 0),
        (100, 255),
        (WHITE, RED),
        (BLUE, WHITE),
        ((0, 0, 128), BLACK),
        ((255, 255, 255, 0), (0, 0, 0, 255)),
        ((9, 9, 9, 0), (255, 0, 0, 90)),
    ],
)
@pytest.mark.parametrize("truth", [ONE, disc(22, (5, 60)), disc(46, (48, 64))], ids=["inside", "on a side", "large"])
def test_the_ground_has_any_colour(saved, paints, truth):
    assert np.array_equal(read(saved(painted(truth, *paints))), truth)


def test_white_on_black_may_fill_most_of_the_picture(saved):
    for truth in (disc(70, (48, 64)), np.repeat([0, 1], [9 * 128, 87 * 128]).reshape(96, 128)):
        assert np.array_equal(read(saved(painted(truth, 0, 255))), truth)


def test_black_in_one_corner_may_be_the_ground_or_the_structure(saved):
    corner = disc(30, (0, 0))
    file = saved(painted(corner, 255, 0))
    with pytest.raises(Unreadable, match="background may be the value 255 or the value 0"):
        read(file)
    for values, truth in {"255=background": corner, "0=lesion": corner, "0=background": 1 - corner}.items():
        assert np.array_equal(read(file, values=values), truth)


@pytest.mark.parametrize(
    "paints, values",
    [
        ((255, 128, 0), "255=background,128=disc,0=cup"),
        ((255, 128, 0), "128=disc,#000000=cup"),
        ((GREY, RED, WHITE), "#ff0000=disc,255=cup"),
        (((0, 0, 0, 0), (*RED, 255), (*BLACK, 255)), "#ff0000=disc,0=cup"),
        ((0, 2, 1), "2=disc,1=cup"),
        ((WHITE, *COLOURS[:2]), None),
    ],
)
def test_stated_values_decide(saved, paints, values):
    assert np.array_equal(read(saved(painted(TWO, *paints)), "disc,cup", values), TWO)


def test_a_value_can_be_background_or_ignored(saved):
    file = saved(painted(TWO, 0, 1, 2))
    assert np.array_equal(read(file, values="2=background"), TWO == 1)
    assert np.array_equal(read(file, values="2=ignore"), np.array([0, 1, UNJUDGED])[TWO])
    with pytest.raises(Unreadable, match="the value 2, which is none of 1"):
        read(file, values="1=lesion")


def in_palette(places, colours):
    picture = Image.fromarray(places.astype(np.uint8))
    picture.putpalette([part for place in range(256) for part in colours.get(place, BLACK)])
    return picture


def test_a_palette_goes_by_its_places_unless_its_colours_say_otherwise(saved):
    file = saved(in_palette(TWO, {1: RED, 2: BLUE}))
    assert np.array_equal(read(file, "a,b"), TWO)
    assert np.array_equal(read(file, "a,b", "#ff0000=b,#0000ff=a"), np.array([0, 2, 1])[TWO])
    assert np.array_equal(read(saved(in_palette(ONE, {1: COLOURS[1]})), "a,b"), 2 * ONE)


@pytest.mark.parametrize("classes", ["a", "a,b"])
def test_void_is_unjudged(saved, classes):
    places = np.where(disc(23) > ONE, UNJUDGED, ONE).astype(np.uint8)
    voc = in_palette(places, {1: (128, 0, 0), UNJUDGED: (224, 224, 192)})
    for picture in (Image.fromarray(places), voc, voc.convert("RGB")):
        assert np.array_equal(read(saved(picture), classes), places)


@pytest.mark.parametrize("mask", [1 - ONE, np.ones_like(ONE), 0 * ONE, ONE * UNJUDGED])
@pytest.mark.parametrize("classes", ["a", "a,b"])
def test_our_own_files_come_back_whatever_they_cover(tmp_path, mask, classes):
    write_mask(tmp_path / "draft.png", mask[None], VoxelGrid((1, *mask.shape)), len(classes.split(",")))
    assert np.array_equal(read(tmp_path / "draft.png", classes), mask)


def test_exact_masks_lose_no_pixel(saved):
    dots = np.zeros((96, 128), np.uint8)
    dots[4:84:8, 4:124:8] = np.arange(1, 151).reshape(10, 15)
    lines = np.zeros((96, 128), np.uint8)
    lines[10, 5:99], lines[20, 5:99], lines[30, 5:99] = 85, 170, 255
    for values in (dots, lines, TWO * 127):
        assert np.array_equal(read(saved(Image.fromarray(values))), values > 0)
    ring = disc(22) + disc(21)
    assert np.array_equal(read(saved(painted(ring, 0, 128, 255)), "a,b", "128=a,255=b"), ring)


def softened(how, paints, saved):
    if how == "resized":
        return saved(painted(two_classes(4), *paints).resize((128, 96), Image.Resampling.LANCZOS))
    if how == "blurred":
        sharp = np.array(paints, float)[TWO]
        return saved(Image.fromarray(ndimage.gaussian_filter(sharp, 1.5, axes=(0, 1)).round().astype(np.uint8)))
    jpeg = saved(painted(TWO, *paints), "mask.jpg", quality=75)
    return jpeg if how == "JPEG" else saved(Image.open(jpeg))


@pytest.mark.parametrize("how", ["resized", "blurred", "JPEG", "once a JPEG"])
@pytest.mark.parametrize(
    "paints, values",
    [
        ((0, 128, 255), "128=a,255=b"),
        ((255, 128, 0), "128=a,0=b"),
        ((0, 20, 40), "20=a,40=b"),
        ((BLACK, RED, GREEN), "#ff0000=a,#00ff00=b"),
        ((WHITE, BLUE, RED), "#0000ff=a,#ff0000=b"),
        ((BLACK, *COLOURS[:2]), None),
    ],
)
def test_a_soft_edge_is_cut_midway(saved, how, paints, values):
    file = softened(how, paints, saved)
    assert share_wrong(read(file, "a,b", values), TWO) < 0.025
    assert share_wrong(read(file), TWO > 0) < 0.025


def test_soft_edges_in_opacity_in_floats_and_in_a_volume(saved, tmp_path):
    soft = ndimage.gaussian_filter(ONE.astype(np.float32), 1)
    levels = (soft * 255).round().astype(np.uint8)
    sheet = Image.new("RGBA", (128, 96), "red")
    sheet.putalpha(Image.fromarray(levels))
    sitk.WriteImage(sitk.GetImageFromArray(np.stack([levels] * 3)), tmp_path / "mask.nii.gz")
    for file in (saved(sheet), saved(Image.fromarray(soft), "mask.tif"), tmp_path / "mask.nii.gz"):
        assert (read(file) == (levels > 127)).all()


def test_what_shows_no_outline_is_refused(saved):
    with pytest.raises(Unreadable, match="JPEG's noise hides the outline"):
        read(saved(Image.fromarray(ONE), "mask.jpg", quality=95))
    with pytest.raises(Unreadable, match="background may be"):
        read(saved(Image.new("L", (9, 9), 255)))
    with pytest.raises(Unreadable, match="the value 128, which is no class"):
        read(softened("JPEG", (0, 128, 255), saved), "a,b")
    for seed in range(6):
        scan = Image.fromarray(phantom_slice(0, 0, np.random.default_rng(seed), 64)[0])
        for name in ("scan.png", "scan.jpg"):
            with pytest.raises(Unreadable, match="many shades of an image"):
                read(saved(scan, name))


def slicer_file(path, layers, segments):
    """`segments` have a name, and since Slicer 4.11 a layer and a value."""
    voxels = np.stack(layers, -1)[None].astype(np.uint8)
    image = sitk.GetImageFromArray(voxels if len(layers) > 1 else voxels[..., 0], isVector=len(layers) > 1)
    for number, segment in enumerate(segments):
        for key, text in zip(("Name", "Layer", "LabelValue"), segment, strict=False):
            image.SetMetaData(f"Segment{number}_{key}", str(text))
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("is_old", [False, True])
def test_slicers_files_have_any_number_of_layers(tmp_path, count, is_old):
    layers = [disc(5, (20, 15 + 20 * at)) for at in range(count)]
    segments = [("abcde"[at],) if is_old else ("abcde"[at], at, 1) for at in range(count)]
    file = slicer_file(tmp_path / "mask.seg.nrrd", layers, segments)
    assert np.array_equal(read(file, "e,d,c,b,a"), sum((5 - at) * layer for at, layer in enumerate(layers)))


def test_one_class_takes_a_lone_segment_and_merges_no_different_ones(tmp_path):
    def file(*names, values=TWO):
        return slicer_file(tmp_path / "mask.seg.nrrd", [values], [(name, 0, at) for at, name in enumerate(names, 1)])

    assert np.array_equal(read(file("Segment_1", "Segment_2", values=ONE), "liver"), ONE)
    assert np.array_equal(read(file("Liver", "liver_2"), "liver"), TWO > 0)
    with pytest.raises(Unreadable, match=r"segment 'Liver \(whole\)' is no class"):
        read(file("Liver (whole)", "spleen"), "liver")
    for values in ("Liver (whole)=liver,spleen=background", "1=liver,2=background"):
        assert np.array_equal(read(file("Liver (whole)", "spleen"), "liver", values), TWO == 1)
    assert np.array_equal(read(file("liver", "Ignore"), "liver"), np.array([0, 1, UNJUDGED])[TWO])


@pytest.mark.parametrize(
    "name, table",
    [
        ("a-label_ColorTable.ctbl", "# Color table\n0 Background 0 0 0 0\n1 left_lung 9 9 9 255\n2 heart 1 1 1 255\n"),
        ("a-label_ColorTable.csv", "LabelValue,Name,Color_R,Color_G,Color_B\n1,left lung,9,9,9\n2,heart,1,1,1\n"),
        ("shared.ctbl", "1 left_lung 9 9 9 255\n2 heart 1 1 1 255\n3 unused 1 1 1 255\n"),
    ],
)
def test_a_labelmap_goes_by_its_colour_table(tmp_path, name, table):
    (tmp_path / name).write_text(table)
    file = slicer_file(tmp_path / "a-label.nrrd", [TWO], [])
    assert np.array_equal(read(file, "heart,left lung"), np.array([0, 2, 1])[TWO])


@pytest.mark.parametrize("paints", [(WHITE, RED), (BLUE, RED), (WHITE, BLACK), (BLACK, WHITE)])
@pytest.mark.parametrize("truth", [ONE, disc(22, (5, 60))], ids=["inside", "on a side"])
def test_a_palettes_ground_need_not_be_its_first_place(saved, paints, truth):
    assert np.array_equal(read(saved(painted(truth, *paints).convert("P"))), truth)


def test_a_white_sheet_may_have_a_clear_margin(saved):
    sheet = painted(ONE, WHITE, RED)
    sheet.putalpha(Image.fromarray(np.pad(np.full((90, 122), 255, np.uint8), 3)))
    assert np.array_equal(read(saved(sheet)), ONE)


def test_stray_ones_do_not_make_a_white_outline_unjudged(saved):
    values = ONE * 255
    values[3, 3] = values[17, 100] = 1
    assert np.array_equal(read(saved(Image.fromarray(values))), ONE)
