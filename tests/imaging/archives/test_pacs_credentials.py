"""Where a PACS's credentials may go. The transport is replaced, so nothing here opens a connection."""

import io
import os

import pytest
import requests
from requests.adapters import HTTPAdapter

from diagnose import UserError
from diagnose.imaging.archives.archive import PASSWORD, PLAIN_HTTP, TOKEN, USER, as_place
from diagnose.imaging.archives.dicomweb import DicomWeb

PLAIN = "http://pacs.invalid/dicom-web"


@pytest.fixture
def sent(monkeypatch, tmp_path):
    """The addresses that were asked. One with `moved` in it redirects to plain http on another host."""
    addresses = []

    def send(_, request, *args, **options):
        addresses.append(request.url)
        reply = requests.Response()
        reply.request, reply.url, reply.raw, reply.status_code = request, request.url, io.BytesIO(b"[]"), 200
        if "moved" in request.url:
            reply.status_code, reply.headers["location"] = 302, f"{PLAIN}/studies"
        return reply

    monkeypatch.setattr(HTTPAdapter, "send", send)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return addresses


@pytest.fixture(params=["password", "token", "netrc"])
def credentials(request, monkeypatch, tmp_path):
    if request.param == "netrc":
        (tmp_path / "netrc").write_text("default login me password hunter2")
    for name in {"password": (USER, PASSWORD), "token": (TOKEN,), "netrc": ()}[request.param]:
        monkeypatch.setenv(name, "hunter2")


@pytest.mark.usefixtures("credentials")
@pytest.mark.parametrize(
    "address", [PLAIN, "http://localhost.invalid", "https://pacs.invalid/moved", "http://127.0.0.1/moved"]
)
def test_they_go_over_plain_http_to_another_host_only_if_that_is_asked_for(sent, address, monkeypatch):
    with pytest.raises(UserError, match=PLAIN_HTTP) as raised:
        list(DicomWeb(address).studies())
    assert all("moved" in each for each in sent) and "hunter2" not in str(raised.value)
    monkeypatch.setenv(PLAIN_HTTP, "1")
    assert list(DicomWeb(address).studies()) == [] and "moved" not in sent[-1]


@pytest.mark.usefixtures("credentials")
def test_nor_to_this_machine_by_way_of_a_proxy_on_another(sent, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://proxy.invalid:3128")
    with pytest.raises(UserError, match=r"to proxy\.invalid"):
        list(DicomWeb("http://127.0.0.1:8042").studies())
    assert not sent


@pytest.mark.usefixtures("credentials")
@pytest.mark.parametrize("address", ["https://pacs.invalid", "http://localhost:8042", "http://[::1]:8042"])
def test_https_and_this_machine_need_no_asking(sent, address):
    assert list(DicomWeb(address).studies()) == [] and len(sent) == 1


def test_nor_does_a_pacs_without_credentials(sent):
    assert list(DicomWeb(PLAIN).studies()) == [] and len(sent) == 1


@pytest.mark.parametrize("rest", ["me:hunter2@pacs.invalid", *(f"pacs.invalid/{sign}key=hunter2" for sign in "?#;")])
def test_an_address_holds_none(rest):
    with pytest.raises(UserError, match="must hold no password") as raised:
        as_place(f"http://{rest}")
    assert "hunter2" not in str(raised.value)
