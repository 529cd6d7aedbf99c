"""Opens a folder or a PACS as an archive."""

from pathlib import Path

from .archive import Archive, PacsFilter, Place


def open_archive(place: Place, catalogue: Path, wanted: PacsFilter | None = None) -> Archive:
    """Returns the archive at `place`. `catalogue` is a folder in which to remember what a PACS holds."""
    if isinstance(place, Path):
        return Archive(place)
    from .pacs import PacsArchive

    return PacsArchive(place, folder=catalogue, wanted=wanted or PacsFilter())
