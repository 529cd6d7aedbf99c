"""An archive of images, and the place of one item in it."""

import errno
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from diagnose.base.config import Settings, listed
from diagnose.base.errors import UserError

from ..reading import Reading, Window
from .folders import THREADS, Listing, list_files

if TYPE_CHECKING:
    from ..cases.case import Case, Layout
    from ..files import Files
    from ..series import Series
    from ..stacks import Stack

Place = Path | str  # a folder, or a DICOMweb address
USER, PASSWORD, TOKEN = (f"DIAGNOSE_DICOMWEB_{name}" for name in ("USER", "PASSWORD", "TOKEN"))
PLAIN_HTTP = "DIAGNOSE_DICOMWEB_PLAIN_HTTP"  # lets them go unencrypted to another host


class PacsError(UserError, OSError):
    """The PACS as a whole cannot be used now, so there is no point in trying its other files."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.errno = errno.EHOSTUNREACH


def _modalities(names: list[str]) -> list[str]:
    for name in names:
        if not name.isalnum():
            raise ValueError(f"{name!r} is no DICOM modality, such as CT, MR or US")
    return sorted({name.upper() for name in names})


def _day(value: object) -> date | None:
    """Also as DICOM writes it, 20240131, which would otherwise be taken for seconds."""
    try:
        return date.fromisoformat(str(value)) if value else None
    except ValueError:
        raise ValueError(f"{value!r} is no date. Write it as 2024-01-31") from None


class PacsFilter(Settings):
    modalities: Annotated[list[str], BeforeValidator(listed), AfterValidator(_modalities)] = Field([])
    since: Annotated[date | None, BeforeValidator(_day)] = Field(None, description="The first study date.")
    until: Annotated[date | None, BeforeValidator(_day)] = Field(None, description="The last study date.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise ValueError("since is after until, so no study fits")
        return self


@dataclass(frozen=True)
class Archive:
    """A folder. Paths are relative to it."""

    if_empty = "If it is a mount point, mount it."  # the advice when no image is found
    place: Place
    threads: int = THREADS

    @property
    def files(self) -> "Files":
        from ..files import Files

        return Files(Path(self.place))

    def list(self, skip: Sequence[Path] = ()) -> Listing:
        return list_files(Path(self.place), skip)

    def locate(self, path: str) -> str:
        """Returns the whole path or the address by which other tools find the file."""
        return str((Path(self.place) / path).absolute())


@dataclass(frozen=True)
class ItemSource:
    """Where one item's pixels are. It can be sent to another process."""

    archive: Archive
    path: str
    ct_window: Window | None
    stack: "Stack | None" = None  # None for a file that is taken as one picture
    layout: "Layout | None" = None  # of an item that is more than that. `stack` is then its first

    @property
    def files(self) -> list[str]:
        return self.layout.files if self.layout else self.stack.files if self.stack else [self.path]

    def open(self, *, keep: bool = False) -> "Series":
        """Returns its stack or its picture, on whose grid its masks lie."""
        from ..cases.opening import open_series

        return open_series(self.archive.files, self.path, self.stack, self.ct_window, self.layout, keep=keep)

    def case(self, reading: Reading, *, keep: bool = False) -> "Case":
        """Returns the whole item."""
        from ..cases.opening import open_case

        return open_case(self.archive.files, self.path, self.stack, self.layout, reading, keep=keep)


def as_place(location: object) -> Place:
    """Returns a folder as a `Path`, and a DICOMweb address as text."""
    if not isinstance(location, str | os.PathLike):
        raise UserError(f"Expected the path of a folder, or a DICOMweb address; got {type(location).__name__}.")
    scheme, colon, rest = os.fspath(location).partition(":/")
    if not colon or scheme.strip().lower() not in ("http", "https"):
        return Path(location).expanduser()
    address = f"{scheme.strip().lower()}://{rest.lstrip('/').strip().rstrip('/')}"  # a `Path` keeps only one slash
    if any(sign in address for sign in "@?#;"):
        raise UserError(
            f"A DICOMweb address must hold no password, token or query, as it is saved and shown. Set {USER} and "
            f"{PASSWORD}, or {TOKEN}. Filter with --modality, --since and --until."
        )
    try:
        if urlsplit(address).hostname and urlsplit(address).port != 0:
            return address
    except ValueError:
        pass
    raise UserError(f"{address} is no valid address. A DICOMweb address looks like https://pacs.example/dicom-web.")
