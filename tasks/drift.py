"""What the nightly run says of the images that have arrived. Prefect gets figures, and no name."""

from dataclasses import dataclass, field

from diagnose.base.progress import warn
from diagnose.engine.runner import Runner
from diagnose.imaging.contact_sheets import contact_sheet
from diagnose.project.drift.arrivals import settle_arrivals
from diagnose.project.drift.judging import Drift, can_judge, judge_items
from diagnose.project.drift.verdict import DriftSummary
from diagnose.project.state import State
from diagnose.reports.drift import FOLDER, drift_basis, drift_table, drift_verdict, write_drift
from diagnose.tasks.runtime.artifacts import show_picture, show_table


@dataclass(frozen=True)
class NightlyDrift:
    """The night's result, and the lines for each part of its summary."""

    result: DriftSummary | None = None
    news: list[str] = field(default_factory=list)  # for the run's message, which notifications quote
    done: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    @property
    def has_drifted(self) -> bool:
        return self.result is not None and self.result.verdict == "drift"


def judge_arrivals(state: State, arrived: list[str], run: Runner) -> NightlyDrift:
    """Returns what there is to say of them. Too few wait for more, and those that failed for the next night."""
    try:
        return _judge_and_show(state, arrived, run)
    except Exception as error:  # the batch is open by now, and its readers must hear of that
        warn(f"Drift could not be judged. {type(error).__name__}: {error}")
        return NightlyDrift(news=["Drift could not be judged, and the log says why."])


def _judge_and_show(state: State, arrived: list[str], run: Runner) -> NightlyDrift:
    if not arrived or not can_judge(state, arrived):
        settle_arrivals(state)
        return NightlyDrift()
    settle_arrivals(state, but=arrived)
    drift = judge_items(state, arrived, run)
    page = run.uncached(write_drift, state.folder, drift, state.folder.root / FOLDER / "nightly")
    _show(state, drift)
    summary = drift.summary
    if summary.verdict != "too few to tell":
        settle_arrivals(state)
    verdict, basis = str(drift_verdict(summary, state.settings)), drift_basis(summary, state.settings)
    news, done = ([verdict], [basis]) if summary.signs else ([], [verdict, basis])
    return NightlyDrift(summary, news, done, [f"The most unusual new images: {page}"])


def _show(state: State, drift: Drift) -> None:
    table = drift_table(drift.summary)
    show_table("drift", table.header, table.rows, str(drift_verdict(drift.summary, state.settings)))
    if state.settings.share_pixels:
        captions = [f"P(ID) {image['p_id']:.2f}" for image, _ in drift.shown]
        sheet = contact_sheet([pixels for _, pixels in drift.shown], captions, tile=140, columns=8)
        show_picture("unusual", sheet, "The most unusual new images")
