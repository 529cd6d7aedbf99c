"""Asks a DICOMweb server, patiently. It sends nothing but GET."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from diagnose.data.archives import PASSWORD, TOKEN, USER, PacsError

T = TypeVar("T")
Answer = dict[str, Any]  # a data set in DICOM's JSON model
PAGE = 200
_ATTEMPTS = 5  # over about 8 s
_PASSING = (408, 429, 500, 502, 503, 504)
_OF_ONE_FILE = (400, 404, 406, 410, 500)

logging.getLogger("dicomweb_client").setLevel(logging.CRITICAL)  # its messages quote UIDs


class FileFault(OSError):
    """The server cannot give this file, but may well give others."""


class DicomWeb:
    def __init__(self, address: str) -> None:
        self.address = address
        self._local = threading.local()

    def studies(self, **filters: str) -> Iterator[Answer]:
        search = partial(
            self._client.search_for_studies, search_filters=filters, fields=["NumberOfStudyRelatedInstances"]
        )
        return self._paged(search, "StudyInstanceUID")

    def series(self, study: str) -> Iterator[Answer]:
        return self._paged(partial(self._client.search_for_series, study), "SeriesInstanceUID")

    def instances(self, study: str, series: str) -> Iterator[Answer]:
        return self._paged(partial(self._client.search_for_instances, study, series), "SOPInstanceUID")

    def metadata(self, study: str, series: str) -> list[Answer]:
        return self._ask(partial(self._client.retrieve_series_metadata, study, series))

    def instance(self, study: str, series: str, instance: str) -> Dataset:
        """In the transfer syntax that it is stored in, so that its pixels are those of its file."""
        return self._ask(partial(self._client.retrieve_instance, study, series, instance))

    @property
    def _client(self) -> DICOMwebClient:
        if not hasattr(self._local, "client"):
            session = requests.Session()
            if token := os.environ.get(TOKEN, "").strip():
                session.auth = partial(_with_token, token)
            elif user := os.environ.get(USER):
                session.auth = (user.encode(), os.environ.get(PASSWORD, "").encode())  # type: ignore[assignment]
            self._local.client = DICOMwebClient(self.address, session, permissive_uid=True, timeout=(10, 120))
            self._local.client.set_http_retry_params(retry=False)  # its own miss a reply that breaks off
        return self._local.client

    def _paged(self, search: Callable[..., list[Answer]], key: str) -> Iterator[Answer]:
        """A server may send fewer than were asked for, so only a page with nothing new is the last."""
        seen: set[str] = set()
        offset = 0
        while True:
            page = self._ask(partial(search, limit=PAGE, offset=offset))
            new = {value(answer, key): answer for answer in page if value(answer, key) not in seen}
            if not new and len(page) == PAGE:
                raise PacsError(f"The PACS at {self.address} repeats its first page. Narrow --since and --until.")
            if not new:
                return
            seen.update(new)
            offset += len(page)
            yield from new.values()

    def _ask(self, request: Callable[[], T]) -> T:
        """No error passes on the libraries' text, which may hold a UID or a credential."""
        patiently = Retrying(
            stop=stop_after_attempt(_ATTEMPTS),
            wait=wait_exponential(0.5),
            retry=retry_if_exception(_may_pass),
            reraise=True,
        )
        try:
            return patiently(request)
        except requests.HTTPError as error:
            status = _status(error)
            if status in _OF_ONE_FILE:
                raise FileFault(status, f"the PACS answered {status}") from None
            mend = f"Set or correct {USER} and {PASSWORD}, or {TOKEN}." if status in (401, 403) else "Try again later."
            raise PacsError(f"The PACS at {self.address} answered {status}. {mend}") from None
        except requests.exceptions.SSLError:
            cause = "has a certificate that is not trusted. Name your authority's with REQUESTS_CA_BUNDLE"
        except requests.JSONDecodeError:
            cause = "does not speak DICOMweb there. Check the address, which often ends in /dicom-web"
        except requests.RequestException:
            cause = "does not answer. Try again when it does: nothing is lost"
        raise PacsError(f"The PACS at {self.address} {cause}.")


def value(answer: Answer, keyword: str) -> str:
    """The first one, or an empty text."""
    return str(next(iter(answer.get(f"{tag_for_keyword(keyword):08X}", {}).get("Value") or ()), None) or "")


def as_dataset(answer: Answer) -> Dataset:
    """Without private and bulky attributes, which take most of the time and are not needed."""
    public = {tag: each for tag, each in answer.items() if int(tag[:4], 16) % 2 == 0 and "BulkDataURI" not in each}
    return Dataset.from_json(public)


def _with_token(token: str, request: requests.PreparedRequest) -> requests.PreparedRequest:
    if not token.isprintable() or not token.isascii():
        raise PacsError(f"{TOKEN} must be one line of ASCII.")
    request.headers["Authorization"] = f"Bearer {token}"
    return request


def _status(error: requests.HTTPError) -> int:
    return error.response.status_code if error.response is not None else 0


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError):
        return _status(error) in _PASSING
    lasting = requests.exceptions.SSLError, requests.JSONDecodeError
    return isinstance(error, requests.RequestException) and not isinstance(error, lasting)
