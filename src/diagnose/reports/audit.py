"""What the gate and the cross-validated model say of a project's pool and labels."""

import base64
import hashlib
import io
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from PIL import Image

from diagnose.base.errors import UserError
from diagnose.base.files import write, write_csv, write_json
from diagnose.base.progress import working
from diagnose.data.images import Images
from diagnose.data.tables import Column, read_table
from diagnose.imaging.contact_sheets import contact_sheet, tiles
from diagnose.imaging.ids import id_array
from diagnose.imaging.preprocessing import fit, middle_slice
from diagnose.problems.parts.annotations import Reads
from diagnose.project.evidence import NO_COUNT
from diagnose.project.folder import ProjectFolder
from diagnose.project.pixels import previews_of
from diagnose.project.state import State
from diagnose.project.updating import update_project
from diagnose.reports.differences import DIFFERENCE_COLUMNS, DIFFERENCES, DifferenceRow, find_differences, with_pictures
from diagnose.reports.pages import render
from diagnose.reports.project.counts import count_images, counts_line, in_open_batch

if TYPE_CHECKING:
    from diagnose.engine.runner import Runner
    from diagnose.project.exploring.explorer import MapPoint
    from diagnose.project.model import ProjectModel

FOLDER, DOUBTED = "audit", "doubted.csv"
AUDIT_FORMAT = 1
_SHOWN, _SHOWN_OF_A_GROUP = 60, 6
MAP_SCRIPT = Path(__file__).parent / "templates" / "poolmap.js"
_MANY = 5000  # points, past which the pictures are smaller, or the page would be too large to open


class PoolRow(TypedDict):
    id: str
    path: str
    p_id: float


class DoubtedRow(TypedDict):
    id: str
    path: str
    given: str
    reader: str
    p_given: float
    guess: str
    p_guess: float
    reviewed: int


class CopyRow(TypedDict):
    group: int
    id: str
    path: str
    label: str
    split: str
    conflict: int


POOL_COLUMNS, DOUBTED_COLUMNS = list(PoolRow.__annotations__), list(DoubtedRow.__annotations__)


@dataclass(frozen=True)
class AuditSummary:
    pool: int
    id_remaining: int | None  # while the labels support no count
    doubted: int
    basis: str
    copies: int  # groups of near-duplicates
    conflicts: int  # of those, with labels that differ
    differences: int = 0  # between a source of suggestions and the readers
    version: int = AUDIT_FORMAT


class Audit(NamedTuple):
    """Each list starts with the most suspect image."""

    pool: list[PoolRow]
    doubted: list[DoubtedRow]
    copies: list[CopyRow]
    differences: list[DifferenceRow]
    summary: AuditSummary


def audit_project(folder: ProjectFolder, run: "Runner") -> Audit:
    """Trains on all labels, writes the audit's page and tables, and returns the audit."""
    from diagnose.project.exploring.explorer import Explorer
    from diagnose.project.model import ProjectModel
    from diagnose.project.sampling.sample import seen_whole

    before = State(folder)
    if any(label.on_target for label in before.training.values()):
        seen_whole(before, run)
    with folder.locked():
        state = run.uncached(update_project, folder)
        if not any(label.on_target for label in state.training.values()):
            raise UserError("An audit needs labels of ID images to go by. Label a batch first.")
        model = ProjectModel.fit(state, run, whole=True)
        by_p_id = sorted(zip(state.pool, model.p_id_in_corpus(state.pool).tolist(), strict=True), key=itemgetter(1))
        pool = [PoolRow(id=key, path=state.items[key].path, p_id=p_id) for key, p_id in by_p_id]
        doubted, remaining = _doubted(state, model), model.id_remaining
        state.remember_estimate(remaining)
        differences, copies, conflicts = find_differences(state, model), len(state.copies), len(state.conflicts)
        summary = AuditSummary(len(pool), remaining, len(doubted), state.basis, copies, conflicts, len(differences))
        audit = Audit(pool, doubted, _copies(state), differences, summary)
        run.record(record_audit, state, audit, Explorer(model).points())
    return audit


def _doubted(state: State, model: "ProjectModel") -> list[DoubtedRow]:
    if model.held_out_pool_logits is None:
        return []
    labels, logits = list(state.training.values()), model.held_out_pool_logits.astype(float)
    if state.settings.reading.has_parts and model.answering.all_parts and model.held_out_logits is not None:
        # The pool's learner sees a few parts, and would doubt every finding that lies on the others. It judges junk.
        is_usable = model.answers.on_target & ~model.head.is_ood(logits)
        logits[is_usable] = model.held_out_logits[is_usable]
    doubts = state.settings.scoring.doubts(labels, logits, model.head)
    return [
        {
            "id": label.id,
            "path": state.path(label),
            "given": label.label,
            "reader": label.reader,
            "p_given": p_given,
            "guess": guess,
            "p_guess": p_guess,
            "reviewed": int(is_reviewed(state.reads[label.id])),
        }
        for label, p_given, guess, p_guess in sorted(doubts, key=lambda doubt: doubt.p_given - doubt.p_guess)
    ]


def _copies(state: State) -> list[CopyRow]:
    """A row for each image that has a near-duplicate. Groups whose labels differ come first."""
    rows, conflicts = [], {group[0] for group in state.conflicts}
    for number, group in enumerate(sorted(state.copies, key=lambda group: group[0] not in conflicts), 1):
        conflict = int(group[0] in conflicts)
        for key in group:
            path, label = state.items[key].path, state.labels[key].label if key in state.labels else ""
            split = "withheld" if key in state.split.barred else "train"
            if key in state.split.test:
                split = "test"
            rows.append(CopyRow(group=number, id=key, path=path, label=label, split=split, conflict=conflict))
    return rows


def record_audit(state: State, audit: Audit, points: "list[MapPoint]") -> None:
    """Writes its files. They show the user's images, so git ignores their folder."""
    out = state.folder.root / FOLDER
    _write_page(out, state, audit, points)
    write_csv(out / "p_id.csv", POOL_COLUMNS, audit.pool)
    write_csv(out / DOUBTED, DOUBTED_COLUMNS, audit.doubted)
    write_csv(out / "copies.csv", list(CopyRow.__annotations__), audit.copies)
    (out / DIFFERENCES).unlink(missing_ok=True)
    if state.suggestions:
        write_csv(out / DIFFERENCES, DIFFERENCE_COLUMNS, audit.differences)
    write_json(out / "summary.json", asdict(audit.summary))


def _write_page(out: Path, state: State, audit: Audit, points: "list[MapPoint]") -> None:
    """With two contact sheets, which only number their images, since their font cannot show every class's name."""
    images, pool, doubted = previews_of(state), audit.pool[:_SHOWN], audit.doubted[:_SHOWN]
    sheets = {
        "junk.png": {row["id"]: f"{number}  P(ID) {row['p_id']:.2f}" for number, row in enumerate(pool, 1)},
        "doubted.png": {row["id"]: f"{number} of {len(audit.doubted)}" for number, row in enumerate(doubted, 1)},
    }
    for file, captions in sheets.items():
        pictures = images.pictures(id_array(list(captions)))
        write(out / file, contact_sheet(pictures, list(captions.values()), tile=140, columns=8))
    junk = [row for row in audit.pool if row["p_id"] < 0.5]
    groups = [list(rows) for _, rows in groupby(audit.copies, itemgetter("group"))]
    differing = [(name, [row for row in audit.differences if row["source"] == name]) for name in state.suggestions]
    script = MAP_SCRIPT.read_text("utf-8") + MAP_SCRIPT.with_name("audit.js").read_text("utf-8")
    page = render(
        "audit.html",
        title=f"Audit of {state.folder.root.resolve().name}",
        round=state.round,
        counts=counts_line(count_images(state), in_open_batch(state), state.settings.reading.nouns),
        summary=audit.summary,
        pool=state.settings.counted(audit.summary.pool),
        no_count=NO_COUNT,
        junk=junk,
        junk_tiles=tiles(junk[:_SHOWN], images),
        doubted_tiles=tiles(doubted, images),
        source_tiles=[(name, with_pictures(rows[:_SHOWN], state, images), len(rows)) for name, rows in differing],
        copy_tiles=[(tiles(rows[:_SHOWN_OF_A_GROUP], images), len(rows)) for rows in groups[:_SHOWN]],
        points=list(_with_pictures(points, state, images)),
        classes=state.settings.classes,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),  # no other script may run
    )
    write(out / "index.html", page)


def _with_pictures(points: "list[MapPoint]", state: State, images: Images) -> Iterator[dict[str, object]]:
    """Each point of the map with its path and a small picture, so that the page needs no server."""
    side = 112 if len(points) <= _MANY else 64
    for start in range(0, len(points), 1024):
        working(f"Drawing the map: {start:,} of {len(points):,} images")
        part = points[start : start + 1024]
        for point, pixels in zip(part, images.pictures(id_array([point["id"] for point in part])), strict=True):
            small, jpeg = fit(middle_slice(pixels), min(side, max(pixels.shape[:2]))), io.BytesIO()
            Image.fromarray(small).save(jpeg, "JPEG", optimize=True)
            picture = "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
            yield {**point, "path": state.items[point["id"]].path, "picture": picture}


def last_doubted(state: State) -> list[dict[str, str]] | None:
    """Returns the rows of the last audit on this machine, the most suspect first, or None if there has been none."""
    path = state.folder.root / FOLDER / DOUBTED
    if not path.exists():
        return None
    columns = {name: Column((name,)) for name in ("id", "given", "guess", "p_guess")}
    return [cells for _, cells in read_table(path, columns, [(name,) for name in columns]).rows]


def is_reviewed(reads: Reads) -> bool:
    """Returns whether somebody has been shown the item's label, and has confirmed or changed it."""
    return not reads.standing[-1].is_blind
