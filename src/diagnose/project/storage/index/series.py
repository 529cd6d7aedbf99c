"""The index of a project whose items are series."""

from diagnose.project.storage.index.database import Index


class SeriesIndex(Index):
    pass
