"""A project on embeddings that its user brings. They know each image's class, which the pixels here hardly show."""

import json
import shutil
import subprocess

import nibabel
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from diagnose import Project, UserError
from diagnose.base.progress import listening
from diagnose.engine.runner import Runner
from diagnose.jobs import Machine
from diagnose.jobs.training import Training
from diagnose.learning.encoders import features
from diagnose.learning.encoders.embeddings.files import name_of
from diagnose.problems.stored_model import StoredModel
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.training_input import opened_data
from diagnose.project.updating import update_project
from helpers import TINY_ENCODER, cli, rows, write_rows

CLASSES, WIDTH = ["a", "b", "ood"], 24


class Lab:
    """Images of noise, two to a patient, with their true labels and their embeddings."""

    def __init__(self, folder):
        self.folder, self.images, self.project = folder, folder / "images", folder / "project"
        self.file, self.random = folder / "ward-7-features.parquet", np.random.default_rng(0)
        self.truth, self.vectors = {}, {}
        self.add(self.images, 90)

    def add(self, folder, count):
        names = [f"smith{number // 2}/scan{number}.png" for number in range(len(self.truth), len(self.truth) + count)]
        for number, name in enumerate(names):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(self.random.integers(0, 256, (16, 16), np.uint8)).save(folder / name)
            self.truth[name] = CLASSES[number % 3]
            self.vectors[name] = self.random.normal(size=WIDTH) + 4 * (np.arange(WIDTH) % 3 == number % 3)
        return names

    def save(self, names, file=None):
        names = self.random.permutation(list(names)).tolist()
        pd.DataFrame({"path": names, "embedding": [self.vectors[name] for name in names]}).to_parquet(file or self.file)
        return file or self.file

    def init(self, *options, encoder=None):
        labels = [{"path": path, "label": self.truth[path]} for path in list(self.truth)[:30]]
        start = ["--images", self.images, "--classes", "a,b", "--labels", write_rows(self.folder / "l.csv", labels)]
        return cli("init", self.project, *start, "--encoder", encoder or self.file, "--set", "budget=6", *options)

    def predict(self, folder, *options):
        cli("predict", self.project, folder, "--out", self.folder / "p.csv", *options)
        return {row["path"]: row for row in rows(self.folder / "p.csv")}

    @property
    def state(self):
        return State(ProjectFolder(self.project))


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """After one round. The file lacks two images, has NaN for a third, and covers six from elsewhere."""
    lab = Lab(tmp_path_factory.mktemp("lab"))
    lab.own = list(lab.truth)
    lab.lacking, lab.elsewhere = [lab.own[0], lab.own[50], lab.own[60]], lab.add(lab.folder / "elsewhere", 6)
    lab.vectors[lab.own[60]][3] = np.nan
    lab.save(lab.truth.keys() - lab.lacking[:2])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(features, "make_encoder", lambda *_: pytest.fail("a network was loaded"))
        lab.init()
        cli("next", lab.project)
        cli("report", lab.project, "--out", lab.folder / "report")
    return lab


def test_images_without_a_row_are_named_and_wait(played):
    played.file.touch()
    with listening((said := []).append):
        state = update_project(ProjectFolder(played.project))
    assert "for 87 images. 6 other rows" in str(said) and "3 images (1 with NaN" in str(said)
    assert {state.items[key].path for key in state.unembedded} == set(played.lacking)
    assert len(state.labels) == 30 and len(state.training) == 29 and not state.unembedded & set(state.pool)


def test_the_picks_keep_away_from_junk(played):
    assert [played.truth[pick.path] != "ood" for pick in played.state.batch] == [True] * 6
    assert Project(played.project).replay(1).is_identical


def test_predict_is_the_stored_layer_on_each_images_own_row(played):
    predicted = played.predict(played.images)
    assert predicted.keys() == set(played.own) - set(played.lacking)
    assert all(row["label"] == played.truth[path] for path, row in predicted.items())
    model = StoredModel.load(played.project / "rounds/001/model.safetensors")
    weights, vectors = model.classifier.weights, np.array([played.vectors[path] for path in predicted])
    scaled = (vectors - weights["head.mean"]) / weights["head.deviation"]
    scaled /= np.linalg.norm(scaled, axis=1, keepdims=True)
    logits = scaled @ weights["head.linear.weight"].T + weights["head.linear.bias"]
    odds = np.exp(logits[:, :2] * model.calibration.slopes + model.calibration.offsets)
    found = [float(row["probability:a"]) for row in predicted.values()]
    np.testing.assert_allclose(found, odds[:, 0] / odds.sum(1), atol=1e-3)


def test_another_folder_is_answered_by_spare_rows_and_never_by_a_namesakes(played, tmp_path):
    folder = shutil.copytree(played.folder / "elsewhere", tmp_path / "new")
    shutil.copy(played.images / played.own[4], folder / "renamed.png")
    (folder / played.own[2]).parent.mkdir()
    Image.new("L", (16, 16), 9).save(folder / played.own[2])
    expected = {name: played.truth[name] for name in played.elsewhere} | {"renamed.png": played.truth[played.own[4]]}
    assert {path: row["label"] for path, row in played.predict(folder).items()} == expected


def test_a_further_file_serves_unless_it_is_another_networks(played, tmp_path):
    names = played.add(tmp_path / "new", 6)
    with pytest.raises(UserError, match="--embeddings"):
        Project(played.project).predict(tmp_path / "new")
    predicted = played.predict(tmp_path / "new", "--embeddings", played.save(names, tmp_path / "new.parquet"))
    assert {path: row["label"] for path, row in predicted.items()} == {name: played.truth[name] for name in names}
    for width, message in ((5, "5 numbers, not 24"), (WIDTH, "not those that this model was trained on")):
        np.savez(tmp_path / "other.npz", x=played.random.normal(size=(90, width)), paths=played.own)
        with pytest.raises(UserError, match=message):
            Project(played.project).predict(played.images, embeddings=tmp_path / "other.npz")


def test_similar_explain_the_report_and_the_audit_work(played, tmp_path):
    project, example = Project(played.project), played.own[31]
    assert {played.truth[path] for path in project.similar(example, count=8).path} == {played.truth[example]}
    explained = project.explain(example, tmp_path / "why.png")
    assert explained["label"] == played.truth[example] and "your own embeddings" in explained["why_no_heat"]
    assert explained["confidence"] == pytest.approx(float(played.predict(played.images)[example]["confidence"]), 1e-3)
    assert "a linear head on embeddings:" in cli("status", played.project)
    assert (played.folder / "report/index.html").is_file()
    pool, _ = project.audit()
    assert len(pool) == 58 and list(pool.p_id < 0.5) == [played.truth[path] == "ood" for path in pool.path]


def test_what_needs_a_network_says_so(played, tmp_path):
    project, stranger = Project(played.project), played.folder / "elsewhere" / played.elsewhere[0]
    for attempt, message in [
        (lambda: project.export(tmp_path / "model"), "no export that takes pixels"),
        (lambda: project.export(tmp_path / "model", round=1), "no export that takes pixels"),
        (lambda: project.use_encoder(input_size=224), "no input size"),
        (lambda: cli("train", played.project, "--encoder", played.file, "--out", tmp_path), "no network to train"),
        (lambda: project.similar(stranger), "has none of"),
        (lambda: project.explain(played.lacking[0]), "has none of"),
        (lambda: cli("next", played.project, "--find", "a", "--like", stranger), "has none of"),
        (lambda: project.drift(stranger.parent), "has none of"),
    ]:
        with pytest.raises(UserError, match=message):
            attempt()


def test_train_says_that_it_goes_by_the_pixels(played):
    job = Training.parse({"data": str(played.project)})
    with listening((said := []).append), opened_data(job, Machine(), Runner):
        assert "`train` trains one on the pixels" in str(said)


def test_files_are_compared_without_an_input_size(played, tmp_path):
    np.savez(tmp_path / "noise.npz", x=played.random.normal(size=(80, 8)), paths=played.own[5:85])
    ours, noise = Project(played.project).compare_encoders([str(tmp_path / "noise.npz")]).to_dict("records")
    assert (ours["encoder"], ours["input_size"], ours["seconds"], ours["advised"]) == (str(played.file), None, 0, True)
    assert ours["balanced_accuracy"][0] > 0.9 > noise["balanced_accuracy"][0]


def test_git_holds_no_path_and_a_clone_is_given_the_file(played, tmp_path):
    history = subprocess.check_output(["git", "-C", played.project, "log", "--all", "-p"], text=True)
    assert "embeddings:" in history and not any(word in history for word in ("ward-7", "smith", str(played.folder)))
    subprocess.run(["git", "clone", "-q", played.project, tmp_path / "clone"], check=True)
    subprocess.run(["git", "-C", tmp_path / "clone", "remote", "remove", "origin"], check=True)
    cli("link", tmp_path / "clone", "--images", played.images)
    clone = Project(tmp_path / "clone")
    with pytest.raises(UserError, match="--use FILE"):
        clone.similar(played.own[31])
    clone.use_encoder(shutil.copy(played.file, tmp_path / "moved.parquet"))
    assert (tmp_path / "clone/params.yaml").read_text() == (played.project / "params.yaml").read_text()
    pd.testing.assert_frame_equal(clone.similar(played.own[31]), Project(played.project).similar(played.own[31]))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"learner": "finetune"}, "no network to fine-tune"),
        ({"input_size": 64}, "no input size"),
        ({"task": "segmentation"}, "masks or boxes"),
        ({"task": "detection"}, "masks or boxes"),
        ({"settings": {"plan.pooling": "max"}}, "Take plan out"),
        ({}, "No row of .* names one of the images"),
    ],
)
def test_init_refuses_what_cannot_work(lab, options, message):
    np.savez(lab.folder / "e.npz", x=np.ones((2, 3)), paths=["x.png", "y.png"])
    with pytest.raises(UserError, match=message):
        Project.create(lab.project, images=lab.images, classes=["a", "b"], encoder=str(lab.folder / "e.npz"), **options)


def test_a_changed_file_counts_at_once_and_added_rows_keep_earlier_models(lab):
    names = list(lab.truth)
    lab.save(names[:80])
    lab.init()
    cli("next", lab.project)
    lab.save(names)
    assert lab.predict(lab.images, "--round", 1).keys() == set(names)
    first = lab.state.settings.learner.encoder_name  # as a clone would name the file now
    (lab.project / "params.yaml").write_text(
        (lab.project / "params.yaml").read_text().replace(first, name_of(lab.file))
    )
    assert first != name_of(lab.file) and len(Project(lab.project).similar(names[0], count=3)) == 3
    lab.vectors[names[84]], lab.vectors[names[85]] = lab.vectors[names[85]], lab.vectors[names[84]]
    lab.save(names)
    assert [lab.predict(lab.images)[names[84]]["label"], lab.truth[names[84]]] == ["b", "a"]
    lab.vectors = {name: vector[::-1] for name, vector in lab.vectors.items()}
    lab.save(names)
    with pytest.raises(UserError, match="not those that this model was trained on"):
        Project(lab.project).predict(lab.images, round=1)
    assert lab.predict(lab.images)[names[40]]["label"] == lab.truth[names[40]]
    pd.DataFrame({"path": [names[0]] * 2, "x": [[1, 2], [2, 1]]}).to_parquet(lab.file)
    with pytest.raises(UserError, match="different embeddings"):
        Project(lab.project).similar(names[0])


def test_embeddings_are_joined_with_a_network_and_taught_by_suggestions(lab):
    lab.init("--input-size", 32, encoder=f"{lab.save(lab.truth)}+{TINY_ENCODER}")
    Project(lab.project).suggest(lab.truth, "old")
    predicted, project = lab.predict(lab.images), Project(lab.project)
    usable = [path for path, label in lab.truth.items() if label != "ood"]
    assert np.mean([(float(predicted[p]["probability:a"]) > 0.5) == (lab.truth[p] == "a") for p in usable]) > 0.9
    assert project.explain(usable[-1])["p_id"] == pytest.approx(float(predicted[usable[-1]]["p_id"]), abs=1e-3)


def test_a_series_with_several_rows_gets_their_mean(tmp_path):
    (tmp_path / "images").mkdir()
    random, names = np.random.default_rng(0), [f"case{number}.nii.gz" for number in range(3)]
    for name in names:
        nibabel.save(nibabel.Nifti1Image(random.random((16, 16, 4), np.float32), np.eye(4)), tmp_path / "images" / name)
    vectors = random.normal(size=(6, 5))
    np.save(tmp_path / "slices.npy", vectors)
    (tmp_path / "slices_paths.json").write_text(json.dumps([f"/old/images/{name}" for name in names * 2]))
    start = ["--images", tmp_path / "images", "--classes", "a,b", "--unit", "series"]
    cli("init", tmp_path / "project", *start, "--encoder", tmp_path / "slices.npy")
    (kept,) = (tmp_path / "project").glob(".*/own-embeddings/*/*.npy")
    items = ProjectFolder(tmp_path / "project").items()
    order = [names.index(items[key].path) for key in sorted(items)]
    np.testing.assert_allclose(np.load(kept), ((vectors[:3] + vectors[3:]) / 2)[order], atol=1e-6)
