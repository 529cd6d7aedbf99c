"""Cases of several channels, studies, slides and tiles, through the commands that show them and hand them over."""

import re
import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
import pytest
from cases import CHANNELS, case_voxels, view_pixels, write_cases, write_study_folders
from PIL import Image

from diagnose import Project, UserError
from diagnose.data.phantom.slides import write_slides
from diagnose.imaging.archives.archive import Archive
from diagnose.project.drift import new_images
from diagnose.project.folder import ProjectFolder
from helpers import TINY_ENCODER, cli, rows
from slide_files import shows_label

KINDS = {  # the options of `init`, and what writes the archive
    "channels": ({"unit": "series", "channels": CHANNELS}, lambda to: write_cases(to, 10, lacking=[(0, "t1")])),
    "study": ({"unit": "study"}, lambda to: write_study_folders(to, 10)),
    "slide": ({"unit": "slide"}, lambda to: write_slides(to, 8)),
    "tile": ({"unit": "tile"}, lambda to: write_slides(to, 3, by_tile=True)),
}


class Made(NamedTuple):
    kind: str
    folder: Path
    project: Project
    labels: dict[str, str]


@pytest.fixture(scope="module", params=KINDS)
def made(request, tmp_path_factory):
    folder, (options, write) = tmp_path_factory.mktemp(request.param), KINDS[request.param]
    truth = write(folder / "images")
    classes = sorted(set(truth.values()) - {"ood"})
    model = {"encoder": TINY_ENCODER, "input_size": 32}
    project = Project.create(folder / "project", images=folder / "images", classes=classes, **options, **model)
    labels = dict(list(truth.items())[:-2])
    project.label(labels)
    project.next(2)
    shutil.copytree(folder / "images", folder / "copy")
    return Made(request.param, folder, project, labels)


def test_explain_answers_as_predict_does_in_the_project_and_outside_it(made):
    predicted = made.project.predict(made.folder / "copy").set_index("path")
    path = predicted.index[predicted.label == made.project.classes()[1]][0]
    for name in (path, made.folder / "copy" / path):
        found = made.project.explain(name)
        for key in predicted.columns.intersection(["label", "confidence", "p_id", "decided_by"]):
            assert found[key] == pytest.approx(predicted[key][path], abs=1e-4)
    if made.kind == "tile":
        for slide in (path.partition("#")[0], made.folder / "copy" / path.partition("#")[0]):
            with pytest.raises(UserError, match=r"Name one, such as .*#\d+,\d+"):
                made.project.explain(slide)
    else:
        assert re.match(
            {"channels": "slice ", "study": "(lateral|frontal)", "slide": "tile at"}[made.kind], found["decided_by"]
        )
    nearest = made.project.similar(made.folder / "copy" / path, count=1).iloc[0]
    assert (nearest["path"], nearest["similarity"]) == (path, pytest.approx(1, abs=1e-2))


def test_the_dataset_has_every_channel_view_and_tile(made):
    out = made.folder / "set"
    table = made.project.dataset(out, class_folders=True).set_index("path")
    path, row = table.index[0], table.iloc[0]
    start, images = f"train/{row['label']}/{row['id']}", made.folder / "images"
    written = {str(file.relative_to(out)).removeprefix(start): file for file in out.glob(f"{start}*") if file.is_file()}
    written |= {f"/{file.name}": file for file in (out / start).glob("*")}
    few, every = (
        made.project.torch_dataset(size=16, all_parts=is_all, with_ood=True)[0][0] for is_all in (False, True)
    )
    if made.kind == "channels":
        assert row["file"] == f"|{images}/{path}_flair.nii.gz|{images}/{path}_t1ce.nii.gz"
        assert written.keys() == {"_flair.nii.gz", "_t1ce.nii.gz"}
        assert np.array_equal(nibabel.load(written["_t1ce.nii.gz"]).get_fdata().T, case_voxels(0, "t1ce"))
        assert (few.shape, every.shape) == ((7, 3, 3, 16, 16), (8, 3, 3, 16, 16))
        assert every.amax((0, 2, 3, 4)).bool().tolist() == [False, True, True]
    elif made.kind == "study":
        assert written.keys() == {"/view1.png", "/view2.png"} and every.shape == (2, 3, 16, 16)
        assert np.array_equal(Image.open(written["/view2.png"]), view_pixels(0, "lateral"))
    elif made.kind == "slide":
        assert len(written) == len(every) > len(few) == 16
    else:
        assert written.keys() == {".png"} and every.shape == (3, 16, 16)

    made.project.label({path: "skip"})
    made.project.dataset(out, class_folders=True)
    made.project.label({path: row["label"]})
    assert not list(out.glob(f"{start}*"))


def test_a_key_part_goes_by_its_name(made):
    path = next(path for path, label in made.labels.items() if label == made.project.classes()[1])
    name = made.project.explain(path)["decided_by"]
    labels = made.project.labels().set_index("path")
    made.project.label(labels.loc[[path]].assign(key_slice=name))
    given_back = made.project.labels().set_index("path").loc[path].get("key_slice", "")
    assert set(given_back.split("; ")) == set(name.split("; "))


def test_the_pages_count_in_the_units_own_words_and_show_no_slides_label(made):
    project, folder = made.project, made.folder
    plural = {"channels": "cases", "study": "studies"}.get(made.kind, f"{made.kind}s")
    assert re.match(rf"Round 1\. \d+ {plural}:", cli("status", project.path))
    assert len(project.audit()[0]) == 2
    drift = project.drift(folder / "copy")
    assert (drift["verdict"], drift["own_images"]) == ("no drift", len(made.labels) + 2)
    project.dataset(folder / "set", class_folders=True)
    tasks = [
        project.path / f"rounds/001/labelstudio/images/{row['id']}.png"
        for row in rows(project.path / "rounds/001/batch.csv")
    ]
    width, height = Image.open(tasks[0]).size
    assert width == {"channels": 3 * height, "study": 2 * height}.get(made.kind, width)
    pictures = [*project.path.glob("rounds/**/*.png"), *project.path.glob("audit/*.png"), *folder.glob("set/**/*.png")]
    assert not any(shows_label(np.asarray(Image.open(picture).convert("RGB"))) for picture in pictures)


def test_a_sample_for_drift_keeps_the_files_of_an_item_together(made, monkeypatch):
    monkeypatch.setattr(new_images, "MOST_SERIES", 2)
    monkeypatch.setattr(new_images, "_MOST_TILED", 2)
    archive, settings = Archive(made.folder / "copy"), ProjectFolder(made.project.path).settings
    paths = sorted(archive.list().files)
    chosen = new_images._files_of_some(archive, paths, settings, {})
    item_of = {path: re.search(r"\d+", path)[0] for path in paths}
    items = {item_of[path] for path in chosen}
    assert len(items) == 2 and sorted(chosen) == [path for path in paths if item_of[path] in items]


@pytest.mark.parametrize("made", ["tile"], indirect=True)
def test_train_sets_whole_slides_apart(made):
    regimen = {"steps": 1, "batch_size": 2, "encoder": "resnet18-small"}
    metrics = made.project.train(made.folder / "trained", method="baseline", regimen=regimen)
    usable = Counter(path.partition("#")[0] for path, label in made.labels.items() if label != "ood")
    assert metrics["labeled"] in usable.values()
