"""The readers' tokens. They are kept on this machine, so that links and bookmarks outlive a restart."""

import json
import os
import secrets
from pathlib import Path

from diagnose.base.files import write_json
from diagnose.project.folder import ProjectFolder


def reader_tokens(folder: ProjectFolder, readers: list[str]) -> dict[str, str]:
    path = _private_folder(folder) / "tokens.json"
    known = json.loads(path.read_text("utf-8")) if path.exists() else {}
    tokens = {reader: known.get(reader) or secrets.token_urlsafe(24) for reader in readers}
    write_json(path, known | tokens, durable=True)
    path.chmod(0o600)
    return tokens


def _private_folder(folder: ProjectFolder) -> Path:
    """One that this account alone can open. Where accounts share a project, each has its own."""
    path = folder.local / "private"
    if os.name == "posix" and path.exists() and path.stat().st_uid != os.getuid():
        path = path.with_name(f"private-{os.getuid()}")
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.chmod(0o700)  # a copy or an unpacked archive may have opened it
    return path
