"""The protocol of MONAI Label, by which 3D Slicer's extension of that name asks for images and submits masks."""

import hashlib
import hmac
import json
import secrets
from itertools import pairwise
from typing import Annotated, Literal

from fastapi import FastAPI, Form, HTTPException, Request, Response, UploadFile
from pydantic import BaseModel, Field
from urllib3 import encode_multipart_formdata

from diagnose.base.access import Access
from diagnose.base.errors import UserError
from diagnose.data.labels import OOD, SKIP
from diagnose.imaging.masks.writing import split_suffix
from diagnose.problems.parts.annotations import PAGE
from diagnose.problems.parts.label_rows import LabelRow
from diagnose.problems.parts.panel import PanelHost
from diagnose.problems.segmentation.files.importing import read_upload
from diagnose.problems.segmentation.page.mask_files import EditorFiles, as_download
from diagnose.problems.segmentation.page.retraining import Retraining, RetrainingStatus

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
        """Slicer leaves out its `background` and scribbles. `idx` counts them all the same, and the voxels do not."""
        by_index = {segment.idx: segment.name for segment in self.label_info}
        by_place = {place: segment.name for place, segment in enumerate(self.label_info, 1)}
        if not all(one < other for one, other in pairwise([0, *by_index])):  # then another client means its values
            return by_index
        is_consistent = all(by_place.get(value, name) == name for value, name in by_index.items())
        return by_index | by_place if is_consistent else by_place


class Inference(BaseModel):
    result_extension: Literal[".nrrd", ".seg.nrrd", ".nii", ".nii.gz"] = ".nrrd"


def add_routes(app: FastAPI, host: PanelHost, files: EditorFiles) -> None:
    _add_signing_in(app, host.access)
    _add_samples(app, host, files)
    _add_masks(app, host, files)
    _add_training(app, Retraining(host))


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
    def is_valid(request: Request) -> dict[str, str]:
        return {"username": request.state.reader}


def _add_samples(app: FastAPI, host: PanelHost, files: EditorFiles) -> None:
    latest: dict[str, str] = {}  # each reader's sample

    @app.get("/info/")
    def info(request: Request) -> dict[str, object]:
        entries, project = host.entries(request.state.reader), host.project()
        labels, score = _labels(host), host.score()
        # Slicer's Train button is off while nothing is completed, so the masks of earlier batches count too.
        with_mask = {key for key, label in project.training.items() if label.mask}
        earlier = len(with_mask.difference(entry["id"] for entry in entries))
        completed = earlier + sum(entry["finished"] for entry in entries)
        return {
            "name": "diagnose",
            "description": f"Round {project.round}. To pass over an image, add a segment named {OOD} or {SKIP}.",
            "labels": list(labels),
            "models": {MODEL: {"type": "segmentation", "labels": labels, "dimension": 3, "description": "Its draft"}},
            "trainers": {MODEL: {"description": "Trains on all masks, and drafts the open batch anew", "config": {}}},
            "strategies": {STRATEGY: {"description": "The project's open batch, and after it the next"}},
            "scoring": {},
            "datastore": {"total": earlier + len(entries), "completed": completed},
            "train_stats": {MODEL: {"epoch": 1, "total_epochs": 1, "best_metric": score} if score else {}},
        }

    @app.post("/activelearning/{strategy}")
    def next_sample(strategy: str, request: Request) -> dict[str, str]:
        reader = request.state.reader
        key = host.claim(reader, latest.get(reader), _DRAWING_SECONDS)
        if key is None:
            raise UserError("The rest of this batch waits for other readers.")
        latest[reader] = key
        # Slicer keeps downloads by their name, and without a checksum would show a series as it once was.
        checksum = hashlib.sha256(files.image(key, SUFFIX)).hexdigest()
        return {"id": _sample_id(key, reader, host.access), "name": key + SUFFIX, "checksum": f"SHA256:{checksum}"}

    @app.get("/datastore/")
    def datastore(request: Request) -> dict[str, object]:
        reader = request.state.reader
        entries = host.entries(reader)
        described = {"ext": SUFFIX, "info": {"params": {"label_names": _labels(host)}}}
        objects = {}
        for entry in entries:
            masks = {DRAFT_TAG: entry["draft"], OWN_TAG: entry["mask"]}
            objects[_sample_id(entry["id"], reader, host.access)] = {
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
    def draft(model: str, request: Request, image: str = "", params: Annotated[str, Form()] = "{}") -> Response:
        """The mask is blank where there is no model yet, and for a test image."""
        key, suffix = _key(image), Inference.model_validate_json(params).result_extension
        mask = load_draft(request.state.reader, key, suffix)
        parts = {
            "params": (None, json.dumps({"label_names": _labels(host)}), "application/json"),
            "image": (f"{key}-draft{suffix}", mask, "application/octet-stream"),
        }
        body, media_type = encode_multipart_formdata(parts)  # type: ignore[arg-type]
        return Response(body, media_type=media_type)

    @app.get(LABEL)
    def tagged_mask(label: str, request: Request, tag: str = OWN_TAG) -> Response:
        reader, key = request.state.reader, _key(label)
        if tag == DRAFT_TAG and files.draft(key):
            return as_download(load_draft(reader, key, SUFFIX), f"{key}-draft{SUFFIX}")
        name = next((entry["mask"] for entry in host.entries(reader) if entry["id"] == key), "")
        if not name or tag != OWN_TAG:
            raise HTTPException(404, "This image has no such mask.")
        return as_download(files.mask(key, name, SUFFIX), f"{key}-mask{SUFFIX}")

    @app.put(LABEL)
    def submit(
        image: str, label: UploadFile, request: Request, params: Annotated[str, Form()] = "{}"
    ) -> dict[str, object]:
        reader, key, submission = request.state.reader, _key(image), Submission.model_validate_json(params)
        segments = {segment.name.strip().casefold() for segment in submission.label_info}
        verdict = next((name for name in (OOD, SKIP) if name in segments), None)
        if verdict:
            host.answer(reader, key, LabelRow(PAGE, label=verdict))
            return {"image": image, "label": verdict, "notes": []}
        host.item(key)  # refuses an image that readers have not been shown
        project = host.project()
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
        host.answer(reader, key, row)
        return {"image": image, "label": image, "notes": notes}


def _add_training(app: FastAPI, training: Retraining) -> None:
    app.router.on_shutdown.append(training.stop)

    @app.post("/train/")
    @app.post("/train/{model}")
    def start(run_sync: bool = False) -> RetrainingStatus | None:
        training.start()
        if run_sync:
            training.wait()
        return training.status()

    @app.get("/train/")
    def status(check_if_running: bool = False) -> RetrainingStatus:
        latest = training.status()
        if not latest or (check_if_running and latest.status != "RUNNING"):
            raise HTTPException(404, "No training is running.")
        return latest

    @app.delete("/train/")
    def stop() -> RetrainingStatus | None:
        training.stop()
        return training.status()


def _labels(host: PanelHost) -> dict[str, int]:
    return {name: value for value, name in enumerate(host.project().settings.classes, 1)}


def _sample_id(key: str, reader: str, access: Access) -> str:
    """Slicer downloads an image without its token, so the id itself is a ticket for that one image."""
    if access.tokens is None:
        return key
    return f"{key}-{hmac.new(access.tokens[reader].encode(), key.encode(), 'sha256').hexdigest()[:32]}"


def _key(sample: str) -> str:
    return sample.partition("-")[0]
