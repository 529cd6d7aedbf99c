"""Columns in a project: keeping them, and picking by them."""

import json
import re
import shutil
from collections import Counter

import pandas as pd
import pytest
from prefect import get_client

from diagnose import Project, UserError
from diagnose.engine.runner import Runner
from diagnose.jobs import BatchRequest, Machine
from diagnose.project.columns.narrowing import conditions_of, narrowed
from diagnose.project.evidence import supports_id_count
from diagnose.project.folder import ProjectFolder
from diagnose.project.rounds import coming_round
from diagnose.project.state import State
from helpers import Clinic, git, rows, tree, write_rows

SITES = ["Quorn", "Quorn", "Quorn", "Zennor", "Yarrow"]


def site_of(path):
    return SITES[int(path[1:3]) % 5]


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """Twelve rows of its table have a label, and three name files that are yet to come."""
    clinic = Clinic(tmp_path_factory.mktemp("columns"))
    labelled = [*list(clinic.truth)[:9], *list(clinic.truth)[-3:]]
    table = [
        {"path": path, "label": clinic.truth[path] if path in labelled else "", "patient": f"Pat{path[1:3]}"}
        | {"Site": site_of(path), "accession": f"A{path[1:3]}"}
        for path in [*clinic.truth, "p25/075.png", "p25/076.png", "p25/077.png"]
    ]
    clinic.init("--labels", write_rows(clinic.folder / "known.csv", table), labeled=0)
    (clinic.folder / "known.csv").unlink()
    return clinic


@pytest.fixture
def clinic(started, tmp_path):
    copied = Clinic(tmp_path)
    shutil.copytree(started.project, copied.project)
    copied("link", "--images", copied.images)
    return copied


def paths_where(clinic, *where):
    state = State(ProjectFolder(clinic.project))
    return sorted(state.items[key].path for key in narrowed(state, where, state.items))


def test_a_batch_is_narrowed_or_spread_and_git_learns_nothing(clinic):
    with pytest.raises(UserError, match=r"meets all conditions(?s:.*)Site=zennor: 15\n.*patient=pat04: 3"):
        clinic("next", "--where", "site=zennor", "--where", "patient=pat04")
    assert clinic.status()["round"] == 0
    assert "15 of the pool's 63 images meet the condition." in clinic("next", "--where", "site=Zennor")
    assert [site_of(row["path"]) for row in rows(clinic.table)] == ["Zennor"] * 6
    state = State(ProjectFolder(clinic.project))
    assert conditions_of(state, state.latest) == (["site=Zennor"], None)
    with pytest.raises(UserError, match="Did you mean 'Site'"):
        clinic("next", "--where", "stie=Zennor")

    project = Project(clinic.project)
    assert Counter(map(site_of, project.next(force=True, spread="site")["path"])) == dict.fromkeys(SITES, 2)
    assert sorted(project.next(force=True, where="patient=pat04")["path"]) == paths_where(clinic, "patient=Pat04")
    assert "so the batch is smaller" in State(ProjectFolder(clinic.project)).latest.notes[0]

    project.dataset(clinic.folder / "dataset")
    shared = {name: content for name, content in tree(clinic.project).items() if not name.startswith(".diagnose/")}
    history = git(clinic.project, "log", "--all", "-p").encode()
    for content in [history, *shared.values(), *tree(clinic.folder / "dataset").values()]:
        assert not any(word in content.lower() for word in (b"zennor", b"quorn", b"pat04"))


def test_the_test_set_and_the_estimate_go_by_the_whole_pool(started):
    folder = ProjectFolder(started.project)

    def computed(**request):
        return coming_round(State(folder), BatchRequest(**request), Runner(folder.machine(Machine()))).compute().record

    plain, of_one_site = computed(), computed(where=["site=Yarrow"])
    assert of_one_site.id_remaining == plain.id_remaining > 12 and of_one_site.pool == plain.pool == 63
    assert of_one_site.is_narrow and not plain.is_narrow and not computed(spread="site").is_narrow
    assert computed(holdout=8, where=["site=Yarrow"]).picks == computed(holdout=8).picks


def test_clean_picks_from_a_part_of_the_pool_say_nothing_of_the_rest(clinic):
    project = Project(clinic.project)
    project.label(dict.fromkeys(list(clinic.truth)[-3:], "skip"))
    batch = project.next(33, where=["patient=" + "|".join(f"pat{number:02d}" for number in range(15))])
    project.label({path: clinic.truth[path] for path in batch["path"]})
    assert len(batch) == 33 and not supports_id_count(State(ProjectFolder(clinic.project)))


def test_columns_outlive_the_table_a_move_and_the_index_and_reach_late_files(clinic):
    (clinic.images / "p03").rename(clinic.images / "moved")
    clinic.add(3)
    for index in (clinic.project / ".diagnose").glob("index-*"):
        index.unlink()
    Project(clinic.project).prune_cache(older_than=0)
    clinic("link")
    assert paths_where(clinic, "site=zennor")[:3] == ["moved/009.png", "moved/010.png", "moved/011.png"]
    assert paths_where(clinic, "patient=pat25") == ["p25/075.png", "p25/076.png", "p25/077.png"]


def test_tables_without_labels_go_by_file_patient_or_study_and_the_latest_counts(clinic):
    people = [{"Patient ID": f"PAT{number:02d}", "age": 30 + number, "dx": "liver"} for number in range(30)]
    said = clinic("columns", write_rows(clinic.folder / "people.csv", people))
    assert "Kept 3 columns for 75 images, by their patient" in said and "5 rows name no patient" in said
    assert "30 to 54" in said and "Quorn (45), Zennor (15), Yarrow (15)" in said
    reports = [{"Accession": "A07", "report": text} for text in ("No mass.", "Addendum: a mass.")]
    Project(clinic.project).columns(write_rows(clinic.folder / "reports.csv", reports))
    assert paths_where(clinic, "report~+mass", "age=37") == ["p07/021.png", "p07/022.png", "p07/023.png"]
    assert len(Project(clinic.project).labels()) == 12

    moves = clinic.folder / "moves.csv"
    clinic("columns", write_rows(moves, [{"file": "021", "site": "Xanten"}, {"file": "022", "site": "Xanten"}]))
    clinic("columns", write_rows(moves, [{"file": "023", "site": "Xanten"}, {"file": "022", "site": ""}]))
    assert paths_where(clinic, "site=xanten") == ["p07/021.png", "p07/023.png"]
    listed = json.loads(clinic("columns", "--drop", "report", "--where", "age=37", "--json"))
    assert (listed["items"], listed["pool"]) == (3, 3)
    assert {it["column"]: it["commonest"] for it in listed["columns"]}["site"] == {"Xanten": 2, "Quorn": 1}
    assert b"Addendum" not in (clinic.project / ".diagnose/columns.sqlite").read_bytes()
    with pytest.raises(UserError, match="Unknown column 'report'"):
        paths_where(clinic, "report~mass")

    (clinic.project / ".diagnose/columns.sqlite").unlink()  # as in a project of an earlier release
    assert paths_where(clinic, "site=xanten") == ["p07/023.png"]


def test_import_and_python_take_a_table_without_labels_but_not_one_that_may_have_some(clinic):
    report = "FINDINGS:\nNo mass, no effusion.\nThe liver is normal, as before.\n"
    reports = [{"path": "p07/021.png", "report": report}]
    assert "no labels" in clinic("import", write_rows(clinic.folder / "reports.csv", reports))
    Project(clinic.project).columns(pd.DataFrame({"dose": [1.0, None]}, pd.Index(["021", "022"], name="file")))
    assert paths_where(clinic, "report~+liver", "dose=1") == ["p07/021.png"]
    with pytest.raises(UserError, match="--label-column"):
        clinic("import", write_rows(clinic.folder / "organs.csv", [{"path": "p07/021.png", "organ": "Liver"}]))
    with pytest.raises(UserError, match=r"No row .* names a study .* 'B7'"):
        clinic("columns", write_rows(clinic.folder / "other.csv", [{"exam": "B7", "room": 2}]))


def test_prefect_is_told_no_condition(clinic, prefect_server):
    with pytest.raises(UserError, match="Did you mean 'Zennor'"):
        clinic("next", "--where", "site=Zenor")
    clinic("next", "--where", "site=Zennor", "--spread", "accession")
    assert {site_of(row["path"]) for row in rows(clinic.table)} == {"Zennor"}
    with get_client(sync_client=True) as client:
        runs = [run for run in client.read_flow_runs() if run.parameters.get("project") == str(clinic.project)]
        told = repr([runs, client.read_task_runs(), client.read_logs(), client.read_artifacts()])
    assert len(runs) == 2 and not re.search("zenn?or|quorn|accession", told, re.IGNORECASE)
