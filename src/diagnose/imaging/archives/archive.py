"""Where images are: a folder, or a PACS. Neither is ever written to."""

import errno
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from diagnose.base.config import Settings, listed
from diagnose.base.errors import UserError

from .folders import Listing, list_files

if TYPE_CHECKING:
    from ..files import Files

Place = Path | str  # a folder, or a DICOMweb address
USER, PASSWORD, TOKEN = (f"DIAGNOSE_DICOMWEB_{name}" for name in ("USER", "PASSWORD", "TOKEN"))
PLAIN_HTTP = "DIAGNOSE_DICOMWEB_PLAIN_HTTP"  # lets them go unencrypted to another host


class PacsError(UserError, OSError):
    """The PACS as a whole cannot be used now, so there is no point in trying its other files."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.errno = errno.EHOSTUNREACH


def _modalities(names: list[str]) -> list[str]:
    if odd := next((name for name in names if not name.isalnum()), None):
        raise ValueError(f"{odd!r} is no DICOM modality, such as CT, MR or US")
    return sorted({name.upper() for name in names})


def _day(value: Any) -> Any:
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

    place: Place
    threads: int = min(8, os.cpu_count() or 1)

    @property
    def files(self) -> "Files":
        from ..files import Files

        return Files(Path(self.place))

    def list(self, skip: Sequence[Path] = ()) -> Listing:
        return list_files(Path(self.place), skip)

    def locate(self, path: str) -> str:
        """Where other tools find it."""
        return str((Path(self.place) / path).absolute())

    @property
    def if_empty(self) -> str:
        return "If it is a mount point, mount it."


def open_archive(place: Place, catalogue: Path, wanted: PacsFilter | None = None) -> Archive:
    """`catalogue` is a folder in which to remember what a PACS holds."""
    if isinstance(place, Path):
        return Archive(place)
    from .pacs import PacsArchive

    return PacsArchive(place, folder=catalogue, wanted=wanted or PacsFilter())


def as_place(given: Any) -> Place:
    """A folder as a `Path`, and an address as text."""
    if not isinstance(given, str | os.PathLike):
        raise UserError(f"Expected the path of a folder, or a DICOMweb address; got {type(given).__name__}.")
    scheme, colon, rest = os.fspath(given).partition(":/")
    if not colon or scheme.strip().lower() not in ("http", "https"):
        return Path(given).expanduser()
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
