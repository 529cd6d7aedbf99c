"""An encoder of transformers gets the pixels that its own image processor would give it."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.model import Model
from diagnose.learning.networks import network_weights
from helpers import save_tiny_transformer

PIXELS = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
IMAGES = torch.from_numpy(PIXELS).permute(2, 0, 1)[None] / 255
STATED = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}


def saved(folder, kind, **settings):
    save_tiny_transformer(folder, "ResNet")
    described = {"image_processor_type": f"{kind}ImageProcessor", **settings}
    (folder / "preprocessor_config.json").write_text(json.dumps(described))
    return Pretrained.find(str(folder), 32)


def fed(encoder):
    """What reaches the model."""
    seen = []
    encoder.model.register_forward_pre_hook(lambda _, __, given: seen.append(given["pixel_values"]), with_kwargs=True)
    encoder(IMAGES)
    return seen[0]


@pytest.mark.parametrize(
    "kind, settings",
    [
        ("EfficientNet", STATED),
        ("EfficientNet", {**STATED, "include_top": False}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5, "do_normalize": False}),
        ("MobileViT", {}),
        ("MobileViT", {"do_flip_channel_order": False}),
        ("ViT", {**STATED, "do_rescale": False}),
        ("ViT", {"do_normalize": False}),
        ("ConvNext", {"image_mean": 0.3, "image_std": 0.2}),
        ("Bit", {}),
        ("CLIP", {}),
    ],
)
def test_the_input_is_the_processors(tmp_path, kind, settings):
    encoder = make_encoder(str(tmp_path), 32, saved(tmp_path, kind, **settings))
    processor = getattr(transformers, f"{kind}ImageProcessor").from_pretrained(tmp_path)
    expected = processor(PIXELS, do_resize=False, do_center_crop=False, return_tensors="pt")["pixel_values"]
    torch.testing.assert_close(fed(encoder), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["EfficientNet", "MobileViT"])
def test_a_stored_model_is_fed_as_it_was_trained(tmp_path, kind):
    pretrained = saved(tmp_path, kind, **STATED)
    unversioned = {key: pretrained.blueprint[key] for key in ("config", "preprocessing")}
    mean, deviation = (torch.tensor(values).view(3, 1, 1) for values in STATED.values())
    today = fed(make_encoder(str(tmp_path), 32, pretrained))
    head = {"head.linear.weight": np.zeros((2, 32)), "head.linear.bias": np.zeros(2)}
    head |= {"head.mean": np.zeros(32), "head.deviation": np.ones(32)}
    for blueprint, expected in ((unversioned, (IMAGES - mean) / deviation), (pretrained.blueprint, today)):
        probe = Model(
            learner="probe", encoder=str(tmp_path), input_size=32, outputs=2, weights=head, blueprints=[blueprint]
        )
        whole = replace(probe, weights=network_weights(probe.network(pretrained)))
        torch.testing.assert_close(fed(probe.network(pretrained).encoder), expected)
        torch.testing.assert_close(fed(whole.network().encoder), expected)


def test_weights_that_were_stored_without_a_blueprint_bring_their_normalisation(tmp_path):
    encoder = make_encoder(str(tmp_path), 32, saved(tmp_path, "EfficientNet", do_normalize=False))
    encoder.load_state_dict(
        encoder.state_dict() | {"mean": torch.zeros(1, 1, 1, 1), "deviation": torch.ones(1, 1, 1, 1)}
    )
    torch.testing.assert_close(fed(encoder), IMAGES)
