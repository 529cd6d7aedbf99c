"""A draft is no answer until it is accepted, and what readers save in a round's folder is kept."""

import numpy as np
import pytest
from drawn import Drawn, bars
from PIL import Image

from helpers import git, rows, write_rows


@pytest.fixture
def drawn(tmp_path):
    drawn = Drawn(tmp_path)
    drawn.open_round({0: bars(1, 2), 1: bars(1, 2), 2: bars(), 3: None})
    return drawn


@pytest.mark.parametrize("in_a_clone", [False, True])
def test_only_the_corrected_draft_is_an_answer(drawn, in_a_clone):
    drafts = drawn.drafts
    drawn.save(drafts, {0: bars(1, 2, 2), 1: np.array(Image.open(drafts / "1.png"))})  # the second is saved unchanged
    drawn.project.classes(rename=("a", "right"))
    if in_a_clone:
        drawn.move_to_a_clone()
    assert "Passed over 2 unchanged drafts" in drawn.project.import_labels(drafts, "ana", overrule=True).notes[0]
    drawn.project.label({"1.png": drafts / "1.png"}, "ana")
    assert drawn.labels() == {0: "right|b"}
    if not in_a_clone:
        drawn.project.label({"1.png": "accept", "2.png": "No Finding"}, "ana")
        assert drawn.labels() == {0: "right|b", 1: "right|b", 2: "No Finding"}


def test_drafts_keep_their_classes_wherever_they_are_corrected(drawn):
    drawn.reorder("b", "a")
    drawn.project.classes(add="c")
    unmarked = drawn.save("unmarked", {0: bars(1, 2), 1: bars(1, 2, top=20)})
    drawn.project.import_labels(unmarked, "ana")
    assert drawn.bars_of(1, top=20) == ["a", "b"] and list(drawn.labels()) == [1]

    drawn.save(drawn.drafts, {0: bars(2, 1, top=20), 3: bars(1, 3)})
    (drawn.drafts / "1.png").unlink()
    drawn.project.import_labels(drawn.copy(drawn.drafts, "copy"), "ana")
    assert (drawn.bars_of(0, top=20), drawn.bars_of(3)) == (["b", "a"], ["b", "c"])
    assert drawn.labels("unjudged_classes") == {0: ["c"], 1: ["c"], 3: [""]}


@pytest.mark.parametrize("command", ["clean -xfd", "stash --all", "clean -xffd"])
def test_what_readers_save_outlives_git(drawn, command):
    project, table = drawn.project, drawn.drafts.with_name("batch.csv")
    saved = {0: bars(2, 2)} if command == "clean -xffd" else {0: bars(2, 2), 3: bars(1)}
    drawn.save(drawn.drafts, saved)
    table.write_text(table.read_text().replace("1.png,,", "1.png,ood,"))
    third = rows(table)[2]
    git(project.path, *command.split())
    project.import_labels(write_rows(project.path.with_name("empty.csv"), [third | {"label": "No Finding"}]))
    project.import_labels(table)
    project.import_labels(drawn.drafts)
    assert drawn.labels() == {0: "b", 1: "ood", 2: "No Finding"} | ({3: "a"} if 3 in saved else {})
    assert [row["label"] for row in rows(table)] == ["", "ood", "", ""]
    git(project.path, "add", "--all")
    assert not [name for name in git(project.path, "ls-files").split() if "001/masks" in name or "batch" in name]
