"""For a problem's own network, which reads its items from the archive while it trains and runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from diagnose.base.errors import UserError
from diagnose.imaging.archives.archive import PacsError
from diagnose.imaging.archives.faults import FAULTS


@contextmanager
def reading_items() -> Iterator[None]:
    """Words a fault of the archive that is met in the middle of a training."""
    try:
        yield
    except PacsError:
        raise
    except FAULTS as error:
        where = getattr(error, "path", None) or getattr(error, "filename", None) or "An image"
        raise UserError(f"{where} cannot be used just now: {getattr(error, 'strerror', None) or error}.") from None
