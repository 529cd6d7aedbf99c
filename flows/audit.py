"""The audit of a live project."""

from pathlib import Path

from prefect import flow
from prefect.states import State as RunState

from diagnose.actions import messages
from diagnose.actions.auditing import audit_project
from diagnose.jobs import Machine
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.tasks.project import describe, show_audit
from diagnose.tasks.runner import PrefectRunner
from diagnose.tasks.story import Story


@flow(name="audit", flow_run_name="audit of {project.name}", persist_result=False)
def audit(project: Path, machine: Machine = Machine()) -> RunState:
    """Writes each pool image's probability of being ID, how many ID images remain, and the labels in doubt."""
    with Story() as story:
        folder = ProjectFolder(project)
        run = PrefectRunner(folder.machine(machine))
        summary = audit_project(folder, run).summary
        story.came_in.append(describe(folder, State(folder)))
        show_audit(folder, summary)
        return story.end(
            summary,
            " ".join(messages.audit_lines(summary)),
            done=[messages.tally(run.computed, run.reused)],
            files=[messages.audit_files(folder.root)],
            then=["Confirm or correct the doubted labels on the page of `diagnose label`."],
        )
