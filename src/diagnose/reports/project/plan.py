"""What `status` says of the plan."""

from diagnose.learning.encoders.names import without_folders
from diagnose.learning.plan import Plan, TriedChange
from diagnose.project.planning.decisions import current_plan, latest_decision
from diagnose.project.state import State
from diagnose.reports.project.records import PlanStatus


def plan_status(state: State) -> PlanStatus | None:
    """Returns the plan and how it came about, or None if the project has none."""
    plan, decision = current_plan(state), latest_decision(state)
    if plan is None:
        return None
    return PlanStatus(
        encoder=without_folders(plan.encoder),
        input_size=plan.input_size,
        pooling=list(plan.pooling),
        finetune=plan.finetune,
        over_parts=list(plan.over_parts),
        fixed=list(state.settings.plan.model_dump(exclude_none=True)),
        labels=decision["labels"] if decision else 0,
        gpu_gigabytes=decision["gpu_gigabytes"] if decision else 0,
        trials=decision["trials"] if decision else [],
    )


def plan_line(status: PlanStatus) -> str:
    """Returns the plan in words, with what the user has fixed and what the labels said."""
    plan = Plan(status["encoder"], status["input_size"], status["pooling"], status["finetune"], status["over_parts"])
    sentences = [f"Plan: {plan}."]
    if status["fixed"]:
        sentences.append(f"Fixed in params.yaml: {', '.join(status['fixed'])}.")
    if status["trials"]:
        machine = "with a GPU" if status["gpu_gigabytes"] else "without a GPU"
        outcomes = "; ".join(map(_outcome, status["trials"]))
        sentences.append(f"On {status['labels']:,} labels, {machine}: {outcomes}.")
    return " ".join(sentences)


def _outcome(trial: TriedChange) -> str:
    names = {"input_size": f"{trial['to']} px", "encoder": str(trial["to"]), "finetune": "fine-tuning"}
    if trial["gain"] is None:
        return f"{names[trial['change']]} could not be tried"
    return f"{names[trial['change']]} was {'better' if trial['won'] else 'not surely better'}"
