"""Uncached tasks that read and change a live project. Their callers hold its lock."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagnose.learning.predictor import Predictor
from diagnose.project.audit import FOLDER, Audit
from diagnose.project.batches import TABLE, write_batch_files
from diagnose.project.clones import open_or_clone
from diagnose.project.history import SHEET, History
from diagnose.project.importing import TableOptions, apply_import, plan_import, read_claims
from diagnose.project.project import Project
from diagnose.project.refresh import refresh
from diagnose.project.rounds import MODEL, RoundRecord
from diagnose.project.runs import round_folder, write_sets
from diagnose.project.state import State
from diagnose.project.status import summarize
from diagnose.tasks.artifacts import show_picture, show_table
from diagnose.tasks.caching import RETRIES


@task(name="check-out", cache_policy=NO_CACHE, persist_result=False, **RETRIES)
def check_out(location: str) -> Project:
    return open_or_clone(location)


@task(name="import", cache_policy=NO_CACHE, persist_result=False)
def import_finished_table(state: State) -> State:
    """Imports the open batch's table once it answers all that is pending. It overrules no label given elsewhere."""
    if not state.pending or state.latest is None:
        return state
    table, options = round_folder(state.project.root, state.latest.number) / TABLE, TableOptions()
    plan = plan_import(state, read_claims(table, options), str(table), "the batch table", options)
    if any(pick.id not in plan.labels for pick in state.pending):
        return state
    plan.labels = {key: record for key, record in plan.labels.items() if key not in state.labels}
    apply_import(state, plan)
    History(state.project).commit(f"Import the table of round {state.latest.number}")
    return State(state.project)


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


@task(name="record", cache_policy=NO_CACHE, persist_result=False)
def record_audit(state: State, audit: Audit) -> None:
    from diagnose.report.audit_page import write_audit_page

    root, summary = state.project.root, audit.summary
    out, images = root / FOLDER, state.index.thumbnails()
    write_audit_page(out, root.resolve().name, audit.pool, audit.doubted, summary.id_remaining, images)
    audit.save(out)
    show_table("audit", [{"pool": summary.pool, "ID": summary.id_remaining, "doubted": summary.doubted}], "The audit")
    if state.settings.share_pixels:
        show_picture("junk", (out / "junk.png").read_bytes(), "The likeliest junk")
        show_picture("doubted", (out / "doubted.png").read_bytes(), "Labels that the model doubts")


@task(name="publish", cache_policy=NO_CACHE, persist_result=False, **RETRIES)
def publish(project: Project, strict: bool = False) -> None:
    History(project).exchange(pull=False, strict=strict)


def show_round(state: State) -> None:
    """Fills the run's page. It names no file, and shows images only if the project has opted in."""
    from diagnose.report.figures import to_png
    from diagnose.report.project_page import progress_figure

    assert state.latest is not None
    number, rounds = state.latest.number, summarize(state)["rounds"]
    picks = [{"id": pick.id, "p_id": pick.p_id, "reason": pick.reason} for pick in state.latest.picks[:100]]
    show_table("batch", picks, f"The batch of round {number}")
    show_table("rounds", rounds, "The rounds")
    show_picture("learning-curve", to_png(progress_figure(rounds, rounds), 100), "The learning curve")
    if state.settings.share_pixels:
        sheet = round_folder(state.project.root, number) / SHEET
        show_picture("contact-sheet", sheet.read_bytes(), f"The batch of round {number}")
