"""Brings a project up to date with its image folder and its remotes."""

from diagnose.errors import bullets
from diagnose.progress import announce
from diagnose.project.batches import write_batch_files
from diagnose.project.history import History
from diagnose.project.index import Index
from diagnose.project.project import Project
from diagnose.project.state import State


def refresh(project: Project, *, strict: bool = False) -> State:
    """The caller holds the lock. With the images unmounted it stops before it has changed anything."""
    index = Index(project)
    known_problems, read = index.problems(), index.scan()
    history = History(project)
    history.seal_rounds()
    history.exchange(push=False, strict=strict)
    if Index(project).path != index.path:  # the remote brought other settings
        read = Index(project).scan()
    state = State(project)
    if read:
        announce(f"Read {read:,} new or changed files.")
    if problems := [f"{path}: {why}" for path, why in state.index.problems().items() if path not in known_problems]:
        announce(f"Left out {len(problems)} more files:\n{bullets(problems)}")
    if state.vanished:
        announce(
            f"{len(state.vanished)} labelled files have vanished. Their labels are kept:\n{bullets(state.vanished)}"
        )
    if state.pending:
        write_batch_files(state)
    return state
