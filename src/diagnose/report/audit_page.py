"""The page and the contact sheets of an audit. They show the user's images, so git ignores their folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from diagnose.base.files import write
from diagnose.data.images import Images, id_array
from diagnose.report.pages import render, today
from diagnose.report.sheets import contact_sheet, tiles

SHOWN = 60
Rows = Sequence[Mapping[str, Any]]


def write_audit_page(
    out: Path, name: str, images: Images, *, number: int, pool: Rows, doubted: Rows, remaining: int
) -> None:
    """`number` is the round's. The sheets only number their images, since their font cannot show every class's name."""
    for file, rows, caption in (("junk.png", pool, "{}  P(ID) {p_id:.2f}"), ("doubted.png", doubted, "{} of {total}")):
        captions = [caption.format(at, total=len(rows), **row) for at, row in enumerate(rows[:SHOWN], 1)]
        pictures = images.pictures(id_array([row["id"] for row in rows[:SHOWN]]))
        write(out / file, contact_sheet(pictures, captions, tile=140, columns=8))
    junk = [row for row in pool if row["p_id"] < 0.5]
    page = render(
        "audit.html",
        title=f"Audit of {name}",
        date=today(),
        round=number,
        pool=pool,
        remaining=remaining,
        doubted=doubted,
        junk=junk,
        junk_tiles=tiles(junk[:SHOWN], images),
        doubted_tiles=tiles(doubted[:SHOWN], images),
    )
    write(out / "index.html", page)
