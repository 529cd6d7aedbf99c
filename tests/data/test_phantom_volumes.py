"""The 3D phantom, as a scenario and as files."""

import numpy as np
import pytest

from diagnose import UserError
from diagnose.data.scenario import load_scenario
from diagnose.data.sources.source import ArraySource
from diagnose.data.splits import draw_split
from helpers import TINY_ENCODER, cli, rows


def test_the_scenario_is_stacks_of_seven_slices_and_mostly_junk(tmp_path):
    split = draw_split(load_scenario("phantom-3d"), tmp_path, 0)
    assert split.images.pixels.shape[1:] == (28, 28, 21)
    assert (split.truth.on_target.sum(), (~split.truth.on_target).sum(), len(split.test)) == (4 * 43, 540, 160)


def test_a_set_of_volumes_gives_the_middle_slices_of_equal_parts():
    volumes = np.broadcast_to(np.arange(28, dtype="u1")[:, None, None], (2, 28, 5, 6))
    (stack,) = ArraySource("volumes", {"train_images": volumes}).images("train", np.arange(1))
    assert stack.shape == (5, 6, 21) and stack[0, 0].tolist() == np.repeat([2, 6, 10, 14, 18, 22, 26], 3).tolist()


@pytest.mark.parametrize("unit, count, read", [("series", 3, "9 series of 3 patients"), ("image", 9, "9 images")])
def test_the_command_writes_an_archive_that_its_table_labels(tmp_path, unit, count, read):
    cli("phantom", scans := tmp_path / "scans", "--unit", unit, "--count", count)
    options = ["--images", scans / "images", "--labels", scans / "truth.csv", "--encoder", TINY_ENCODER]
    said = cli("init", tmp_path / "project", "--unit", unit, "--classes", "liver,kidney,spleen,bladder", *options)
    assert said.startswith(f"Read {read}: 9 labelled") and "ood" in {row["label"] for row in rows(scans / "truth.csv")}
    with pytest.raises(UserError, match="is not empty"):
        cli("phantom", scans)
