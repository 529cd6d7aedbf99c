"""The tasks that write the reports of simulations and of trainings."""

from collections.abc import Callable, Mapping
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.evaluation.metrics import gain, percent
from diagnose.tasks.runtime.artifacts import show_picture, show_table
from diagnose.tasks.runtime.failures import diagnose_task
from diagnose.tasks.runtime.withholding import allow
from diagnose.tasks.runtime.workers import Failure


def report_finished(results: Mapping[Path, object], out: Path, report: Callable[..., object] | None) -> None:
    """Reports on the runs that finished, by their folders, and then raises if any failed."""
    failures = [str(result) for result in results.values() if isinstance(result, Failure)]
    finished = [folder for folder, result in results.items() if not isinstance(result, Failure)]
    if report and finished:
        report(finished, out, failures)
    if failures:
        raise UserError(f"{len(failures)} of {len(results)} runs failed. The others are in {out}:\n{bullets(failures)}")


@diagnose_task(name="report")
def report_runs(folders: list[Path], out: Path, failures: list[str]) -> None:
    """Writes the report of some simulations, and shows its curves and tables on the run's page."""
    from diagnose.reports.figures import to_png
    from diagnose.reports.studies.study_page import curves_figure, write_study_page

    for section in write_study_page(folders, out, failures):
        strategies = list(section.runs)  # all of them, where the report gives the ablations a figure of their own
        allow(section.name, strategies)
        curves = to_png(curves_figure(section, strategies, strategies), 100)
        show_picture("learning-curve", curves, f"Learning curves on {section.name}")
        rows = []
        for row in section.summary():
            mean, final = percent(row.mean_balanced_accuracy), percent(row.final_balanced_accuracy)
            rows.append([row.strategy, round(row.id_picks), mean, final])
        title = f"Balanced accuracy on {section.name}: its mean after round 0, and the final one"
        show_table("summary", ["strategy", "ID picks", "mean", "final"], rows, title)
    if len(folders) == 1:
        sheet = (folders[0] / "picks.png").read_bytes()
        show_picture("contact-sheet", sheet, "Each row is a batch. OOD picks are marked.")
        rounds = [
            [row["round"], row["labeled"], row["id_picks"], percent(row["balanced_accuracy"])]
            for row in section.first.metrics
        ]
        show_table("rounds", ["round", "labels", "ID picks", "balanced accuracy"], rounds, "The rounds")


@diagnose_task(name="report")
def report_trainings(folders: list[Path], out: Path, failures: list[str]) -> None:
    """Writes the report of some trainings, and shows its scores on the run's page."""
    from diagnose.reports.studies.training_page import write_training_page

    rows = []
    for row in write_training_page(folders, out, failures):
        gained = "" if row.over_baseline is None else gain(row.over_baseline, row.low_baseline, row.high_baseline)
        rows.append([row.method, row.labeled, row.test_score, gained])
    title = "Test scores, and each gain over the baseline with its 95% interval"
    show_table("summary", ["method", "labels", "score", "gain"], rows, title)
    for name, title in (("convergence", "Validation scores over training"), ("scores", "Test scores across seeds")):
        if (out / f"{name}.png").exists():
            show_picture(name, (out / f"{name}.png").read_bytes(), title)
