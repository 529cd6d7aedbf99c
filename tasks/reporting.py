"""The tasks that write the reports of simulations and of trainings."""

from collections.abc import Callable, Mapping
from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.evaluation.metrics import gain, percent
from diagnose.tasks.runtime.artifacts import show_picture, show_table
from diagnose.tasks.runtime.failures import failing_without_names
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


@task(name="report", cache_policy=NO_CACHE, persist_result=False)
@failing_without_names
def report_runs(folders: list[Path], out: Path, failures: list[str]) -> None:
    """Writes the report of some simulations, and shows its curves and tables on the run's page."""
    from diagnose.reports.figures import to_png
    from diagnose.reports.studies.study_page import curves_figure, write_study_page

    for section in write_study_page(folders, out, failures):
        strategies = list(section.runs)  # all of them, where the report gives the ablations a figure of their own
        allow(section.name, strategies)
        curves = to_png(curves_figure(section, strategies, strategies), 100)
        show_picture("learning-curve", curves, f"Learning curves on {section.name}")
        rows = [
            {
                "strategy": row.strategy,
                "ID picks": f"{row.id_picks:.0f}",
                "mean": percent(row.mean_balanced_accuracy),
                "final": percent(row.final_balanced_accuracy),
            }
            for row in section.summary()
        ]
        show_table("summary", rows, f"Balanced accuracy on {section.name}: its mean after round 0, and the final one")
    if len(folders) == 1:
        sheet = (folders[0] / "picks.png").read_bytes()
        show_picture("contact-sheet", sheet, "Each row is a batch. OOD picks are marked.")
        rounds = [
            {
                "round": row["round"],
                "labels": row["labeled"],
                "ID picks": row["id_picks"],
                "accuracy": percent(row["balanced_accuracy"]),
            }
            for row in section.first.metrics
        ]
        show_table("rounds", rounds, "The rounds, with the balanced accuracy")


@task(name="report", cache_policy=NO_CACHE, persist_result=False)
@failing_without_names
def report_trainings(folders: list[Path], out: Path, failures: list[str]) -> None:
    """Writes the report of some trainings, and shows its scores on the run's page."""
    from diagnose.reports.studies.training_page import write_training_page

    rows = [
        {
            "method": row.method,
            "labels": row.labeled,
            "score": row.test_score,
            "gain": "" if row.over_baseline is None else gain(row.over_baseline, row.low_baseline, row.high_baseline),
        }
        for row in write_training_page(folders, out, failures)
    ]
    show_table("summary", rows, "Test scores, and each gain over the baseline with its 95% interval")
    for name, title in (("convergence", "Validation scores over training"), ("scores", "Test scores across seeds")):
        if (out / f"{name}.png").exists():
            show_picture(name, (out / f"{name}.png").read_bytes(), title)
