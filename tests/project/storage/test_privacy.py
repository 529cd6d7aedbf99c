"""What leaves the machine names no file and no patient, and a clone gets both back from its own images."""

import copy
import shutil

import pytest

from diagnose import Project, UserError
from diagnose.data.identifiers import salted
from diagnose.labeling.guide import read_guide
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.storage.records import NOTES
from helpers import Clinic, git, passed_on, rows, slices, write_dicom, write_rows


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    """A shared project with a name wherever one can stand: in paths, headers, tables, a note and the guide."""
    clinic = Clinic(tmp_path_factory.mktemp("named"))
    for folder in list(clinic.images.iterdir()):
        folder.rename(folder.with_name(f"DOE_{folder.name}"))
    clinic.truth = {f"DOE_{path}": label for path, label in clinic.truth.items()}
    tests = clinic.images / f"DOE_{'я' * 40}"  # longer, once it is sealed, than a folder's name may be
    (tests / "liver").mkdir(parents=True)
    write_dicom(tests / "liver/x.dcm", slices(1, seed=7)[0][0].astype("u2"), PatientID="4711")
    clinic.init("--patient-pattern", "^(D.._p..)/", "--test-images", tests)
    table = [{"path": f"DOE_p{at:02d}/{3 * at:03d}.png", "patient": "0815"} for at in (10, 11)]
    clinic("import", write_rows(clinic.folder / "DOE_patients.csv", table))
    clinic("import", write_rows(clinic.folder / "DOE_one.csv", [{"path": "DOE_p05/015.png", "label": "ood"}]))
    clinic("next", "--holdout", 2)
    clinic("import", clinic.fill())
    clinic("next")
    folder = ProjectFolder(clinic.project)
    folder.append(NOTES, [{"id": State(folder).batch[0].id, "reader": "ana", "text": "Mr DOE again"}])
    (clinic.project / "guide.md").write_text(
        "## liver\n![round](DOE_p00/000.png)\n![](DOE_p01/003)\n![](DOE_gone.png)\n"
    )
    clinic.share()
    return clinic


def test_neither_git_nor_dvc_holds_a_name_or_a_hash_that_can_be_tried(named):
    salt = ProjectFolder(named.project).settings.salt
    everything = passed_on(named.project, "--all") + b"".join(
        path.read_bytes() for path in (named.folder / "store").rglob("*") if path.is_file()
    )
    assert b'"label": "liver"' in everything and b"id,label" in everything and b"![round](i" in everything
    for name in ("DOE_", ".png", ".dcm", salted(salt, "4711"), salted(salt, "0815")):
        assert name.encode() not in everything.replace(b"sheet.png", b""), name


def test_a_clone_gets_paths_patients_notes_and_examples_back_from_its_images(named):
    other = named.clone("whole")
    here, there = Project(named.project), Project(other.project)
    assert there.labels().equals(here.labels()) and there.batch().equals(here.batch())
    assert there.history("DOE_p05/015.png")["source"].tolist() == ["DOE_one.csv"]
    first, state = State(ProjectFolder(named.project)), State(ProjectFolder(other.project))
    assert state.split.barred == first.split.barred and state.patient_table == first.patient_table
    assert [*state.notes.values()] == [{"ana": "Mr DOE again"}]
    liver = read_guide(state, ())["sections"][0]
    assert [state.items[key].path for key in liver["examples"]] == ["DOE_p00/000.png", "DOE_p01/003.png"]
    assert liver["unknown"] == ["DOE_gone.png"]


def test_a_clone_without_images_has_the_labels_by_id_and_takes_no_patients(named):
    git(named.folder, "clone", "-q", named.project, "bare")
    git(named.folder / "bare", "remote", "remove", "origin")
    bare, here = Project(named.folder / "bare"), Project(named.project).labels()
    assert bare.labels()[["id", "label"]].equals(here[["id", "label"]])
    assert bare.labels()["path"].equals(here["id"].rename("path"))
    key = rows(named.table)[0]["id"]
    with pytest.raises(UserError, match="diagnose link"):
        bare.import_labels(write_rows(named.folder / "a.csv", [{"id": key, "label": "ood", "patient": "7"}]))
    assert bare.import_labels(write_rows(named.folder / "DOE_.csv", [{"id": key, "label": "ood"}])).new == 1
    assert b"DOE_" not in passed_on(bare.path, "--all")


def test_a_clone_with_other_images_trains_on_nothing_until_it_has_the_key(named):
    later = named.folder / "later"
    later.mkdir()
    for number, patient in enumerate(["4711", "1", "2"]):
        write_dicom(later / f"{number}.dcm", slices(3, seed=8)[0][number].astype("u2"), PatientID=patient)
    git(named.folder, "clone", "-q", named.project, "apart")
    git(named.folder / "apart", "remote", "remove", "origin")
    apart = Project(named.folder / "apart")
    with pytest.raises(UserError, match=r"copy \.git/diagnose/keys"):
        apart.link(later)
    with pytest.raises(UserError, match="encrypted"):
        apart.next(force=True)
    shutil.copytree(named.project / ".git/diagnose/keys", apart.path / ".git/diagnose/keys", dirs_exist_ok=True)
    assert sorted(apart.next(force=True)["path"]) == ["1.dcm", "2.dcm"]


def test_a_clone_names_an_image_that_has_moved_or_vanished(clinic):
    clinic.init()
    clinic.share()
    other = clinic.clone("other")
    (clinic.images / "p00/000.png").unlink()
    (clinic.images / "p00/001.png").rename(clinic.images / "moved.png")
    git(other.project, "clean", "-xfd")
    other("link")
    assert other.status()["vanished_files"] == ["p00/000.png"]
    assert Project(other.project).history("p00/001.png")["label"].tolist() == ["kidney"]


def test_the_patients_of_another_sites_own_images_do_not_stop_this_one(clinic):
    site = clinic.folder / "site"
    site.mkdir()
    (clinic.images / "p10").rename(site / "p10")
    clinic.init()
    clinic.share()
    other = copy.copy(clinic)
    other.images = site
    table = write_rows(clinic.folder / "a.csv", [{"path": "p10/030.png", "label": "liver", "patient": "7"}])
    other.clone("other")("import", table)
    assert "6 images to label" in clinic("next")
