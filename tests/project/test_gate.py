"""What a project's gate says of patients that it has not seen, and when the pool's usable images are counted."""

import html
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from diagnose import Project
from diagnose.data.dataset import Corpus, build_dataset
from diagnose.engine.runner import Runner
from diagnose.evaluation.gate_scores import gate_warnings, score_gate
from diagnose.imaging.ids import id_array, id_list
from diagnose.jobs import Machine
from diagnose.learning.gate.gate import gate_of_round
from diagnose.project.evidence import NO_COUNT, supports_id_count
from diagnose.project.examples import corpus_of
from diagnose.project.exporting.export import _model_card
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.predicting.choosing import newly_trained
from diagnose.project.sampling.seen import Seen
from diagnose.project.state import State
from helpers import Clinic


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    clinic = Clinic(tmp_path_factory.mktemp("gated"))
    clinic.init("--patient-pattern", "{patient}/*", labeled=0)
    Project(clinic.project).label(dict(list(clinic.truth.items())[:60:2]))
    return ProjectModel.fit(State(ProjectFolder(clinic.project)), Runner(Machine()))


def test_any_items_get_the_p_id_that_the_pool_has(model):
    keys = model.state.pool[::3]
    assert model.p_id_of(keys) == pytest.approx(model.p_id_in_corpus(keys), abs=1e-4)


def test_a_held_out_p_id_is_that_of_a_gate_without_the_patient(model):
    state, outputs = model.state, model.outputs
    is_held_out = model.folds_of(state.training) == 0
    tested = np.array(list(state.training))[is_held_out].tolist()
    patients = set(map(state.patients.of, tested))
    others = [key for key in state.corpus if state.patients.of(key) not in patients]
    dataset = build_dataset(Corpus(id_array(others)), model.answers.where(~is_held_out))
    numbers = model.patients_of(state.corpus)
    gate = gate_of_round(dataset, outputs.ids, outputs.features, model.seed, outputs.lengths, numbers)
    expected = gate.p_id(outputs.features, outputs.rows(id_array(tested)), outputs.lengths)
    assert model.held_out_p_id[is_held_out] == pytest.approx(expected)


def test_the_gates_mistakes_count_patients():
    p_id, is_usable = np.r_[[0.1] * 8, [0.5] * 32, [0.9] * 2, [0.4] * 16], np.arange(58) < 40
    apart = score_gate(p_id, is_usable, np.arange(58))
    together = score_gate(p_id, is_usable, np.arange(58) // 2)
    wilson = binomtest(8, 40).proportion_ci(method="wilson")
    assert apart["usable_refused"]["share_interval"] == pytest.approx([wilson.low, wilson.high])
    assert together["usable_refused"]["share"] == 0.2 and together["usable_refused"]["share_interval"][1] > 0.39
    assert apart["junk_accepted"]["share"] == 2 / 18
    assert together["junk_accepted"]["share"] is None and "9 of the 10" in together["junk_accepted"]["withheld"]
    assert [len(gate_warnings(scores)) for scores in (apart, together)] == [2, 1]
    assert score_gate(p_id[:40], is_usable[:40], np.arange(40))["junk_accepted"]["images"] == 0


def test_the_gate_is_scored_on_the_test_set_as_predict_answers(clinic):
    clinic.init(labeled=9)
    project = Project(clinic.project)
    tested = list(project.next(holdout=40)["path"])
    mistaken = [path for path in tested if clinic.truth[path] != "ood"][:2]  # so that the gate has something wrong
    labels = {path: "ood" if path in mistaken else clinic.truth[path] for path in tested}
    project.label(labels)
    page = html.unescape(project.report().read_text())
    answers = project.predict(clinic.images).set_index("path")["label"]
    gate = clinic.status()["evaluation"]["gate"]
    for name, is_junk in (("usable_refused", False), ("junk_accepted", True)):
        wrong = [(answers[path] == "ood") != is_junk for path in tested if (labels[path] == "ood") == is_junk]
        assert (gate[name]["images"], gate[name]["share"]) == (len(wrong), pytest.approx(np.mean(wrong)))
    assert gate["junk_accepted"]["share"] > 0
    trained = ProjectModel.fit(State(ProjectFolder(clinic.project)), Runner(Machine()))
    trained.assess()
    for text in (page, clinic("status"), _model_card(newly_trained(trained))):
        assert "junk given an answer" in text and f"{gate['junk_accepted']['share']:.1%}" in text


def test_usable_images_are_not_counted_until_the_labels_support_it(clinic):
    clinic.init(labeled=30)
    clinic("next")
    said = [clinic("audit"), clinic("status"), (clinic.project / "audit/index.html").read_text()]
    assert all(NO_COUNT in text and "About" not in text.split("<script")[0] for text in said)
    assert clinic.status()["id_remaining"] is None
    for file in ("audit/summary.json", "rounds/001/round.json"):
        assert json.loads((clinic.project / file).read_text())["id_remaining"] is None

    state = State(ProjectFolder(clinic.project))
    picks = [replace(state.batch[0], id=key) for key in state.training]
    for strategy, count, is_supported in (("triage", 30, True), ("triage", 29, False), ("search", 30, False)):
        state.rounds[0] = replace(state.rounds[0], strategy=strategy, picks=picks[:count])
        assert supports_id_count(state) == is_supported

    Project(clinic.project).label({list(clinic.truth)[-1]: "ood"})
    assert "About" in clinic("audit") and NO_COUNT not in clinic("status")
    assert clinic.status()["id_remaining"] == pytest.approx(15, abs=5)


@pytest.mark.parametrize(("labeled", "strategy"), [(8, "triage"), (8, "random"), (0, "triage")])
def test_only_a_first_batch_that_kept_close_to_imported_labels_is_narrow(clinic, labeled, strategy):
    clinic.init(labeled=labeled)
    project, batches = Project(clinic.project), []
    for _ in range(2):
        batches.append(project.next(6, strategy=strategy))
        project.label({path: clinic.truth[path] for path in batches[-1]["path"]})
    state = State(ProjectFolder(clinic.project))
    narrow = corpus_of(state, Seen.whole(state)).narrow
    if (labeled, strategy) == (8, "triage"):
        assert id_list(narrow) == sorted(batches[0]["id"])
    else:
        assert narrow is None
