"""Scores, losses, augmentation and the self-supervised objectives."""

import numpy as np
import pytest
import torch
from sklearn.metrics import cohen_kappa_score, f1_score, roc_auc_score

from diagnose.data.sources.collections import ImageSet
from diagnose.imaging.preprocessing import letterbox, letterbox_mask
from diagnose.jobs.training import Regimen, Training
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.encoder import ResNet18
from diagnose.learning.few_labels import outputs_for
from diagnose.learning.fitting import fit
from diagnose.learning.networks import seeded
from diagnose.learning.objectives.augmentation import augment
from diagnose.learning.objectives.pretext import PRETEXTS
from diagnose.problems.classification.head import PlainClassHead
from diagnose.problems.ordinal.head import PlainGradeHead
from diagnose.problems.segmentation.head import PlainMaskHead

CPU = torch.device("cpu")
FOR_MASKS = Training.parse({"regimen": {"task": "segmentation"}})


@pytest.mark.parametrize("seed", range(3))
def test_scores_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    grades, outputs = random.integers(0, 5, 80), random.normal(size=(80, 5))
    guessed = grades + outputs[:, 0]
    kappa = cohen_kappa_score(grades, guessed.round().clip(0, 4), weights="quadratic")
    assert PlainGradeHead(5).score(torch.tensor(guessed[:, None]), grades, None) == pytest.approx(kappa)
    many = roc_auc_score(grades, torch.tensor(outputs).softmax(1), multi_class="ovr")
    assert PlainClassHead(5).score(torch.tensor(outputs), grades, None) == pytest.approx(many)
    two = roc_auc_score(grades > 2, outputs[:, 1] - outputs[:, 0])
    assert PlainClassHead(2).score(torch.tensor(outputs[:, :2]), (grades > 2) * 1, None) == pytest.approx(two)
    masks, logits = random.integers(0, 4, (6, 8, 8)), random.normal(size=(6, 4, 8, 8))
    by_volume = [
        f1_score(masks[part].ravel(), logits[part].argmax(1).ravel(), labels=[1, 2, 3], average="macro")
        for part in (slice(2), slice(2, 6))
    ]
    assert PlainMaskHead(4).score(torch.tensor(logits), masks, np.arange(6) > 1) == pytest.approx(np.mean(by_volume))


def test_the_dice_loss_by_hand():
    masks = torch.tensor([[[0, 0], [0, 1]]])
    assert PlainMaskHead(2).loss(torch.zeros(1, 2, 2, 2), masks) == pytest.approx(1 - (4 / 6 + 2 / 4) / 2)


def test_a_mask_moves_with_its_image_and_unlisted_changes_stay_out():
    masks = torch.zeros(8, 48, 48, dtype=torch.long)
    masks[:, 8:24, 6:18] = 1
    images = masks[:, None].expand(-1, 3, -1, -1).float()
    with seeded(0, CPU):
        moved, moved_masks = augment(images, FOR_MASKS.regimen.augmentations, masks)
        assert augment(images, ["crop", "tilt"])[0][..., 30:].sum() == 0  # nothing crossed to the other side
    assert ((moved[:, 0] > 0.5) == moved_masks).float().mean() > 0.99
    assert len({mask.numpy().tobytes() for mask in moved_masks}) == 8
    assert augment(images, [])[0].equal(images)


def test_the_papers_networks():
    unet = FOR_MASKS.regimen.head(4).network(make_encoder(FOR_MASKS.regimen.encoder_name, 154)).eval()
    assert unet.encoder.widths == [16, 32, 64, 128, 256, 512]
    assert unet(torch.rand(1, 3, 154, 154)).shape == (1, 4, 154, 154)
    efficient = PlainGradeHead(5).network(make_encoder("efficientnet_b3.ra2_in1k", 64)).eval()
    assert efficient.encoder.widths[-1] == 1536 and efficient(torch.rand(2, 3, 64, 64)).shape == (2, 1)


@pytest.mark.parametrize("name, chance", [("simclr", 1 / 31), ("rotation", 1 / 4), ("context", 1 / 8)])
def test_a_pretext_task_can_be_learnt(name, chance):
    accuracies = []
    with seeded(0, CPU):
        ramp = torch.linspace(0, 1, 18)
        planes = torch.stack([ramp.expand(18, 18), ramp[:, None].expand(18, 18), torch.ones(18, 18)])
        images = (255 * planes * (0.5 + torch.rand(16, 3, 1, 1) / 2)).byte()
        fit(
            PRETEXTS[name](ResNet18(8, 18), images, []),
            Regimen.parse(dict(learning_rate=3e-3, steps=60, check_every=30, average=0, precision="fp32")),
            CPU,
            lambda epoch: accuracies.append(epoch.accuracy),
        )
    assert accuracies[-1] / (2 if name == "simclr" else 1) > 2.5 * chance


def test_a_mask_that_is_not_square_goes_through_the_one_preprocessing_and_back():
    masks = np.zeros((2, 20, 40), np.uint8)
    masks[:, 4:12, 10:30] = 1

    class Threshold(torch.nn.Conv2d):
        def forward(self, images):
            return torch.cat([0.5 - images[:, :1], images[:, :1] - 0.5], 1)

    outputs = outputs_for(Threshold(1, 1, 1), ImageSet(masks * 255, masks, np.arange(2)), 80)
    assert np.array_equal(outputs.argmax(1), masks)
    assert np.mean(letterbox_mask(masks[0], 80) == (letterbox(masks[0] * 255, 80)[..., 0] > 127)) == 1
