"""The audit of a live project."""

from pathlib import Path

from prefect import flow

from diagnose.actions.auditing import audit_project
from diagnose.jobs import Machine
from diagnose.project.audit import Summary
from diagnose.project.folder import ProjectFolder
from diagnose.tasks.project import show_audit
from diagnose.tasks.runner import PrefectRunner


@flow(name="audit", flow_run_name="audit of {project.name}", persist_result=False)
def audit(project: Path, machine: Machine = Machine()) -> Summary:
    """Writes each pool image's probability of being ID, how many ID images remain, and the labels in doubt."""
    folder = ProjectFolder(project)
    summary = audit_project(folder, PrefectRunner(folder.machine(machine))).summary
    show_audit(folder, summary)
    return summary
