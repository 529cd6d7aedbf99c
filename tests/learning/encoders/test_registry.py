"""Encoders from a folder, from the hub's layout and from a user's module."""

import json
import os
import shutil

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from diagnose import UserError
from diagnose.data.images import ArrayImages
from diagnose.imaging.ids import id_array, image_id
from diagnose.learning.encoders import choice
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.features import FeatureCache
from diagnose.learning.encoders.names import BEST, DINO, Kind, kind_of, normal_name, without_folders
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.settings import LearnerSettings
from helpers import TINY_ENCODER, save_tiny_transformer, slices

IMAGES = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
NORMALISED = (IMAGES - torch.tensor([0.4, 0.5, 0.6]).view(3, 1, 1)) / torch.tensor([0.2, 0.3, 0.4]).view(3, 1, 1)


def built(name, size=32, folder=None):
    return make_encoder(str(name), size, Pretrained.find(str(name), size, folder)).eval()


@pytest.mark.parametrize(
    "typed, name, kind",
    [
        ("timm/resnet50.a1_in1k", "resnet50.a1_in1k", Kind.TIMM),
        (" https://huggingface.co/owkin/phikon/ ", "owkin/phikon", Kind.HUB),
        ("hf-hub:owkin/phikon", "owkin/phikon", Kind.HUB),
        ("~/models/mine", "~/models/mine", Kind.FOLDER),
        ("/srv/mine.py:make", "/srv/mine.py:make", Kind.OWN),
        ("lab.nets:make", "lab.nets:make", Kind.OWN),
    ],
)
def test_a_name_says_where_the_encoder_is(typed, name, kind):
    assert (normal_name(typed), kind_of(name)) == (name, kind)


def test_what_leaves_the_machine_names_no_folder():
    assert without_folders("/srv/a/mine+/srv/b.py:make+owkin/phikon") == "./mine+./b.py:make+owkin/phikon"


@pytest.mark.parametrize("kind", ["Dinov2", "ViT", "CLIPVision"])
def test_a_transformer_gives_patches_of_four_blocks_and_its_class_token(tmp_path, kind):
    model = save_tiny_transformer(tmp_path, kind)
    options = {} if kind == "Dinov2" else {"interpolate_pos_encoding": True}
    expected = model(NORMALISED, output_hidden_states=True, **options)
    *maps, token = built(tmp_path)(IMAGES)
    for stage, block in zip(maps, (2, 4, 6, 8), strict=True):
        torch.testing.assert_close(stage[:, :, 1, 2], expected.hidden_states[block][:, 1 + 4 + 2])
    torch.testing.assert_close(token.flatten(1), expected.last_hidden_state[:, 0])


def test_a_convolutional_model_gives_its_stages(tmp_path):
    expected = save_tiny_transformer(tmp_path, "ResNet")(NORMALISED, output_hidden_states=True).hidden_states
    torch.testing.assert_close(built(tmp_path)(IMAGES), list(expected))


def test_a_size_that_the_patches_do_not_divide_loses_no_edge(tmp_path):
    save_tiny_transformer(tmp_path)
    encoder, images = built(tmp_path, 35), torch.zeros(2, 3, 35, 35)
    images[1, :, -2:] = 1
    assert not torch.allclose(*encoder(images)[0])


def test_a_folder_in_timms_layout_has_its_own_normalisation(tmp_path):
    model = timm.create_model(TINY_ENCODER).eval()
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    described = {"architecture": "test_resnet", "pretrained_cfg": {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4]}}
    (tmp_path / "config.json").write_text(json.dumps(described))
    torch.testing.assert_close(built(tmp_path)(IMAGES)[-1], model.forward_features(NORMALISED))


def test_the_key_follows_the_weights_and_the_pre_processing(tmp_path):
    keys = []
    for processor in ({}, {}, {"image_mean": [0, 0, 0]}):
        save_tiny_transformer(tmp_path, **processor)
        keys.append(Pretrained.find(str(tmp_path), 32).key)
    assert keys[0] == keys[1] != keys[2]


def test_joined_features_are_each_parts_own_and_are_shared_with_it(tmp_path):
    save_tiny_transformer(tmp_path / "lab/tiny")
    shutil.copy(f"{os.environ['DIAGNOSE_WEIGHTS_DIR']}/{TINY_ENCODER}.safetensors", tmp_path)
    pixels = sorted(slices(5)[0], key=image_id)
    images = ArrayImages(id_array(list(map(image_id, pixels))), np.stack(pixels))
    joined, *parts = (
        FeatureCache(tmp_path / "cache", Pretrained.find(name, 32, tmp_path), images, torch.device("cpu"))
        for name in (f"{TINY_ENCODER}+lab/tiny", TINY_ENCODER, "lab/tiny")
    )
    first = parts[0].read(images.ids)
    assert len(joined.missing(images.ids)) == 5
    both = joined.read(images.ids)
    assert not len(parts[1].missing(images.ids))
    np.testing.assert_array_equal(both, np.c_[first, parts[1].read(images.ids)])


def test_code_that_comes_with_a_model_runs_only_when_it_is_trusted(tmp_path, monkeypatch):
    folder, mark = tmp_path / "lab/odd", tmp_path / "ran"
    save_file(save_tiny_transformer(folder).state_dict(), tmp_path / "weights")
    (tmp_path / "weights").replace(folder / "model.safetensors")
    (folder / "odd.py").write_text(
        f"from transformers import Dinov2Config, Dinov2Model\nopen({str(mark)!r}, 'w').close()\n"
        "class OddConfig(Dinov2Config):\n    model_type = 'odd'\n"
        "class OddModel(Dinov2Model):\n    config_class = OddConfig\n"
    )
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "odd", "auto_map": {"AutoConfig": "odd.OddConfig", "AutoModel": "odd.OddModel"}}
    (folder / "config.json").write_text(json.dumps(config))
    monkeypatch.setenv("DIAGNOSE_TRUST_CODE", "lab/another")
    with pytest.raises(UserError, match="DIAGNOSE_TRUST_CODE=lab/odd"):
        built("lab/odd", folder=tmp_path)
    assert not mark.exists()
    monkeypatch.setenv("DIAGNOSE_TRUST_CODE", "lab/another, lab/odd")
    assert built("lab/odd", folder=tmp_path).widths == [16] * 5 and mark.exists()
    monkeypatch.delenv("DIAGNOSE_TRUST_CODE")
    with pytest.raises(UserError, match="DIAGNOSE_TRUST_CODE"):
        built("lab/odd", folder=tmp_path)


def without_a_tensor(folder):
    save_file(dict(list(load_file(folder / "model.safetensors").items())[1:]), folder / "model.safetensors")


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "not a JSON object"),
        (lambda folder: (folder / "config.json").write_text('{"model_type": "new"}'), "does not know the kind"),
        (lambda folder: (folder / "preprocessor_config.json").unlink(), "no preprocessor_config.json"),
        (lambda folder: (folder / "preprocessor_config.json").write_text("{}"), "no image_mean"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no model.safetensors"),
        (lambda folder: os.truncate(folder / "model.safetensors", 999), "do not load"),
        (without_a_tensor, "lack 1 of"),
    ],
)
def test_a_damaged_folder_is_named(tmp_path, damage, message):
    save_tiny_transformer(tmp_path)
    damage(tmp_path)
    with pytest.raises(UserError, match=message):
        built(tmp_path)


@pytest.mark.parametrize(
    "body, message",
    [
        ("return 3", "must return a torch.nn.Module"),
        ("raise KeyError('weights')", "KeyError: 'weights'"),
        ("return torch.nn.Flatten(2)", r"must return vectors"),
        ("return torch.nn.Linear(7, 7)", "does not work at 32 px"),
        ("return torch.nn.Threshold(2, float('nan'))", "NaN"),
    ],
)
def test_a_faulty_module_is_named(tmp_path, body, message):
    (tmp_path / "mine.py").write_text(f"import torch\ndef make():\n    {body}\n")
    with pytest.raises(UserError, match=message):
        built(f"{tmp_path}/mine.py:make")


def test_a_module_with_random_weights_is_the_same_each_time(tmp_path, monkeypatch):
    (tmp_path / "lab_nets.py").write_text("import torch\ndef make():\n    return torch.nn.Conv2d(3, 4, 3)\n")
    monkeypatch.syspath_prepend(tmp_path)
    torch.testing.assert_close(built("lab_nets:make")(IMAGES), built(f"{tmp_path}/lab_nets.py:make")(IMAGES))


def test_the_default_is_the_best_pair_where_it_is_at_hand_and_affordable(tmp_path, monkeypatch):
    monkeypatch.setattr("diagnose.base.devices.usable_gpus", list)
    (tmp_path / "resnet18.a1_in1k.safetensors").touch()
    name, note = choice.default_encoder(100, tmp_path)
    assert name is None and "diagnose fetch" in note
    save_tiny_transformer(tmp_path / DINO)
    assert choice.default_encoder(100, tmp_path)[0] == BEST
    name, note = choice.default_encoder(20_001, tmp_path)
    assert name is None and "large" in note
    assert LearnerSettings().encoder_name == "resnet18.a1_in1k"  # what a project without a name has always had
