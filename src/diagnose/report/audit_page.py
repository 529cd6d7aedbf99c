"""The page and the contact sheets of an audit. They show the user's images, so git ignores their folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from diagnose.base.files import write
from diagnose.data.images import Images, id_array
from diagnose.report.pages import render
from diagnose.report.sheets import contact_sheet, data_url

SHOWN = 60
Rows = Sequence[Mapping[str, Any]]


def write_audit_page(out: Path, name: str, pool: Rows, doubted: Rows, remaining: int, images: Images) -> None:
    def sheet(file: str, rows: Rows, caption: str) -> str:
        captions = [caption.format(number=number, **row) for number, row in enumerate(rows, 1)]
        png = contact_sheet(images.pictures(id_array([row["id"] for row in rows])), captions, tile=140, columns=8)
        write(out / file, png)
        return data_url(png)

    page = render(
        "audit.html",
        title=f"Audit of {name}",
        pool=len(pool),
        remaining=remaining,
        doubted=doubted[:SHOWN],
        junk_sheet=sheet("junk.png", pool[:SHOWN], "{number}  P(ID) {p_id:.2f}"),
        doubted_sheet=sheet("doubted.png", doubted[:SHOWN], "{number}  {given}: {guess}?"),
    )
    write(out / "index.html", page)
