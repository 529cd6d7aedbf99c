"""The parts of an activation map, and which maps are shown."""

from typing import get_args

import numpy as np
import pytest
import torch

from diagnose.learning.activation_maps import ActivationMaps
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.names import Pooling
from diagnose.learning.encoders.pooling import stage_means, views_of
from diagnose.learning.networks import AllStagesLayer, LastStageLayer, Network, PooledLayer, as_input
from diagnose.problems.multilabel.outputs import FindingOutput
from diagnose.problems.multilabel.scores import FindingScoring
from diagnose.problems.parts.scheme import LabelScheme
from diagnose.problems.parts.scores import HeldOut


def pooled(maps, pooling):
    if pooling == "last":
        return stage_means(maps[-1:])
    return stage_means(maps, pooling) if isinstance(pooling, int) else torch.cat(views_of(maps, pooling), 1)


@pytest.mark.parametrize("stack", [1, 2])
@pytest.mark.parametrize("pooling", [1, 3, "last", ("mean", "centre", "cells"), get_args(Pooling)])
def test_the_parts_add_up_to_the_heads_own_margin(pooling, stack):
    torch.manual_seed(0)
    encoder = make_encoder("resnet18-small", 16).eval()
    pixels = np.random.default_rng(0).integers(256, size=(2, 16, 16, 3 * stack), dtype=np.uint8)
    with torch.no_grad():
        features = pooled(encoder(as_input(torch.from_numpy(pixels))), pooling)
    if isinstance(pooling, tuple):
        head = PooledLayer(features.shape[1], 4, pooling, encoder.stage_counts)
    elif pooling == "last":
        head = LastStageLayer(encoder.widths[-1], 4)
    else:
        head = AllStagesLayer(sum(encoder.widths), 4, pooling)
    logits = features @ head.linear.weight.detach().T
    margins = logits[:, 1] - logits[:, [0, 2]].mean(1)

    maps = ActivationMaps(Network(encoder, head), pixels)
    image, other = map(maps.stages, pixels)
    total = sum(part.sum() for part in maps.shares(image, [0 * stage for stage in image], 1))
    assert float(total) == pytest.approx(float(margins[0]), abs=1e-5)
    if pooling != get_args(Pooling):  # a maximum is not linear
        total = sum(part.sum() for part in maps.shares(image, other, 1))
        assert float(total) == pytest.approx(float(margins[0] - margins[1]), abs=1e-5)


def test_a_finding_that_is_guessed_is_told_from_one_that_is_known():
    random = np.random.default_rng(0)
    targets = random.integers(2, size=(80, 3))
    predictions = np.column_stack([0.4 * targets[:, 0] + random.uniform(0, 0.6, 80), np.full(80, 0.5)])
    scoring = FindingScoring(LabelScheme(classes=["known", "guessed"]))
    keys = list(map(str, range(80)))
    evaluation = scoring.evaluate(
        HeldOut("test", keys, np.arange(80), targets, predictions, FindingOutput.of(scoring.scheme))
    )
    assert [scoring.is_guessing(evaluation, output) for output in (0, 1)] == [False, True]
