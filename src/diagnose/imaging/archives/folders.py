"""Lists and reads the files of an image folder, which is never written to."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from ...base.errors import UserError
from ..limits import NO_MEMORY, NotAnImage, Unreadable, decoding_job

T = TypeVar("T")
Target = TypeVar("Target")
THREADS = min(8, os.cpu_count() or 1)
CHUNK = 256


@dataclass
class Listing:
    files: dict[str, tuple[int, int]] = field(default_factory=dict)  # relative path: size and modification time
    failed: dict[str, str] = field(default_factory=dict)  # what could not be listed, with the reason
    folders: dict[str, int] = field(default_factory=dict)  # relative path: modification time, before it was listed


@dataclass(frozen=True)
class LeftOut:
    """Why a file gave no image. Without a reason, it never looked like one."""

    reason: str | None


def matching(paths: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """Returns the paths that fit any of the patterns, in any letter case."""
    if not patterns:
        return []
    fits = re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE).match
    return [path for path in paths if fits(path)]


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def list_files(root: Path, skip: Sequence[Path] = ()) -> Listing:
    """Returns the files below `root`. It follows links, visits each folder once, and passes over hidden folders."""
    if not root.is_dir():
        raise UserError(f"The image folder {root} is not there. Mount it, or give its place to `diagnose link`.")
    listing = Listing()
    visited = {os.path.realpath(path) for path in skip}
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        real = os.path.realpath(root / prefix)
        if real in visited:
            continue
        visited.add(real)
        try:
            listing.folders[prefix] = os.stat(real).st_mtime_ns
            entries = sorted(os.scandir(root / prefix), key=lambda entry: entry.name, reverse=True)
        except OSError as error:
            if not prefix:
                raise UserError(f"The image folder {root} cannot be read: {error.strerror}.") from None
            listing.failed[prefix] = f"it could not be listed ({error.strerror})"
            continue
        for entry in entries:
            try:
                if entry.is_dir() and not entry.name.startswith("."):
                    # Linked folders come last, so that an image keeps its real path where it has one.
                    waiting.insert(0 if entry.is_symlink() else len(waiting), f"{prefix}{entry.name}/")
                elif entry.is_file():
                    status = entry.stat()
                    listing.files[prefix + entry.name] = (status.st_size, status.st_mtime_ns)
                elif entry.is_symlink() and not entry.is_dir():
                    listing.failed[prefix + entry.name] = "it is a link to nothing"
            except OSError as error:
                listing.failed[prefix + entry.name] = f"it could not be read ({error.strerror})"
    return listing


def read_each(read: Callable[[str], T], paths: Sequence[str], threads: int) -> Iterator[dict[str, T | LeftOut]]:
    """Reads in threads, and yields a chunk at a time. `read` should return little, as a chunk is held whole."""
    pool = ThreadPoolExecutor(threads)
    try:
        ahead = pool.map(partial(attempt, read), paths[:CHUNK])
        for start in range(0, len(paths), CHUNK):
            current, ahead = ahead, pool.map(partial(attempt, read), paths[start + CHUNK : start + 2 * CHUNK])
            yield dict(zip(paths[start : start + CHUNK], current, strict=True))
    finally:
        pool.shutdown(cancel_futures=True)


def attempt(read: Callable[[Target], T], target: Target) -> T | LeftOut:
    """Returns `read(target)`, or why that file is left out. The fault of a whole archive is raised as a `UserError`."""
    try:
        with decoding_job():
            return read(target)
    except UserError:
        raise
    except NotAnImage:
        return LeftOut(None)
    except Unreadable as error:
        return LeftOut(str(error))
    except MemoryError:
        return LeftOut(NO_MEMORY)
    except OSError as error:
        return LeftOut(f"it could not be read ({error.strerror}), and will be tried again")
