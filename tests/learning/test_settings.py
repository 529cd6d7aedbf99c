"""One model serves three headings, of which each accepts, stores and shows only its own keys."""

import pickle

import numpy as np
import pytest
import timm
from safetensors.torch import save_file

from diagnose import UserError
from diagnose.jobs import Simulation
from diagnose.jobs.training import Regimen, Training
from diagnose.learning.encoders.architectures import make_encoder
from diagnose.learning.encoders.choice import checked
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.settings import LearnerSettings, MaskSettings

HEADINGS = [(Simulation, "learner", LearnerSettings), (Training, "regimen", Regimen), (Training, "masks", MaskSettings)]


@pytest.mark.parametrize("job, heading, model", HEADINGS)
def test_a_key_of_another_heading_is_refused_by_name(job, heading, model):
    for key in {"name", *Regimen.model_fields} - set(model.user_keys):
        with pytest.raises(UserError, match=rf"{heading}\.{key}: no such setting"):
            job.parse({heading: {key: 1}})


@pytest.mark.parametrize("job, heading, model", HEADINGS)
def test_forms_and_files_have_only_the_headings_keys(job, heading, model):
    changed = job.parse({heading: {"input_size": 48}})
    assert list(job.model_json_schema()["$defs"][model.__name__]["properties"]) == model.user_keys
    assert list(changed.model_dump()[heading]) == model.user_keys
    assert job.parse(changed.model_dump()) == pickle.loads(pickle.dumps(changed)) == changed


def test_what_the_user_set_comes_before_the_callers_defaults_and_those_before_the_learners():
    settings = LearnerSettings(name="scratch", epochs=3, learning_rate=None).with_defaults(epochs=9, learning_rate=0.5)
    assert (settings.epochs, settings.learning_rate, settings.batch_size) == (3, 0.5, 20)
    assert settings.with_defaults() == settings


def test_resnet18_is_timms_pretrained_one_for_every_learner_but_scratch(tmp_path):
    published = timm.create_model("resnet18")
    save_file(published.state_dict(), tmp_path / "model.safetensors")
    name = LearnerSettings(name="probe", encoder="resnet18").encoder_name
    encoder = make_encoder(name, 32, Pretrained.find(name, 32, tmp_path))
    assert np.array_equal(encoder.model.conv1.weight.detach(), published.conv1.weight.detach())
    assert checked(LearnerSettings(name="finetune", encoder="resnet18"), tmp_path).encoder == name
    assert LearnerSettings(encoder="resnet18+owner/model").encoder_name == f"{name}+owner/model"
    assert Regimen(encoder="timm/resnet18").encoder_name == name == "resnet18.a1_in1k"
    assert LearnerSettings(name="scratch", encoder="resnet18").encoder_name == "resnet18"
    with pytest.raises(UserError, match="no pretrained weights"):
        Pretrained.find(LearnerSettings(encoder="resnet18-small").encoder_name, 32, tmp_path)
