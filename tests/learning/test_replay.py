import numpy as np
import pytest
import torch

from diagnose.data.scenario import load_scenario
from diagnose.data.splits import draw_split
from diagnose.learning.settings import LearnerSettings
from diagnose.loop import Loop
from helpers import SCRATCH


def test_replayed_steps_train_the_same_model_in_every_round(scenario, device):
    split = draw_split(load_scenario(str(scenario)), scenario.parent, 0)
    learners = [LearnerSettings(**SCRATCH, precision="fp32", cuda_graph=replayed) for replayed in (False, True)]
    for count in (27, 33):
        answers = split.truth.where(np.arange(count))
        plain, replayed = (
            (loop := Loop(split, learner, device=device)).fit(loop.dataset(answers)) for learner in learners
        )
        for name, values in plain.weights.items():
            assert replayed.weights[name] == pytest.approx(values, abs=2e-3 if device == "cpu" else 2e-2), name


def test_bf16_follows_the_same_gradient(device):
    from diagnose.learning.fitting import Recipe
    from diagnose.learning.model import scratch_network
    from diagnose.learning.networks import seeded
    from diagnose.learning.objectives.supervised import Supervised
    from diagnose.learning.stepping import Stepper
    from diagnose.problems.classification.head import PlainClassHead

    gradients, where = [], torch.device(device)
    for precision in ("fp32", "bf16"):
        with seeded(0, where):
            images, rows = torch.randint(256, (20, 3, 16, 16), device=where), torch.arange(20, device=where)
            plain = Supervised(scratch_network("resnet18-small", 16, 4), PlainClassHead(4), images, rows % 4)
        Stepper(plain, Recipe("sgd", 0.01, 1, 20, precision=precision), where)(rows)
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in plain.parameters()]))
    assert 0.9 < torch.cosine_similarity(*gradients, 0) < 1 - 1e-6
