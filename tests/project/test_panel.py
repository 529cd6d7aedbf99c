"""Several readers: what is kept, and which label follows."""

import json
import random

import krippendorff
import pandas as pd
import pytest
from statsmodels.stats import inter_rater

from diagnose import Project, UserError
from diagnose.problems.parts.annotations import DECISION, PANEL, PLAIN, REVIEW, Annotation, Reads
from diagnose.project.editing import import_finished_table
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from helpers import SHARED, TINY_ENCODER, cli, needs_real_data, write_rows

READS = {
    "p00/000.png": ["liver", "liver", "liver"],
    "p00/001.png": ["kidney", "liver", "kidney"],
    "p00/002.png": ["spleen", "spleen", "ood"],
    "p01/003.png": ["liver", "kidney", "spleen"],
    "p01/004.png": ["kidney", "skip", ""],
}
MAJORITY = {"p00/000.png": "liver", "p00/001.png": "kidney", "p00/002.png": "spleen", "p01/004.png": "kidney"}
NAMES = ["first", "second", "third"]


def labels(clinic):
    return dict(Project(clinic.project).labels()[["path", "label"]].values)


def agreement(clinic, *options):
    return json.loads(clinic("agreement", "--json", *options))


def import_files(clinic):
    said = ""
    for at, name in enumerate(NAMES):
        table = write_rows(clinic.folder / f"{name}.csv", [{"path": p, "label": v[at]} for p, v in READS.items()])
        said += clinic("import", table, "--reader", name)
    return said


def import_columns(clinic):
    table = [{"file": path, **dict(zip(NAMES, given, strict=True))} for path, given in READS.items()]
    return clinic("import", write_rows(clinic.folder / "wide.csv", table), "--reader-columns", "First, second,third")


def import_long(clinic):
    table = [{"path": p, "label": v[at], "Rater": name} for p, v in READS.items() for at, name in enumerate(NAMES)]
    table[-3]["Rater"] = " FIRST"
    return clinic("import", write_rows(clinic.folder / "long.csv", table), "--reader-column", "rater")


@pytest.mark.parametrize("take_in", [import_files, import_columns, import_long])
def test_every_layout_gives_the_majority_and_a_second_import_changes_nothing(clinic, take_in):
    clinic.init("--reads", 3, labeled=0)
    take_in(clinic)
    take_in(clinic)
    found = agreement(clinic, "--no-model")
    assert labels(clinic) == MAJORITY and len(clinic.records()) == 14
    assert (found["items"], found["disputed"], found["tied"]) == (4, 3, 1)
    assert [(row["reader"], row["reads"], row["skipped"]) for row in found["readers"]] == [
        ("first", 5, 0),
        ("second", 5, 1),
        ("third", 4, 0),
    ]
    assert found["confused"][0] == {"classes": ["kidney", "liver"], "items": 2}


def test_with_one_read_the_later_label_stands_until_reads_is_raised(clinic):
    clinic.init(labeled=0)
    said = import_files(clinic)
    assert "overrules first on" in said and "`reads`" in said
    assert labels(clinic) == {path: given[2] or given[1] for path, given in READS.items()}
    assert "Passed over" in clinic("import", clinic.folder / "first.csv", "--reader", "first")
    clinic("import", clinic.folder / "first.csv", "--reader", "first", "--reads", 3)
    assert labels(clinic) == MAJORITY and len(clinic.records()) == 14
    assert "reads: 3" in (clinic.project / "params.yaml").read_text()


def test_an_older_read_of_another_reader_is_kept_and_corrects_nothing(clinic):
    clinic.init(labeled=0)
    Project(clinic.project).label({"000": "liver"}, "first")
    old = {"path": "000", "label": "kidney", "reader": "second", "time": "2020-01-01T00:00:00+00:00"}
    new = old | {"label": "spleen", "reader": "third", "time": "2021-01-01T00:00:00+00:00"}
    for row in (new, old):
        clinic("import", write_rows(clinic.folder / "dated.csv", [row]))
    assert labels(clinic) == {"p00/000.png": "spleen"} and len(Project(clinic.project).reads()) == 3


@pytest.mark.parametrize("reads", [1, 3])
def test_a_tie_is_neither_trained_on_nor_offered_until_a_decision_that_wins(clinic, reads):
    clinic.init("--reads", reads, labeled=0)
    import_columns(clinic)
    clinic("next", "--budget", 100)
    seen = clinic.used_paths()
    assert set(clinic.truth) - set(seen) == {"p01/003.png"}
    project = Project(clinic.project)
    project.label({"003": "ood", "001": "liver"}, "senior", settle=True)
    assert "decision stands" in project.label({"001": "kidney"}, "fourth").notes[-1]
    assert labels(clinic) == MAJORITY | {"p01/003.png": "ood", "p00/001.png": "liver"}
    found = agreement(clinic)
    assert (found["disputed"], found["settled"]) == (1, 2) and "senior" not in json.dumps(found)
    assert found["model"]["items"] == 4  # the tie too, or the readers would look better than they are


def test_a_second_look_is_one_vote_beside_a_panel():
    def label(*given):
        answers = [Annotation.new("i", name, reader=str(at), path="", source="") for at, (name, _) in enumerate(given)]
        return (
            Reads(tuple(each._replace(kind=kind) for each, (_, kind) in zip(answers, given, strict=True)))
            .counting(1)
            .label()
        )

    assert label(("x", PLAIN), ("y", REVIEW)).label == "y"
    assert label(("x", PANEL), ("x", PANEL), ("z", PANEL), ("y", REVIEW)).label == "x"


def test_an_unsigned_second_file_does_not_replace_the_first(clinic):
    clinic.init("--reads", 2, labeled=3)
    other = write_rows(clinic.folder / "other.csv", [{"path": "000", "label": "spleen"}])
    with pytest.raises(UserError, match="--reader"):
        clinic("import", other)
    assert len(clinic.records()) == 3


def test_a_batch_waits_for_its_second_reads_and_its_table_counts_once(clinic):
    clinic.init("--check-share", 0.5)
    clinic("next")
    clinic("import", clinic.fill(), "--reader", "first")
    assert len(import_finished_table(State(ProjectFolder(clinic.project))).pending) == 3
    assert "3 of 6 wait for a further reader" in clinic("next")
    waiting = Project(clinic.project).batch().query("label == ''")["path"]
    Project(clinic.project).label({path: "liver" if clinic.truth[path] != "liver" else "ood" for path in waiting}, "b")
    assert (clinic.status()["pending"], clinic.status()["tied"]) == (0, 3)


def test_the_estimate_follows_the_reliable_readers_and_leaves_test_images_to_the_majority(clinic):
    paths, seeded = list(clinic.truth)[:45], random.Random(0)
    table = [dict(path=p, a=clinic.truth[p], b=clinic.truth[p], c=seeded.choice(clinic.classes)) for p in paths]
    for row in table[-2:]:
        row.update(b="", c="liver")
    tables = [write_rows(clinic.folder / f"{at}.csv", part) for at, part in enumerate((table[:-1], table[-1:]))]
    options = ["--labels", tables[0], "--test-labels", tables[1], "--reader-columns", "a,b,c", "--reads", 3]
    clinic.init(*options, "--set", "consensus=dawid-skene", labeled=0)
    assert labels(clinic) == {path: clinic.truth[path] for path in paths[:-1]}
    assert (clinic.status()["test"], clinic.status()["tied"]) == (0, 1)


def test_a_reused_class_name_restates_every_readers_answer(clinic):
    clinic.init(labeled=0)
    import_files(clinic)
    before = Project(clinic.project).reads()[["path", "reader", "label"]].replace("liver", "organ")
    expected = {path: label.replace("liver", "organ") for path, label in labels(clinic).items()}
    clinic("classes", "--rename", "liver", "organ")
    clinic("classes", "--add", "liver")
    assert labels(clinic) == expected and Project(clinic.project).reads()[list(before)].equals(before)


@pytest.mark.parametrize("seed", range(20))
def test_a_panels_label_is_the_count_of_each_readers_last_answer(seed):
    seeded, reads, last = random.Random(seed), Reads(), {}

    def plus(reads, *answers):
        for answer in answers:
            reads = reads.plus(answer, lambda answers: len({each.label for each in answers}) > 1)
        return reads

    for _ in range(30):
        reader, label = seeded.choice("abcd"), seeded.choice(["x", "x", "y", "skip", ""])
        last[reader] = label
        reads = plus(reads, Annotation.new("i", label, reader=reader, path="", source="")._replace(kind=PANEL))
        lead = list(last.values()).count("x") - list(last.values()).count("y")
        only_skips = "skip" if set(last.values()) - {""} == {"skip"} else None
        assert getattr(reads.label(), "label", None) == ("x" if lead > 0 else "y" if lead < 0 else only_skips)
    decision = Annotation.new("i", "z", reader="a", path="", source="")._replace(kind=DECISION)
    assert plus(reads, decision).label() == decision and plus(reads, decision, decision._replace(label="")) == reads
    assert plus(reads, decision._replace(kind=PLAIN)).counting(1).label().label == "z"


@needs_real_data
def test_three_pathologists_agree_as_the_libraries_say(tmp_path):
    folder, experts = SHARED / "full/mitoses", ["expert1", "expert2", "expert3"]
    cli(
        *("init", tmp_path / "p", "--images", folder / "images", "--classes", "normal,atypical", "--reads", 3),
        *("--labels", folder / "readers.csv", "--reader-columns", ",".join(experts), "--patient-column", "slide"),
        *("--encoder", TINY_ENCODER, "--input-size", 32),
    )
    found = json.loads(cli("agreement", tmp_path / "p", "--json", "--no-model"))
    answers = (pd.read_csv(folder / "readers.csv")[experts] == "normal").to_numpy(int)
    assert (found["items"], found["disputed"]) == (1200, (answers.sum(1) % 3 > 0).sum())
    assert found["kappa"] == pytest.approx(inter_rater.fleiss_kappa(inter_rater.aggregate_raters(answers)[0]))
    assert found["alpha"] == pytest.approx(krippendorff.alpha(answers.T, level_of_measurement="nominal"))
    assert found["pairs"][0]["kappa"] == pytest.approx(inter_rater.cohens_kappa(pd.crosstab(*answers.T[:2])).kappa)
