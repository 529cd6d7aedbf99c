"""The plan that a project's model follows now. It is journalled, so every clone and every machine has the same."""

from dataclasses import replace

from diagnose.base.files import digest_json
from diagnose.data.labels import OOD
from diagnose.learning.plan import Plan, first_plan
from diagnose.project.state import State
from diagnose.project.storage.records import PLANS, PlanRecord


def teaching_keys(state: State) -> list[str]:
    """Returns the training items that the planned model learns from. Junk is left to the gate."""
    return [key for key, label in state.training.items() if label.label != OOD]


def latest_decision(state: State) -> PlanRecord | None:
    """Returns the decision that stands under today's settings, if the labels have been asked yet.

    Of those that clones made apart, it is a GPU's, and then the one that had more labels.
    """
    decisions = [record for record in state.folder.read(PLANS) if record["basis"] == plan_basis(state)]
    return max(decisions, key=lambda record: (record["gpu_gigabytes"] > 0, record["milestone"]), default=None)


def current_plan(state: State) -> Plan | None:
    """Returns the plan, or None where the learner is taken home as it is."""
    settings = state.settings
    if not settings.is_planned:
        return None
    plan = first_plan(settings.learner, settings.plan, len(teaching_keys(state)), settings.reading)
    decision = latest_decision(state)
    if decision is None:
        return plan
    finetune = decision["finetune"] and not plan.over_parts
    return replace(plan, encoder=decision["encoder"], input_size=decision["input_size"], finetune=finetune)


def plan_basis(state: State) -> str:
    """Returns a digest of the settings after whose change the plan starts afresh."""
    settings = state.settings
    learner = settings.learner
    fixed = settings.plan.model_dump(exclude={"over_parts"})
    return digest_json([learner.encoder_name, learner.input_size, fixed, settings.reading.key])
