"""The labelling guide goes into git, so the paths by which its author names examples must leave it first."""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from diagnose.base.files import write
from diagnose.data.items import Item
from diagnose.project.storage.sealed_journals import SealedJournals

PICTURE = re.compile(r"!\[[^\]]*\]\(<?(.+?)>?\)")
_NAMELESS = re.compile(r"i[0-9a-f]{20}|k[0-9a-f]{12}\.[\w=-]{64,}")


def hide_paths(guide: Path, items: Mapping[str, Item], journals: SealedJournals) -> None:
    """Replaces each item's path by its id. Any other name is sealed, since it may yet come to mean an image."""
    # Every other byte stays as it is, whatever the file's encoding.
    text = guide.read_bytes().decode(errors="surrogateescape") if guide.exists() else ""
    names = {name for name in PICTURE.findall(text) if not _NAMELESS.fullmatch(name)}
    if not names:
        return
    ids = {file.path: file.id for item in items.values() for file in item.files}
    seal = journals.sealer()
    hidden = {name: ids.get(unquote(name)) or seal(name) for name in names}
    text = PICTURE.sub(lambda match: f"{match[0].partition('](')[0]}]({hidden.get(match[1], match[1])})", text)
    write(guide, text.encode(errors="surrogateescape"), durable=True)


def example_names(text: str, journals: SealedJournals) -> list[str]:
    """Returns the ids and paths of the pictures in a piece of the guide."""
    return [unquote(journals.keys.open(name) or name) for name in PICTURE.findall(text)]
