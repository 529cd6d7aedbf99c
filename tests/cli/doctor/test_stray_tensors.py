"""No CPU tensor strays into work on another device."""

import numpy as np
import pytest
import torch

from diagnose import select
from diagnose.cli.doctor.trials import SHORT, training_trial
from diagnose.data.dataset import Examples
from diagnose.data.images import ArrayImages
from diagnose.data.sources.collections import ImageSet
from diagnose.imaging.ids import id_array
from diagnose.jobs.training import Training
from diagnose.learning import few_labels, learners
from diagnose.learning.encoders.features import FeatureCache, standardised_features
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.model import embed
from diagnose.learning.settings import LearnerSettings
from diagnose.problems.classification.head import ClassHead
from diagnose.selection import coverage, schur
from diagnose.selection.registry import strategy_names
from helpers import TINY_ENCODER, embeddings, slices
from second_device import second_device

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    "stray",
    [
        lambda x: x + torch.ones(3),
        lambda x: x.numpy(),
        lambda x: torch.ones(3)[x.long()],
        lambda x: torch.cat([x, x.cpu()]),
    ],
)
def test_the_second_device_refuses_what_a_gpu_does(stray):
    with second_device() as device:
        values = torch.ones(3, device=device)
        assert (values[torch.arange(2)] * torch.tensor(2.0)).cpu().numpy().tolist() == [2, 2]
        with pytest.raises((RuntimeError, TypeError)):
            stray(values)


@pytest.mark.parametrize(
    "name, labels, settings",
    [
        *((name, 8, {}) for name in strategy_names()),
        *((name, 8, {"optimizer": "stochastic", "similarity": "shifted"}) for name in ("flcmi", "logdetcmi")),
        ("flcmi", 8, {"exact_up_to": 0, "embedding": "features"}),
        ("flcmi", 8, {"eta": 0}),
        ("logdetcmi", 80, {}),
    ],
)
def test_selection(name, labels, settings, monkeypatch):
    monkeypatch.setattr(schur, "SHORTLIST", 10)
    monkeypatch.setattr(coverage, "KEEP_ENTRIES", 0 if settings else coverage.KEEP_ENTRIES)
    pool, query, private = embeddings(60, labels)
    given = dict(
        query=query, private=private, groups=np.arange(60) % 9, group_cap=1, is_id=np.arange(60) % 2, **settings
    )
    expected = select(name, pool, 4, **given).indices.tolist()
    with second_device() as device:
        assert select(name, pool.to(device), 4, **given).indices.tolist() == expected


def test_replayed_steps():
    with second_device() as device:
        assert training_trial(device, SHORT.changed(cuda_graph=True)).error < 0.03


@pytest.mark.parametrize(
    "learner", [{"name": "scratch", "encoder": "small"}, {"name": "finetune", "encoder": TINY_ENCODER}]
)
def test_a_rounds_learners(learner, tmp_path):
    pixels, labels = slices(12)
    images = ArrayImages(id_array([f"i{number:02}" for number in range(12)]), pixels)
    settings = LearnerSettings(**learner, input_size=16, epochs=1, vat_lambda=0.1, precision="fp32")
    pretrained = Pretrained.find(TINY_ENCODER, 16)

    def logits(device):
        features = standardised_features(FeatureCache(tmp_path / str(device), pretrained, images, device), images.ids)
        given = dict(images=images, features=features, pretrained=pretrained, seed=0, device=device)
        model = learners.train(
            settings, Examples(images.ids[:6], labels[:6]), ClassHead(3), **given, unlabeled=images.ids[6:]
        )
        return embed(model, images.ids, images, features, device).logits

    expected = logits(CPU)
    with second_device() as device:
        np.testing.assert_allclose(logits(device), expected, atol=0.01)


@pytest.mark.parametrize(
    "task, encoder, pretext",
    [
        ("classification", TINY_ENCODER, "simclr"),
        ("ordinal", TINY_ENCODER, "context"),
        ("segmentation", "dense-unet-small", "rotation"),
    ],
)
def test_training_with_few_labels(task, encoder, pretext):
    pixels, labels = slices(6)
    part = ImageSet(pixels, (pixels > 128).astype(np.uint8) if task == "segmentation" else labels, np.arange(6))
    variants = dict(vat_normalised=True, vat_ramp=3, augment="flip,rotate,elastic,zoom,gamma,shading")
    job = Training.parse({"regimen": dict(task=task, encoder=encoder, steps=2, precision="fp32", **variants)})
    pretrained = Pretrained.find(encoder, 16) if job.regimen.pretrained else None
    setup = few_labels.TrainingSetup(job.regimen, job.regimen.head(3), 16, pretrained, seed=0)

    def last_gap(device):
        start = few_labels.pretrain(setup, pretext, steps=1, labeled=pixels[:3], pool=pixels[3:], device=device).weights
        more = dict(encoder_weights=start, pool=255 - pixels, vat_lambda=0.1, device=device)
        return few_labels.train_network(setup, labeled=part, validation=part, **more).curve[-1]["statistics_gap"]

    expected = last_gap(CPU)
    with second_device() as device:
        assert last_gap(device) == pytest.approx(expected, rel=0.05)
