"""An answer, and a file of answers, keeps its meaning through any change of the classes."""

import json
import os
import shutil

import pytest
from drawn import Drawn, bars

from diagnose import UserError
from diagnose.problems.parts.scheme import ClassHistory, ClassList, LabelScheme
from helpers import git


def findings(drawn):
    return drawn.labels("label", "unknown_findings")


@pytest.mark.parametrize("in_a_clone", [False, True])
def test_a_copy_of_old_masks_undoes_no_correction(tmp_path, in_a_clone):
    drawn = Drawn(tmp_path, "a,b,c")
    old = drawn.save("old", {0: bars(1, 2), 1: bars(1, 3), 2: bars(2, 1)})
    drawn.project.import_labels(old, "ana")
    drawn.project.label({"0.png": drawn.save("fixed", {0: bars(2, 2)}) / "0.png", "1.png": "ood"}, "chief")
    drawn.project.classes(add="d", rename=("b", "bone"))
    drawn.project.classes(merge=("a", "c"))
    before = drawn.labels("label", "reader", "mask", "unjudged_classes")
    if in_a_clone:
        drawn.move_to_a_clone()
    assert drawn.project.import_labels(drawn.copy(old, "copy"), "ana").reads == 0
    assert drawn.labels("label", "reader", "mask", "unjudged_classes") == before


def test_a_mask_is_read_with_the_classes_of_its_day(tmp_path):
    drawn = Drawn(tmp_path, count=5)
    folder = drawn.save("masks", {0: bars(1, 2), 1: bars(1, 2)})
    drawn.project.import_labels(folder, "ana")
    drawn.save("masks", {2: bars(1, 2)})
    drawn.project.classes(add="c")
    drawn.reorder("b", "a", "c")
    drawn.save("masks", {1: bars(1, 2, 2), 3: bars(1, 2), 4: bars(1, 2)})
    with pytest.raises(UserError, match=r"(?s)2\.png.*--mask-values"):
        drawn.project.import_labels(drawn.copy(folder, "copy"), "ana")
    (folder / "4.png").unlink()
    drawn.project.import_labels(folder, "ana")
    drawn.project.import_labels(tmp_path / "copy/4.png", "ana", mask_values="1=a,2=b,3=c")
    assert ["".join(drawn.bars_of(number)) for number in range(5)] == ["ab", "ab", "ab", "ba", "ab"]
    assert [cells[0] for _, cells in sorted(drawn.labels("unjudged_classes").items())] == ["c", "c", "c", "", ""]
    assert drawn.project.import_labels(drawn.copy(folder, "second copy"), "ana").reads == 0


def test_a_class_that_took_in_an_unjudged_one_is_not_wholly_judged(tmp_path):
    drawn = Drawn(tmp_path, "a")
    drawn.project.import_labels(drawn.save("masks", {0: bars(255), 1: bars(), 2: bars(1, 1)}), "ana")
    drawn.project.classes(add="b")
    drawn.project.import_labels(drawn.save("masks", {2: bars(1, 2)}), "ana")
    assert drawn.bars_of(2) == ["a", "b"]
    drawn.project.import_labels(drawn.save("masks", {3: bars(255)}) / "3.png", "ana", mask_values="255=b")
    drawn.project.dataset(tmp_path / "set")
    assert drawn.project.import_labels(tmp_path / "set", "ana").reads == 0
    drawn.project.classes(merge=("b", "a"))
    expected = {0: ["a", "a"], 1: ["No Finding", "a"], 2: ["a", ""], 3: ["a", ""]}
    assert drawn.labels("label", "unjudged_classes") == expected


def test_an_old_table_leaves_a_new_finding_unknown_until_one_names_it(tmp_path):
    drawn = Drawn(tmp_path, "gas,fluid", "multilabel")
    project, old = drawn.project, drawn.table("old.csv", {0: "gas", 1: "No Finding", 2: "fluid|metal"})
    project.import_labels(old, "ana", ignore_other_findings=True)
    unseen = drawn.table("unseen.csv", {3: "gas"})
    project.classes(add=["mass", "metal"], rename=("gas", "air"))
    project.import_labels(drawn.copy(old, "copy.csv"), "ben")
    project.import_labels(unseen, "ana")
    expected = {0: ["air", "mass"], 1: ["No Finding", "mass"], 2: ["fluid|metal", "mass"], 3: ["air", "mass|metal"]}
    assert findings(drawn) == expected
    project.import_labels(drawn.table("new.csv", {number: {"mass": 0} for number in range(4)}), "ben")
    assert [unknown for _, unknown in findings(drawn).values()] == ["", "", "", "metal"]


def test_merged_findings_are_absent_only_if_both_were(tmp_path):
    drawn = Drawn(tmp_path, "mass,nodule", "multilabel")
    cells = {0: (0, ""), 1: (0, 0), 2: ("", 1), 3: (0, 1)}
    old = drawn.table("old.csv", {at: {"mass": mass, "nodule": nodule} for at, (mass, nodule) in cells.items()})
    drawn.project.import_labels(old, "ana")
    drawn.project.import_labels(drawn.table("fix.csv", {3: {"nodule": 0}}), "ana")
    drawn.project.classes(merge=("nodule", "mass"))
    expected = {0: ["No Finding", "mass"], 1: ["No Finding", ""], 2: ["mass", ""], 3: ["No Finding", ""]}
    assert findings(drawn) == expected
    drawn.project.import_labels(drawn.copy(old, "copy.csv"), "ana")
    assert findings(drawn) == expected

    # As an earlier release stored it, with the former classes in git's history alone.
    root = drawn.project.path
    for folder in (root, root / ".git/diagnose"):
        shutil.rmtree(folder / "labels/classes")
        for path in folder.glob("labels/*.jsonl"):
            lines = [json.loads(line) for line in path.read_text().splitlines()]
            path.write_text("".join(json.dumps(line | {"classes_id": ""}) + "\n" for line in lines))
    assert findings(drawn) == expected


def test_grades_that_move_up_take_their_labels_and_tables_along(tmp_path):
    drawn = Drawn(tmp_path, "0,1,2", "ordinal")
    project, old = drawn.project, drawn.table("old.csv", {0: 0, 1: 1, 2: 2})
    project.import_labels(old, "ana")
    project.classes(rename=("2", "3"))
    project.dataset(tmp_path / "set")
    git(tmp_path, "clone", "-q", project.path, "behind")
    project.classes(rename=("1", "2"))
    project.classes(add="1")
    drawn.reorder("0", "1", "2", "3")
    for table in (drawn.copy(old, "copy.csv"), drawn.copy(tmp_path / "set/labels.csv", "export.csv")):
        assert project.import_labels(table, "ana").reads == 0

    behind = type(project).open(tmp_path / "behind")  # it has not heard of the change, and answers later
    git(behind.path, "remote", "remove", "origin")
    behind.link(drawn.images)
    behind.label({"3.png": "1"}, "ben")
    git(project.path, "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qam", "Reorder", "--allow-empty")
    git(project.path, "-c", "user.name=a", "-c", "user.email=a@b", "pull", "-q", "--no-rebase", behind.path, "main")
    assert drawn.labels() == {0: "0", 1: "2", 2: "3", 3: "2"}
    project.import_labels(drawn.table("new.csv", {1: 1}), "ana")
    assert drawn.labels()[1] == "1"


@pytest.mark.parametrize("reads", [1, 3])
def test_a_merge_brings_back_no_finding_that_was_overruled(tmp_path, reads):
    drawn = Drawn(tmp_path, "mass,gas", "multilabel", reads=reads)
    drawn.project.label({"0.png": "mass", "1.png": "mass"}, "ana")
    for reader in ("ben", "cy"):
        drawn.project.label({"0.png": "gas"}, reader)
    drawn.project.classes(add="nodule")
    drawn.project.import_labels(drawn.table("nodules.csv", {1: {"nodule": 0}}), "dee")
    drawn.project.classes(merge=("nodule", "mass"))
    assert findings(drawn) == {0: ["gas", "mass"], 1: ["mass", ""]}


def test_an_old_empty_mask_undoes_no_correction(tmp_path):
    drawn = Drawn(tmp_path)
    old = drawn.save("old", {0: bars(), 1: bars(1, 2)})
    drawn.project.import_labels(old, "ana")
    drawn.project.label({"0.png": drawn.save("fixed", {0: bars(2)}) / "0.png"}, "chief")
    drawn.project.classes(add="c")
    for again, reader in ((old / "0.png", "ana"), (drawn.copy(old, "copy"), "ben")):
        drawn.project.import_labels(again, reader)
        assert drawn.labels()[0] == "b"
    drawn.project.import_labels(drawn.save("new", {0: bars()}) / "0.png", "ana")
    assert drawn.labels()[0] == "No Finding"


def test_an_old_table_under_another_name_brings_back_no_merged_finding(tmp_path):
    drawn = Drawn(tmp_path, "mass,gas", "multilabel")
    old = drawn.table("old.csv", {0: "mass", 1: "gas"})
    drawn.project.import_labels(old, "ana")
    drawn.project.label({"0.png": "gas"}, "chief")
    drawn.project.classes(add="lesion")
    drawn.project.classes(merge=("mass", "lesion"))
    drawn.project.import_labels(old, "ben")
    assert findings(drawn)[0] == ["gas", "lesion"]


def test_a_copy_of_a_second_readers_old_masks_is_numbered_like_the_first_readers(tmp_path):
    drawn = Drawn(tmp_path, "a,b,c", reads=2)
    drawn.project.import_labels(drawn.save("ana", {0: bars(1, 2), 1: bars(2, 2)}), "ana")
    late = drawn.save("ben", {0: bars(1, 2, top=3), 1: bars(2, 2, top=3), 2: bars(1, 2)})
    drawn.project.classes(merge=("a", "c"))
    drawn.project.import_labels(drawn.copy(late, "copy"), "ben")
    assert [drawn.bars_of(number) for number in range(3)] == [["c", "b"], ["b", "b"], ["c", "b"]]


def test_a_file_from_before_the_project_has_not_judged_an_added_class(tmp_path):
    def aged(path):
        for file in (path, *path.glob("*")):
            os.utime(file, (1e9, 1e9))
        return path

    drawn = Drawn(tmp_path, "a")
    drawn.project.import_labels(drawn.save("first", {2: bars(1)}), "ana")
    drawn.project.classes(add="b")
    drawn.project.import_labels(aged(drawn.save("rest", {0: bars(1)})), "ana")
    drawn.project.import_labels(aged(drawn.save("both", {1: bars(1), 2: bars(1, 2)})), "ana")
    assert drawn.labels("label", "unjudged_classes") == {0: ["a", "b"], 1: ["a", ""], 2: ["a|b", ""]}

    (tmp_path / "findings").mkdir()
    drawn = Drawn(tmp_path / "findings", "gas,fluid", "multilabel")
    drawn.project.classes(add=["mass", "metal"])
    drawn.project.import_labels(aged(drawn.table("old.csv", {0: "gas", 1: "metal"})), "ana")
    assert findings(drawn) == {0: ["gas", "mass"], 1: ["metal", "mass"]}


@pytest.mark.parametrize(
    "guess, today", [("old", "new"), ("old|b", "new|b"), ("old|new", "new"), ("old|x", "y"), ("ood", "ood"), ("", "")]
)
def test_a_stored_guess_follows_a_renaming_even_if_a_name_holds_a_bar(guess, today):
    scheme = LabelScheme(classes=["new", "b", "y"], renamed={"old": "new", "old|x": "y"})
    assert ClassHistory([ClassList("c", 0, scheme.classes, scheme.renamed)], scheme).respell(guess) == today
