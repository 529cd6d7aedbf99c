import numpy as np
import pytest
import torch

from diagnose.data.scenario import load_scenario
from diagnose.data.splits import draw_split
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.networks import seeded
from diagnose.learning.objectives.supervised import Supervised
from diagnose.learning.settings import LearnerSettings
from diagnose.learning.stepping import Stepper
from diagnose.loop import Loop
from diagnose.problems.classification.head import PlainClassHead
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
    gradients, where = [], torch.device(device)
    for precision in ("fp32", "bf16"):
        with seeded(0, where):
            images, rows = torch.randint(256, (20, 3, 16, 16), device=where), torch.arange(20, device=where)
            head = PlainClassHead(4)
            plain = Supervised(head.network(make_encoder("resnet18-small", 16)), head, images, rows % 4)
        Stepper(plain, LearnerSettings(name="scratch", precision=precision).with_defaults(), where)(rows)
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in plain.parameters()]))
    assert 0.9 < torch.cosine_similarity(*gradients, 0) < 1 - 1e-6
