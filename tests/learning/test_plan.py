import pytest

from diagnose.learning.encoders.names import BEST, DEFAULT_PRETRAINED
from diagnose.learning.plan import Budget, Plan, PlanSettings, dearer, first_plan, open_changes
from diagnose.learning.settings import LearnerSettings

LARGEST = f"{DEFAULT_PRETRAINED}+facebook/dinov2-base"


def dearest(budget, *, encoder=BEST, side=1024, slices=1):
    plan = Plan(encoder, 112, ["mean"])
    for change in ("input_size", "encoder", "finetune"):
        while rival := dearer(plan, change, budget, side=side, slices=slices):
            plan = rival
    return plan.encoder, plan.input_size, plan.finetune


def test_the_machine_and_the_images_bound_what_is_tried():
    assert dearest(Budget()) == dearest(Budget(), encoder=DEFAULT_PRETRAINED) == (BEST, 224, False)
    assert dearest(Budget(), side=128) == (BEST, 112, False)
    assert dearest(Budget(gpu_gigabytes=12)) == (LARGEST, 224, True)
    assert dearest(Budget(gpu_gigabytes=80)) == (LARGEST, 448, True)
    assert dearest(Budget(gpu_gigabytes=80), side=256) == (LARGEST, 224, True)
    assert dearest(Budget(gpu_gigabytes=12), slices=7) == (LARGEST, 224, False)


@pytest.mark.parametrize(
    ("gigabytes", "slices", "milestones"),
    [(0, 1, [0, 50, 50, 100, 200, 200]), (24, 1, [0, 50, 50, 100, 200, 1600]), (0, 7, [0] * 6)],
)
def test_a_plan_is_due_only_when_the_labels_have_doubled(gigabytes, slices, milestones):
    assert [Budget(gigabytes).milestone(labels, slices) for labels in (49, 50, 99, 100, 399, 9000)] == milestones


def test_what_the_user_has_set_is_left_as_it_is():
    nothing, default = PlanSettings(), LearnerSettings(encoder=BEST)
    assert open_changes(default, nothing) == ["input_size", "encoder", "finetune"]
    assert open_changes(LearnerSettings(encoder=DEFAULT_PRETRAINED, input_size=112), nothing) == ["finetune"]
    fixed = PlanSettings.parse({"pooling": "max,mean,max", "input_size": 160, "encoder": "resnet18", "finetune": False})
    assert open_changes(default, fixed) == []
    assert first_plan(default, fixed, 10) == Plan(DEFAULT_PRETRAINED, 160, ["max", "mean"])


def test_very_many_labels_go_without_the_widest_pooling():
    assert first_plan(LearnerSettings(), PlanSettings(), 2000).pooling == ["mean", "centre", "cells", "max"]
    assert first_plan(LearnerSettings(), PlanSettings(), 2001).pooling == ["mean", "centre", "max"]
