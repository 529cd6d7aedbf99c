"""The part of the audit that lists where a source of suggestions and the readers differ most."""

from functools import partial
from typing import TYPE_CHECKING, TypedDict

from diagnose.data.images import Images
from diagnose.data.labels import OOD
from diagnose.imaging.archives.folders import LeftOut, attempt
from diagnose.imaging.contact_sheets import data_url, png_bytes, tiles
from diagnose.imaging.preprocessing import fit
from diagnose.project.state import State

if TYPE_CHECKING:
    from diagnose.project.model import ProjectModel

DIFFERENCES = "suggestions.csv"
_SIDE = 160  # of a picture with a mask or boxes, in pixels


class DifferenceRow(TypedDict):
    source: str
    id: str
    path: str
    given: str
    reader: str
    suggested: str
    confidence: float | None
    gap: float  # from 0 to 1


DIFFERENCE_COLUMNS = list(DifferenceRow.__annotations__)


def find_differences(state: State, model: "ProjectModel") -> list[DifferenceRow]:
    """Returns each source's rows, the widest gap first.

    Test labels are left out, since mending only those that a source doubts would flatter it. So are the items that
    still wait for a blind reader.
    """
    waiting = {pick.id for pick in state.pending}
    usable = [key for key, label in state.training.items() if label.label != OOD]
    marking = state.settings.problem.marking(state, model, usable)
    rows = []
    for name, source in state.suggestions.items():
        of_source = []
        for key, label in state.training.items():
            if key in waiting or key not in source:
                continue
            suggestion = source[key]
            if OOD in (label.label, suggestion.answer.label):
                gap = suggestion.sureness if label.label != suggestion.answer.label else 0
            else:
                gap = marking.gap(label, suggestion)
            if gap:
                row = DifferenceRow(
                    source=name,
                    id=key,
                    path=state.path(label),
                    given=label.label,
                    reader=label.reader,
                    suggested=suggestion.answer.label,
                    confidence=suggestion.confidence,
                    gap=gap,
                )
                of_source.append(row)
        rows += sorted(of_source, key=lambda row: -row["gap"])
    return rows


def with_pictures(rows: list[DifferenceRow], state: State, images: Images) -> list[tuple[DifferenceRow, list[str]]]:
    """Returns each row with its item's picture. Answers that are drawn get one each: the reader's, and the source's."""
    shown = []
    for row, picture in tiles(rows, images):
        drawn = attempt(partial(_drawn_answers, state), row) if state.answer_files.option else []
        shown.append((row, [picture] if isinstance(drawn, LeftOut) or not drawn else drawn))
    return shown


def _drawn_answers(state: State, row: DifferenceRow) -> list[str]:
    key, series = row["id"], state.source(row["id"]).open()
    answers = state.labels[key], state.suggestions[row["source"]][key].answer
    pictures = (state.answer_files.with_file(key, each.mask, series, fit(series.shown(), _SIDE)) for each in answers)
    return [data_url(png_bytes(pixels)) for pixels in pictures]
