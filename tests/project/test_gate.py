"""What a project's gate says of patients that it has not seen."""

import numpy as np
import pytest

from diagnose import Project
from diagnose.data.dataset import Corpus, build_dataset
from diagnose.engine.runner import Runner
from diagnose.imaging.ids import id_array
from diagnose.jobs import Machine
from diagnose.learning.gate.gate import gate_pool
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.state import State
from helpers import Clinic


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    clinic = Clinic(tmp_path_factory.mktemp("gated"))
    clinic.init("--patient-pattern", "{patient}/*", labeled=0)
    Project(clinic.project).label(dict(list(clinic.truth.items())[:60:2]))
    return ProjectModel.fit(State(ProjectFolder(clinic.project)), Runner(Machine()))


def test_any_items_get_the_p_id_that_the_pool_has(model):
    assert model.p_id_of(model.state.pool[::3]) == pytest.approx(model.p_id[::3], abs=1e-4)


def test_a_held_out_p_id_is_that_of_a_gate_without_the_patient(model):
    state, outputs = model.state, model.outputs
    is_held_out = model.folds_of(state.training) == 0
    tested = np.array(list(state.training))[is_held_out].tolist()
    patients = set(map(state.patients.of, tested))
    others = [key for key in state.corpus if state.patients.of(key) not in patients]
    dataset = build_dataset(Corpus(id_array(others)), model.answers.where(~is_held_out))
    gate, _ = gate_pool(dataset, outputs.ids, outputs.features, model.seed, outputs.lengths)
    expected = gate.p_id(outputs.features, outputs.rows(id_array(tested)), outputs.lengths)
    assert model.held_out_p_id[is_held_out] == pytest.approx(expected)
