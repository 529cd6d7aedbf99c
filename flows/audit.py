"""The audit of a live project."""

from pathlib import Path

from prefect.states import State as RunState

from diagnose.jobs import Machine
from diagnose.project.state import State
from diagnose.reports import messages
from diagnose.reports.auditing import audit_project
from diagnose.tasks.project import describe, open_project, show_audit
from diagnose.tasks.runner import PrefectRunner
from diagnose.tasks.running import diagnose_flow
from diagnose.tasks.story import Story


@diagnose_flow("audit", "audit of {project.name}")
def audit(project: Path, machine: Machine = Machine()) -> RunState:
    """Writes each pool image's probability of being ID, how many ID images remain, and the labels in doubt."""
    with Story() as story:
        folder = open_project(project)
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
