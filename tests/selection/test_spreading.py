"""A batch that is spread over groups."""

from collections import Counter

import numpy as np
import pytest
import torch

from diagnose.selection.batch import Batch
from diagnose.selection.registry import strategy_class, strategy_names
from diagnose.selection.settings import NO_GROUP, SelectionSettings
from diagnose.selection.strategy import Inputs
from helpers import embeddings

GROUPS = np.repeat([0, 1, 2, 3, NO_GROUP], [40, 20, 10, 2, 8])


def spread(name, budget, **rules):
    pool, query, private = embeddings(len(GROUPS))
    inputs = Inputs(pool, query, private, query, is_id=torch.ones(len(pool)))
    strategy, batch = strategy_class(name)(SelectionSettings()), Batch(80, budget, 0, pool=pool, spread=GROUPS, **rules)
    strategy.pick(inputs, batch, strategy.build_kernel(inputs))
    return Counter(GROUPS[batch.result().indices].tolist())


@pytest.mark.parametrize("name", strategy_names())
def test_every_strategy_gives_each_group_its_share(name):
    counts = spread(name, 18)
    assert counts[3] == 2 and sorted(counts[group] for group in range(3)) == [5, 5, 6]
    assert list(spread(name, 3).values()) == [1, 1, 1]


def test_images_without_a_value_come_last():
    assert spread("random", 75) == {0: 40, 1: 20, 2: 10, 3: 2, NO_GROUP: 3}


def test_the_others_make_up_evenly_for_a_group_that_a_cap_closes():
    series = np.where(GROUPS == 2, -1, np.arange(len(GROUPS)))
    assert spread("triage", 19, groups=series, group_cap=1) == {0: 8, 1: 8, 2: 1, 3: 2}
