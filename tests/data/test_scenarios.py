import hashlib
import pickle
import shutil

import numpy as np
import pytest

from diagnose import UserError
from diagnose.data.corruptions import blur, corrupt, miscrop, over_expose, under_expose
from diagnose.data.scenario import load_scenario
from diagnose.data.sources import catalog
from diagnose.data.splits import draw_split
from diagnose.imaging.ids import image_id
from helpers import SHARED, needs_real_data, slices


def counts(split):
    return (
        len(split.start.ids),
        int(split.truth.on_target.sum() - split.start.on_target.sum()),
        int((~split.truth.on_target).sum()),
    )


def assert_disjoint(split):
    ids = np.concatenate([split.corpus.ids, split.test.ids, split.validation.ids])
    assert len(set(ids)) == len(ids)
    assert [image_id(pixels).encode() for pixels in split.images.pictures(ids[::50])] == list(ids[::50])


@needs_real_data
@pytest.mark.parametrize(
    "name, expected, test",
    [
        ("skin-unrelated", (140, 1039, 5000), 582),
        ("brain-corrupted", (30, 1650, 8000), 736),
        ("brain-views", (30, 390, 2529), 263),
    ],
)
def test_stand_ins_have_their_stated_sizes(name, expected, test):
    split = draw_split(load_scenario(name), SHARED, 0)
    assert (counts(split), len(split.test)) == (expected, test)
    assert_disjoint(split)


@pytest.mark.parametrize("name, expected, test", [("b", (110, 1650, 8000), 3300), ("c", (50, 750, 8000), 1500)])
def test_the_papers_scenarios_on_files_of_the_official_layout(name, expected, test, tmp_path, monkeypatch):
    from medmnist.info import INFO

    random = np.random.default_rng(0)
    for source in ("organamnist", "organcmnist", "organsmnist"):
        arrays = {}
        for split, size in (("train", 10_010), ("test", 3410)):
            arrays[f"{split}_images"] = random.integers(0, 256, (size, 28, 28), "u1")
            arrays[f"{split}_labels"] = (np.arange(size) % 11).astype("u1")[:, None]
        np.savez(tmp_path / f"{source}.npz", **arrays)
        monkeypatch.setitem(INFO[source], "MD5", hashlib.md5((tmp_path / f"{source}.npz").read_bytes()).hexdigest())
    split = draw_split(load_scenario(name), tmp_path, 0)
    assert counts(split) == pytest.approx(expected, abs=20)  # a crop of nothing but padding is one black image
    assert len(split.test) == test
    assert_disjoint(split)


def test_cifar_is_read_through_torchvision_and_resized(scenario, tmp_path, monkeypatch):
    from torchvision.datasets import CIFAR10

    def save(name, content):
        (tmp_path / CIFAR10.base_folder).mkdir(exist_ok=True)
        (tmp_path / CIFAR10.base_folder / name).write_bytes(pickle.dumps(content))
        return hashlib.md5(pickle.dumps(content)).hexdigest()

    batch = {"data": np.random.default_rng(0).integers(0, 256, (40, 3072), "u1"), "labels": [0] * 40}
    monkeypatch.setattr(CIFAR10, "train_list", [["a", save("a", batch)]])
    monkeypatch.setattr(CIFAR10, "test_list", [["b", save("b", batch)]])
    monkeypatch.setitem(CIFAR10.meta, "md5", save("batches.meta", {"label_names": ["x"]}))
    scenario.write_text(scenario.read_text().replace("junk.npz", "cifar10, count: 25"))
    split = draw_split(load_scenario(str(scenario)), tmp_path, 0)
    assert counts(split) == (9, 60, 25)
    assert split.images.pixels.shape[1:] == (16, 16)


@needs_real_data
def test_an_official_file_is_checked_against_its_checksum(tmp_path):
    shutil.copy(SHARED / "breastmnist.npz", tmp_path)
    assert catalog.open_source("breastmnist", tmp_path).size("train") == 546
    (tmp_path / "breastmnist.npz").unlink()
    (tmp_path / "breastmnist.npz").write_bytes((SHARED / "breastmnist.npz").read_bytes()[:-9])
    with pytest.raises(UserError, match=r"breastmnist\.npz does not match the official checksum"):
        catalog.open_source("breastmnist", tmp_path)


def test_downloads_happen_on_request_and_only_whole(tmp_path, monkeypatch, web):
    from medmnist.info import INFO

    origin, folder = tmp_path / "origin.npz", tmp_path / "data"
    origin.write_bytes(b"whole")
    monkeypatch.setitem(INFO, "toymnist", {"url": f"{web}/origin.npz", "MD5": hashlib.md5(b"whole").hexdigest()})
    with pytest.raises(UserError, match=r"toymnist\.npz is not in .*data.*offline"):
        catalog.locate("toymnist", folder, download=True)
    monkeypatch.delenv("DIAGNOSE_OFFLINE")
    with pytest.raises(UserError, match="diagnose fetch toymnist"):
        catalog.locate("toymnist", folder)
    origin.write_bytes(b"who")
    with pytest.raises(UserError, match=r"Could not download toymnist\.npz.*put it in"):
        catalog.locate("toymnist", folder, download=True)
    assert not list(folder.iterdir())
    origin.write_bytes(b"whole")
    assert catalog.locate("toymnist", folder, download=True)[0].read_bytes() == b"whole"


def test_the_seed_draws_the_split(scenario, tmp_path):
    first, again, other = (draw_split(load_scenario(str(scenario)), tmp_path, seed).start.ids for seed in (1, 1, 2))
    assert list(first) == list(again) != list(other)


def test_a_test_image_or_patient_is_in_no_other_set(scenario, tmp_path):
    arrays = dict(np.load(tmp_path / "organs.npz"))
    arrays["train_images"][20:23] = arrays["test_images"][:3]
    np.savez(tmp_path / "organs.npz", **arrays, train_patient=np.arange(90), test_patient=np.arange(30) % 6)
    scenario.write_text("id: {source: organs.npz, group: patient}\nstart_per_class: 1\n")
    split = draw_split(load_scenario(str(scenario)), tmp_path, 0)
    allowed = np.delete(arrays["train_images"], [0, 1, 2, 3, 4, 5, 20, 21, 22], 0)
    assert set(split.corpus.ids) == {image_id(pixels).encode() for pixels in allowed}


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("start_per_class: 3", "start_per_clas: 3", "Did you mean 'start_per_class'"),
        ("start_per_class: 3", "start_per_class: 31", "class 0 has only 30"),
        ("start_per_class: 3", "start_per_class: 3\nstart_per_class: 4", "set twice"),
        ("junk.npz", "junk.npz, count: 500", "90 are left"),
        ("junk.npz", "gone.npz", "no gone.npz in"),
        ("organs.npz", "organs.npz, where: {view: 1}", "train_view"),
    ],
)
def test_a_bad_scenario_is_explained(scenario, tmp_path, old, new, message):
    scenario.write_text(scenario.read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        draw_split(load_scenario(str(scenario)), tmp_path, 0)


def test_class_names_in_yaml_stay_text(scenario):
    scenario.write_bytes(
        b"\xef\xbb\xbf" + (scenario.read_text() + "classes: [01, No, 1.0]\n").replace("\n", "\r\n").encode()
    )
    assert load_scenario(str(scenario)).classes == ["01", "No", "1.0"]


def test_corruptions_do_what_they_say():
    pixels, random = slices(1, size=28)[0][0], np.random.default_rng(0)
    assert np.abs(np.diff(blur(pixels, random).astype(int))).mean() < np.abs(np.diff(pixels.astype(int))).mean() / 2
    assert 0.01 <= under_expose(pixels, random).mean() / pixels.mean() <= 0.3
    assert (over_expose(pixels, random) >= np.minimum(2 * pixels.astype(int), 255)).all()
    assert miscrop(pixels, random).shape == pixels.shape
    assert len({corrupt(pixels, variant).tobytes() for variant in [*range(8), *range(8)]}) == 8
