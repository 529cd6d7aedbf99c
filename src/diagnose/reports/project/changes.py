"""What `report --against` says: whether today's model beats a round's, and which test images changed."""

from collections import Counter
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict

from diagnose.base.blocks import Cell, Paragraph, Text, TextTable, Withheld, first_of
from diagnose.base.files import write_csv, write_json
from diagnose.base.text import counted, first_few
from diagnose.evaluation.metrics import capital
from diagnose.evaluation.withholding import too_few
from diagnose.imaging.contact_sheets import data_url, png_bytes, tiles
from diagnose.imaging.reading import Nouns
from diagnose.project.pixels import previews_of
from diagnose.project.predicting.comparing import (
    ACCEPTED,
    BROKEN,
    MENDED,
    OTHER_MISS,
    REFUSED,
    ChangedItem,
    Entrant,
    RoundComparison,
)
from diagnose.reports.project.counts import counted_items

CHANGE_FILES = TABLE, FIGURES = "changes.csv", "comparison.json"
_KINDS = (BROKEN, MENDED, REFUSED, ACCEPTED, OTHER_MISS)
_MOST_PICTURES = 12  # of each kind
_ON_THE_INTERVAL = (
    "In brackets: where the true difference lies, with 95% confidence. Each patient is set against themselves, so it "
    "can be narrower than either score's own interval."
)
_ON_THE_GATE = "The score and the answers are those before the gate, which labels an image ood if it refuses it."

Outcome = Literal["better", "worse", "cannot be told"]


class ComparisonFigures(TypedDict):
    """What comparison.json holds."""

    round: int
    verdict: Outcome  # on today's model
    metric: str
    score_before: float | None
    score: float | None
    difference: float | None  # today's less the round's
    difference_interval: list[float] | None
    withheld: str | None
    images: int
    patients: int
    patients_left_out: int  # on whom the round's model was trained
    changes: dict[str, int]


class Gallery(NamedTuple):
    """The first items that changed in one way, each with its pictures as addresses to embed."""

    title: str
    shown: list[tuple[ChangedItem, list[str]]]
    notes: list[str]


class ChangeReport:
    """Nothing that it says names a file or a patient. Only the galleries do, and the table's `path`."""

    def __init__(self, compared: RoundComparison) -> None:
        self.compared = compared
        self.metric, self.difference = compared.state.settings.scoring.metric, compared.difference
        self.patients = len(set(compared.marking.patients))
        self.items = compared.changes()
        self.counts = Counter(kind for item in self.items for kind in (item.change, item.gate))

    @property
    def outcome(self) -> Outcome:
        """A model is better or worse only if the whole interval says so."""
        gains = [self.metric.direction * value for value in self.difference or [0]]
        return "better" if min(gains) > 0 else "worse" if max(gains) < 0 else "cannot be told"

    @property
    def verdict(self) -> Paragraph:
        compared, earlier = self.compared, f"that of round {self.compared.number}"
        lead = f"Today's model is {self.outcome} than {earlier}."
        if self.outcome == "cannot be told":
            lead = f"Whether today's model is better than {earlier} cannot be told."
        if self.difference is None:
            return Paragraph(lead, f"The {self.metric.name} is withheld: {compared.withheld}.")
        basis = f"{counted_items(len(compared.usable), self.nouns, 'test')} of {counted(self.patients, 'patient')}"
        before, today = (self.metric.text(model.score) for model in (compared.before, compared.today))
        if not any(self.difference):
            return Paragraph(lead, f"On {basis}, the {self.metric.name} is {today} for both.")
        change, *ends = map(self.metric.change, self.difference)
        low, high = (end.split()[0] for end in ends)  # without the unit
        scores = f"On {basis}, the {self.metric.name} went from {before} to {today}: {change} ({low} to {high})."
        return Paragraph(lead, scores, _ON_THE_INTERVAL)

    @property
    def nouns(self) -> Nouns:
        return self.compared.state.settings.reading.nouns

    def blocks(self) -> list[Text]:
        """Returns what the terminal and the page both show."""
        counts = ", ".join(f"{self.counts[kind]:,} {kind}" for kind in _KINDS if self.counts[kind])
        changed = (
            f"Test {self.nouns[1]} that changed: {counts}. {TABLE} lists them."
            if counts
            else f"No test {self.nouns[0]} changed in a way that counts."
        )
        legend = self.compared.marking.change_means
        return [self.verdict, *self._cautions(), self._table(), Paragraph(text=changed, note=legend)]

    def galleries(self) -> list[Gallery]:
        """Returns the pictures, with the largest changes first."""
        galleries = []
        for kind in _KINDS:
            items = [item for item in self.items if kind in (item.change, item.gate)]
            shown = (items[::-1] if kind == MENDED else items)[:_MOST_PICTURES]
            pictures = [self._pictures(item, kind) for item in shown]
            notes = first_of(len(shown), len(items), f"{TABLE} lists all.")
            if any(len(each) > 1 for each in pictures):
                notes.insert(0, self.compared.marking.overlay_legend)
            if shown:
                galleries.append(Gallery(capital(kind), list(zip(shown, pictures, strict=True)), notes))
        return galleries

    def write(self, out: Path, *, may_name: bool) -> None:
        """Writes the table of changes and the figures."""
        compared, difference = self.compared, self.difference
        columns = [column for column in ChangedItem._fields if may_name or column != "path"]
        write_csv(out / TABLE, columns, [item._asdict() for item in self.items])
        figures = ComparisonFigures(
            round=compared.number,
            verdict=self.outcome,
            metric=self.metric.name,
            score_before=compared.before.score if difference else None,
            score=compared.today.score if difference else None,
            difference=difference[0] if difference else None,
            difference_interval=difference[1:] if difference else None,
            withheld=compared.withheld,
            images=len(compared.usable),
            patients=self.patients,
            patients_left_out=len(set(compared.left_out.patients)),
            changes={kind: self.counts[kind] for kind in _KINDS},
        )
        write_json(out / FIGURES, figures)

    def _cautions(self) -> list[str]:
        compared, cautions = self.compared, []
        earlier = f"The model of round {compared.number}"
        if left_out := compared.left_out.keys:
            patients = counted(len(set(compared.left_out.patients)), "patient who is", "patients who are")
            cautions.append(
                f"{earlier} was trained on {patients} in the test set now. "
                f"So {counted_items(len(left_out), self.nouns, 'test', ('is', 'are'))} left out for both models."
            )
        then = compared.before.candidate
        meanings = zip(then.output.classes, then.meanings, strict=True)
        if renamed := [f"{old} as {new}" for old, new in meanings if old != new]:
            cautions.append(f"{earlier} has former classes, which are read as today's: {first_few(renamed)}.")
        if compared.new_classes:
            cautions.append(f"{earlier} does not know {first_few(compared.new_classes)}, which counts against it.")
        return cautions

    def _table(self) -> TextTable:
        before, today = (self._column(model) for model in (self.compared.before, self.compared.today))
        rows: list[list[Cell]] = [[name, before[name], today[name]] for name in today]
        return TextTable(["Model", f"Round {self.compared.number}", "Today"], rows, legend=[_ON_THE_GATE])

    def _column(self, entrant: Entrant) -> dict[str, Cell]:
        usable, junk, reason = self.compared.usable, self.compared.junk, self.compared.withheld
        refused = sum(map(entrant.refuses, usable))
        column: dict[str, Cell] = {
            "Labels": f"{entrant.labeled:,}",
            capital(self.metric.name): Withheld(reason) if reason else self.metric.text(entrant.score),
            f"Usable {self.nouns[1]} refused": self._count_of(refused, usable, f"a usable test {self.nouns[0]}"),
        }
        if junk:
            accepted = len(junk) - sum(map(entrant.refuses, junk))
            column["Junk given an answer"] = self._count_of(accepted, junk, "junk in the test set")
        return column

    def _count_of(self, count: int, keys: list[str], what: str) -> Cell:
        reason = too_few(f"patients have {what}", len(set(map(self.compared.state.patients.of, keys))))
        return Withheld(reason) if reason else f"{count:,} of {len(keys):,}"

    def _pictures(self, item: ChangedItem, kind: str) -> list[str]:
        compared = self.compared
        if kind == item.change:
            overlays = compared.marking.overlays(item.id, compared.before.candidate, compared.today.candidate)
            if overlays:
                return [data_url(png_bytes(pixels)) for pixels in overlays]
        return [picture for _, picture in tiles([item._asdict()], previews_of(compared.state))]
