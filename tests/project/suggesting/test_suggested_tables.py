"""The forms in which a machine's answers come, and those that are refused."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from diagnose import Project, UserError
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.suggesting.adding import read_suggestions
from diagnose.project.suggesting.reading.records import records_of
from diagnose.project.suggesting.reading.tables import SuggestOptions
from helpers import TINY_ENCODER

TASKS = {
    "classes": {"classes": ["cat", "dog", "fox"]},
    "two": {"classes": ["benign", "malignant"]},
    "findings": {"task": "multilabel", "classes": ["Mass", "Edema", "Pleural Effusion"]},
    "grades": {"task": "ordinal", "classes": ["grade 0", "grade 1", "grade 2"]},
    "numbers": {"task": "regression"},
}


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("tables"), np.random.default_rng(0)
    (folder / "images").mkdir()
    for name in "abc":
        Image.fromarray(random.integers(0, 255, (16, 16), np.uint8)).save(folder / f"images/{name}.png")
    shutil.copy(folder / "images/c.png", folder / "images/copy.png")
    for name, options in TASKS.items():
        Project.create(folder / name, images=folder / "images", encoder=TINY_ENCODER, **options)
    return {name: State(ProjectFolder(folder / name)) for name in TASKS}


@pytest.fixture
def read(states, tmp_path):
    """Gives the suggestions in a file's text, a file or Python's data, by the stem of each image's name."""

    def suggestions_in(task, given, file="model.csv", **options):
        if isinstance(given, str):
            (tmp_path / file).write_text(given.replace(" / ", "\n") + "\n")
            given = tmp_path / file
        elif not hasattr(given, "exists"):
            given = records_of(given)
        checked = read_suggestions(states[task], given, "model", SuggestOptions.parse(options))
        return {states[task].items[key].path[0]: each for key, each in checked.suggestions.items()}

    return suggestions_in


def said(suggestions):
    return {name: (each.answer.label, pytest.approx(each.confidence)) for name, each in suggestions.items()}


@pytest.mark.parametrize(
    "given",
    [
        "path,label,confidence / a.png,cat,0.9 / b.png,DOG,0.6 / c.png,,",
        "file;Prediction;Score / a;cat;0,9 / b;dog;0,6 / c;N/A;",
        "path,label,confidence / a.png,cat,90% / b.png,dog,60 % / c.png,skip,",
        "path,label,Confidence (%) / a.png,cat,90 / b.png,dog,60",
        "path,label,confidence / a.png,cat,90 / b.png,dog,60 / a.png,cat,90",
        "path,label / a.png,cat (90%) / b.png,dog:0.6",
        "path,probability:cat,probability:dog,probability:fox / a.png,0.9,0.1,0 / b.png,0.3,0.6,0.1",
        "path,label,prob_cat,prob_dog,prob_fox / a.png,cat,90,10,0 / b.png,dog,30,60,10",
        "image,site,cat,dog,fox / a,north,0.9,0.1,0 / b,south,0.3,0.6,0.1",
        "path,P(cat),dog_score / a.png,9e-1,0.1 / b.png,0.3,0.6",
        {"a.png": ("cat", 0.9), "b.png": {"label": "dog", "confidence": 0.6}, "c.png": None},
        {"a.png": {"cat": 0.9, "dog": 0.1, "fox": 0}, "b.png": {"cat": 0.3, "dog": 0.6, "fox": 0.1}},
        pd.DataFrame({"path": ["a.png", "b.png", "c.png"], "label": ["cat", "dog", None], "conf": [0.9, 0.6, None]}),
        pd.DataFrame(np.float32([[0.9, 0.1, 0], [0.3, 0.6, 0.1]]), ["a.png", "b.png"], ["cat", "dog", "fox"]),
    ],
)
def test_many_forms_say_the_same(read, given):
    assert said(read("classes", given)) == {"a": ("cat", 0.9), "b": ("dog", 0.6)}


def test_a_spreadsheet_json_and_folders_of_copies_are_read(read, states, tmp_path):
    table = pd.DataFrame({"path": ["a.png", "b.png"], "label": ["cat", "ood"], "confidence": [0.9, 0.6]})
    table.to_excel(tmp_path / "model.xlsx", index=False, startrow=2)
    by_line = " / ".join(map(json.dumps, table.to_dict("records")))
    for given in (tmp_path / "model.xlsx", by_line, table.to_json(orient="records", indent=1)):
        assert said(read("classes", given, "model.json")) == {"a": ("cat", 0.9), "b": ("ood", 0.6)}
    for name, label in (("a", "Fox"), ("b", "ood")):
        (tmp_path / "sorted" / label).mkdir(parents=True)
        shutil.copy(states["classes"].images / f"{name}.png", tmp_path / "sorted" / label)
    assert said(read("classes", tmp_path / "sorted")) == {"a": ("fox", None), "b": ("ood", None)}


def test_junk_keeps_the_probabilities_that_hold_if_it_is_usable(read):
    joint = read("classes", "path,cat,dog,fox,ood / a.png,0.1,0.05,0.05,0.8 / b.png,0.1,0.7,0.1,0.1")
    assert said(joint) == {"a": ("ood", 0.8), "b": ("dog", 7 / 9)}
    assert joint["a"].p_id == pytest.approx(0.2)
    assert joint["a"].probabilities == pytest.approx({"cat": 0.5, "dog": 0.25, "fox": 0.25})


def test_a_class_without_a_column_is_never_made_up(read):
    assert said(read("two", "path,probability:malignant / a.png,0.2 / b.png,0.99")) == {
        "a": ("benign", 0.8),
        "b": ("malignant", 0.99),
    }
    one_of_three = read("classes", "path,probability:fox / a.png,0.2 / b.png,0.7")
    assert said(one_of_three) == {"b": ("fox", 0.7)} and one_of_three["b"].probabilities == {"fox": 0.7}


def test_copies_of_an_image_may_differ_in_their_last_digits(read):
    assert said(read("classes", "path,label,confidence / c.png,cat,0.9 / copy.png,cat,0.90001")) == {"c": ("cat", 0.9)}


@pytest.mark.parametrize(
    ("given", "absent", "probabilities"),
    [
        ("path,findings / a.png,Mass", ("Edema", "Pleural Effusion"), {}),
        ("path,Mass,Edema,Pleural Effusion / a.png,1,0,-1", ("Edema",), {}),
        ("path,Mass,pleural_effusion / a.png,0.8,0.1", ("Pleural Effusion",), {"Mass": 0.8, "Pleural Effusion": 0.1}),
        ("path,probability:Mass,probability:No Finding / a.png,80%,5%", (), {"Mass": 0.8}),
        ("path,label / a.png,Mass:0.8|Edema:0.3", ("Edema", "Pleural Effusion"), {"Mass": 0.8, "Edema": 0.3}),
        ("path,label,probability:Mass / a.png,Mass,0.3", ("Edema", "Pleural Effusion"), {"Mass": 0.3}),
        ({"a.png": ["Mass"]}, ("Edema", "Pleural Effusion"), {}),
        ("path,finding,prob / a,Mass,0.8 / a,Edema,NaN", ("Pleural Effusion",), {"Mass": 0.8}),
        ("path,finding,present / a.png,Mass,1 / a.png,Edema,0 / a.png,Pleural Effusion,-1", ("Edema",), {}),
        ("path,finding,prob / a,Mass,0.8 / a,Edema,0.3", ("Edema", "Pleural Effusion"), {"Mass": 0.8, "Edema": 0.3}),
    ],
)
def test_a_finding_of_which_nothing_is_said_is_unknown(read, given, absent, probabilities):
    (each,) = read("findings", given).values()
    assert (each.answer.present, each.answer.absent, each.probabilities) == (("Mass",), absent, probabilities)


@pytest.mark.parametrize(
    "given",
    [
        "id,image,site,finding / 1,a.png,n,Mass / 2,b.png,s,No Finding / 3,a.png,n,edema / 4,a.png,n,Hernia",
        "image;class_id;label;Score (%) / a;0;Mass;80 / a;1;Edema;55 / a;7;Hernia;90 / b;0;Mass;20",
        pd.DataFrame({"path": ["a.png", "b.png"], "label": [["Mass", "Edema"], ["No Finding"]]}).explode("label"),
    ],
)
def test_findings_may_have_a_row_each(read, given):
    found = read("findings", given, ignore_other_findings=True)
    assert {name: each.answer.label for name, each in found.items()} == {"a": "Mass|Edema", "b": "No Finding"}


def test_readers_findings_may_have_a_row_each(states, tmp_path):
    project = Project(shutil.copytree(states["findings"].folder.root, tmp_path / "project"))
    table = tmp_path / "reads.csv"
    table.write_text("path,finding,who\na.png,Mass,ana\na.png,Edema,ana\nb.png,Mass,ana\nb.png,Edema,ben\n")
    with pytest.raises(UserError, match="--reader-column"):
        project.import_labels(table)
    project.import_labels(table, reader_column="who")
    reads = project.reads()[["path", "reader", "label"]].to_numpy().tolist()
    assert sorted(reads) == [["a.png", "ana", "Mass|Edema"], ["b.png", "ana", "Mass"], ["b.png", "ben", "Edema"]]


def test_a_number_between_two_grades_suggests_the_nearest(read):
    found = read("grades", "path;prediction / a.png;-0,2 / b.png;1,49 / c.png;1,51")
    assert {name: each.answer.label for name, each in found.items()} == {"a": "grade 0", "b": "grade 1", "c": "grade 2"}


def test_numbers_are_brought_to_one_unit(read):
    mixed = read("numbers", "path;size (mm) / a.png;12,5 / b.png;2 cm / c.png;NA", label_column="size (mm)")
    assert {name: (each.answer.label, each.answer.detail) for name, each in mixed.items()} == {
        "a": ("12.5", "mm"),
        "b": ("20", "mm"),
    }
    assert said(read("numbers", pd.Series({"a.png": 41.5, "b.png": np.nan}))) == {"a": ("41.5", None)}


@pytest.mark.parametrize(
    ("task", "given", "cause"),
    [
        ("classes", "path,label,confidence / a.png,cat,0.9 / b.png,dog,1.7", "row 3: 'confidence' is 1.7"),
        ("classes", "path,label,confidence / a.png,cat,0.9 / b.png,dog,85", "row 3: 'confidence' is 85"),
        ("classes", "path,label,confidence / a.png,cat,4 / b.png,dog,5", "between 0 and 1"),
        ("classes", "path,label,confidence / a.png,cat,high", "'confidence' is 'high'"),
        ("classes", "path,label,confidence / a.png,cat,inf", "between 0 and 1"),
        ("classes", "path,cat,dog,fox / a.png,2.3,-1.1,0.2", "softmax"),
        ("classes", "path,cat,dog,fox / a.png,0.9,0.8,0.1", "add up to 1.8"),
        ("classes", "path,cat,dog,fox / a.png,0.2,0.1,0.1", "add up to 0.4"),
        ("classes", "path,label / a.png,dgo", "'dgo' is not a class. Did you mean 'dog'"),
        ("classes", "path,probability:cat,probability:wolf / a.png,0.5,0.5", "'wolf', which is no class"),
        ("classes", "path,probability:cat,probability:cat / a.png,0.5,0.5", "both of the class 'cat'"),
        ("classes", "path,label / a.png,cat / a.png,dog", "row 2 and row 3 are both of a.png: 'cat' or 'dog'"),
        ("classes", "path,label,confidence / a.png,cat,0.9 / a.png,cat,0.5", "'cat' at 0.9 or 'cat' at 0.5"),
        ("classes", "path,label,prediction / a.png,cat,dog", "Name one with --label-column"),
        ("classes", "path,confidence / a.png,0.9", "--label-column"),
        ("classes", "path,label / a.png,cat / z.png,cat", "--ignore-missing"),
        ("classes", "path,label", "no rows"),
        ("classes", {"a.png": {"cat": 2.0}}, "between 0 and 1"),
        ("two", "path,label,score / a.png,benign,0.1 / b.png,malignant,0.9", "`probability:malignant`"),
        ("findings", "path,probability:Mass,probability:Hernia / a.png,0.9,0.1", "--ignore-other-findings"),
        ("findings", "path,label / a.png,Mass|Hernia", "--ignore-other-findings"),
        ("findings", "path,label / a.png,Mass / a.png,Edema / b.png,Mass|Edema", "both of a.png"),
        ("findings", "path,label / a.png,Mass / a.png,Edema / b.png,Mass / b.png,No Finding", "both of b.png"),
        ("findings", "path,label,negated / a.png,Mass,0 / a.png,Edema,1", "both of a.png"),
        ("findings", "path,label,score / a.png,Mass,0.9 / a.png,Edema,0.9 / a.png,Mass,0.2", "'Mass' again"),
        ("grades", "path,label / a.png,1.2 / b.png,37.5", "'37.5' is not a class"),
        ("numbers", "path,label / a.png,tall", "'tall' is not a number"),
    ],
)
def test_nonsense_is_refused_with_its_cause(read, task, given, cause):
    with pytest.raises(UserError) as refusal:
        read(task, given)
    assert cause in str(refusal.value)


def test_options_pass_over_what_would_be_refused(read):
    table = "path,label,prediction / a.png,fox,cat / b.png,fox,cat / b.png,fox,dog / z.png,fox,cat"
    options = {"label_column": "prediction", "ignore_missing": True, "skip_disagreements": True}
    assert said(read("classes", table, **options)) == {"a": ("cat", None)}
    findings = read("findings", "path,probability:Mass,probability:Hernia / a.png,0.1,0.9", ignore_other_findings=True)
    assert said(findings) == {"a": ("No Finding", 0.9)}
