"""What the pages of a project's runs show. They name no file, and show images only if the project has opted in."""

from diagnose.project.audit import FOLDER, Summary
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State
from diagnose.project.status import summarize
from diagnose.storage.history import SHEET
from diagnose.storage.runs import round_folder
from diagnose.tasks.artifacts import show_picture, show_table


def show_round(folder: ProjectFolder) -> None:
    from diagnose.report.figures import to_png
    from diagnose.report.project_page import progress_figure

    state = State(folder)
    summary = summarize(state)
    picks = [{"id": pick.id, "p_id": pick.p_id, "reason": pick.reason} for pick in state.batch[:100]]
    show_table("batch", picks, f"The batch of round {state.round}")
    show_table("rounds", summary["rounds"], "The rounds")
    show_picture("learning-curve", to_png(progress_figure(summary), 100), "The learning curve")
    sheet = round_folder(folder.root, state.round) / SHEET
    if state.settings.share_pixels and sheet.exists():
        show_picture("contact-sheet", sheet.read_bytes(), f"The batch of round {state.round}")


def show_audit(folder: ProjectFolder, summary: Summary) -> None:
    show_table("audit", [{"pool": summary.pool, "ID": summary.id_remaining, "doubted": summary.doubted}], "The audit")
    if folder.settings.share_pixels:
        show_picture("junk", (folder.root / FOLDER / "junk.png").read_bytes(), "The likeliest junk")
        show_picture("doubted", (folder.root / FOLDER / "doubted.png").read_bytes(), "Labels that the model doubts")
