"""One model serves three sections, of which each accepts, stores and shows only its own keys."""

import pickle

import pytest

from diagnose import UserError
from diagnose.jobs import Simulation
from diagnose.jobs.training import Training
from diagnose.learning.settings import LEARNER, MASKS, REGIMEN, LearnerSettings

SECTIONS = [(Simulation, "learner", LEARNER), (Training, "regimen", REGIMEN), (Training, "masks", MASKS)]


@pytest.mark.parametrize("job, heading, section", SECTIONS)
def test_a_key_of_another_section_is_refused_by_name(job, heading, section):
    for key in LearnerSettings.model_fields.keys() - set(section.keys):
        with pytest.raises(UserError, match=rf"{heading}\.{key}: no such setting"):
            job.parse({heading: {key: 1}})


@pytest.mark.parametrize("job, heading, section", SECTIONS)
def test_forms_and_files_have_only_the_sections_keys(job, heading, section):
    changed = job.parse({heading: {"input_size": 48}})
    assert list(job.model_json_schema()["$defs"][section.title]["properties"]) == section.keys
    assert list(changed.model_dump()[heading]) == section.keys
    assert job.parse(changed.model_dump()) == pickle.loads(pickle.dumps(changed)) == changed


def test_what_the_user_set_comes_before_the_callers_defaults_and_those_before_the_uses():
    settings = LearnerSettings(name="scratch", epochs=3, learning_rate=None).with_defaults(epochs=9, learning_rate=0.5)
    assert (settings.epochs, settings.learning_rate, settings.batch_size) == (3, 0.5, 20)
    assert settings.with_defaults() == settings
