"""The two default networks are written out. Their libraries are the oracle."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from diagnose import UserError
from diagnose.base.files import digest_file
from diagnose.learning.encoders import weights
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.dinov2 import Dinov2
from diagnose.learning.encoders.encoder import TimmEncoder
from diagnose.learning.encoders.hugging_face import HuggingFaceEncoder
from diagnose.learning.encoders.names import BEST, DEFAULT_PRETRAINED, DINO
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.model import Model
from diagnose.learning.networks import network_weights
from helpers import save_tiny_transformer


def shaken(tensors):
    """Fresh norms and scales are all alike, and would hide a mix-up."""
    torch.manual_seed(0)
    return {
        name: values + 0.05 * torch.rand_like(values) - 0.025 if values.is_floating_point() else values
        for name, values in tensors.items()
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    save_file(shaken(timm.create_model(DEFAULT_PRETRAINED).state_dict()), folder / f"{DEFAULT_PRETRAINED}.safetensors")
    save_tiny_transformer(folder / DINO, image_processor_type="BitImageProcessor")
    file = folder / DINO / "model.safetensors"
    save_file(shaken(load_file(file)), folder / "shaken", {"format": "pt"})
    (folder / "shaken").replace(file)
    return folder


def test_resnet_has_the_maps_and_the_names_of_timms(folder):
    pretrained, images = Pretrained.find(DEFAULT_PRETRAINED, 40, folder), torch.rand(2, 6, 40, 40)
    ours, theirs = make_encoder(DEFAULT_PRETRAINED, 40, pretrained), TimmEncoder("resnet18", 40, pretrained.path)
    torch.testing.assert_close(ours(images), theirs(images))
    assert ours.widths == theirs.widths and list(ours.state_dict()) == list(theirs.state_dict())


@pytest.mark.parametrize("size", [32, 35, 64, 80])
def test_dinov2_has_the_maps_of_transformers(folder, size):
    pretrained, images = Pretrained.find(DINO, size, folder), torch.rand(2, 3, size, size)
    ours = make_encoder(DINO, size, pretrained)
    theirs = HuggingFaceEncoder(DINO, size, pretrained.blueprint, folder / DINO)
    assert isinstance(ours, Dinov2) and ours.widths == theirs.widths
    torch.testing.assert_close(ours(images), theirs(images), atol=1e-4, rtol=1e-4)


def test_a_model_that_was_stored_with_the_names_of_transformers_still_runs(folder):
    pretrained, images = Pretrained.find(DINO, 32, folder), torch.rand(2, 3, 32, 32)
    head = {"head.linear.weight": np.random.default_rng(0).normal(size=(2, 80)), "head.linear.bias": np.zeros(2)}
    head |= {"head.mean": np.zeros(80), "head.deviation": np.ones(80)}
    probe = Model(
        learner="probe", encoder=DINO, input_size=32, outputs=2, weights=head, blueprints=pretrained.blueprints
    )
    former = probe.on(HuggingFaceEncoder(DINO, 32, pretrained.blueprint, folder / DINO))
    stored = replace(probe, weights=network_weights(former))
    torch.testing.assert_close(stored.network()(images), former(images), atol=1e-4, rtol=1e-4)


def test_another_form_of_dinov2_is_left_to_transformers(tmp_path):
    save_tiny_transformer(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"hidden_act": "relu"}))
    assert isinstance(make_encoder(str(tmp_path), 32), HuggingFaceEncoder)


@pytest.mark.parametrize("values, message", [(torch.zeros(3), "another model's"), (torch.full([16], np.nan), "NaN")])
def test_weights_that_cannot_serve_are_refused(tmp_path, values, message):
    tensors = save_tiny_transformer(tmp_path).state_dict() | {"layernorm.bias": values}
    (tmp_path / "model.safetensors").unlink()
    torch.save(tensors, tmp_path / "pytorch_model.bin")
    with pytest.raises(UserError, match=message):
        make_encoder(str(tmp_path), 32)


def test_the_default_encoder_starts_without_the_libraries_that_take_seconds(folder):
    code = (
        "import sys, torch\n"
        "from diagnose.learning.encoders import architectures, names, weights\n"
        f"name = names.anchored({BEST!r})\n"
        "architectures.make_encoder(name, 32, weights.Pretrained.find(name, 32))(torch.zeros(1, 3, 32, 32))\n"
        "print(*{'timm', 'transformers', 'torchvision', 'torch._dynamo', 'sympy'} & sys.modules.keys())"
    )
    variables = os.environ | {"DIAGNOSE_WEIGHTS_DIR": str(folder), "PYTHONPATH": ""}
    assert subprocess.check_output([sys.executable, "-c", code], env=variables, text=True).split() == []


def test_a_noted_digest_follows_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "_SETTLED", -1)
    for content in (b"first", b"second"):
        (tmp_path / "weights").write_bytes(content)
        fresh, noted = (weights.lasting_digest(tmp_path / "weights") for _ in range(2))
        assert fresh == noted == digest_file(tmp_path / "weights")[:32]
