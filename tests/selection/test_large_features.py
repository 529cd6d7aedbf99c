"""Features that do not fit on the device stay off it."""

import numpy as np
import pytest
import torch

from diagnose.data.dataset import Corpus, KnownLabels, build_dataset
from diagnose.imaging.ids import id_array, image_id
from diagnose.learning.model import Outputs
from diagnose.problems.classification.head import ClassHead
from diagnose.selection import rounds
from diagnose.selection.registry import strategy_class, strategy_names
from diagnose.selection.settings import SelectionSettings
from second_device import second_device


@pytest.mark.parametrize("name", strategy_names())
def test_the_picks_are_the_same(name, monkeypatch):
    random = np.random.default_rng(0)
    ids = np.sort(id_array([image_id(np.full((2, 2), number, np.uint8)) for number in range(50)]))
    outputs = Outputs(ids, random.normal(size=(50, 6)).astype("f"), random.normal(size=(50, 3)).astype("f"))
    targets = np.arange(12) % 3
    dataset = build_dataset(Corpus(ids), KnownLabels(ids[:12], targets, targets < 2))
    strategy = strategy_class(name)(SelectionSettings())
    known = {"p_id": random.random(38), "is_id": np.arange(38) % 2 > 0}

    def picked(device, room):
        monkeypatch.setattr(rounds, "free_bytes", lambda _: room)
        inputs = rounds.gather_inputs(strategy, dataset, outputs, device, head=ClassHead(2), **known)
        assert inputs.pool.device == device and inputs.pool.storage.device == (device if room else torch.device("cpu"))
        return rounds.select_batch(strategy, dataset, inputs, rounds.build_kernel(strategy, inputs), 4, 0)

    with second_device() as device:
        whole, in_blocks = picked(device, 1 << 30), picked(device, 0)
    assert (whole.ids.tolist(), whole.gains) == (in_blocks.ids.tolist(), in_blocks.gains)
