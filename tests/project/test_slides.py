"""Projects on whole slides, and on their tiles."""

import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from diagnose import Project
from diagnose.base.errors import UserError
from diagnose.data.phantom.slides import TILE, write_svs
from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.ids import id_array
from diagnose.imaging.reading import Reading
from diagnose.imaging.slides.headers import NO_SLIDE
from diagnose.project.folder import ProjectFolder
from diagnose.project.pixels import thumbnails_of
from diagnose.project.state import State
from diagnose.project.storage.index import slide_scan
from diagnose.project.storage.index.database import Index
from helpers import TINY_ENCODER, cli, rows, run, write_rows
from slide_files import damage, drawn_slide, write_dicom_slide, write_ome, write_pyramid

READINGS = {"slide": Reading(slices=16, unit="slide", tile_microns=128), "tile": Reading(unit="tile", tile_microns=128)}
SMALL = {"classes": "normal,tumour", "encoder": TINY_ENCODER, "input_size": 32}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides") / "sample"
    assert "--unit tile --classes normal,tumour" in cli("phantom", folder, "--unit", "tile", "--count", 5)
    return folder


def indexed(folder, unit):
    index = Index(folder, sizes=[32], reading=READINGS[unit], salt="salt")
    index.scan(Archive(folder / "images"), None)
    return index


def features_in(path):
    collection = json.loads(path.read_text())
    assert collection["type"] == "FeatureCollection"
    return [(feature["geometry"]["coordinates"][0], feature["properties"]) for feature in collection["features"]]


def square(x, y):
    return [[x, y], [x + TILE, y], [x + TILE, y + TILE], [x, y + TILE], [x, y]]


def test_slides_without_a_unit_are_told_the_options(sample, tmp_path):
    with pytest.raises(UserError, match=r"--unit slide .* --unit tile"):
        Project.create(tmp_path / "project", images=sample / "images", **SMALL)


@pytest.mark.parametrize("unit", READINGS)
def test_the_index_follows_the_folder(tmp_path, unit):
    images, (pixels, kinds, _) = tmp_path / "images", drawn_slide()
    full = write_dicom_slide(images / "dicom", pixels)
    Image.fromarray(pixels).save(images / "photo.png")
    index = indexed(tmp_path, unit)
    corners = [f"#{TILE * column},{TILE * row}" for row, column in np.argwhere(kinds != "glass")]
    ends = sorted(corners) if unit == "tile" else [""]
    assert [file.path for file in index.files()] == [f"dicom/{full.name}{end}" for end in ends]
    assert index.problems() == {"photo.png": NO_SLIDE} and len(index.stamps(index.files()[0].path)) == 2
    assert index.oddities()[0].line.startswith("2 label or overview pictures")
    ids = [file.id for file in index.files()]
    assert index.scan(Archive(images), None) == 0
    shutil.rmtree(images / "dicom")
    write_ome(images / "converted.ome.tif", pixels)
    assert [file.id for file in indexed(tmp_path, unit).files()] == ids
    write_ome(images / "converted.ome.tif", pixels, microns=None)
    with pytest.raises(UserError, match="no readable slide"):
        indexed(tmp_path, unit)
    assert not index.files()


@pytest.mark.parametrize("unit", READINGS)
def test_only_a_copy_of_a_slide_is_linked(tmp_path, unit):
    (images := tmp_path / "images").mkdir()
    pixels, kinds, _ = drawn_slide()
    write_pyramid(images / "a.tif", pixels)
    write_svs(images / "b.svs", pixels, 1, "compressed again")
    write_pyramid(images / "c.tif", drawn_slide(1).pixels)
    # The next section: alike from afar, with other cells in each place.
    blocks = pixels.reshape(-1, 8, pixels.shape[1] // 8, 8, 3)
    write_pyramid(images / "d.tif", blocks[:, ::-1, :, ::-1].reshape(pixels.shape))
    index = indexed(tmp_path, unit)
    paths = {file.version: file.path for file in index.files()}
    pairs = [sorted(map(paths.get, link)) for link in index.copies()[0]]
    assert len(pairs) == (np.count_nonzero(kinds != "glass") if unit == "tile" else 1)
    assert all(second == first.replace("a.tif", "b.svs") != first for first, second in pairs)
    (images / "b.svs").unlink()
    assert indexed(tmp_path, unit).copies()[0] == []


def test_damaged_tiles_are_named_at_every_scan(tmp_path):
    (images := tmp_path / "images").mkdir()
    pixels, kinds, _ = drawn_slide()
    # At a quarter of a micron, tiles come from the largest level, and the tissue is found in the next.
    write_pyramid(images / "a.tif", pixels.repeat(4, 0).repeat(4, 1), 0.25, tile=(512, 512), compression="jpeg")
    damage(images / "a.tif", 3 * kinds.shape[1] + 2)
    count = np.count_nonzero(kinds != "glass")
    for _ in range(2):
        index = indexed(tmp_path, "tile")
        assert index.problems() == {"a.tif": f"1 of its {count} tiles failed: it is truncated or damaged"}
        assert len(index.files()) == count - 1


def test_too_many_tiles_are_refused_before_any_is_indexed(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(slide_scan, "MAX_TILES_IN_PROJECT", 100)
    index = Index(tmp_path, sizes=[32], reading=READINGS["tile"], salt="salt")
    with pytest.raises(UserError, match="raise tile_microns, or use --unit slide"):
        index.scan(Archive(sample / "images"), None)
    assert not index.files()


def test_tiles_are_read_from_their_slides_wherever_those_move(tmp_path):
    (images := tmp_path / "images").mkdir()
    pixels = drawn_slide().pixels
    write_pyramid(images / "a.tif", pixels)
    Project.create(tmp_path / "project", images=images, unit="tile", **SMALL | {"input_size": TILE})
    cli("link", tmp_path / "project", "--images", images.rename(tmp_path / "moved"))
    state = State(ProjectFolder(tmp_path / "project"))
    (key,) = (key for key, item in state.items.items() if item.path == "a.tif#512,384")
    for tile in (thumbnails_of(state).pictures(id_array([key]))[0], state.source(key).open().shown()):
        np.testing.assert_array_equal(tile, pixels[384:512, 512:640])
    assert state.folder.index.path.stat().st_size < len(state.items) * TILE**2 * 3 / 4


def test_a_slide_stays_on_one_side_whatever_a_table_says(sample, tmp_path):
    truth = rows(sample / "truth.csv")
    table = [{**row, "patient": f"p{number}"} for number, row in enumerate(truth[:40:4])]
    labels = write_rows(tmp_path / "labels.csv", table)
    project = Project.create(tmp_path / "project", images=sample / "images", unit="tile", labels=labels, **SMALL)
    drawn = project.next(holdout=1)
    state = State(ProjectFolder(project.path))
    (test_slide,) = {path.partition("#")[0] for path in drawn["path"]}
    assert test_slide not in {state.items[key].files[0].file for key in state.corpus}
    assert len({(item.files[0].file, state.patients.of(key)) for key, item in state.items.items()}) == 5
    assert state.patients.count() == 5


def test_tiles_from_init_to_qupath(sample, tmp_path):
    truth = rows(sample / "truth.csv")
    project = Project.create(tmp_path / "project", images=sample / "images", unit="tile", **SMALL)
    project.label({row["path"]: row["label"] for row in truth[::2]})
    assert set(project.next(6)["path"]) < {row["path"] for row in truth[1::2]}
    table = project.predict(sample / "images", tmp_path / "answers.csv")
    assert sorted(table["path"]) == sorted(row["path"] for row in truth)
    own = table[table["path"].str.startswith("slide-002.svs#")].to_dict("records")
    features = features_in(tmp_path / "answers-geojson/slide-002.svs.geojson")
    for row, (ring, properties) in zip(own, features, strict=True):
        assert ring == square(*map(int, row["path"].partition("#")[2].split(",")))
        assert (properties["objectType"], properties["classification"]["name"]) == ("tile", row["label"])
        assert properties["measurements"]["probability:tumour"] == pytest.approx(row["probability:tumour"], rel=1e-5)


def test_slides_from_init_to_qupath_and_the_export(tmp_path):
    (images := tmp_path / "images").mkdir()
    slides = {f"{seed}.svs": drawn_slide(seed, ["tumour", "normal"][seed % 2]) for seed in range(12)}
    for name, slide in slides.items():
        write_svs(images / name, slide.pixels, 1, "Anna")
    project = Project.create(tmp_path / "project", images=images, unit="slide", **SMALL)
    project.label({name: slide.label for name, slide in slides.items()})
    (new := tmp_path / "new").mkdir()
    shutil.copy(images / "0.svs", new)
    (row,) = project.predict(new, tmp_path / "answers.csv").to_dict("records")
    (outline, whole), *others = features_in(tmp_path / "answers-geojson/0.svs.geojson")
    assert outline[2] == [1152, 896] and whole["classification"]["name"] == row["label"] == "tumour"
    tiles = [ring for ring, properties in others if properties["objectType"] == "tile"]
    assert tiles == [square(TILE * x, TILE * y) for y, x in np.argwhere(slides["0.svs"].kinds != "glass")]
    deciding = [ring[0] for ring, properties in others if properties["objectType"] == "annotation"]
    assert row["decided_by"] == "; ".join(f"tile at {x},{y}" for x, y in deciding)
    assert slides["0.svs"].kinds[deciding[0][1] // TILE, deciding[0][0] // TILE] == "tumour"

    project.export(tmp_path / "model")
    printed = json.loads(run(sys.executable, tmp_path / "model/predict.py", "0.svs", cwd=new).stdout)
    assert [ring for ring, _ in features_in(new / "predictions/0.svs.geojson")[1 : len(tiles) + 1]] == tiles
    assert printed["decided_by"] == row["decided_by"]
    assert printed["probabilities"]["tumour"] == pytest.approx(row["probability:tumour"], abs=1e-3)
