"""The index's record of which pictures are copies of each other. Only new pictures are compared."""

import sqlite3
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from diagnose.data.items import IndexedFile
    from diagnose.imaging.archives.archive import ItemSource

# The table `fingerprints` of earlier indexes knew one orientation. Without it all are compared again, and links stay.
SCHEMA = """
DROP TABLE IF EXISTS fingerprints;
CREATE TABLE IF NOT EXISTS hashes (version PRIMARY KEY, code, measures, is_compared) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS copies (first, second);
"""
_GONE = "NOT IN (SELECT version FROM pictures)"
_ANY_GONE = f"""
SELECT 1 FROM hashes WHERE version {_GONE} UNION ALL SELECT 1 FROM copies WHERE first {_GONE} OR second {_GONE}
"""
# Links are few, so a picture that goes may have held a group together. Those beside it are compared again.
_FORGET_THE_GONE = f"""
DELETE FROM hashes WHERE version {_GONE};
UPDATE hashes SET is_compared = 0 WHERE version IN (
    SELECT first FROM copies WHERE second {_GONE} UNION SELECT second FROM copies WHERE first {_GONE}
);
DELETE FROM copies WHERE first {_GONE} OR second {_GONE};
"""


def update_copies(
    database: sqlite3.Connection,
    size: int,
    files: "Callable[[], list[IndexedFile]]",
    volume_of: "Callable[[IndexedFile], ItemSource | None]",
) -> None:
    """From the thumbnails of this `size`, and of volumes from their files. An interrupted search keeps its hashes."""
    if database.execute(_ANY_GONE).fetchone():
        database.executescript(f"BEGIN; {_FORGET_THE_GONE} COMMIT;")
    query = "SELECT version FROM pictures WHERE size = ? AND version NOT IN (SELECT version FROM hashes)"
    lacking = [version for (version,) in database.execute(query, (size,))]
    if lacking or database.execute("SELECT 1 FROM hashes WHERE NOT is_compared").fetchone():
        from diagnose.project.storage.index.copy_search import CopySearch

        search = CopySearch(database, size, files(), volume_of)
        search.add_hashes(lacking)
        search.link()
