"""The audit of a live project."""

from pathlib import Path

from prefect.states import State as RunState

from diagnose.jobs import Machine
from diagnose.project.state import State
from diagnose.reports import messages
from diagnose.reports.audit import audit_project
from diagnose.tasks.pipeline import PrefectRunner
from diagnose.tasks.runtime.flow_decorator import diagnose_flow
from diagnose.tasks.runtime.project_artifacts import describe, open_project, show_audit
from diagnose.tasks.runtime.summary import RunSummary


@diagnose_flow("audit", "audit of {project.name}")
def audit(project: Path, machine: Machine = Machine()) -> RunState:
    """Writes each pool image's probability of being ID, how many ID images remain, and the labels in doubt."""
    with RunSummary() as summary:
        folder = open_project(project)
        run = PrefectRunner(folder.machine(machine))
        counts = audit_project(folder, run).summary
        summary.came_in.append(describe(State(folder)))
        show_audit(folder, counts)
        return summary.end(
            counts,
            " ".join(messages.audit_lines(counts)),
            done=[messages.tally(run.computed, run.reused)],
            files=[messages.audit_files(folder.root)],
            then=["Confirm or correct the doubted labels on the page of `diagnose label`."],
        )
