"""Uncached tasks that read and change a live project. Their callers hold its lock."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagnose.learning.predictor import Predictor
from diagnose.project.batches import write_batch_files
from diagnose.project.history import History
from diagnose.project.project import Project
from diagnose.project.refresh import refresh
from diagnose.project.rounds import MODEL, RoundRecord
from diagnose.project.runs import round_folder, write_sets
from diagnose.project.state import State
from diagnose.tasks.caching import RETRIES


@task(name="take-in", cache_policy=NO_CACHE, persist_result=False, **RETRIES)
def take_in(project: Project, strict: bool = False) -> State:
    return refresh(project, strict=strict)


@task(name="record", cache_policy=NO_CACHE, persist_result=False)
def record_round(state: State, record: RoundRecord, predictor: Predictor | None) -> None:
    """The record is written last: until then the round does not exist, and after it any command can finish it."""
    project = state.project
    folder = round_folder(project.root, record.number)
    rows = [
        {**row, "on_target": int(row["on_target"]), "path": state.paths[key]} for key, row in state.training.items()
    ]
    write_sets(folder, rows, ("id", "path", "label", "on_target", "reader", "time"))
    if predictor:
        predictor.save(folder / MODEL)
    record.save(project.root)
    project.set_local(round=None)
    state.rounds.append(record)
    write_batch_files(state)
    History(project).seal_rounds()


@task(name="publish", cache_policy=NO_CACHE, persist_result=False, **RETRIES)
def publish(project: Project, strict: bool = False) -> None:
    History(project).exchange(pull=False, strict=strict)
