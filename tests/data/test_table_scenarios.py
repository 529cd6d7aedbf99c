"""Scenarios that are a folder with a table."""

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from diagnose import UserError
from diagnose.cli.simulations import check_scenarios
from diagnose.data.scenario import load_scenario
from diagnose.data.splits import draw_split
from diagnose.flows.simulate import source_files
from diagnose.imaging.ids import id_list, image_id
from diagnose.jobs import SimulationSettings
from helpers import SHARED, edited, needs_real_data, rows, slices, write_rows


@pytest.fixture
def table(tmp_path):
    """Two images a patient; the last 30 are junk."""
    (tmp_path / "set").mkdir()
    found = []
    for at, pixels in enumerate([*slices(120, size=64)[0], *slices(30, 1, 1, 64)[0]]):
        Image.fromarray(pixels).save(tmp_path / f"set/{at:03d}.png")
        found.append({"file": f"{at:03d}.png", "label": "ood" if at >= 120 else "abc"[at % 3], "patient": at // 2})
    return write_rows(tmp_path / "set/labels.csv", found)


def numbers(table, ids):
    by_id = {image_id(np.asarray(Image.open(path))): path.stem for path in table.parent.glob("*.png")}
    return {int(by_id[key]) for key in id_list(ids)}


def draw(table, seed=0):
    return draw_split(load_scenario(str(table.parent)), table.parent, seed)


def described(table, **changes):
    content = {"folders": {"mine": {"images": "set", "table": "set/labels.csv", **changes.pop("folder", {})}}}
    content |= {"id": {"source": "mine", "labels": ["a", "B"]}, "start_per_class": 2, **changes}
    (path := table.parent.parent / "mine.yaml").write_text(yaml.safe_dump(content))
    return draw_split(load_scenario(str(path)), path.parent, 0)


def test_a_folder_is_split_by_patient_and_the_same_for_every_seed(table):
    split, other = draw(table), draw(table, 1)
    corpus, test, validation = (numbers(table, each.ids) for each in (split.corpus, split.test, split.validation))
    assert split.classes == ["a", "b", "c"] and (~split.truth.on_target).sum() == 30
    assert len(corpus) + len(test) + len(validation) == 150 and 15 < len(test) < 45
    assert not {at // 2 for at in test} & {at // 2 for at in corpus | validation}
    assert [min(numbers(table, split.test.ids[at : at + 1])) % 3 for at in range(9)] == split.test.targets[:9].tolist()
    assert np.array_equal(split.test.ids, other.test.ids) and not np.array_equal(split.start.ids, other.start.ids)


def test_one_of_several_copies_is_kept_and_none_where_they_disagree(table):
    found = rows(table)
    for at in range(40):
        pixels = np.asarray(Image.open(table.parent / f"{at:03d}.png"))
        Image.fromarray(edited(pixels, "brightened")).save(table.parent / f"{200 + at}.png")
        found.append({"file": f"{200 + at}", "label": found[at]["label"] if at else "c", "patient": ""})
    split = draw(write_rows(table, found))
    kept = [at % 200 for each in (split.corpus, split.test, split.validation) for at in numbers(table, each.ids)]
    assert sorted(kept) == list(range(1, 150))


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same(table):
    clean, frame = draw(table), pd.read_csv(table)
    frame = frame.rename(columns=str.title).assign(Patient=frame.patient.astype(float))[::-1]
    table.write_text("Export\r\n\r\n" + frame.to_csv(sep=";", index=False, lineterminator="\r\n"), "utf-8-sig")
    again = draw(table)
    assert np.array_equal(clean.test.ids, again.test.ids) and np.array_equal(clean.start.ids, again.start.ids)


def test_a_given_split_further_columns_and_a_majority_are_read(table):
    found = [
        row | {"second": row["label"], "third": "c", "site": at % 2, "split": "Test" if at < 21 else "train"}
        for at, row in enumerate(rows(table))
    ]
    write_rows(table, found)
    folder, junk = (
        {"label_column": ["label", "second", "third"]},
        {"source": "mine", "labels": ["ood"], "where": {"site": 1}},
    )
    split = described(table, folder=folder, ood=junk)
    assert numbers(table, split.test.ids) == {at for at in range(22) if at % 3 < 2}  # 21 is of a test patient
    assert (~split.truth.on_target).sum() == 15


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"id": {"source": "mine", "labels": ["a", "bb"]}}, "Did you mean 'b'"),
        ({"id": {"source": "mine", "where": {"site": 1}}}, "no column 'site'"),
        ({"folder": {"images": "gone"}}, "no folder"),
        ({"folder": {"path_column": "label", "label_column": "file"}}, "150 rows .* name no file"),
    ],
)
def test_a_mistake_is_named(table, changes, message):
    with pytest.raises(UserError, match=message):
        described(table, **changes)


def test_the_user_is_told_how_the_labels_were_read(table, capsys):
    table.write_text(table.read_text().replace("ood", "junk"))
    check_scenarios([str(table.parent)], SimulationSettings())
    assert "a 40, b 40, c 40, junk 30.\nThe classes are a, b, c, junk. There is no junk" in capsys.readouterr().out
    table.rename(table.with_name("metadata.csv"))
    with pytest.raises(UserError, match=r"labels\.csv"):
        draw(table)


def test_the_cache_knows_a_changed_label_or_image(table):
    def key():
        return source_files(load_scenario(str(table.parent)), table.parent, False).key["images"]

    keys = [key(), key()]
    table.write_text(table.read_text().replace(",a,", ",b,", 1))
    keys.append(key())
    Image.new("L", (9, 9)).save(table.parent / "000.png")
    assert keys[0] == keys[1] and len({*keys, key()}) == 3


@needs_real_data
def test_no_real_brain_slice_has_a_copy_on_the_other_side():
    from scipy.ndimage import gaussian_filter

    split = draw_split(load_scenario("brain-mri"), SHARED, 0)

    def detail(ids):
        small = np.array([Image.fromarray(each).resize((32, 32)) for each in split.images.pictures(ids)], float)
        rows = (small - gaussian_filter(small, (0, 2, 2))).reshape(len(ids), -1)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    assert (detail(split.test.ids) @ detail(split.corpus.ids).T).max() < 0.99
    assert 1 - (split.truth.on_target.sum() - 20) / (len(split.corpus.ids) - 20) == pytest.approx(0.8)
