"""The plan for lesions: when it is chosen, what the network is shown, and what is kept of its answer."""

import numpy as np
import pytest
import torch
from outlined import GEOMETRIES, load, save
from torch import nn

from diagnose import Project
from diagnose.imaging.files import Files
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.image import MaskImage
from diagnose.imaging.masks.plan import TISSUE_LEVEL, MaskPlan, MaskPredictor
from diagnose.imaging.masks.symmetry import mirror_images
from diagnose.imaging.series import Series, opener
from diagnose.imaging.stacks import split_series
from diagnose.problems.segmentation.head import MaskHead
from diagnose.problems.segmentation.network import lesions, planning
from helpers import TINY_ENCODER

SHAPE = (12, 24, 24)
SCATTERED = [(4, 7, 7), (7, 16, 17), (4, 15, 7), (7, 8, 17), (7, 11, 6)]


def ball(centre, radius=2.6):
    return np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) - centre, axis=-1) < radius


def image_of(folder, voxels):
    save(folder / "a.nii", voxels.T, np.diag([-1.0, -1, 1, 1]))
    files = Files(folder)
    (stack,) = split_series({"a.nii": files.header("a.nii")})
    return MaskImage.of(Series(opener(files, None), stack, None), files)


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        ([ball(centre) for centre in SCATTERED], True),
        ([ball(centre) for centre in SCATTERED[:2]], False),  # too few to tell
        ([ball((4, row, 6)) for row in (3, 9, 15, 21)], False),  # always on one side
        ([ball((6, 12, column)) for column in (6, 6, 6, 17, 17, 17)], False),  # the left one or the right one
        ([ball(centre) + 2 * ball((10, 12, 12), 1.5) for centre in SCATTERED], False),  # beside an organ
        ([(1 + (centre[2] > 12)) * ball(centre) for centre in SCATTERED], False),  # a class for each side
        ([0 * ball(centre) for centre in SCATTERED], False),
    ],
)
def test_only_classes_that_may_lie_anywhere_are_lesions(masks, expected):
    assert lesions.are_lesions([lesions.cells_of(np.uint8(mask), 2) for mask in masks]) is expected


@pytest.mark.parametrize(("degrees", "shift", "steps"), [(0, 0, (1, 1)), (8, 5, (1, 1)), (-6, -4, (2, 1))])
def test_the_mirror_image_is_about_the_bodys_own_midline(degrees, shift, steps):
    down, right = np.meshgrid(*(np.arange(-48, 48, step) for step in steps), indexing="ij")
    turn = np.radians(degrees)
    along = down * np.cos(turn) + (right - shift) * np.sin(turn)
    across = (right - shift) * np.cos(turn) - down * np.sin(turn)

    def head(side):
        body = 100 * np.clip(6 - 6 * np.hypot(along / 44, across / 26), 0, 1)
        return (body + 60 * np.exp(-((along - 20) ** 2 + (across - 12 * side) ** 2) / 18))[None, None]

    # The midline is found to half a voxel, and at the body's edge one voxel is a step of 23.
    assert np.abs(mirror_images(head(1), [3, *steps]) - head(-1)).max() < 23


def test_usual_tissue_has_one_level_whatever_the_scale_and_the_brightest_voxels(tmp_path):
    plan = MaskPlan(list(SHAPE), [1.0] * 3, of_lesions=True)
    for scale, brightness in ((3, 1.5), (70, 2.5)):
        voxels = scale * ball((6, 12, 11.5), 10) * np.where(ball(SCATTERED[0]), brightness, 1)
        own, mirrored = plan.prepare(image_of(tmp_path, np.float32(voxels))) / 255
        assert own == pytest.approx(TISSUE_LEVEL * voxels / scale, abs=0.003)
        assert mirrored == pytest.approx(own[..., ::-1], abs=0.003)


def test_of_a_class_that_readers_drew_in_one_piece_only_the_surest_and_its_rivals_stay(tmp_path):
    one, two = ([np.uint8(ball(centre) | ball(other)) for centre in SCATTERED] for other in ((-9, 0, 0), (9, 21, 3)))
    assert [planning.single_classes(masks, 1) for masks in (one, one[:4], [*one, two[0]])] == [[True], [False], [False]]

    sure, rival, large = ball(SCATTERED[0]), ball(SCATTERED[1]), ball((4, 18, 6), 4)
    chances = np.float32(0.95 * sure + 0.92 * rival + 0.6 * large)
    for is_single, expected in ((True, sure | rival), (False, sure | rival | large)):
        plan = MaskPlan(list(SHAPE), [1.0] * 3, smallest=[0], are_single=[is_single])
        assert np.array_equal(plan.restore(np.stack([1 - chances, chances]), image_of(tmp_path, chances)), expected)


def test_lesions_are_predicted_as_the_mean_of_the_volume_and_of_it_flipped():
    def network(patches):
        """It sees each voxel one place further along every axis."""
        chances = np.roll(patches[:, :1] / 255, 1, (2, 3, 4))
        return np.concatenate([1 - chances, chances], 1)

    image = np.zeros((2, *SHAPE), np.uint8)
    image[0, 3, 5, 7] = 255
    chances = MaskPredictor(MaskPlan(list(SHAPE), [1.0] * 3, of_lesions=True), network).probabilities(image)[1]
    assert np.argwhere(chances).tolist() == [[2, 4, 6], [4, 6, 8]] and chances.max() == pytest.approx(0.5)


def test_a_pasted_lesion_brings_its_mask_and_neither_a_mirror_image_nor_a_missing_channel():
    healthy, ill = torch.full((2, 4, *SHAPE), 80, dtype=torch.uint8)
    healthy[2:] = 0
    lesion = torch.tensor(ball((6, 12, 12), 5))
    ill[:, lesion] = 200
    masks = [torch.full(SHAPE, UNJUDGED, dtype=torch.int16), lesion.short()]
    plan = MaskPlan(list(SHAPE), [1.0] * 3, channels=2, of_lesions=True)
    training = lesions.LesionSupervised(nn.Identity(), MaskHead(2), [healthy, ill], masks, plan)
    whole = nn.functional.affine_grid(torch.eye(3, 4)[None], [1, 1, *SHAPE], align_corners=False)
    torch.manual_seed(0)
    images, targets = map(torch.cat, zip(*(training.cut(0, whole) for _ in range(40)), strict=True))
    is_pasted = targets[:, 0] == 1
    assert set(is_pasted.sum((1, 2, 3)).tolist()) == {0, int(lesion.sum())}
    assert images[:, 0][is_pasted].mean() > 150 and images[:, 0][~is_pasted].mean() < 82
    assert (images[:, 1].round() == 80).all() and not images[:, 2:].any()


def test_a_lesion_is_found_where_none_was_outlined_and_a_bright_pair_is_left_alone(tmp_path):
    pair = ball((3, 20, 9)) | ball((3, 20, 14))
    for number, centre in enumerate([*SCATTERED, (4, 12, 18)]):
        noise = np.random.default_rng(number).uniform(0, 0.2, SHAPE)
        voxels = (1 + number) * (ball((6, 12, 11.5), 11) + 0.8 * (ball(centre) | pair) + noise)
        save(tmp_path / f"images/{number}.nii.gz", np.float32(voxels).T, GEOMETRIES["plain"])
        folder = "masks" if centre in SCATTERED else "unseen"
        save(tmp_path / f"{folder}/{number}.nii.gz", np.uint8(ball(centre)).T, GEOMETRIES["plain"])
    settings = {"masks.steps": 60, "masks.width": 12, "masks.precision": "fp32", "near_duplicates": False}
    given = {"images": tmp_path / "images", "masks": tmp_path / "masks", "classes": "x", "settings": settings}
    project = Project.create(tmp_path / "project", encoder=TINY_ENCODER, input_size=32, **given)
    project.next(1)
    project.predict(tmp_path / "images", tmp_path / "out", outline_ood=True)
    found, true = (load(tmp_path / folder / "5.nii.gz") for folder in ("out", "unseen"))
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.7
    assert not found[pair.T].any()
