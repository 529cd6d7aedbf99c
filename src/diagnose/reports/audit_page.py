"""The page and the contact sheets of an audit. They show the user's images, so git ignores their folder."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from diagnose.base.files import write
from diagnose.data.images import Images
from diagnose.imaging.contact_sheets import contact_sheet, tiles
from diagnose.imaging.ids import id_array
from diagnose.reports.pages import render, today

SHOWN = 60
_OF_A_GROUP = 6
Rows = Sequence[Mapping[str, Any]]


def write_audit_page(
    out: Path,
    name: str,
    images: Images,
    *,
    number: int,
    counts: str,
    pool: Rows,
    doubted: Rows,
    copies: Rows,
    remaining: int,
    pool_map: Mapping[str, Any],
) -> None:
    """`number` is the round's. The sheets only number their images, since their font cannot show every class's name."""
    for file, rows, caption in (("junk.png", pool, "{}  P(ID) {p_id:.2f}"), ("doubted.png", doubted, "{} of {total}")):
        captions = [caption.format(at, total=len(rows), **row) for at, row in enumerate(rows[:SHOWN], 1)]
        pictures = images.pictures(id_array([row["id"] for row in rows[:SHOWN]]))
        write(out / file, contact_sheet(pictures, captions, tile=140, columns=8))
    junk = [row for row in pool if row["p_id"] < 0.5]
    groups = [list(rows) for _, rows in groupby(copies, itemgetter("group"))]
    page = render(
        "audit.html",
        title=f"Audit of {name}",
        date=today(),
        round=number,
        counts=counts,
        pool=pool,
        remaining=remaining,
        doubted=doubted,
        junk=junk,
        junk_tiles=tiles(junk[:SHOWN], images),
        doubted_tiles=tiles(doubted[:SHOWN], images),
        groups=groups,
        copy_tiles=[(tiles(rows[:_OF_A_GROUP], images), len(rows)) for rows in groups[:SHOWN]],
        **pool_map,
    )
    write(out / "index.html", page)
