"""What params.yaml holds, and which of it a stored round depends on."""

import pytest

from diagnose import UserError
from diagnose.problems.registry import PROBLEMS
from diagnose.project.settings import PROJECT_FORMAT, ProjectSettings

# Rounds store a digest of these. With another key or another default, every project's model would seem outdated.
LEARNER = {"name": "probe", "grid": 1, "precision": "auto", "probe_c": 10.0, "unlabeled": "likely-id"}
LEARNER |= dict.fromkeys(["encoder", "input_size", "learning_rate", "epochs", "augment", "vat_lambda"])
LEARNER |= {"pseudo_labels": False, "cuda_graph": False}
MASKS = {"objective": "supervised", "encoder": "resnet18.a1_in1k", "input_size": 160, "width": 24, "vat_lambda": 0.01}
MASKS |= {"precision": "auto"} | dict.fromkeys(["steps", "batch_size", "learning_rate", "spacing", "patch"])


def settings_of(task, **values):
    classes = ["a", "b"] if "classes" in PROBLEMS[task].answers.own_settings else []
    return ProjectSettings.parse({"task": task, "classes": classes, "salt": "0" * 32} | values)


@pytest.mark.parametrize("unit", ["image", "series"])
@pytest.mark.parametrize("task", PROBLEMS)
def test_settings_are_stored_in_the_newest_format_and_come_back_the_same(task, unit):
    if (task, unit) == ("detection", "series"):
        pytest.skip("a box lies on one picture")
    settings = settings_of(task, unit=unit, version=1)
    stored = settings.stored()
    assert next(iter(stored.items())) == ("version", PROJECT_FORMAT)
    assert ProjectSettings.parse(stored).model_dump() == settings.model_dump() | {"version": PROJECT_FORMAT}
    assert ("masks" in stored, "slices" in stored) == (task == "segmentation", unit == "series")


def test_a_models_basis_is_what_earlier_releases_digested():
    basis = {"classes": ["a", "b"], "learner": LEARNER, "seed": 0, "ct_window": None}
    assert settings_of("classification").model_basis() == basis
    for task in ("ordinal", "multilabel", "segmentation"):
        assert settings_of(task).model_basis() == basis | {"task": task, "masks": MASKS, "no_finding": "No Finding"}


@pytest.mark.parametrize(
    "values, tasks",
    [
        ({"consensus": "dawid-skene"}, {"classification", "ordinal"}),
        ({"learner": {"pseudo_labels": True}}, {"classification"}),
        ({"masks": {"width": 8}}, {"segmentation"}),
        ({"boxes": {"width": 8}}, {"detection"}),
    ],
)
def test_a_setting_is_refused_where_it_means_nothing(values, tasks):
    for task in tasks:
        settings_of(task, **values)
    for task in PROBLEMS.keys() - tasks:
        with pytest.raises(UserError, match=r"needs? "):
            settings_of(task, **values)
