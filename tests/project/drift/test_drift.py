"""`diagnose drift` on the phantom, whose other site has a scanner that blurs."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from diagnose import Project, UserError
from diagnose.project.drift import new_images
from helpers import Clinic, cli, rows, slices


def write_folder(folder, pictures):
    folder.mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(folder / f"{number:03d}.png")
    return folder


def usual(count, seed=1000, view=0):
    return slices(count, view, seed, 24)[0]


def blurred(count):
    return gaussian_filter(usual(count, 2000), (0, 1, 1))


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    clinic = Clinic(tmp_path_factory.mktemp("drift"))
    clinic.add(120)
    clinic.init("--patient-pattern", "{patient}/*", labeled=0)
    Project(clinic.project).label(dict(list(clinic.truth.items())[:75]))
    return clinic


def drift(clinic, folder, *options):
    return json.loads(clinic("drift", folder, "--json", *options))


def test_another_site_raises_it_and_more_of_the_same_does_not(clinic, tmp_path):
    same = drift(clinic, write_folder(tmp_path / "same", [*usual(36), *usual(6, view=1)]))
    assert (same["verdict"], same["signs"], same["images"], same["known_images"]) == ("no drift", [], 42, 195)
    assert same["refused"]["usual"] == pytest.approx(30 / 195, abs=0.06)  # of the archive, and not the labels' 40%
    assert [shift["name"] for shift in same["classes"]] == clinic.classes
    other = drift(clinic, write_folder(tmp_path / "other", blurred(42)))
    assert other["verdict"] == "drift" and "features" in other["signs"]
    assert Project(clinic.project).drift(tmp_path / "other") == other


def test_the_share_refused_is_predicts_and_more_junk_raises_it(clinic, tmp_path):
    folder = write_folder(tmp_path, [*usual(8), *usual(32, view=1)])
    judged, predicted = drift(clinic, folder), Project(clinic.project).predict(folder)
    assert "refused" in judged["signs"] and judged["refused"]["new"] == (predicted["label"] == "ood").mean()
    p_id = {row["path"]: float(row["p_id"]) for row in rows(clinic.project / "drift/drift.csv")}
    assert p_id == pytest.approx(dict(zip(predicted["path"], predicted["p_id"], strict=True)), abs=1e-3)


def test_one_class_alone_is_a_shift_in_classes(clinic, tmp_path):
    for patient, pixels in enumerate(usual(150)[::3]):
        write_folder(tmp_path / f"p{patient}", [pixels])
    judged = drift(clinic, tmp_path)
    liver = judged["classes"][0]
    assert "classes" in judged["signs"] and liver["new"] > 0.6 and liver["usual"] == pytest.approx(1 / 3, abs=0.1)


def test_the_page_starts_with_the_strangest_image_and_names_stay_text(clinic, tmp_path):
    folder = write_folder(tmp_path / "new", usual(20))
    Image.fromarray(np.random.default_rng(0).integers(256, size=(24, 24), dtype=np.uint8)).save(folder / "<b>.png")
    (folder / "broken.png").write_bytes(b"no picture")
    said = clinic("drift", folder, "--out", tmp_path / "out")
    assert said.startswith("No drift.") and said.endswith(f"Page: {tmp_path / 'out/drift.html'}\n")
    page = (tmp_path / "out/drift.html").read_text()
    assert page.split('alt="')[1].startswith("&lt;b&gt;.png") and "<b>" not in page
    assert rows(tmp_path / "out/drift.csv")[0]["path"] == "<b>.png"


def test_a_few_images_or_a_few_patients_are_too_few(clinic, tmp_path):
    assert drift(clinic, write_folder(tmp_path / "few", blurred(5)))["verdict"] == "too few to tell"
    for patient, pictures in enumerate(np.split(blurred(30), 3)):
        write_folder(tmp_path / f"three/p{patient}", pictures)
    judged = drift(clinic, tmp_path / "three")
    assert (judged["verdict"], judged["patients"], judged["are_patients_guessed"]) == ("too few to tell", 3, False)


def test_the_projects_own_images_raise_nothing_and_hide_nothing(clinic, tmp_path):
    copy = shutil.copytree(clinic.images, tmp_path / "copy")
    for folder, own in ((clinic.images, 195), (copy, 195), (clinic.images / "p20", 3)):
        judged = drift(clinic, folder)
        assert (judged["verdict"], judged["images"], judged["own_images"]) == ("no drift", 0, own)
    write_folder(copy, blurred(30))
    judged = drift(clinic, copy)
    assert (judged["verdict"], judged["images"], judged["own_images"]) == ("drift", 30, 195)


def test_a_part_of_the_archive_without_labels_is_compared_with_the_rest(tmp_path):
    clinic = Clinic(tmp_path)
    clinic.add(60)
    clinic.init(labeled=60)
    judged = drift(clinic, write_folder(clinic.images / "site", blurred(40)))
    assert (judged["verdict"], judged["images"], judged["known_images"]) == ("drift", 40, 135)


def test_a_large_folder_is_sampled(clinic, tmp_path, monkeypatch):
    monkeypatch.setattr(new_images, "MOST_PICTURES", 20)
    assert "Compared a random 20 images" in clinic("drift", write_folder(tmp_path, usual(50)))


def test_mistakes_are_named(clinic, tmp_path):
    (tmp_path / "model.safetensors").touch()
    (tmp_path / "empty").mkdir()
    for arguments, message in (
        ((clinic.project, tmp_path / "none"), "There is no folder"),
        ((clinic.project, tmp_path / "empty"), "no readable image"),
        ((clinic.project, clinic.images, "--out", clinic.images / "out"), "--out"),
        ((tmp_path, clinic.images), "single model"),
    ):
        with pytest.raises(UserError, match=message):
            cli("drift", *arguments)
