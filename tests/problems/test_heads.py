"""The maths of masks, findings and grades, against autograd, SciPy and scikit-learn."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from sklearn.metrics import f1_score
from torch.nn import functional as F

from diagnose import Embedding
from diagnose.evaluation.mask_scores import score_masks
from diagnose.imaging.masks.grid import VoxelGrid
from diagnose.imaging.masks.plan import slide
from diagnose.learning.head import sigmoid_doubt
from diagnose.problems.multilabel.head import FindingsHead
from diagnose.problems.ordinal.head import GradeHead
from diagnose.problems.parts.answer_store import AnswerStore
from diagnose.problems.segmentation.network import planning
from diagnose.problems.segmentation.network.segmenter import doubt_of
from diagnose.problems.segmentation.store import MaskStore, pack_mask
from diagnose.selection.kernel import Factors
from helpers import cosine, git


def blobs(seed, shape=(12, 20, 18)):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)
    return np.digitize(field, np.quantile(field, [0.6, 0.85])).astype(np.uint8)


def test_the_kernel_of_findings_is_the_cosine_of_the_summed_losss_gradients():
    torch.manual_seed(0)
    head, features, labels = torch.nn.Linear(5, 4).double(), torch.randn(9, 5).double(), torch.randint(-1, 2, (9, 4))
    labels[:, -1] = 0
    gradients = []
    for row, targets in zip(features, labels, strict=True):
        loss = F.binary_cross_entropy_with_logits(
            head(row)[targets >= 0], targets[targets >= 0].double(), reduction="sum"
        )
        assert FindingsHead(3).loss(head(row)[None].float(), targets[None]).item() == pytest.approx(loss.item())
        gradients.append(torch.cat([part.ravel() for part in torch.autograd.grad(loss, head.parameters())]).numpy())
    factors = Factors.of(Embedding.from_gradients(features, head(features).detach(), labels))
    assert factors.similarity(factors).numpy() == pytest.approx(cosine(*[np.array(gradients)] * 2), abs=1e-5)


def test_doubt_of_a_rare_finding_counts_for_more():
    labels = torch.tensor([[1, 1, 0], *[[1, 0, 0]] * 8])
    of_common, of_rare = sigmoid_doubt(torch.tensor([[0.0, -20, -20], [-20, 0.0, -20]]), labels)
    assert (of_common.item(), of_rare.item()) == pytest.approx((1 / 6, 5 / 6), abs=1e-6)


def test_grades_keep_their_order_and_one_without_labels_can_be_given():
    head, random = GradeHead(5), np.random.default_rng(0)
    grades = random.choice([0, 1, 3, 4], 200)
    weight, bias = head.fit_probe((grades + random.normal(0, 0.2, 200))[:, None].astype(np.float32), grades, 1.0)
    assert (np.arange(5)[:, None] @ weight.T + bias).argmax(1).tolist() == [0, 1, 2, 3, 4]
    near, far = (head.loss(9 * torch.eye(6)[[guess]], torch.tensor([0])) for guess in (1, 4))
    assert near < far


@pytest.mark.parametrize("shape, spacing", [((12, 20, 18), (3, 1, 0.5)), ((1, 40, 30), (9, 2, 0.5))])
def test_dice_and_surface_distances(shape, spacing):
    truth, predicted = blobs(0, shape), blobs(1, shape)
    for value, figures in enumerate(score_masks(truth, predicted, 2, spacing), 1):
        members = [(mask == value).squeeze() for mask in (truth, predicted)]
        edges = [each & ~ndimage.binary_erosion(each) for each in members]
        away = [ndimage.distance_transform_edt(~edge, spacing[-edge.ndim :]) for edge in edges]
        distances = away[0][edges[1]], away[1][edges[0]]
        worst = max(np.percentile(each, 95) for each in distances)
        dice = f1_score(*(each.ravel() for each in members))
        assert figures == pytest.approx([dice, np.concatenate(distances).mean(), worst], rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_sliding_windows_cover_a_volume_of_any_size(seed):
    def run(patches):
        assert patches.shape[1:] == (1, 8, 6, 4)
        return np.concatenate([patches / 255, 1 - patches / 255], 1)

    random = np.random.default_rng(seed)
    volume = random.integers(0, 256, (1, *random.integers(1, 20, 3)), np.uint8)
    assert slide(run, volume, [8, 6, 4])[0] == pytest.approx(volume[0] / 255, abs=1e-5)


def test_a_mask_is_stored_without_loss_and_damage_is_noticed(tmp_path):
    git(tmp_path, "init", "-q")
    store = MaskStore(AnswerStore(tmp_path / "masks", tmp_path / "backup"), ["a", "b"], {"a": "a", "b": "b"})
    for mask in (blobs(0), blobs(1) // 2 * 2, np.ones((1, 3, 4), np.uint8)):
        store.files.add(packed := pack_mask(mask, VoxelGrid(mask.shape), store.classes))
        assert np.array_equal(store.read(packed.name), mask)
    for path in tmp_path.rglob(f"{packed.name}*"):
        path.write_bytes(packed.content[:-1] + b"\2")
    with pytest.raises(Exception, match="damaged"):
        store.read(packed.name)


def test_left_and_right_are_not_swapped_for_a_class_of_one_side():
    both = np.zeros((8, 8), np.uint8)
    both[2:6, 1:3] = both[2:6, 5:7] = 1
    assert planning.can_mirror([both], 1)
    assert not planning.can_mirror([np.uint8([[1, 1, 1, 1, 1, 0, 0, 0]])], 1)  # its mirror image covers 2 of 5
    assert not planning.can_mirror([both * np.uint8(1 + (np.arange(8) > 3))], 2)


def test_a_sure_outline_has_no_doubt_whatever_its_size():
    def chances(size, sure):
        inside = np.where(np.arange(10_000) < size, sure, 0.0)
        return np.stack([1 - inside, inside])

    assert doubt_of(chances(100, 1)) == doubt_of(chances(5000, 1)) == 0
    assert doubt_of(chances(100, 0.6)) == pytest.approx(doubt_of(chances(5000, 0.6)), abs=0.01)
    assert doubt_of(chances(5000, 0.6)) == pytest.approx(1 - 2 * 0.6 / 1.6, abs=0.01)
