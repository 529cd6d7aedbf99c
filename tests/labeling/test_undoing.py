"""A reader's one history of answers and marks."""

import pytest

from diagnose import Project, UserError
from diagnose.labeling.messages import Answer, ChosenImages, FromPage, Undo
from diagnose.labeling.session import LabelingSession
from diagnose.project.folder import ProjectFolder
from helpers import write_rows


def session_of(clinic):
    session = LabelingSession(ProjectFolder(clinic.project))
    session.chores.commit = lambda: None  # which would run in a thread beside the test's own commands
    return session


def undo(session, reader="ada"):
    named = session.batch(reader)["undo"]
    session.undo(reader, Undo(step=named["step"]))
    return named


def test_steps_are_taken_back_in_order_through_a_restart_and_a_rename(clinic):
    clinic.init("--task", "multilabel", labeled=0)
    project = Project(clinic.project)
    batch = project.next()
    first, second = batch["id"][:2]
    partly = write_rows(clinic.folder / "partly.csv", [{"path": batch["path"][0], "liver": 1, "kidney": 0}])
    project.import_labels(partly, "ada")
    session = session_of(clinic)
    junk = sorted(session.live.state.pool_beyond_batch)[:3]

    def labels():
        return {key: (each.label, each.absent) for key, each in session.live.snapshot().labels.items()}

    session.answer("ada", FromPage(), [Answer(id=first, label="spleen")])
    session.junk("ada", ChosenImages(ids=junk))
    session.answer("ada", FromPage(), [Answer(id=second, label="liver")])
    assert session.batch("bob")["undo"] is None
    assert session.junk("ada", ChosenImages(undo=True)) == {"ids": []}  # they are not the latest step
    clinic("classes", "--rename", "liver", "hepar")
    project.label({junk[0]: "kidney"}, "ada")

    session = session_of(clinic)
    named = undo(session)
    assert (named["id"], named["label"]) == (second, "hepar") and labels().keys() == {first, *junk}
    with pytest.raises(UserError, match="Nothing was taken back"):
        session.undo("ada", Undo(step=named["step"]))
    assert undo(session)["count"] == 2 and labels().keys() == {first, junk[0]}
    undo(session)
    assert labels()[first] == ("hepar", ("kidney",))  # and the spleen is unknown again
    assert session.batch("ada")["undo"] is None

    session.answer("ada", FromPage(), [Answer(id=second, label="ood")])
    project.next(force=True)
    assert session.batch("ada")["undo"] is None
