"""An archive of synthetic series with a project on it, and a real PACS."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image

from diagnose.data.phantom import CLASSES, PhantomTruth
from diagnose.data.phantom.archive import write_studies
from diagnose.service.connection import free_port
from helpers import Clinic, cli, wait_until, write_dicom

USER, PASSWORD = "reader", "s3cr:et@pacs"


@cache
def _written_studies(count):
    """The folder and the true answers. Writing DICOM takes much longer than copying it."""
    folder = Path(tempfile.mkdtemp(dir=os.environ["DIAGNOSE_HOME"]))
    return folder, write_studies(folder, count, PhantomTruth(), shape=(12, 24, 24))


class Department(Clinic):
    """Each study has an axial CT of an organ, and two series of junk."""

    def __init__(self, folder, studies=12):
        self.folder, self.images, self.project = folder, folder / "images", folder / "project"
        self.classes, self.cli = list(CLASSES), cli
        written, truth = _written_studies(studies)
        if studies:
            shutil.copytree(written, self.images, copy_function=shutil.copy)
        self.truth = dict(truth)

    def init(self, *options, labeled=12):
        return super().init("--unit", "series", *options, labeled=labeled)

    @property
    def scans(self):
        return [path for path, label in self.truth.items() if label != "ood"]


class Pacs:
    """Orthanc, behind a proxy on loopback that notes each request and can spoil some."""

    def __init__(self, url):
        self.orthanc = httpx.Client(base_url=url, auth=(USER, PASSWORD), timeout=60, trust_env=False)
        self.requests, self.spoil = [], lambda path: None
        self.proxy = ThreadingHTTPServer(("127.0.0.1", 0), self._handler(url))
        self.address = f"http://127.0.0.1:{self.proxy.server_port}/dicom-web"
        threading.Thread(target=self.proxy.serve_forever, daemon=True).start()

    def store(self, *paths):
        for path in (file for each in paths for file in ([each] if each.is_file() else sorted(each.rglob("*")))):
            if path.is_file() and path.name != "DIRFILE":
                self.orthanc.post("/instances", content=path.read_bytes()).raise_for_status()

    def clear(self):
        for patient in self.orthanc.get("/patients").json():
            self.orthanc.delete(f"/patients/{patient}")
        self.requests, self.spoil = [], lambda path: None

    def _handler(pacs, url):
        upstream = httpx.Client(base_url=url, timeout=60, trust_env=False)

        class Handler(BaseHTTPRequestHandler):
            """It has no method but GET. A fault is a status, `cut` for half a reply, or another path to ask for."""

            def do_GET(self):
                pacs.requests.append(self.path)
                if isinstance(fault := pacs.spoil(self.path), int):
                    return self.send_error(fault)
                headers = {name: self.headers[name] for name in ("Accept", "Authorization") if name in self.headers}
                reply = upstream.get(self.path if fault in (None, "cut") else fault, headers=headers)
                self.send_response(reply.status_code)
                self.send_header("Content-Type", reply.headers.get("Content-Type", "text/plain"))
                self.send_header("Content-Length", len(reply.content))
                self.end_headers()
                self.wfile.write(reply.content[: len(reply.content) // 2 if fault == "cut" else None])

            def log_message(self, *_):
                pass

        return Handler


@contextmanager
def orthanc(folder, **more):
    program = shutil.which("Orthanc", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program and not os.environ.get("CI"):
        pytest.skip("Orthanc is not installed")
    settings = {
        "HttpPort": (port := free_port()),
        "RemoteAccessAllowed": False,
        "DicomServerEnabled": False,
        "AuthenticationEnabled": True,
        "RegisteredUsers": {USER: PASSWORD},
        "SyncStorageArea": False,
        "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
        "DicomWeb": {"Enable": True, "Root": "/dicom-web/"},
    }
    (folder / "orthanc.json").write_text(json.dumps(settings | more))
    pacs = Pacs(f"http://127.0.0.1:{port}")

    def is_up():
        with suppress(httpx.TransportError):
            return pacs.orthanc.get("/system").is_success

    with subprocess.Popen([program, "orthanc.json"], cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_up, 60)
            yield pacs
        finally:
            pacs.proxy.shutdown()
            process.kill()


@pytest.fixture
def pacs(server, monkeypatch):
    """The test module's own `server`, emptied, with the credentials for it set."""
    monkeypatch.setenv("DIAGNOSE_DICOMWEB_USER", USER)
    monkeypatch.setenv("DIAGNOSE_DICOMWEB_PASSWORD", PASSWORD)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server.clear()
    return server


def write_jpeg_dicom(path, pixels, jpeg=None, **fields):
    """A DICOM file whose frame is a lossy JPEG: the given one, or else that of these pixels."""
    dataset = pydicom.dcmread(write_dicom(path, pixels, **fields))
    is_deep = pixels.itemsize > 1
    dataset.BitsStored, dataset.HighBit = (12, 11) if is_deep else (8, 7)
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGExtended12Bit if is_deep else pydicom.uid.JPEGBaseline8Bit
    jpeg = jpeg or imagecodecs.jpeg8_encode(pixels, 90, bitspersample=dataset.BitsStored)
    dataset.PixelData = pydicom.encaps.encapsulate([jpeg])
    dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    dataset.save_as(path)
    return path


@contextmanager
def earlier_decoder():
    """Decodes JPEG and keeps an index as the releases with pylibjpeg-libjpeg did."""
    with pytest.MonkeyPatch.context() as earlier:
        earlier.setattr("diagnose.imaging.formats.dicom.plugin_for", lambda _: "pylibjpeg")
        earlier.setattr("diagnose.imaging.formats.dicom.is_lossy_jpeg", lambda *_: False)
        earlier.setattr("diagnose.project.storage.index.scan._READERS", 2)
        earlier.setattr("diagnose.project.updating.keep_former_ids", lambda _: None)
        yield


def as_jpeg_dicom(clinic):
    """Turns a clinic's pictures into lossy JPEG in DICOM, with no UID of a series."""
    for name in clinic.truth:
        pixels = np.asarray(Image.open(clinic.images / name))
        write_jpeg_dicom((clinic.images / name).with_suffix(".dcm"), pixels, Modality="CR")
        (clinic.images / name).unlink()
    clinic.truth = {name.replace(".png", ".dcm"): label for name, label in clinic.truth.items()}
