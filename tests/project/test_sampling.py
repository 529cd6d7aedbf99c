"""A large pool is seen through a sample, which grows, is recorded, and can be replayed."""

import json
import os
import shutil
import threading
from itertools import pairwise

import numpy as np
import psutil
import pytest

from diagnose import Project, UserError
from diagnose.engine.runner import Runner
from diagnose.imaging.ids import id_array
from diagnose.jobs import Machine
from diagnose.labeling.ahead.worker import prepare_round
from diagnose.learning import networks
from diagnose.learning.encoders.features import loaded_encoder
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.recording import record_round
from diagnose.project.sampling import features
from diagnose.project.sampling.embedding import embed_pool
from diagnose.project.sampling.progress import is_embedding, read_note
from diagnose.project.sampling.sample import seen_by_round
from diagnose.project.sampling.seen import Seen
from diagnose.project.state import State
from diagnose.project.storage.index import last_listing, scan
from helpers import BIN, Clinic, cli, git, rows, run, wait_until, write_rows

PORTION = 24
WORKER = "diagnose.project.sampling.worker"


@pytest.fixture(scope="module", autouse=True)
def small_portions():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(features, "WORK_OF_A_WAIT", PORTION * features._LEAST_WORK)
        yield


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """Half of its 300 images are junk. Its first round is open."""
    clinic = Clinic(tmp_path_factory.mktemp("sampling"))
    clinic.add(105)
    clinic.add(120, junk=True)
    clinic.init()
    clinic.said = clinic("next")
    return clinic


@pytest.fixture
def large(started, tmp_path):
    clinic = Clinic.__new__(Clinic)
    vars(clinic).update(vars(started), folder=tmp_path, project=tmp_path / "project", images=tmp_path / "images")
    clinic.truth = dict(started.truth)
    shutil.copytree(started.folder, tmp_path, dirs_exist_ok=True)
    ProjectFolder(clinic.project).link(images=clinic.images)
    return clinic


def opened(clinic):
    folder = ProjectFolder(clinic.project)
    return State(folder), Runner(folder.machine(Machine()))


def unembedded(clinic):
    state, runner = opened(clinic)
    return features.PoolFeatures.of(state, runner, state.settings.learner).missing(state.corpus)


def samples(clinic):
    return [record.seen["sample"] for record in opened(clinic)[0].rounds]


def test_the_first_round_embeds_its_labels_and_the_first_ids_and_no_more(started):
    state, _ = opened(started)
    first = sorted(state.items)[:PORTION]
    assert set(state.items) - set(unembedded(started)) == {*first, *state.training}
    assert len(state.batch) == 6 and {pick.id for pick in state.batch} <= set(first)
    done = len({*first, *state.training})
    assert f"{done} of 300 are embedded" in started.said and f"{done} of 300 are embedded" in started("status")
    assert started.status()["embedding"] == {"done": done, "total": 300, "background": "stopped"}
    record = json.loads((started.project / "rounds/001/round.json").read_text())
    assert record["seen"]["up_to"] == first[-1] and len(json.dumps(record["seen"])) < 200
    assert record["pool"] == record["seen"]["pool"] == 291


def test_rounds_see_more_and_more_and_each_is_replayed_in_a_clone_after_images_have_come(large):
    large("import", large.fill())
    large("next", "--budget", 4)  # nothing was embedded meanwhile
    large("import", large.fill())
    embed_pool(*opened(large), portions=6)
    left = unembedded(large)
    large("next", "--strategy", "coreset")
    assert unembedded(large) == left  # it has waited for nothing
    first, second, third = samples(large)
    assert 2 * first < second and second + 4 * PORTION < third < 281
    large("import", large.fill())
    assert "The whole pool is ready: 300 images" in large("embed")
    assert not unembedded(large) and large.status()["embedding"] is None
    assert "the same 6 picks, in the same order" in large("replay", 1)

    large.add(20)  # which are few, and so are waited for
    assert "embedded" not in large("next")
    assert opened(large)[0].latest.saw_all
    large.share()
    git(large.folder, "clone", "-q", "origin.git", "clone")
    cli("link", large.folder / "clone", "--images", large.images)
    clone, before = Project(large.folder / "clone"), git(large.folder / "clone", "rev-parse", "HEAD")
    for record in opened(large)[0].rounds[1:3]:
        assert clone.replay(record.number).replayed == [pick.id for pick in record.picks]
    assert git(clone.path, "rev-parse", "HEAD") == before and not git(clone.path, "status", "--porcelain")

    (large.images / opened(large)[0].rounds[0].picks[0].path).unlink()
    with pytest.raises(UserError, match="not on this machine"):
        clone.replay(1)
    with pytest.raises(UserError, match="no round 9"):
        clone.replay(9)


def test_a_narrowed_round_finds_its_images_beyond_the_sample_and_is_replayed(large):
    state, _ = opened(large)
    last = state.pool[-10:]
    sites = [{"path": item.path, "site": "far" if key in last else "near"} for key, item in state.items.items()]
    large("columns", write_rows(large.folder / "sites.csv", sites))
    large("next", "--force", "--where", "site=far")
    latest = opened(large)[0].latest
    assert len(latest.picks) == 6 and {pick.id for pick in latest.picks} <= set(last) == set(latest.seen["also"])
    large("import", large.fill())
    assert Project(large.project).replay(2).is_identical
    with pytest.raises(UserError, match="other conditions"):
        Project(large.project).replay(2, where="site=near")


def test_a_round_that_was_picked_ahead_is_replayed_without_the_answers_that_it_lacked(large):
    large("import", large.fill(4))
    prepared = prepare_round(ProjectFolder(large.project), lambda _: None)
    large("import", large.fill())
    embed_pool(*opened(large))
    state, _ = opened(large)
    record_round(state, prepared.opened_in(state))
    assert len(state.latest.unseen) == 2 and not state.latest.saw_all
    assert Project(large.project).replay(2).replayed == [pick.id for pick in state.batch]


def test_asked_for_images_change_neither_the_gates_pool_nor_the_count(large):
    state, runner = opened(large)
    Project(large.project).label({state.items[key].path: large.truth[state.items[key].path] for key in state.pool[:30]})
    state, runner = opened(large)
    junk = [key for key in state.pool[120:] if large.truth[state.items[key].path] == "ood"]
    plain, skewed = (ProjectModel.seeing(state, runner, Seen.of(state, state.pool[119], also)) for also in ((), junk))
    assert skewed.seen.asked == junk and skewed.seen.sample == plain.seen.sample
    truly = sum(large.truth[state.items[key].path] != "ood" for key in state.pool)
    assert plain.id_remaining == pytest.approx(truly, rel=0.25)
    assert skewed.id_remaining == pytest.approx(plain.id_remaining, rel=0.15)


def test_the_count_allows_for_the_id_images_that_picks_took_out_of_the_sample(large):
    large("import", large.fill())
    state, _ = opened(large)
    seen = Seen.of(state, state.latest.seen["up_to"])
    is_id = {key: large.truth[item.path] != "ood" for key, item in state.items.items()}
    drawn = [*seen.sample, *(pick.id for pick in state.batch)]
    at_first = np.mean([is_id[key] for key in drawn]) * 291
    expected = at_first - sum(is_id[pick.id] for pick in state.batch)
    assert seen.id_remaining(state, np.array([is_id[key] for key in seen.pool], float)) == round(expected)


def test_a_sample_with_hardly_an_id_image_gives_no_count(started):
    state, _ = opened(started)
    seen = Seen.of(state, state.pool[50])
    assert seen.id_remaining(state, np.zeros(len(seen.pool))) is None


def test_a_sample_grows_until_it_can_fill_the_batch(large):
    large("next", "--force", "--budget", 60)
    state, _ = opened(large)
    assert len(state.batch) == 60 and 120 <= state.latest.seen["sample"] < 291


def test_predictions_wait_for_no_pool_and_stay_while_it_is_embedded(large):
    def predictions():
        large("predict", large.images / "p30", "--out", large.folder / "out.csv")
        return rows(large.folder / "out.csv")

    before = predictions()
    assert len(unembedded(large)) > 150
    assert large.status()["embedding"]["done"] == pytest.approx(300 - len(unembedded(large)), abs=3)
    embed_pool(*opened(large), portions=4)
    assert predictions() == before
    left = unembedded(large)
    large("report")
    large("drift", large.images / "p30")
    assert len(left) - len(unembedded(large)) <= 3  # those that drift was asked about
    large("audit")
    assert not unembedded(large) and len(rows(large.project / "audit/p_id.csv")) == 291
    assert predictions() == before
    large("embed")
    assert [row["p_id"] for row in predictions()] != [row["p_id"] for row in before]


def test_the_test_set_and_chosen_images_come_from_the_whole_pool(large):
    project, (state, _) = Project(large.project), opened(large)
    far = state.pool[-3:]
    assert list(project.offer(far)["id"])[:3] == far
    drawn = project.next(holdout=20, force=True)["id"]
    assert len(drawn) == 20 and max(drawn) > opened(large)[0].latest.seen["up_to"]
    with pytest.raises(UserError, match="drawn at random"):
        project.replay(3)


def test_many_new_images_shrink_the_sample_and_keep_it_random(large):
    large("embed")
    large("next", "--force")
    large.add(200, junk=True)
    large("next", "--force")
    state, _ = opened(large)
    seen = Seen.recorded(state, state.latest.seen)
    new = [key for key in seen.sample if int(state.items[key].path[-7:-4]) >= 300]
    assert len(new) == 2 * PORTION and len(unembedded(large)) == 200 - len(new)
    assert len(new) / len(seen.sample) == pytest.approx(0.4, abs=0.12)


def test_interrupted_work_loses_one_portion_at_most(large):
    before, (state, runner) = unembedded(large), opened(large)

    def interrupt():
        if read_note(state.folder)["done"] >= 300 - len(before) + 2 * PORTION:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        embed_pool(state, runner, pause=interrupt)
    assert unembedded(large) == before[2 * PORTION :]
    assert embed_pool(state, runner) == len(before) - 2 * PORTION


def test_features_that_were_pruned_no_longer_count_as_embedded(large):
    large("embed")
    cli("cache", "prune", large.project)
    assert large.status()["embedding"] is None
    cli("cache", "prune", large.project, "--all")
    assert large.status()["embedding"] == {"done": 0, "total": 300, "background": "stopped"}
    state, runner = opened(large)
    features.PoolFeatures.of(state, runner, state.settings.learner).cache.compute(id_array(state.corpus[:7]))
    assert large.status()["embedding"]["done"] == 7


def test_a_round_that_was_stopped_counts_only_what_it_has_embedded(large):
    before, (state, runner) = large.status()["embedding"], opened(large)
    assert len(seen_by_round(state, runner, 6).corpus) > before["done"]
    assert large.status()["embedding"] == before


def workers_of(clinic):
    running = psutil.process_iter(["cmdline"])
    return [each for each in running if (each.info["cmdline"] or [])[-2:] == [WORKER, str(clinic.project)]]


def test_no_batch_that_was_read_ahead_is_encoded_without_a_pause(large, monkeypatch):
    monkeypatch.setattr(networks, "batch_size", lambda *_: 4)
    state, runner = opened(large)
    part = features.PoolFeatures.of(state, runner, state.settings.learner).pretrained.parts[0]
    events, main = [], threading.current_thread()
    with loaded_encoder(part, runner.device).register_forward_hook(lambda *_: events.append("batch")):
        embed_pool(
            state, runner, portions=2, pause=lambda: threading.current_thread() is main and events.append("wait")
        )
    assert events.count("batch") > 2
    assert ("batch", "batch") not in pairwise(events)


@pytest.fixture
def allowed(large, monkeypatch):
    """The project, with its background allowed."""
    monkeypatch.delenv("DIAGNOSE_NO_BACKGROUND")
    yield large
    for worker in workers_of(large):
        worker.kill()


def test_one_process_gives_way_holds_no_pipe_can_be_stopped_and_embeds_the_rest(allowed):
    folder, before = ProjectFolder(allowed.project), unembedded(allowed)
    with folder.busy():  # so it cannot end by itself
        assert "The rest follow in the background" in run(BIN / "diagnose", "next", allowed.project).stdout
        allowed("next")
        (worker,) = workers_of(allowed)
        assert worker.nice() == 19 and worker.environ()["DIAGNOSE_OFFLINE"] == "1"
        assert allowed.status()["embedding"]["background"] == "running"
        allowed("embed", "--stop")
        assert "Each round adds some" in allowed("next") and not is_embedding(folder)
        allowed("embed", "--background")
        assert is_embedding(folder)
        for worker in workers_of(allowed):
            worker.kill()
        wait_until(lambda: not is_embedding(folder))
        assert unembedded(allowed) == before
    Project(allowed.project).next()
    wait_until(lambda: not is_embedding(folder))
    assert not unembedded(allowed) and allowed.status()["embedding"] is None
    allowed("next")
    assert not is_embedding(folder)


@pytest.mark.parametrize("gone", ["project", "images"])
def test_the_process_ends_when_its_folder_is_gone(allowed, gone):
    with ProjectFolder(allowed.project).busy():
        allowed("next")
        assert workers_of(allowed)
        shutil.rmtree(getattr(allowed, gone))
        wait_until(lambda: not workers_of(allowed))
    assert not getattr(allowed, gone).exists()


def test_processes_read_the_same_index_as_threads(clinic, monkeypatch):
    (clinic.images / "broken.png").write_bytes(b"no picture")
    clinic.init(labeled=0)
    index = ProjectFolder(clinic.project).index
    by_threads = index.files(), index.problems()
    index.path.unlink()
    sizes = sorted(path.stat().st_size for path in clinic.images.glob("*/*.png"))
    monkeypatch.setattr(scan, "MANY_PICTURES", 10)
    monkeypatch.setattr(scan, "_SMALL_FILE", sizes[40])  # so that each way gets some
    assert ProjectFolder(clinic.project).scan() == 75
    assert (index.files(), index.problems()) == by_threads and "broken.png" in by_threads[1]


def test_a_first_round_passes_over_a_large_folder_unless_a_file_has_come(clinic, monkeypatch):
    monkeypatch.setattr(last_listing, "MANY_FILES", 10)
    clinic.init(labeled=0)
    folder = ProjectFolder(clinic.project)
    os.utime(clinic.images / "p00/000.png", ns=(1, 1))
    assert folder.scan(at_a_glance=True) == 0
    clinic.add(1)
    assert folder.scan(at_a_glance=True) == 2
    (clinic.images / "p03/010.png").unlink()
    folder.scan(at_a_glance=True)
    assert len(folder.items()) == 75
