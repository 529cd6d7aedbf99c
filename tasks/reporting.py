"""The tasks that write the reports of simulations and of trainings."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagnose.base.errors import UserError, bullets
from diagnose.tasks.artifacts import show_picture, show_table
from diagnose.tasks.parallel import Failure


def report_finished(results: dict[Path, Any], out: Path, report: Callable[..., Any] | None) -> None:
    """Reports on the runs that finished, by their folders, and then raises if any failed."""
    failures = [str(result) for result in results.values() if isinstance(result, Failure)]
    finished = [folder for folder, result in results.items() if not isinstance(result, Failure)]
    if report and finished:
        report(finished, out, failures)
    if failures:
        raise UserError(f"{len(failures)} of {len(results)} runs failed. The others are in {out}:\n{bullets(failures)}")


@task(name="report", cache_policy=NO_CACHE, persist_result=False)
def report_runs(folders: list[Path], out: Path, failures: list[str]) -> None:
    from diagnose.report.study_page import write_study_page

    for section in write_study_page(folders, out, failures):
        show_picture(
            "learning-curve", (out / f"{section.name}-curves.png").read_bytes(), f"Learning curves on {section.name}"
        )
        show_table("summary", section.summary(), f"Strategies on {section.name}")
    if len(folders) == 1:
        show_picture(
            "contact-sheet", (folders[0] / "picks.png").read_bytes(), "Each row is a batch. OOD picks are marked."
        )
        show_table("rounds", section.first.metrics, "The rounds")


@task(name="report", cache_policy=NO_CACHE, persist_result=False)
def report_trainings(folders: list[Path], out: Path, failures: list[str]) -> None:
    from diagnose.report.training_page import write_training_page

    show_table("summary", write_training_page(folders, out, failures), "Test scores")
    show_picture("scores", (out / "scores.png").read_bytes(), "Test scores across seeds")
