"""Masks that disagree give no label, and a correction opens a settled dispute again."""

import pytest
from drawn import Drawn, bars
from PIL import Image

from diagnose.problems.parts.annotations import DECISION, PAGE, PANEL, PLAIN, Annotation, Reads


def test_masks_give_a_label_only_where_most_readers_agree_on_every_class(tmp_path):
    drawn = Drawn(tmp_path, "a,b,c,d", count=7, reads=3)
    whole, near, far = bars(1, 2, 3, 4), bars(1, 2, 3, 4, top=3), bars(1, 2, 3, 4, top=20)
    ana = dict.fromkeys(range(7), whole)
    ben = {0: far, 1: bars(), 2: bars(1, 2, 3, 0, 4), 3: near, 4: far, 5: far, 6: near}
    for reader, masks in {"ana": ana, "ben": ben, "cy": {4: near, 5: bars(1, 2, 3, 4, top=11)}}.items():
        drawn.project.import_labels(drawn.save(reader, masks), reader)
    for reader in ("cy", "dee"):
        drawn.project.label({"6.png": "ood"}, reader)
    state = drawn.state
    assert sorted(drawn.labels()) == [3, 4] and len(state.training) == 2
    assert (len(state.tied), len(state.disputed), state.pool) == (5, 6, [])
    assert drawn.bars_of(4, 4) == ["a", "b", "c", "d"]
    assert sorted(drawn.project.dataset(tmp_path / "set")["path"]) == ["3.png", "4.png"]

    drawn.project.label({"0.png": tmp_path / "ben/0.png"}, "chief", settle=True)
    labels = drawn.labels("label", "mask")
    drawn.move_to_a_clone()
    assert drawn.labels("label", "mask") == labels and sorted(labels) == [0, 3, 4]


def test_a_reader_does_not_vote_on_a_class_that_came_later(tmp_path):
    drawn = Drawn(tmp_path, reads=2)
    drawn.project.import_labels(drawn.save("ana", {0: bars(1, 2), 1: bars(1, 2)}), "ana")
    drawn.project.import_labels(drawn.save("early", {1: bars(1, 2, top=3)}), "ben")
    drawn.project.classes(add="c")
    drawn.project.import_labels(drawn.save("late", {0: bars(1, 2, 3)}), "ben")
    assert drawn.bars_of(0, 3) == ["a", "b", "c"] and not drawn.state.disputed
    assert drawn.labels("label", "unjudged_classes") == {0: ["a|b|c", ""], 1: ["a|b", "c"]}


def test_readers_of_different_classes_make_no_empty_mask(tmp_path):
    drawn = Drawn(tmp_path, reads=2)
    for reader, name, mask in (("ana", "0_a.png", bars(255)), ("ben", "0_b.png", bars(0, 255))):
        (tmp_path / reader).mkdir()
        Image.fromarray(mask).save(tmp_path / reader / name)
        drawn.project.import_labels(tmp_path / reader, reader)
    assert drawn.labels("label", "unjudged_classes") == {0: ["b", "a"]} and drawn.bars_of(0) == ["", "b"]


def test_an_old_mask_that_a_merge_made_like_another_leaves_the_decision(tmp_path):
    drawn = Drawn(tmp_path, "a,b,c", reads=2)
    for reader, mask in {"ana": bars(1, 2), "ben": bars(2, 1)}.items():
        drawn.project.import_labels(drawn.save(reader, {0: mask}), reader)
    drawn.project.label({"0.png": drawn.save("chief", {0: bars(3, 3)}) / "0.png"}, "chief", settle=True)
    drawn.project.classes(merge=("a", "b"))
    assert drawn.project.import_labels(tmp_path / "ben", "ben").reads == 0
    assert drawn.labels() == {0: "c"}


def test_a_corrected_table_opens_the_dispute_again_and_the_old_decision_does_not_close_it(tmp_path):
    drawn = Drawn(tmp_path, "x,y,z", "classification", reads=2)
    project, decisions = drawn.project, drawn.table("chief.csv", {0: "x", 1: "x"})
    project.import_labels(drawn.table("ana.csv", {0: "x", 1: "x"}), "ana")
    project.import_labels(drawn.table("ben.csv", {0: "y", 1: "y"}), "ben")
    project.import_labels(decisions, "chief", settle=True)
    assert "back to the disputes" in project.import_labels(drawn.table("ben.csv", {0: "z", 1: "y"}), "ben").notes[-1]
    project.import_labels(decisions, "chief", settle=True)
    assert (drawn.labels(), project.status()["disputed"]) == ({1: "x"}, 1)
    project.label({"0.png": "x"}, "chief", settle=True)
    assert (drawn.labels(), project.status()["disputed"]) == ({0: "x", 1: "x"}, 0)


def read(reader, label, kind=PANEL, source=""):
    return Annotation.new("i", label, reader=reader, path="", source=source)._replace(kind=kind)


@pytest.mark.parametrize(
    "later, is_reopened",
    [
        ([read("ana", "z")], True),
        ([read("ana", "y")], True),
        ([read("ana", ""), read("ana", "z")], True),
        ([read("cy", "z", PLAIN, PAGE)], True),
        ([read("ana", "z"), read("ana", "x")], False),
        ([read("ben", "x")], False),
        ([read("ben", "skip")], False),
        ([read("cy", "z")], False),
    ],
)
def test_which_answers_open_a_dispute_again(later, is_reopened):
    reads = Reads()
    for each in (read("ana", "x"), read("ben", "y"), read("chief", "x", DECISION), *later):
        reads = reads.plus(each, lambda answers: len({answer.label for answer in answers}) > 1)
    assert (reads.is_reopened, reads.decision is None) == (is_reopened, is_reopened)
