import numpy as np
import pandas as pd
import pytest
from PIL import Image

from diagnose import UserError
from diagnose.data.dataset import build_dataset
from diagnose.data.scenario import load_scenario
from diagnose.data.sources.catalog import CAMELYON_FOLDER, open_source, wilds_dataset
from diagnose.data.splits import draw_split
from helpers import SHARED, needs_real_data, rows, write_rows


@pytest.fixture
def camelyon(tmp_path):
    random, table = np.random.default_rng(0), []
    for number in range(500):
        slide = number // 10
        name = f"patient_{slide:03d}_node_1"
        (tmp_path / CAMELYON_FOLDER / "patches" / name).mkdir(parents=True, exist_ok=True)
        patch = Image.fromarray(random.integers(0, 256, (8, 8, 4), "u1"))
        patch.save(tmp_path / CAMELYON_FOLDER / "patches" / name / f"patch_{name}_x_{number}_y_7.png")
        table.append([f"{slide:03d}", 1, number, 7, number % 2, slide, slide // 10, 0])
    columns = ["patient", "node", "x_coord", "y_coord", "tumor", "slide", "center", "split"]
    pd.DataFrame(table, columns=columns).to_csv(tmp_path / CAMELYON_FOLDER / "metadata.csv")
    (tmp_path / CAMELYON_FOLDER / "RELEASE_v1.0.txt").touch()
    return tmp_path / CAMELYON_FOLDER


def test_the_reader_equals_that_of_wilds(camelyon):
    theirs = wilds_dataset(camelyon.parent, download=False)
    pd.read_csv(camelyon / "metadata.csv").to_csv(camelyon / "metadata.csv")  # loses the patients' zeros
    ours = open_source("camelyon17", camelyon.parent)
    assert ours.size("train") + ours.size("test") == len(theirs)
    for split in ("train", "test"):
        expected = [theirs[int(index)] for index in ours.column(split, "x_coord")]
        assert np.array_equal(
            ours.images(split, np.arange(len(expected))), [np.asarray(patch) for patch, *_ in expected]
        )
        found = np.c_[tuple(ours.column(split, name) for name in ("center", "slide", "labels"))]
        assert found.tolist() == [metadata[:3].tolist() for *_, metadata in expected]


def test_scenario_d_keeps_classes_and_reads_only_what_it_draws(camelyon):
    for slide in range(20, 30):  # centre 2 is in no set
        for patch in camelyon.glob(f"patches/patient_{slide:03d}*/*"):
            patch.unlink()
    split = draw_split(load_scenario("d"), camelyon.parent, 0)
    dataset = build_dataset(split.corpus, split.start, split.fixed_query)
    assert np.bincount(dataset.query.targets).tolist() == [10, 10]
    assert np.bincount(dataset.private.targets).tolist() == np.bincount(dataset.labeled.targets).tolist() == [50, 50]
    assert not set(dataset.query.ids) & {*dataset.pool, *dataset.labeled.ids, *split.test.ids}
    pool = split.truth.about(dataset.pool)
    assert (pool.on_target.sum(), (~pool.on_target).sum(), pool.targets.max()) == (60, 140, 1)


@needs_real_data
def test_skin_sites_has_its_stated_sizes():
    split = draw_split(load_scenario("skin-sites"), SHARED, 0)
    pool = split.truth.about(build_dataset(split.corpus, split.start, split.fixed_query).pool)
    assert (len(split.start.ids), len(split.fixed_query), pool.on_target.sum(), (~pool.on_target).sum()) == (
        80,
        20,
        240,
        1364,
    )


def test_a_live_project_of_mode_site_trains_on_other_sites_and_refuses_the_oracle(clinic):
    clinic.init("--mode", "site", labeled=0)
    table = [
        {"path": path, "label": label, "on_target": "yes" if n < 3 else "No"}
        for n, (path, label) in enumerate(list(clinic.truth.items())[:9])
    ]
    with pytest.raises(UserError, match="on_target must be yes or no"):
        clinic("import", write_rows(clinic.folder / "a.csv", [{**row, "on_target": ""} for row in table]))
    clinic("import", write_rows(clinic.folder / "a.csv", table))
    with pytest.raises(UserError, match="oracle"):
        clinic("next", "--strategy", "oracle")
    clinic("next")
    assert "on_target" in rows(clinic.table)[0]
    assert sorted(row["label"] for row in rows(clinic.table.with_name("ood.csv"))) == sorted(clinic.classes * 2)
    assert len(rows(clinic.table.with_name("labeled.csv"))) == 9
