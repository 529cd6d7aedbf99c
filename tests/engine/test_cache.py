"""One cache under both runners, keyed by what a result depends on and no more."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from diagnose.base import code
from diagnose.data.images import ArrayImages
from diagnose.data.scenario import load_scenario
from diagnose.data.splits import draw_split
from diagnose.engine import steps
from diagnose.engine.cache import Cache, step_key
from diagnose.engine.pruning import cache_size, prune
from diagnose.engine.runner import Runner
from diagnose.imaging.ids import id_array
from diagnose.jobs import Machine, Simulation
from diagnose.learning.encoders.features import FeatureCache
from diagnose.learning.encoders.weights import Pretrained
from diagnose.learning.settings import LearnerSettings
from diagnose.loop import Loop, Round
from diagnose.selection.registry import strategy_class
from helpers import PROBE, SCRATCH

STEPS = ["extract_features", "train", "embed_gradients", "fit_gate", "select"]


@pytest.mark.usefixtures("prefect_server")
def test_each_runner_finds_what_the_other_computed(scenario, tmp_path):
    from diagnose.flows.simulate import play, simulate

    job = Simulation(scenario=str(scenario), data_dir=tmp_path, rounds=1, budget=6, learner=PROBE)
    machine = Machine(cache_dir=tmp_path / "cache")
    direct = Runner(machine)
    played = play(job, direct, tmp_path / "direct")
    outcome = simulate(job, tmp_path / "flow", machine)
    assert direct.computed["train"] == 2 and outcome.computed == {} and outcome.runs == [played]
    assert simulate(job.changed(rounds=2), tmp_path / "flow", machine).computed["train"] == 1
    direct = Runner(machine)
    play(job.changed(rounds=2), direct, tmp_path / "direct")
    assert direct.computed == {}


@pytest.mark.usefixtures("prefect_server")
def test_each_step_is_a_task_that_shows_its_hits_and_sources_and_can_be_refreshed(scenario, tmp_path, monkeypatch):
    from prefect.settings import PREFECT_TASKS_REFRESH_CACHE, temporary_settings

    from diagnose.flows.simulate import play, simulate
    from diagnose.tasks.pipeline import ROUND_TASKS, record

    ended = {}  # a private server keeps no task runs
    for task in (*ROUND_TASKS.values(), record):
        monkeypatch.setattr(task, "on_completion_hooks", [lambda task, run, _: ended.setdefault(task.fn.__name__, run)])
    job = Simulation(scenario=str(scenario), data_dir=tmp_path, rounds=1, budget=6, learner=PROBE)
    machine = Machine(cache_dir=tmp_path / "cache")
    play(job, Runner(machine), tmp_path / "direct")
    simulate(job, tmp_path / "flow", machine)
    assert list(ended) == ["build_dataset", "train", "embed_gradients", "build_kernel", "select", "record"]
    assert [run.state.name for run in ended.values()] == [*["Cached"] * 5, "Completed"]
    assert ended["build_kernel"].id in [source.id for source in ended["select"].task_inputs["upstream"]]
    with temporary_settings({PREFECT_TASKS_REFRESH_CACHE: True}):
        assert simulate(job.changed(rounds=0), tmp_path / "flow", machine).reused == {}


def test_a_rounds_steps_run_once_whether_they_are_called_by_name_or_not(scenario, tmp_path):
    from diagnose.flows.simulate import play

    job = Simulation(scenario=str(scenario), data_dir=tmp_path, rounds=1, budget=6, learner=PROBE)
    by_name = Runner(Machine(cache_dir=tmp_path))
    metrics = play(job, by_name, tmp_path / "out").metrics
    loop = Loop(draw_split(load_scenario(str(scenario)), tmp_path, 0), job.learner, cache_dir=tmp_path)
    rounds = list(loop.play(strategy_class(job.strategy)(), 1, 6))
    assert [type(played) for played in rounds] == [Round, Round]
    assert [played.scores["accuracy"] for played in rounds] == [row["accuracy"] for row in metrics]
    expected = {"build-dataset": 2, "train": 2, "embed": 1, "build-kernel": 1, "select": 1}
    for runner in (by_name, loop.run):
        assert {name: runner.computed[name] + runner.reused[name] for name in expected} == expected


def test_a_record_of_an_earlier_release_is_no_hit_and_is_pruned(tmp_path):
    cache, key = Cache(tmp_path), f"train-{'0' * 32}"
    stored = cache.store.put(np.arange(3))
    cache.write(key, stored)
    assert cache.read(key) == stored
    (cache.records / key).write_text(json.dumps({"metadata": {}, "result": json.dumps({"data": stored.model_dump()})}))
    assert cache.read(key) is None
    assert prune(tmp_path, unused_for=0) > 0 and not any(cache_size(tmp_path).values())


def test_an_edit_changes_the_keys_of_the_steps_that_use_that_code(monkeypatch):
    read = code._read

    def digests(edited=()):
        def read_edited(module):
            source, imported = read(module)
            return source + b"EDITED = True" if module in edited else source, imported

        monkeypatch.setattr(code, "_read", read_edited)
        return np.array([code.code_digest.__wrapped__(getattr(steps, name).function.__module__) for name in STEPS])

    def changed_by(*files):
        modules = ["diagnose." + file.removesuffix(".py").replace("/", ".") for file in files]
        assert all(read(module)[0] for module in modules)
        return list(np.array(STEPS)[digests(modules) != digests()])

    assert (
        changed_by("base/errors.py", "base/progress.py", "learning/encoders/weights.py", "imaging/contact_sheets.py")
        == []
    )
    assert changed_by("problems/ordinal/head.py", "problems/parts/scores.py", "selection/strategies/badge.py") == []
    assert changed_by("learning/gate/distance.py") == ["fit_gate"]
    assert changed_by("imaging/preprocessing.py") == STEPS


@pytest.mark.parametrize("learner", [PROBE, SCRATCH])
def test_the_loop_notices_other_pixels_under_the_same_ids(scenario, tmp_path, learner):
    split = draw_split(load_scenario(str(scenario)), tmp_path, 0)
    inverted = replace(split, images=ArrayImages(split.images.ids, 255 - split.images.pixels))

    def logits(split, cache):
        loop = Loop(split, LearnerSettings(**learner), cache_dir=tmp_path / cache)
        return loop.outputs(loop.fit(loop.dataset(split.start))).logits

    assert not np.allclose(logits(split, "shared"), logits(inverted, "shared"), atol=1e-3)
    assert np.array_equal(logits(inverted, "shared"), logits(inverted, "fresh"))


def test_the_loops_features_are_keyed_by_their_code(scenario, tmp_path, monkeypatch):
    split = draw_split(load_scenario(str(scenario)), tmp_path, 0)
    assert Loop(split, LearnerSettings(**PROBE), cache_dir=tmp_path).pipeline.features
    for module in ("engine.cache", "learning.encoders.features"):
        monkeypatch.setattr(f"diagnose.{module}.code_digest", lambda _: "edited")
    assert Loop(split, LearnerSettings(**PROBE), cache_dir=tmp_path).pipeline.features
    assert len(list((tmp_path / "features").iterdir())) == 2


@pytest.mark.parametrize("library", ["monai", "scipy", "transformers", "pydicom"])
def test_a_librarys_version_is_in_the_key(library, monkeypatch):
    digest = partial(code.code_digest.__wrapped__, steps.extract_features.function.__module__)
    before, installed = digest(), code._version
    monkeypatch.setattr(code, "_version", lambda name: "99" if name == library else installed(name))
    assert digest() != before


def test_so_is_that_of_a_library_that_a_users_own_code_imports(tmp_path, monkeypatch):
    (tmp_path / "own_strategy.py").write_text("import sympy\n")
    monkeypatch.syspath_prepend(tmp_path)
    before, installed = code.code_digest.__wrapped__("own_strategy"), code._version
    monkeypatch.setattr(code, "_version", lambda name: "99" if name == "sympy" else installed(name))
    assert code.code_digest.__wrapped__("own_strategy") != before


def test_features_of_another_device_or_precision_are_kept_apart(tmp_path):
    images = ArrayImages(id_array(["i0"]), np.zeros((1, 8, 8), np.uint8))

    def keys(name):
        device = torch.device(name)
        folder = FeatureCache(tmp_path, Pretrained("any", 8, "", ""), images, device).folder
        return folder, step_key(steps.train, {"device": device})

    found = [keys("cpu"), keys("cuda")]
    with torch.autocast("cpu", torch.bfloat16):
        found.append(keys("cpu"))
    with torch.backends.cudnn.flags(allow_tf32=False):
        found.append(keys("cuda"))
    assert [len(set(each)) for each in zip(*found, strict=True)] == [4, 4]
