"""What users do with git in a project loses and hides no label."""

import os
import shutil
import subprocess
from importlib.util import find_spec

import pytest

from diagnose import Project, UserError
from diagnose.labeling.messages import Answer, FromPage
from diagnose.labeling.session import LabelingSession
from diagnose.project.folder import ProjectFolder
from diagnose.service.connection import free_port
from helpers import git, rows, run, start, wait_until


def answer_on_the_page(clinic, count=5, label="spleen"):
    session = LabelingSession(ProjectFolder(clinic.project))
    for item in session.batch("first")["items"][:count]:
        session.answer("first", FromPage(), [Answer(id=item["id"], label=label)])
    return session


@pytest.mark.parametrize("own_file_is_new", [False, True])
@pytest.mark.parametrize("command", ["clean -fdx", "stash --all", "stash", "reset --hard", "checkout -f round-001"])
def test_the_pages_answers_survive(clinic, command, own_file_is_new):
    clinic.init(labeled=0 if own_file_is_new else 9)
    clinic("next")
    before = clinic.status()["id"]
    answer_on_the_page(clinic)
    git(clinic.project, *command.split())
    assert clinic.status()["id"] == before + 5
    git(clinic.project, "switch", "main")
    assert "still open: 1 of 6" in clinic("next")
    git(clinic.folder, "clone", "-q", clinic.project, "copy")
    assert sum(len(path.read_text().splitlines()) for path in clinic.folder.glob("copy/labels/*.jsonl")) == before + 5


def test_a_stash_that_comes_back_counts_once_and_a_clean_loses_no_round(clinic):
    clinic.init()
    clinic("next")
    model = clinic.table.with_name("model.safetensors")
    trained = model.read_bytes()
    git(clinic.project, "clean", "-fdx")
    clinic("restore", 1)
    assert model.read_bytes() == trained
    clinic("restore", "--latest")
    git(clinic.project, "clean", "-fdx")
    shutil.rmtree(clinic.project / ".git/diagnose/dvc")  # as in a clone of a project that has no DVC remote
    assert "(9 in all)" in clinic("predict", clinic.images, "--out", clinic.folder / "out.csv")
    with pytest.raises(UserError, match="neither here nor on a DVC remote"):
        clinic("restore", 1)
    answer_on_the_page(clinic, 1)
    clinic("sync")
    path = rows(clinic.table)[0]["path"]
    answer_on_the_page(clinic, 2, "kidney")
    git(clinic.project, "stash")
    clinic("sync")
    git(clinic.project, "stash", "pop")
    assert len(clinic("history", "--image", path).splitlines()) == 1 + 2


def test_a_checked_out_tag_shows_every_label_and_takes_no_change(clinic):
    clinic.init()
    clinic.play(2)
    clinic("next")
    table, session = clinic.fill(), answer_on_the_page(clinic, 0)
    shutil.rmtree(clinic.project / ".git/diagnose")  # as in a project that an earlier release made
    git(clinic.project, "checkout", "-q", "round-001")
    status = clinic.status()
    assert status["id"] + status["ood"] == 21 and "tag or an old commit" in status["advice"][0]
    for arguments in (["import", table], ["next", "--force"], ["classes", "--add", "x"], ["put-back"], ["sync"]):
        with pytest.raises(UserError, match="git switch main"):
            clinic(*arguments)
    assert "(21 in all)" in clinic("predict", clinic.images, "--out", clinic.folder / "out.csv")
    session.answer("first", FromPage(), [Answer(id=rows(table)[0]["id"], label="ood")])  # on a page that was left open
    assert git(clinic.project, "rev-parse", "HEAD") == git(clinic.project, "rev-parse", "round-001")
    git(clinic.project, "switch", "main")
    assert clinic.status()["pending"] == 5


def test_only_a_lock_that_a_killed_command_left_is_deleted(clinic, monkeypatch):
    monkeypatch.setattr("diagnose.project.storage.git._PATIENCE_SECONDS", 0.2)
    clinic.init()
    lock = clinic.project / ".git/index.lock"
    lock.touch()
    os.utime(lock, (0, 0))
    with pytest.raises(UserError, match="Another git command"):
        clinic("sync")
    lock.unlink()

    (clinic.project / ".diagnose/running").touch()  # one of ours was killed, and then the user began a commit
    (clinic.project / "dvc.yaml").write_text("stages: {}\n")
    editing = ["git", "-c", "user.name=a", "-c", "user.email=a@localhost", "-c", "core.editor=read _ #", "commit", "-a"]
    with subprocess.Popen(editing, cwd=clinic.project, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL):
        wait_until(lock.exists)
        with pytest.raises(UserError, match="Another git command"):
            clinic("sync")
        assert lock.exists()
    lock.touch()
    assert "Saved here" in clinic("sync") and not lock.exists()


def test_of_two_answers_that_had_not_seen_each_other_the_later_stands(clinic):
    clinic.init()
    clinic.share()
    other, origin = clinic.clone("other"), clinic.folder / "origin.git"
    origin.rename(clinic.folder / "down")
    for name in ("020", "021", "022"):
        Project(other.project).label({name: "liver"})
    (clinic.folder / "down").rename(origin)
    Project(clinic.project).label({"022": "ood"})
    other("sync")
    assert Project(other.project).history("p07/022.png")["label"].tolist() == ["liver", "ood"]
    assert other.status()["ood"] == 1


def test_a_clone_that_has_not_read_the_images_says_so_and_counts_right(clinic):
    clinic.init()
    clinic("next", "--holdout", 9)
    clinic("import", clinic.fill())
    clinic.play()
    git(clinic.folder, "clone", "-q", clinic.project, "unlinked")
    here, there = clinic.status(), Project(clinic.folder / "unlinked").status()
    assert [there[key] for key in ("test", "pool", "model")] == [here[key] for key in ("test", "pool", "model")]
    assert "diagnose link" in there["advice"][0]


def test_classes_and_predict_pull_first(clinic):
    clinic.init()
    clinic("next")
    clinic.share()
    other = clinic.clone("other")
    other("classes", "--add", "lung")
    assert clinic("classes", "--add", "heart").split() == ["liver", "kidney", "spleen", "lung", "heart"]
    other("import", other.fill())
    assert "(15 in all)" in clinic("predict", clinic.images, "--out", clinic.folder / "out.csv")


@pytest.mark.parametrize("over", ["a folder", pytest.param("the network", marks=pytest.mark.server)])
def test_a_clone_of_a_remote_whose_default_branch_is_master(clinic, over, request):
    clinic.init()
    git(clinic.folder, "init", "-q", "--bare", "-b", "master", "origin.git")
    address = clinic.folder / "origin.git"
    if over == "the network":
        port = free_port()
        options = ["--listen=127.0.0.1", f"--port={port}", "--export-all", "--enable=receive-pack"]
        daemon = start(
            f"{git(clinic.folder, '--exec-path').strip()}/git-daemon", *options, f"--base-path={clinic.folder}"
        )
        request.addfinalizer(lambda: (daemon.kill(), daemon.wait()))
        address = f"git://127.0.0.1:{port}/origin.git"
        wait_until(lambda: run("git", "ls-remote", address, check=False).returncode == 0)
    git(clinic.project, "remote", "add", "origin", address)
    clinic("sync")
    git(clinic.folder, "clone", "-q", address, "plain")
    assert (clinic.folder / "plain/params.yaml").exists()


def test_link_fills_a_clone_that_came_out_empty(clinic):
    clinic.init()
    git(clinic.folder, "init", "-q", "--bare", "-b", "master", "origin.git")
    git(clinic.project, "push", "-q", clinic.folder / "origin.git", "main")
    assert clinic.clone("other").status()["id"] == 9


@pytest.mark.parametrize(
    "url, message",
    [("s3://bucket/store", "needs a plugin: .*dvc-s3"), ("{folder}/start.csv/store", "cannot be reached")],
)
def test_a_dvc_remote_that_fails_is_explained(clinic, url, message):
    if url.startswith("s3") and find_spec("dvc_s3"):
        pytest.skip("the plugin is installed, and would call out")
    clinic.init()
    clinic("next")
    with (clinic.project / ".dvc/config").open("a") as config:
        config.write(f"['remote \"store\"']\n    url = {url.format(folder=clinic.folder)}\n")
    with pytest.raises(OSError, match=message):
        clinic("sync")
