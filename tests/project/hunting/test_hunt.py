"""The hunt for a rare class, through a project."""

import json

import numpy as np
import pytest
from PIL import Image

from diagnose import Project, UserError
from diagnose.imaging.ids import id_list
from diagnose.project.examples import corpus_of
from diagnose.project.folder import ProjectFolder
from diagnose.project.hunting.quarry import Quarry
from diagnose.project.hunting.side_leads import LEARNT_WORDS, side_leads
from diagnose.project.sampling import features
from diagnose.project.sampling.seen import Seen
from diagnose.project.state import State
from helpers import Clinic, passed_on, rows, write_rows

CASES = [f"p{number // 3:02d}/{number:03d}.png" for number in (12, 13, 21, 30, 31, 42)]  # of four patients


@pytest.fixture
def clinic(tmp_path):
    """Six of its slices have a hernia, which is a speckled square."""
    clinic, random = Clinic(tmp_path), np.random.default_rng(0)
    for path in CASES:
        pixels = np.array(Image.open(clinic.images / path))
        pixels[4:20, 4:20] = random.choice([0, 255], (16, 16))
        Image.fromarray(pixels).save(clinic.images / path)
        clinic.truth[path] = "hernia"
    clinic.classes.append("hernia")
    return clinic


def state_of(clinic):
    return State(ProjectFolder(clinic.project))


def patients_in(paths):
    return [path[:3] for path in paths]


def test_it_goes_on_in_new_patients_from_an_outside_picture_until_it_is_ended(clinic):
    Image.open(clinic.images / CASES[0]).save(example := clinic.folder / "Jane Roe.png")
    clinic.init("--patient-pattern", "{patient}/*")
    said = clinic("next", "--find", "HERNIA", "--like", example, "--budget", 2)
    first = rows(clinic.table)
    assert [clinic.truth[row["path"]] for row in first] == ["hernia"] * 2 and "no test set yet" in said
    assert "hernia" not in clinic.table.read_text() and len({row["reason"] for row in first}) == 1
    example.unlink()
    clinic("import", clinic.fill())
    clinic("classes", "--rename", "hernia", "rupture")
    clinic.truth |= dict.fromkeys(CASES, "rupture")

    assert "The hunt for rupture has found 2 cases in 2 reads." in clinic("next")
    second = rows(clinic.table)
    patients = patients_in(row["path"] for row in first + second)
    assert len(set(patients)) == 8 and set(patients_in(CASES)) <= set(patients)
    assert [row["id"] for row in second] == sorted(row["id"] for row in second)
    clinic("import", clinic.fill())
    assert clinic.status()["hunt"] == {"target": "rupture", "reads": 8, "hits": 4, "patients": 4, "cases": 4}
    assert not state_of(clinic).picked

    said = clinic("next", "--holdout", 2)
    assert "this test set has fewer" in said and "Most cases of rupture come from a hunt" in said
    assert "picked by triage" in clinic("next", "--end-hunt", "--force") and clinic.status()["hunt"] is None
    assert b"Roe" not in passed_on(clinic.project, "--all")
    assert Project.open(clinic.project).replay(2).is_identical


def test_it_starts_from_reports_or_suggestions_and_passes_on_no_text(clinic):
    def report(path):
        if path in CASES:
            return "A small hernia, with a bulging xylophone." if path < "p08" else "A bulging xylophone."
        return "No hernia or effusion."

    clinic.init("--patient-pattern", "{patient}/*")
    table = [{"path": path, "report": report(path), "ward": int(path < "p10")} for path in clinic.truth]
    project = Project.open(clinic.project)
    project.columns(write_rows(clinic.folder / "reports.csv", table))
    batch = project.next(2, find="hernia")
    assert sorted(patients_in(batch["path"])) == ["p04", "p07"]
    project.label(dict.fromkeys({*batch["path"], CASES[3]}, "hernia"))
    state = state_of(clinic)
    (learnt,) = (lead for lead in side_leads(state, "hernia") if lead.name == LEARNT_WORDS)
    worded = {state.items[key].path for key, lift in zip(state.pool, learnt.on_pool, strict=True) if lift > 0}
    assert worded == {CASES[5]}  # words that a patient has helped to teach do not count for that patient
    assert state.items[Quarry.of_class(state, "hernia").promising(state, state.pool, 1)[0]].path == CASES[5]
    assert max(project.next(3, where="ward=1")["path"]) < "p10"

    project.classes(add="cyst")
    project.suggest({"p11/033.png": "cyst", "p12/036.png": "cyst"}, "old model")
    assert sorted(project.next(2, find="cyst", force=True)["path"]) == ["p11/033.png", "p12/036.png"]
    records = b"".join(path.read_bytes() for path in clinic.project.glob("rounds/*/*.*"))
    assert b"xylophone" not in passed_on(clinic.project, "--all") + records


def test_similar_lists_one_image_of_each_other_patient_first_and_learns_from_the_labels(clinic):
    clinic.init("--patient-pattern", "{patient}/*")
    project = Project.open(clinic.project)
    project.label({CASES[0]: "hernia", CASES[2]: "hernia"})
    paths = project.similar(CASES[0])["path"].tolist()
    assert sorted(patients_in(paths[:3])) == ["p07", "p10", "p14"] and set(paths[:3]) <= set(CASES)
    assert len(set(patients_in(paths[:24]))) == 24 and patients_in(paths[-2:]) == ["p04", "p04"]
    assert patients_in(project.similar(CASES[0], unlabelled=True)["path"][-4:]) == ["p07", "p07", "p04", "p04"]


def test_an_unjudged_finding_is_no_miss_and_mistakes_start_no_hunt(clinic):
    clinic.classes.pop()
    clinic.init("--task", "multilabel")
    clinic("classes", "--add", "hernia")
    Project.open(clinic.project).label({CASES[0]: ["hernia", "liver"], "p05/015.png": ["liver"], "p20/060.png": "ood"})
    quarry = Quarry.of_class(state_of(clinic), "hernia")
    assert (len(quarry.hits), len(quarry.misses), len(quarry.junk)) == (1, 2, 1)
    for options, message in [
        (["--find", "hernai"], "Did you mean 'hernia'"),
        (["--find", "ood"], "not a class"),
        (["--like", CASES[0]], "Name their class with --find"),
        (["--find", "hernia", "--like", "nothing.png"], "no file here"),
        (["--find", "hernia", "--holdout", 3], "a hunt picks by itself"),
    ]:
        with pytest.raises(UserError, match=message):
            clinic("next", *options)
    assert json.loads(clinic("status", "--json"))["hunt"] is None


def test_in_a_large_pool_it_embeds_what_the_suggestions_point_to(clinic, monkeypatch):
    monkeypatch.setattr(features, "WORK_OF_A_WAIT", 12 * features._LEAST_WORK)
    clinic.init()
    project, state = Project.open(clinic.project), state_of(clinic)
    last = state.pool[-2:]  # a sample is the first ids
    project.suggest(dict.fromkeys(last, "hernia"), "old model")
    assert project.next(2, find="hernia")["id"].tolist() == last
    assert state_of(clinic).latest.seen["also"] == last


def test_the_gate_is_told_the_narrow_labels_and_they_alone_give_no_count(clinic):
    clinic.init(labeled=3)
    project = Project.open(clinic.project)
    project.label({"p20/060.png": "ood"})
    hunted = project.next(12, find="hernia")
    assert project.status()["id_remaining"] is not None
    project.label({path: clinic.truth[path] for path in hunted["path"]})
    status = project.status()
    assert status["id_remaining"] is None and any("one corner" in line for line in status["cautions"])

    ordinary = project.next(16, strategy="random")
    free = sorted(state_of(clinic).pool_beyond_batch)[:2]
    offered = project.offer(free)  # and the open batch comes along
    assert set(offered["id"]) == {*ordinary["id"], *free}
    project.label({path: clinic.truth[path] for path in offered["path"]})
    assert not any("one corner" in line for line in project.status()["cautions"])
    state = state_of(clinic)
    assert set(id_list(corpus_of(state, Seen.whole(state)).narrow)) == {*hunted["id"], *free}


def test_status_names_the_hunt_for_a_missing_class_and_what_one_case_does_to_the_score(clinic):
    clinic.init(labeled=12)
    project = Project.open(clinic.project)
    project.label({path: label for path, label in clinic.truth.items() if label not in ("hernia", "ood")})
    assert "--find hernia" in clinic("status")
    project.label({CASES[0]: "hernia"})
    project.next(1)
    assert "counts hernia as much as any other class" in clinic("status")
