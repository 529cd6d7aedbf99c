"""Similar images, explanations and the map."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import binary_dilation
from sklearn.manifold import trustworthiness

from diagnose import Project, UserError
from diagnose.imaging.preprocessing import letterbox_all
from diagnose.learning import projection
from diagnose.learning.networks import as_input
from diagnose.problems.stored_model import StoredModel
from helpers import TINY_ENCODER, cosine, rows, slices


def test_similarity_is_the_mean_cosine_of_the_pools_features(clinic):
    clinic.init()
    clinic("next", "--holdout", 10)
    test = {row["path"] for row in rows(clinic.table)}
    clinic("next", "--force")
    paths = [path for path in clinic.truth if path not in test]
    clinic("similar", paths[-1], clinic.images / paths[-2], "--out", out := clinic.folder / "like.csv")
    network = StoredModel.load(clinic.project / "rounds/002/model.safetensors").pool_model.load(None)
    pixels = letterbox_all((np.asarray(Image.open(clinic.images / path)) for path in paths), 32)
    features = network.features_and_lengths(as_input(torch.from_numpy(pixels)))[:, :-1].detach().numpy()
    expected = dict(zip(paths[:-2], cosine(features[:-2], features[-2:]).mean(1), strict=True))
    found = {row["path"]: float(row["similarity"]) for row in rows(out)}
    assert found == pytest.approx(expected, abs=1e-3) and list(found.values()) == sorted(found.values(), reverse=True)
    assert all(clinic.truth[path] == "ood" for path in list(found)[:10])


def test_a_file_from_outside_finds_its_original_before_there_is_any_label(clinic):
    clinic.init(labeled=0)
    Image.open(clinic.images / "p05/016.png").convert("RGB").save(example := clinic.folder / "016.bmp")
    best = Project.open(clinic.project).similar(example, count=3).iloc[0]
    assert (best["path"], best["similarity"]) == ("p05/016.png", pytest.approx(1, abs=1e-3))


def test_the_results_become_a_batch_and_the_open_batch_comes_along(clinic):
    clinic.init()
    clinic("next")
    clinic("import", clinic.fill(4))
    waiting = [row["path"] for row in rows(clinic.table)[4:]]
    clinic("similar", waiting[0], "--batch", 5, "--out", out := clinic.folder / "like.csv")
    wanted = [row["path"] for row in rows(out)][:5]
    assert [row["path"] for row in rows(clinic.table)] == wanted + waiting
    assert (clinic.status()["round"], clinic.status()["pending"]) == (2, 7)
    with pytest.raises(UserError, match="left to offer"):
        Project.open(clinic.project).offer(["p00/000.png"])


@pytest.mark.parametrize("command, suffix", [("similar", "csv"), ("explain", "png")])
def test_mistakes_are_named_and_no_image_is_written_over(clinic, command, suffix):
    clinic.init()
    (clinic.folder / "cut.png").write_bytes((clinic.images / "p00/000.png").read_bytes()[:90])
    out = clinic.folder / f"out.{suffix}"
    for image, to, message in [
        ("p00/999.png", out, "no file here"),
        (clinic.folder / "cut.png", out, "cannot serve as an example"),
        (clinic.images, out, "is a folder"),
        ("p00/000.png", clinic.images / f"p00/001.{suffix}", "among the images"),
        ("p00/000.png", clinic.folder / "out.txt", "must end in"),
    ]:
        with pytest.raises(UserError, match=message):
            clinic(command, image, "--out", to)
    assert not out.exists()


def test_the_activation_map_lies_on_the_phantoms_nodule(tmp_path):
    (images := tmp_path / "images").mkdir()
    random, (down, across), nodules = np.random.default_rng(0), np.mgrid[:64, :96], {}
    for at, body in enumerate(slices(72, size=64)[0]):
        pixels = np.pad(body // 2, [(0, 0), (0, 32)])  # not square, so that the model's padding must be taken off again
        if at % 2:
            row, column = random.uniform(12, 52, 2)
            nodules[at] = np.hypot(down - row, across - column) < 5
            pixels[nodules[at]] = 255
        Image.fromarray(pixels).save(images / f"{at}.png")
    options = {"encoder": TINY_ENCODER, "input_size": 96}
    project = Project.create(tmp_path / "project", images=images, classes=["clear", "nodule"], **options)
    project.label({f"{at}.png": ["clear", "nodule"][at % 2] for at in range(60)})
    project.next(1)
    predicted = project.predict(images).set_index("path")
    for at in range(61, 72, 2):
        found = project.explain(f"{at}.png", tmp_path / "why.png" if at == 61 else None)
        assert (found["label"], found["confidence"]) == (
            "nodule",
            pytest.approx(predicted.confidence[f"{at}.png"], abs=1e-4),
        )
        assert binary_dilation(nodules[at], iterations=2).flat[found["heat"].argmax()]
        assert len(found["nearest"]) == 4 and all(int(each["path"][:-4]) < 60 for each in found["nearest"])
    assert np.asarray(Image.open(tmp_path / "why.png")).std() > 0

    project.label({f"{at}.png": ["clear", "nodule"][at // 2 % 2] for at in range(60)})  # which says nothing of nodules
    found = project.explain("61.png", tmp_path / "why.png")
    assert found["heat"] is None and "chance" in found["why_no_heat"]


def test_the_nearest_labels_are_of_other_patients(clinic):
    clinic.init("--patient-pattern", "{patient}/*", labeled=6)
    nearest = Project.open(clinic.project).explain("p00/000.png")["nearest"]
    assert sorted(each["path"] for each in nearest) == ["p01/003.png", "p01/004.png", "p01/005.png"]
    Image.open(clinic.images / "p00/000.png").save(outside := clinic.folder / "copy.bmp")
    assert [each["id"] for each in Project.open(clinic.project).explain(outside)["nearest"]] == [
        each["id"] for each in nearest
    ]


def test_the_map_keeps_neighbours_together_beyond_its_sample(monkeypatch):
    monkeypatch.setattr(projection, "_LANDMARKS", 150)
    random = np.random.default_rng(0)
    features = (3 * random.normal(size=(6, 80))[np.arange(600) % 6] + random.normal(size=(600, 80))).astype("f4")
    places = projection.lay_out(features, np.arange(600), 0)
    assert trustworthiness(features, places, n_neighbors=99) > 0.99 and (places.min(), places.max()) == (0, 1)


@pytest.mark.parametrize("count", [1, 4, 5, 30])
@pytest.mark.parametrize("spread", [0, 1])
def test_few_or_identical_images_have_a_map(count, spread):
    places = projection.lay_out(spread * np.random.default_rng(0).normal(size=(count, 9)), np.arange(count), 0)
    assert places.shape == (count, 2) and ((places >= 0) & (places <= 1)).all()
