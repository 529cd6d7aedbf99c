"""Asks a DICOMweb server, patiently. It sends nothing but GET."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from requests.adapters import HTTPAdapter
from requests.utils import select_proxy
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential
from urllib3.util import parse_url

from diagnose.base.access import is_loopback

from .archive import PASSWORD, PLAIN_HTTP, TOKEN, USER, PacsError

T = TypeVar("T")
Attributes = dict[str, dict]  # a data set by tag, as dicomweb_client gives it in DICOM's JSON model
PAGE = 200
_ATTEMPTS = 5  # over about 8 s
_TIMEOUT = 10, 120  # seconds to connect, and to wait for data
_PASSING = (408, 429, 500, 502, 503, 504)
_OF_ONE_FILE = (400, 404, 406, 410, 500)

logging.getLogger("dicomweb_client").setLevel(logging.CRITICAL)  # its messages quote UIDs


class FileFault(OSError):
    """The server cannot give this file, but may well give others."""


class _Session(requests.Session):
    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        prepared = super().prepare_request(request)
        prepared.url = str(prepared.url).replace("%2A", "*")  # Orthanc takes an escaped wildcard for three letters
        return prepared


class _PlainHttp(HTTPAdapter):
    """Every request over plain http passes here before a connection is made, also one that follows a redirect."""

    def __init__(self, has_credentials: bool) -> None:
        super().__init__()
        self.has_credentials = has_credentials

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        url = urlsplit(str(request.url))
        has_credentials = self.has_credentials or "Authorization" in request.headers or url.username  # or .netrc's
        proxy = select_proxy(str(request.url), options.get("proxies"))
        hosts = [url.hostname, parse_url(proxy).host] if proxy else [url.hostname]
        others = [host for host in hosts if not is_loopback((host or "").strip("[]"))]
        if has_credentials and others and os.environ.get(PLAIN_HTTP, "").lower() not in ("1", "true", "yes"):
            raise PacsError(
                f"The PACS's password or token is not sent over plain http to {others[0]}, since others on the network "
                f"could read it. Use an https address. If you trust the network, set {PLAIN_HTTP}=1."
            )
        return super().send(request, *args, **options)


class DicomWeb:
    def __init__(self, address: str) -> None:
        self.address = address
        self._local = threading.local()

    def studies(self, **filters: str) -> Iterator[Attributes]:
        fields = ["NumberOfStudyRelatedInstances", "NumberOfStudyRelatedSeries", "ModalitiesInStudy"]
        search = partial(self._client.search_for_studies, search_filters=filters, fields=fields)
        return self._paged(search, "StudyInstanceUID")

    def series(self, study: str | None = None) -> Iterator[Attributes]:
        search = partial(self._client.search_for_series, study, fields=["NumberOfSeriesRelatedInstances"])
        return self._paged(search, "SeriesInstanceUID")

    def instances(self, study: str, series: str) -> Iterator[Attributes]:
        return self._paged(partial(self._client.search_for_instances, study, series), "SOPInstanceUID")

    def metadata(self, study: str, series: str | None = None) -> list[Attributes]:
        if series is None:
            return self._ask(partial(self._client.retrieve_study_metadata, study))
        return self._ask(partial(self._client.retrieve_series_metadata, study, series))

    def header(self, study: str, series: str, instance: str) -> Attributes:
        try:
            return self._ask(partial(self._client.retrieve_instance_metadata, study, series, instance))
        except IndexError:  # an empty answer
            raise FileFault(404, "the PACS no longer has it") from None

    def instance(self, study: str, series: str, instance: str) -> Dataset:
        """Returns it in the transfer syntax that it is stored in, so that its pixels are those of its file."""
        return self._ask(partial(self._client.retrieve_instance, study, series, instance))

    def start_of_instance(self, study: str, series: str, instance: str, size: int) -> bytes:
        """Returns about `size` bytes of its file, from the start. The rest is not received."""
        address = f"{self.address}/studies/{study}/series/{series}/instances/{instance}"
        headers = {"Accept": 'multipart/related; type="application/dicom"; transfer-syntax=*'}

        def request() -> bytes:
            with self._client._session.get(address, headers=headers, stream=True, timeout=_TIMEOUT) as reply:
                reply.raise_for_status()
                return bytes(islice(chain.from_iterable(reply.iter_content(size)), size))

        return self._ask(request).partition(b"\r\n\r\n")[2]  # which ends the headers of the reply's first part

    @property
    def _client(self) -> DICOMwebClient:
        if not hasattr(self._local, "client"):
            session = _Session()
            if token := os.environ.get(TOKEN, "").strip():
                session.auth = partial(_with_token, token)
            elif user := os.environ.get(USER):
                session.auth = (user.encode(), os.environ.get(PASSWORD, "").encode())  # type: ignore[assignment]
            session.mount("http://", _PlainHttp(has_credentials=session.auth is not None))
            self._local.client = DICOMwebClient(self.address, session, permissive_uid=True, timeout=_TIMEOUT)
            self._local.client.set_http_retry_params(retry=False)  # its own miss a reply that breaks off
        return self._local.client

    def _paged(self, search: Callable[..., list[Attributes]], key: str) -> Iterator[Attributes]:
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


def values(answer: Attributes, keyword: str) -> list[str]:
    """Returns an attribute's values. Some servers join them with backslashes, as a DICOM file does."""
    entries = answer.get(f"{tag_for_keyword(keyword):08X}", {}).get("Value") or ()
    return [part for entry in entries if entry for part in str(entry).split("\\")]


def value(answer: Attributes, keyword: str) -> str:
    """Returns an attribute's first value, or an empty text."""
    return next(iter(values(answer, keyword)), "")


def as_dataset(answer: Attributes) -> Dataset:
    """Returns the data set without private and bulky attributes, which take most of the time and are not needed."""
    public = {tag: element for tag, element in answer.items() if int(tag[:4], 16) % 2 == 0}
    return Dataset.from_json({tag: element for tag, element in public.items() if "BulkDataURI" not in element})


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
