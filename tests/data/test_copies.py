"""Which pictures are near-duplicates."""

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter, shift

from diagnose.data import copies
from diagnose.data.squares import fit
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
    assert links([picture, with_a_nodule, shift(picture, (2, 1)), picture[:, ::-1]]) == []


def test_blank_pictures_are_no_copies():
    assert links([np.full((40, 50), value, np.uint8) for value in (0, 7, 255, 255)]) == []


def test_bits_differ_as_the_angle_between_high_passed_thumbnails():
    pictures = slices(12, size=32)[0]
    detail = np.array([(each - gaussian_filter(each, 1)).ravel() for each in pictures.astype(float)])
    detail /= np.linalg.norm(detail, axis=1, keepdims=True)
    bits = np.unpackbits(copies.fingerprints(pictures), axis=1)
    angles = np.arccos((detail @ detail.T).clip(-1, 1)) / np.pi
    np.testing.assert_allclose((bits[:, None] != bits).mean(2), angles, atol=0.06)


def test_the_index_finds_the_pairs_that_a_full_search_does():
    random = np.random.default_rng(0)
    bits = random.random((3000, 8 * copies.CODE_BYTES)) < 0.5
    bits[2900:] = bits[:100] ^ (random.random(bits[:100].shape) < 0.02)
    codes = np.packbits(bits, axis=1)
    assert sorted(copies.likely_pairs(codes, np.arange(3000)).tolist()) == [[at, 2900 + at] for at in range(100)]
    assert sorted(copies.likely_pairs(codes, np.array([5, 500, 2999])).tolist()) == [[5, 2905], [99, 2999]]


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
