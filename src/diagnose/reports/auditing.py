"""Audits a project's pool and labels."""

from dataclasses import asdict
from typing import Any

from diagnose.base.errors import UserError
from diagnose.engine.runner import Runner
from diagnose.project.examples import previews_of
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.state import State
from diagnose.project.updating import update_project
from diagnose.reports.audit import FOLDER, Audit, make_audit
from diagnose.reports.audit_page import write_audit_page
from diagnose.reports.pool_map import map_parts
from diagnose.reports.project.counts import count_images, in_open_batch
from diagnose.reports.wording import counts_line


def audit_project(folder: ProjectFolder, run: Runner) -> Audit:
    with folder.locked():
        state = run.uncached(update_project, folder)
        if not any(each.on_target for each in state.training.values()):
            raise UserError("An audit needs labels of ID images to go by. Label a batch first.")
        model = ProjectModel(state, run)
        audit = make_audit(state, model.p_id, model.held_out_logits)
        run.record(record_audit, state, audit, model.explorer.points())
    return audit


def record_audit(state: State, audit: Audit, points: list[dict[str, Any]]) -> None:
    root = state.folder.root
    name, remaining = root.resolve().name, audit.summary.id_remaining
    images = previews_of(state)
    named = [point | {"path": state.items[point["id"]].path} for point in points]
    pool_map = map_parts(named, state.settings.classes, images)
    lists = {"pool": audit.pool, "doubted": audit.doubted, "copies": audit.copies}
    counts = counts_line(asdict(count_images(state)), in_open_batch(state), state.settings.unit)
    write_audit_page(
        root / FOLDER, name, images, number=state.round, counts=counts, remaining=remaining, pool_map=pool_map, **lists
    )
    audit.save(root / FOLDER)
