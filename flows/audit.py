"""The audit of a live project."""

from pathlib import Path

from prefect import flow

from diagnose.errors import UserError
from diagnose.flows.live import Live
from diagnose.jobs import Machine
from diagnose.project.audit import Summary, make_audit
from diagnose.project.project import Project
from diagnose.tasks.project import record_audit, take_in


@flow(name="audit", flow_run_name="audit of {project.name}", persist_result=False)
def audit(project: Path, machine: Machine = Machine()) -> Summary:
    """Writes each pool image's probability of being ID, how many ID images remain, and the labels in doubt."""
    opened = Project(project)
    with opened.locked():
        state = take_in(opened)
        if not any(record["on_target"] for record in state.training.values()):
            raise UserError("An audit needs labels of ID images to go by. Label a batch first.")
        live = Live(state, machine)
        found = make_audit(state, live.p_id, live.held_out_logits)
        record_audit(state, found)
    return found.summary
