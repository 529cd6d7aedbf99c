"""Audits a project's pool and labels."""

from diagnose.actions.training import ProjectModel
from diagnose.actions.updating import update_project
from diagnose.base.errors import UserError
from diagnose.engine.runner import Runner
from diagnose.findings.audit import FOLDER, Audit, make_audit
from diagnose.project.examples import previews_of
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.report.audit_page import write_audit_page


def audit_project(folder: ProjectFolder, run: Runner) -> Audit:
    with folder.locked():
        state = run.uncached(update_project, folder)
        if not any(each.on_target for each in state.training.values()):
            raise UserError("An audit needs labels of ID images to go by. Label a batch first.")
        model = ProjectModel(state, run)
        audit = make_audit(state, model.p_id, model.held_out_logits)
        run.uncached(record_audit, state, audit)
    return audit


def record_audit(state: State, audit: Audit) -> None:
    root = state.folder.root
    name, remaining = root.resolve().name, audit.summary.id_remaining
    lists = {"pool": audit.pool, "doubted": audit.doubted}
    write_audit_page(root / FOLDER, name, previews_of(state), number=state.round, remaining=remaining, **lists)
    audit.save(root / FOLDER)
