"""Which pictures are near-duplicates."""

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter, shift

from diagnose.imaging.duplicates import fingerprints
from diagnose.imaging.duplicates import pictures as copies
from diagnose.imaging.preprocessing import fit
from helpers import SHARED, edited, needs_real_data, slices

EDITS = ["resized", "recompressed", "brightened", "resized recompressed brightened"]


def links(pictures):
    return sorted(copies.find_copies([fit(each, min(112, max(each.shape[:2]))) for each in pictures]))


@pytest.mark.parametrize("how", EDITS)
def test_copies_are_found_and_nothing_else(how):
    originals = slices(40, size=160)[0]
    assert links([*originals, *(edited(each, how) for each in originals[:20])]) == [(at, 40 + at) for at in range(20)]


def test_a_new_finding_or_another_position_makes_another_image():
    (picture,) = slices(1, size=160)[0]
    with_a_nodule = picture.copy()
    with_a_nodule[100:107, 40:47] = 200
    assert links([picture, with_a_nodule, shift(picture, (2, 1))]) == []


def test_mirrored_and_turned_copies_are_found():
    originals = [each[:, 10:] for each in slices(16, size=160)[0]]
    ways = list(Image.Transpose) * 2
    turned = [np.asarray(Image.fromarray(each).transpose(way)) for each, way in zip(originals, ways, strict=False)]
    turned[7:] = [edited(each, "resized recompressed") for each in turned[7:]]
    assert links([*originals, *turned]) == [(at, 16 + at) for at in range(14)]


@pytest.mark.parametrize("widths, level", [(12, 255), (9, 0), (((0, 0), (25, 25)), 0), (((0, 20), (0, 0)), 255)])
def test_a_plain_border_is_passed_over(widths, level):
    textures = gaussian_filter(np.random.default_rng(0).normal(size=(8, 160, 160)), (0, 3, 3))
    originals = list((128 + 300 * textures).clip(0, 255).astype(np.uint8))
    framed = [np.pad(each, widths, constant_values=level) for each in originals[:4]]
    assert links([*originals, *framed]) == [(at, 8 + at) for at in range(4)]


def test_plain_shapes_of_other_sizes_and_places_are_no_copies():
    rows, columns = np.mgrid[:112, :112]
    discs = [np.hypot(rows - 50 - at, columns - 54) < 30 + 3 * at for at in range(6)]
    assert links([200 * disc.astype(np.uint8) for disc in discs]) == []


def test_blank_pictures_are_no_copies():
    assert links([np.full((40, 50), value, np.uint8) for value in (0, 7, 255, 255)]) == []


def test_bits_differ_as_the_angle_between_high_passed_thumbnails():
    pictures = slices(12, size=32)[0]
    detail = np.array([(each - gaussian_filter(each, 1)).ravel() for each in pictures.astype(float)])
    detail /= np.linalg.norm(detail, axis=1, keepdims=True)
    bits = np.unpackbits(fingerprints.fingerprints(pictures), axis=1)
    angles = np.arccos((detail @ detail.T).clip(-1, 1)) / np.pi
    np.testing.assert_allclose((bits[:, None] != bits).mean(2), angles, atol=0.06)


def test_the_index_finds_the_pairs_that_a_full_search_does():
    random = np.random.default_rng(0)
    bits = random.random((3000, 8 * fingerprints.CODE_BYTES)) < 0.5
    bits[2900:] = bits[:100] ^ (random.random(bits[:100].shape) < 0.02)
    codes = np.packbits(bits, axis=1)
    assert sorted(fingerprints.likely_pairs(codes, np.arange(3000)).tolist()) == [[at, 2900 + at] for at in range(100)]
    assert sorted(fingerprints.likely_pairs(codes, np.array([5, 500, 2999])).tolist()) == [[5, 2905], [99, 2999]]


def test_many_copies_of_one_picture_are_one_group_with_few_links():
    (picture,) = slices(1, size=96)[0]
    found = links([(picture * (0.5 + step / 120)).astype(np.uint8) for step in range(60)])
    assert len(found) == 59 and len(np.unique(found)) == 60


@needs_real_data
def test_real_x_rays_and_neighbouring_slices():
    files = sorted((SHARED / "full/findings/images").iterdir())[:200]  # with the follow-ups of their patients
    x_rays = [np.asarray(Image.open(path)) for path in files]
    volume = nibabel.load(min((SHARED / "full/hippocampus/images").iterdir())).get_fdata()
    pictures = [*x_rays, *(255 * volume / volume.max()).astype(np.uint8)]
    found = links(pictures + [edited(each, EDITS[at % 4]) for at, each in enumerate(x_rays)])
    assert len(found) >= 196 and all(second == first + len(pictures) for first, second in found)
