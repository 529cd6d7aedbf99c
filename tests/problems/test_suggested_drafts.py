"""A source's masks and boxes as drafts: who is shown one, and what becomes of the batch's files."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from drawn import Drawn, bars
from PIL import Image

from boxed import CELL, CLOT, TRUTH, annotation, as_tuples, coco, create, save, save_picture, state_of, task, voc, yolo
from diagnose import Project
from diagnose.base.errors import UserError
from diagnose.labeling.queues import BatchQueue
from diagnose.problems.detection.store import BoxStore
from diagnose.problems.parts.answer_store import AnswerStore, PackedAnswer
from diagnose.problems.parts.draft_contest import Showing, lead
from diagnose.problems.parts.label_rows import ImportOptions, LabelSource
from diagnose.problems.parts.panel import Stale
from diagnose.project.importing.matching import ItemFinder
from helpers import git


def read(path):
    return np.asarray(Image.open(path))


def test_suggested_masks_are_the_drafts_of_the_open_batch_and_no_labels(tmp_path):
    drawn = Drawn(tmp_path)
    project = drawn.project
    drawn.open_round(dict.fromkeys(range(4)))
    project.suggest(drawn.save("old", dict.fromkeys(range(3), 100 * bars(1, 2))), mask_values="100=b,200=a")
    assert not drawn.state.annotations and len(drawn.state.pending) == 4
    assert all((read(drawn.drafts / f"{number}.png") == bars(2, 1)).all() for number in range(3))
    queue = BatchQueue(drawn.state, "")
    assert [queue.entry("ana", key)["draft_title"] for key in queue.keys] == ["the draft from old"] * 3 + [""]

    drawn.save(drawn.drafts, {0: bars(2, 2)})  # a reader's work, which no later source may replace
    project.suggest(drawn.save("new", dict.fromkeys(range(4), bars(1))))
    assert [read(drawn.drafts / f"{number}.png").max() for number in range(4)] == [2, 1, 1, 1]
    assert "Passed over 3 unchanged drafts" in project.import_labels(drawn.drafts, "ana").notes[0]
    project.label({"1.png": "accept"}, "ana")
    assert drawn.labels() == {0: "b", 1: "a"}

    project.remove_suggestions("new")
    assert (read(drawn.drafts / "2.png") == bars(2, 1)).all() and not (drawn.drafts / "3.png").exists()
    with pytest.raises(UserError, match="no draft to accept"):
        project.label({"3.png": "accept"}, "ana")


def test_a_models_masks_may_say_so_in_their_names(tmp_path):
    drawn = Drawn(tmp_path)
    drawn.open_round(dict.fromkeys(range(3)))
    old = drawn.save("old", {0: bars(1), 1: bars(2), 2: bars(1, 2)})
    (old / "predictions").mkdir()
    for number, name in enumerate(["0_pred.png", "Pred-1_mask.png", "predictions/2.png"]):
        (old / f"{number}.png").rename(old / name)
    with pytest.raises(UserError, match="belong in `diagnose suggest`"):
        drawn.project.import_labels(old)
    drawn.project.suggest(old)
    assert all((read(drawn.drafts / f"{n}.png") == mask).all() for n, mask in enumerate([bars(1), bars(2), bars(1, 2)]))


def test_a_test_image_and_a_blind_read_get_no_suggested_draft_by_any_route(tmp_path):
    drawn = Drawn(tmp_path, count=7)
    settings = drawn.project.path / "params.yaml"
    settings.write_text(re.sub(r"(?m)^check_share.*", "", settings.read_text()) + "check_share: 0.5\n")
    project, masks = drawn.project, {number: bars(1, 2, top=number) for number in range(7)}
    project.suggest(drawn.save("old", masks))
    suggested = drawn.state.suggestions["old"]

    def shown():
        queue, keys = BatchQueue(drawn.state, ""), []
        for key in queue.keys:
            if queue.entry("ana", key)["draft"]:
                queue.check_may_see("ana", key, suggested[key].answer.mask)
                keys.append(key)
            else:
                with pytest.raises(Stale):
                    queue.check_may_see("ana", key, suggested[key].answer.mask)
        return keys

    project.next(holdout=2)
    assert not shown() and not list(drawn.drafts.glob("*.png"))
    project.next(4, force=True)
    state = drawn.state
    assert shown() == [pick.id for pick in state.batch if state.reads_wanted(pick.id) == 1] and len(shown()) == 2
    assert len(list(project.path.glob("rounds/002/masks/*.png"))) == 2

    settings.write_text(settings.read_text().replace("check_share: 0.5", "check_share: 1"))
    assert not shown()


def test_a_clone_gets_the_suggested_masks_in_one_file(tmp_path):
    drawn = Drawn(tmp_path)
    project = drawn.project
    git(tmp_path, "init", "--bare", "--initial-branch=main", "remote.git")
    git(project.path, "remote", "add", "origin", str(tmp_path / "remote.git"))
    with (project.path / ".dvc/config").open("a") as config:
        config.write(f"['remote \"shared\"']\n    url = {tmp_path / 'dvc'}\n")
    project.suggest(drawn.save("old", {number: bars(1, top=number) for number in range(4)}))
    project.sync()
    assert len(list(project.path.glob("masks/*.dvc"))) == 1
    git(tmp_path, "clone", "remote.git", "clone")
    clone = Project(tmp_path / "clone")
    clone.link(images=drawn.images)
    for path in clone.next(2)["path"]:
        assert (read(clone.path / "rounds/001/masks" / path) == read(tmp_path / "old" / path)).all()


def test_a_bundled_file_is_found_by_its_name_and_never_damaged(tmp_path):
    store = AnswerStore(tmp_path / "shared", tmp_path / "backup")
    answers = [PackedAnswer(b"mask %d" % number, []) for number in range(1001)]
    store.add_bundled(answers)
    store.add_bundled(answers[:5])
    assert len(store.shared_files()) == 2 and not store.holds("m0")
    store.find(answers[7].name).write_bytes(b"torn")
    assert store.find(answers[7].name).read_bytes() == b"mask 7"
    shutil.rmtree(store.backup)
    for path in store.shared_files():
        path.write_bytes(path.read_bytes().replace(b"mask 8", b"mask 9"))
    with pytest.raises(UserError, match="is damaged"):
        store.find(answers[8].name)


@pytest.fixture(scope="module")
def boxed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxed")
    for seed, name in enumerate(TRUTH):
        save_picture(folder / "images" / name, seed)
    return create(folder / "p", folder / "images", task="detection", classes=[CELL, CLOT])


BOXES, SCORES = TRUTH["a.png"], [0.9, 0.2, 0.6]
SCORED = list(zip(BOXES, SCORES, strict=True))


def scored_coco():
    content = coco({"a.png": BOXES})
    return content | {"annotations": [each | {"score": SCORES[each["id"]]} for each in content["annotations"]]}


def scored_task():
    results = [each | {"score": score} for each, score in zip(annotation(BOXES)["result"], SCORES, strict=True)]
    return [task("a.png", annotation([]), predictions=[{"result": results}])]


def scored_voc():
    return voc("a.png", BOXES, more="<score>{}</score>").format(*SCORES)


def scored_cvat():
    shape = '<box label={!r} xtl="{}" ytl="{}" xbr="{}" ybr="{}"><attribute name="score">{}</attribute></box>'
    shapes = (shape.format(name.replace("&", "&amp;").replace("<", "&lt;"), *box, n) for (name, *box), n in SCORED)
    return f'<annotations><image name="a.png">{"".join(shapes)}</image></annotations>'


def scored_table(columns="score", cells=SCORES):
    lines = (",".join(map(str, ["a.png", *box, cell])) for box, cell in zip(BOXES, cells, strict=True))
    return "\n".join([f"path,label,x_min,y_min,x_max,y_max,{columns}", *lines])


def suggested_rows(project, path):
    state = state_of(project)
    source = state.answer_files.read_suggested(path, ItemFinder(state, LabelSource("", []), None), ImportOptions())
    state.store.add_bundled(row.mask for row in source.rows if row.mask)
    return state, source.rows


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("coco.json", scored_coco()),
        ("studio.json", scored_task()),
        ("a.xml", scored_voc()),
        ("cvat.xml", scored_cvat()),
        ("a.txt", "".join(f"{yolo([box]).strip()} {score}\n" for box, score in SCORED)),
        ("table.csv", scored_table()),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_boxes_keep_their_confidence_and_only_sure_ones_are_drafted(boxed, tmp_path, name, content):
    state, (row,) = suggested_rows(boxed, save(tmp_path / name, content))
    (boxes, _), _ = BoxStore.of(state).scored(row.mask.name)
    assert boxes.confidences.tolist() == SCORES and row.confidence == 0.75
    draft = state.answer_files.as_draft(row.mask.name)
    state.store.add(draft)
    assert as_tuples(state, draft.name) == [BOXES[0], BOXES[2]]


def test_a_table_of_predict_says_itself_which_boxes_are_sure(boxed, tmp_path):
    table = scored_table("confidence,p_id,sure", ["0.9,0.8,1", "0.2,0.8,1", "0.6,0.8,0"])
    state, rows = suggested_rows(boxed, save(tmp_path / "found.csv", table + "\nb.png,ood,,,,,,0.1,"))
    assert [(row.label, row.p_id) for row in rows] == [(CELL, 0.8), ("ood", 0.1)]
    assert as_tuples(state, rows[0].mask.name) == BOXES[:2]
    with pytest.raises(UserError, match=r"(?s)Nothing was taken from .*row 2 has the score 90"):
        suggested_rows(boxed, save(tmp_path / "percent.csv", scored_table(cells=[90, 20, 60])))


def test_the_other_columns_of_a_table_of_boxes_are_kept(boxed, tmp_path):
    boxed.suggest(save(tmp_path / "old.csv", scored_table("score,site", [f"{n},north" for n in SCORES])))
    boxed.suggest(pd.read_csv(tmp_path / "old.csv").rename(columns={"site": "ward"}), "old")
    boxed.remove_suggestions("old")
    found = boxed.columns().set_index("column")["commonest"].to_dict()
    assert found == {"path": {"a.png": 1}, "site": {"north": 1}, "ward": {"north": 1}}


def test_suggested_boxes_reach_label_studio_and_are_accepted_without_the_doubtful(boxed, tmp_path):
    boxed.suggest(pd.read_csv(save(tmp_path / "old.csv", scored_table("belief"))), "old", confidence_column="belief")
    from_python = state_of(boxed).suggestions["old"].values()
    assert [as_tuples(state_of(boxed), each.answer.mask) for each in from_python] == [[BOXES[0], BOXES[2]]]
    boxed.remove_suggestions("old")
    boxed.next(3)
    boxed.suggest(save(tmp_path / "old.json", scored_coco()))
    tasks = json.loads((boxed.path / "rounds/001/labelstudio/tasks.json").read_text())
    assert [len(each["predictions"][0]["result"]) for each in tasks if "predictions" in each] == [2]
    boxed.label({"a.png": "accept"})
    state = state_of(boxed)
    (label,) = state.labels.values()
    assert len(BoxStore.of(state).scored(label.mask)[1]) == 2 and label.is_untouched


def test_a_draft_does_not_win_by_flattery():
    def showings(*pairs):
        return {str(number): Showing(*pair) for number, pair in enumerate(pairs)}

    assert lead(showings((0.93, False)), showings((0.9, False))) == pytest.approx(0.03)
    assert lead(showings((0.93, True)), showings((0.9, False))) < 0
    # Whichever is shown gains 0.2, and the second is in truth better by 0.02, though it was seldom shown.
    one = showings(*[(0.9, True)] * 9, (0.7, False))
    other = showings(*[(0.72, False)] * 9, (0.92, True))
    assert lead(one, other) == pytest.approx(-0.02)
    assert lead(one, {}) is None
