"""Images whose answers are about to come count as known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from diagnose import Embedding
from diagnose.selection.batch import Batch
from diagnose.selection.registry import strategy_class
from diagnose.selection.strategy import Inputs


def near(axis, count, labels=None):
    features = np.random.default_rng([axis, count]).normal(0, 0.05, (count, 8))
    features[:, axis] += 1 + (axis == 1)
    return Embedding.from_gradients(features, np.zeros((count, 3)), labels)


@pytest.mark.parametrize("name", ["triage", "typical", "coreset"])
def test_the_pick_moves_to_the_group_that_nobody_is_reading(name):
    """The pool has two groups unlike the labels. Only the awaited images differ between the two picks."""
    features = torch.cat([near(1, 40).features(), near(2, 20).features()]).numpy()
    pool, labeled = Embedding.from_gradients(features, np.zeros((60, 3))), near(0, 6, np.arange(6) % 2)
    inputs = Inputs(pool, labeled, near(3, 0, np.arange(0)), labeled, p_id=torch.ones(60))

    def picked_group(inputs):
        batch = Batch(60, 1, 0, pool=pool)
        strategy_class(name)().pick(inputs, batch, {})
        return 1 if batch.indices[0] < 40 else 2

    assert [picked_group(replace(inputs, awaited=near(group, 10))) for group in (1, 2)] == [2, 1]
