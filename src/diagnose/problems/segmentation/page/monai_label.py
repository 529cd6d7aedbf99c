"""The protocol of MONAI Label, by which 3D Slicer's extension of that name asks for images and submits masks."""

import hashlib
import hmac
import json
import secrets
import threading
from itertools import pairwise
from typing import Annotated, Literal

from fastapi import FastAPI, Form, HTTPException, Request, Response, UploadFile
from pydantic import BaseModel, Field
from urllib3 import encode_multipart_formdata

from diagnose.base.access import Access
from diagnose.base.errors import UserError
from diagnose.base.progress import warn
from diagnose.base.text import counted
from diagnose.data.labels import OOD, SKIP
from diagnose.imaging.masks.writing import split_suffix
from diagnose.problems.parts.annotations import PAGE
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.panel import CurrentReader, PanelHost
from diagnose.problems.segmentation.files.importing import read_upload
from diagnose.problems.segmentation.page.mask_files import EditorFiles, as_download

MODEL, STRATEGY, SUFFIX = "diagnose", "batch", ".nrrd"
PREFIXES = ("/info", "/activelearning", "/datastore", "/infer", "/train", "/auth/")
SIGN_IN_ROUTES = ("/auth/", "/auth/token")
IMAGE, LABEL = "/datastore/image", "/datastore/label"
DRAFT_TAG, OWN_TAG = "original", "final"  # with its default settings, Slicer loads the first with each image
_DRAWING_SECONDS = 3600  # for which an image is kept from other readers


class Segment(BaseModel):
    name: str
    idx: int


class Submission(BaseModel):
    label_info: list[Segment] = Field([], max_length=256)

    def names_of_values(self) -> dict[int, str]:
        """Returns each voxel value's segment. `idx` also counts the `background` and scribbles that Slicer omits."""
        by_index = {segment.idx: segment.name for segment in self.label_info}
        by_place = {place: segment.name for place, segment in enumerate(self.label_info, 1)}
        if not all(one < other for one, other in pairwise([0, *by_index])):  # then another client means its values
            return by_index
        is_consistent = all(by_place.get(value, name) == name for value, name in by_index.items())
        return by_index | by_place if is_consistent else by_place


class Inference(BaseModel):
    result_extension: Literal[".nrrd", ".seg.nrrd", ".nii", ".nii.gz"] = ".nrrd"


def add_routes(app: FastAPI, host: PanelHost, files: EditorFiles, access: Access) -> None:
    _add_signing_in(app, access)
    _add_samples(app, host, files, access)
    _add_masks(app, host, files)
    training = Retraining(host)
    app.post("/train/")(training.start)
    app.post("/train/{model}")(training.start)
    app.get("/train/")(training.status)
    app.delete("/train/")(training.stop)
    app.router.on_shutdown.append(training.stop)


def ticket_holder(request: Request, access: Access) -> str | None:
    """Returns the reader who was given the sample whose image the request asks for."""
    if (request.method, request.scope["path"]) != ("GET", IMAGE):
        return None
    sample = request.query_params.get("image", "")
    for reader in access.tokens or ():
        if secrets.compare_digest(sample.encode(errors="replace"), _sample_id(_key(sample), reader, access).encode()):
            return reader
    return None


def _add_signing_in(app: FastAPI, access: Access) -> None:
    @app.get("/auth/")
    def is_enabled() -> dict[str, bool]:
        return {"enabled": access.tokens is not None}

    @app.post("/auth/token")
    def sign_in(username: Annotated[str, Form()], password: Annotated[str, Form()]) -> dict[str, str]:
        """The password is the reader's token, or their whole link. A lone reader may leave Slicer's name as it is."""
        token = password.rpartition("#token=")[2].strip()
        reader = access.identify({"authorization": token})
        is_alone = len(access.tokens or ()) < 2
        if reader is None or not (is_alone or reader.casefold() == username.strip().casefold()):
            raise HTTPException(401, "Give your name as a reader, and the token from your link as the password.")
        return {"token_type": "Bearer", "access_token": token}

    @app.get("/auth/token/valid")
    def is_valid(reader: CurrentReader) -> dict[str, str]:
        return {"username": reader}


def _add_samples(app: FastAPI, host: PanelHost, files: EditorFiles, access: Access) -> None:
    latest: dict[str, str] = {}  # each reader's sample

    @app.get("/info/")
    def info(reader: CurrentReader) -> dict[str, object]:
        entries, project = host.entries(reader), host.snapshot()
        labels, score = _labels(host), host.score()
        # Slicer's Train button is off while nothing is completed, so the masks of earlier batches count too.
        with_mask = {key for key, label in project.training.items() if label.mask}
        earlier = len(with_mask.difference(entry["id"] for entry in entries))
        description = f"Round {project.round}. To pass over an image, add a segment named {OOD} or {SKIP}."
        if project.settings.channels:
            description += f" An image's components are {', '.join(project.settings.channels)}."
        completed = earlier + sum(entry["finished"] for entry in entries)
        return {
            "name": "diagnose",
            "description": description,
            "labels": list(labels),
            "models": {MODEL: {"type": "segmentation", "labels": labels, "dimension": 3, "description": "Its draft"}},
            "trainers": {MODEL: {"description": "Trains on all masks, and drafts the open batch anew", "config": {}}},
            "strategies": {STRATEGY: {"description": "The project's open batch, and after it the next"}},
            "scoring": {},
            "datastore": {"total": earlier + len(entries), "completed": completed},
            "train_stats": {MODEL: {"epoch": 1, "total_epochs": 1, "best_metric": score} if score else {}},
        }

    @app.post("/activelearning/{strategy}")
    def next_sample(strategy: str, reader: CurrentReader) -> dict[str, str]:
        key = host.claim_next(reader, latest.get(reader), _DRAWING_SECONDS)
        if key is None:
            raise UserError("The rest of this batch waits for other readers.")
        latest[reader] = key
        # Slicer keeps downloads by their name, and without a checksum would show a series as it once was.
        checksum = hashlib.sha256(files.image(key, SUFFIX)).hexdigest()
        return {"id": _sample_id(key, reader, access), "name": key + SUFFIX, "checksum": f"SHA256:{checksum}"}

    @app.get("/datastore/")
    def datastore(reader: CurrentReader) -> dict[str, object]:
        entries = host.entries(reader)
        described = {"ext": SUFFIX, "info": {"params": {"label_names": _labels(host)}}}
        objects = {}
        for entry in entries:
            masks = {DRAFT_TAG: entry["draft"], OWN_TAG: entry["mask"]}
            objects[_sample_id(entry["id"], reader, access)] = {
                "image": {"ext": SUFFIX, "info": {"name": entry["id"] + SUFFIX}},
                "labels": {tag: described for tag, name in masks.items() if name},
            }
        return {"total": len(entries), "completed": sum(entry["finished"] for entry in entries), "objects": objects}

    @app.get(IMAGE)
    def image(image: str) -> Response:
        return as_download(files.image(_key(image), SUFFIX), _key(image) + SUFFIX)


def _add_masks(app: FastAPI, host: PanelHost, files: EditorFiles) -> None:
    loaded: set[tuple[str, str]] = set()  # each reader's drafts, by their items

    def load_draft(reader: str, key: str, suffix: str) -> bytes:
        """Slicer has segments only for the classes, and its reader judges the whole image."""
        content = files.mask(key, files.draft(key), suffix, marks_unjudged=False)
        loaded.add((reader, key))
        return content

    @app.post("/infer/{model}")
    def draft(model: str, reader: CurrentReader, image: str = "", params: Annotated[str, Form()] = "{}") -> Response:
        """The mask is blank where there is no model yet, and for a test image."""
        key, suffix = _key(image), Inference.model_validate_json(params).result_extension
        mask = load_draft(reader, key, suffix)
        parts = {
            "params": (None, json.dumps({"label_names": _labels(host)}), "application/json"),
            "image": (f"{key}-draft{suffix}", mask, "application/octet-stream"),
        }
        body, media_type = encode_multipart_formdata(parts)  # type: ignore[arg-type]
        return Response(body, media_type=media_type)

    @app.get(LABEL)
    def tagged_mask(label: str, reader: CurrentReader, tag: str = OWN_TAG) -> Response:
        key = _key(label)
        if tag == DRAFT_TAG and files.draft(key):
            return as_download(load_draft(reader, key, SUFFIX), f"{key}-draft{SUFFIX}")
        name = next((entry["mask"] for entry in host.entries(reader) if entry["id"] == key), "")
        if not name or tag != OWN_TAG:
            raise HTTPException(404, "This image has no such mask.")
        return as_download(files.mask(key, name, SUFFIX), f"{key}-mask{SUFFIX}")

    @app.put(LABEL)
    def submit(
        image: str, label: UploadFile, reader: CurrentReader, params: Annotated[str, Form()] = "{}"
    ) -> dict[str, object]:
        key, submission = _key(image), Submission.model_validate_json(params)
        segments = {segment.name.strip().casefold() for segment in submission.label_info}
        verdict = next((name for name in (OOD, SKIP) if name in segments), None)
        if verdict:
            host.answer_with(reader, key, LabelRow(PAGE, label=verdict))
            return {"image": image, "label": verdict, "notes": []}
        host.item(key)  # refuses an image that readers have not been shown
        project = host.snapshot()
        file_name = key + split_suffix(label.filename or "")[1]  # Slicer makes up the name
        names = submission.names_of_values()
        row, notes = read_upload(project, key, file_name, label.file.read(), names, host.finder())
        no_finding = project.settings.no_finding
        is_deliberate = (reader, key) in loaded or no_finding.casefold() in segments
        if row.mask and not row.mask.classes and not is_deliberate and files.draft_has_foreground(key):
            raise UserError(
                "The segments are empty, and this image's draft has not been loaded. Press Run to load it. If there "
                f"is nothing to outline, add a segment named {no_finding}."
            )
        host.answer_with(reader, key, row)
        return {"image": image, "label": image, "notes": notes}


class RetrainingStatus(BaseModel):
    """As MONAI Label words it."""

    status: Literal["RUNNING", "DONE", "STOPPED", "ERROR"]
    details: list[str]


class _Stopped(BaseException):
    """Like Ctrl-C, it passes every handler of faults."""


class Retraining:
    """Trains in the background, after which the open batch has new drafts."""

    def __init__(self, host: PanelHost) -> None:
        self.latest: RetrainingStatus | None = None  # how the latest training is going, or how it ended
        self._host = host
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, run_sync: bool = False) -> RetrainingStatus | None:
        with self._lock:
            if self.latest and self.latest.status == "RUNNING":
                raise UserError("The model is being trained already.")
            if not any(label.mask for label in self._host.snapshot().training.values()):
                raise UserError("There is no mask to train on yet. Submit one first.")
            self._stop.clear()
            self.latest = RetrainingStatus(status="RUNNING", details=["Starting"])
            self._thread = threading.Thread(target=self._train, daemon=True)
            self._thread.start()
        if run_sync:
            self._thread.join()
        return self.latest

    def status(self, check_if_running: bool = False) -> RetrainingStatus:
        if not self.latest or (check_if_running and self.latest.status != "RUNNING"):
            raise HTTPException(404, "No training is running.")
        return self.latest

    def stop(self) -> RetrainingStatus | None:
        self._stop.set()
        if self._thread:
            self._thread.join()
        return self.latest

    def _hear(self, step: str) -> None:
        if self._stop.is_set():
            raise _Stopped
        self.latest = RetrainingStatus(status="RUNNING", details=[step])

    def _train(self) -> None:
        ending = RetrainingStatus(status="ERROR", details=["It failed. The server's terminal says why."])
        try:
            count = self._host.redraft(self._hear)
            ending = RetrainingStatus(status="DONE", details=[f"Trained, and drafted {counted(count, 'mask')} anew."])
        except _Stopped:
            ending = RetrainingStatus(status="STOPPED", details=["Stopped. The drafts are as they were."])
        except UserError as error:
            warn(str(error))
            ending = RetrainingStatus(status="ERROR", details=[str(error)])
        finally:
            self.latest = ending


def _labels(host: PanelHost) -> dict[str, int]:
    return {name: value for value, name in enumerate(host.project().settings.classes, 1)}


def _sample_id(key: str, reader: str, access: Access) -> str:
    """Slicer downloads an image without its token, so the id itself is a ticket for that one image."""
    if access.tokens is None:
        return key
    return f"{key}-{hmac.new(access.tokens[reader].encode(), key.encode(), 'sha256').hexdigest()[:32]}"


def _key(sample: str) -> str:
    return sample.partition("-")[0]
