"""What nobody judged is neither trained on nor scored."""

import numpy as np
import pytest
import torch
from monai.losses import DiceCELoss
from monai.metrics import compute_average_surface_distance, compute_hausdorff_distance
from torch import nn

from diagnose.evaluation.mask_scores import class_dice, score_masks
from diagnose.imaging.masks import UNJUDGED
from diagnose.imaging.masks.plan import MaskPlan
from diagnose.learning.objectives.augmentation import augment
from diagnose.learning.objectives.mean_teacher import MeanTeacher
from diagnose.learning.objectives.supervised import Supervised
from diagnose.problems.segmentation.head import MaskHead
from diagnose.problems.segmentation.network import planning
from diagnose.problems.segmentation.network.patches import PatchSupervised

ROWS = torch.arange(2)


def logits(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).requires_grad_()


@pytest.mark.parametrize("sides", [(5, 6), (3, 4, 5)])
def test_the_loss_is_monais_on_the_judged_voxels_alone(sides):
    random, outputs = np.random.default_rng(0), logits(2, 3, *sides)
    targets = torch.tensor(random.choice([0, 1, 2, UNJUDGED], (2, *sides)))
    is_judged = targets != UNJUDGED
    oracle = DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)
    expected = oracle(outputs.movedim(1, 0)[:, is_judged][None], targets[is_judged][None, None])
    found = MaskHead(3).loss(outputs, targets)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, outputs) for each in (found, expected)))


def test_a_batch_with_nothing_judged_teaches_nothing():
    outputs = logits(2, 3, 4, 4)
    loss = MaskHead(3).loss(outputs, torch.full((2, 4, 4), UNJUDGED))
    assert loss.item() == pytest.approx(0, abs=1e-6) and not torch.autograd.grad(loss, outputs)[0].any()


def test_an_unjudged_class_counts_with_its_masks_background():
    older, newer = np.array([[0, 0, 1]], np.uint8), np.array([[0, 2, 1]], np.uint8)
    task, outputs = MaskHead.of(3, [(2,), ()]), logits(2, 3, 1, 3)
    found = task.loss(outputs, torch.tensor(np.stack([task.targets(older, (2,)), task.targets(newer, ())])).long())

    old, new = outputs.softmax(1)[:, :, 0]
    right = [old[0, 0] + old[2, 0], old[0, 1] + old[2, 1], old[1, 2], new[0, 0], new[2, 1], new[1, 2]]
    first = 2 * (old[1, 2] + new[1, 2]) / (old[1].sum() + new[1].sum() + 2)
    second = 2 * new[2, 1] / (old[2, 2] + new[2].sum() + 1)
    expected = -torch.stack(right).log().mean() + 1 - (first + second) / 2
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(each, outputs) for each in (found, expected)), atol=1e-4, rtol=0)


def test_the_teachers_pasted_box_stays_as_unjudged_as_it_was():
    """The labelled images are white and hide class 1 in their background. The teacher calls the black pool class 2."""
    network, task = nn.Conv2d(3, 3, 1), MaskHead.of(3, [(1,)])
    nn.init.zeros_(network.weight)
    network.bias.data = torch.tensor([0.0, 0, 1])
    white = torch.full((2, 3, 9, 9), 255, dtype=torch.uint8)
    targets = torch.tensor(task.targets(np.zeros((2, 9, 9), np.uint8), (1,)))
    plain = Supervised(network, task, white, targets)
    MeanTeacher(plain, torch.zeros_like(white), 0)(ROWS)[0].backward()
    # Only white pixels move the weights, and on those nothing speaks for the background against class 1.
    torch.testing.assert_close(network.weight.grad[0], network.weight.grad[1])


def test_augmentation_moves_targets_and_makes_no_new_ones():
    masks = torch.tensor(np.random.default_rng(0).choice([0, 1, UNJUDGED, UNJUDGED + 2], (2, 16, 16)))
    with torch.autocast("cpu", torch.bfloat16):
        moved = augment(torch.zeros(2, 3, 16, 16), ["tilt", "elastic", "zoom"], masks)[1]
    assert moved.unique().tolist() == [0, 1, UNJUDGED, UNJUDGED + 2]


def patches_of(mask, patch):
    image = torch.randint(256, (1, *mask.shape), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    targets = torch.tensor(MaskHead(2).targets(mask, ()))
    return PatchSupervised(nn.Identity(), MaskHead(2), [image] * 2, [targets] * 2, MaskPlan(patch, [1.0] * 3), False)


def test_every_patch_of_a_sparsely_judged_volume_holds_judged_voxels():
    mask = np.full((80, 12, 12), UNJUDGED, np.uint8)
    mask[60:63] = 0
    torch.manual_seed(0)
    targets = patches_of(mask, [8, 8, 8]).batch(ROWS.repeat(15))[1]
    assert (targets == 0).flatten(1).any(1).all() and targets.unique().tolist() == [0, UNJUDGED]


def test_patches_and_pictures_are_cut_at_the_same_places_in_bf16():
    mask = np.random.default_rng(0).integers(2, size=(12, 20, 200), dtype=np.uint8)
    patches = patches_of(mask, [8, 16, 160])
    pictures = Supervised(
        nn.Identity(), MaskHead(2), patches.images[0][0].view(4, 3, 20, 200), patches.targets[0][:4], ["tilt", "zoom"]
    )

    def cut(in_bf16):
        torch.manual_seed(0)
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bf16):
            return [*patches.batch(ROWS), patches.augmented(patches.images, ROWS), *pictures.batch(ROWS)]

    torch.testing.assert_close(cut(True), cut(False), atol=0, rtol=0)


def test_a_piece_that_runs_into_unjudged_voxels_says_nothing_of_size():
    whole, cut = np.zeros((2, 30, 30), np.uint8)
    whole[5:25, 5:25] = 1
    cut[:2, :2], cut[2:] = 1, UNJUDGED
    assert planning.plan_islands([whole, cut], 1) == [20]
    assert planning.plan_islands([cut], 1) == [0]


def test_an_unjudged_side_is_no_evidence_on_symmetry():
    both, half = np.zeros((2, 4, 10), np.uint8)
    both[:, [1, 8]] = 1
    half[:, 1], half[:, 5:] = 1, UNJUDGED
    assert planning.can_mirror([both, half, half], 1)
    assert not planning.can_mirror([half], 1)


def test_a_class_is_taught_once_a_mask_shows_it_and_one_has_judged_it():
    masks = [np.array([0, 1, 2, UNJUDGED], np.uint8), np.array([0, 4], np.uint8)]
    assert planning.untaught_classes(masks, [(2, 4), (2,)], 4) == [2, 3]


def ball(centre, radius):
    return np.uint8(radius > np.linalg.norm(np.indices((14, 16, 18)).T - centre, axis=-1).T)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # of MONAI's own use of its functions
def test_distances_are_monais_where_all_is_judged():
    truth, predicted, spacing = ball([3, 8, 9], 5), ball([6, 7, 10], 4), [3.0, 1.0, 0.5]
    pair = [torch.from_numpy(each == 1)[None, None] for each in (predicted, truth)]
    mean = compute_average_surface_distance(*pair, True, symmetric=True, spacing=spacing).item()
    hd95 = compute_hausdorff_distance(*pair, True, percentile=95, spacing=spacing).item()
    assert score_masks(truth, predicted, 1, spacing)[0, 1:] == pytest.approx([mean, hd95], abs=1e-4)


def test_scores_leave_out_unjudged_voxels_and_classes():
    truth, predicted = np.zeros((2, 1, 6, 12), np.uint8)
    truth[..., :4], predicted[..., :6], predicted[..., 9:] = 1, 1, 2
    truth[:, [0, 4, 5]], predicted[:, 5] = UNJUDGED, 1
    figures = score_masks(truth, predicted, 2, [1, 1, 1], unjudged=[2])
    # Of the judged rows, the left ends meet and the right ends lie 2 apart. The cuts above and below are no surfaces.
    assert figures[0] == pytest.approx([2 * 4 / (4 + 6), 1, 2]) and np.isnan(figures[1]).all()
    assert class_dice(predicted, truth, 2).tolist() == [0.8, 0]
