"""The protocol of MONAI Label, by which 3D Slicer's extension of that name asks for images and submits masks."""

import hashlib
import hmac
import json
import secrets
from itertools import pairwise
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Form, HTTPException, Request, Response, UploadFile
from pydantic import BaseModel, Field

from diagnose.base.access import Access
from diagnose.base.errors import UserError
from diagnose.imaging.masks.writing import split_suffix
from diagnose.labeling.mask_files import MaskFiles
from diagnose.labeling.mask_routes import as_download
from diagnose.labeling.messages import Answer, Claim, FromPage
from diagnose.labeling.retraining import Retraining
from diagnose.problems.scheme import OOD, SKIP
from diagnose.project.state import State
from diagnose.reports.wording import score_value

MODEL, STRATEGY, SUFFIX = "diagnose", "batch", ".nrrd"
PREFIXES = ("/info", "/activelearning", "/datastore", "/infer", "/train", "/auth/token/valid")
IMAGE, LABEL, TOKEN = "/datastore/image", "/datastore/label", "/auth/token"
DRAFT_TAG, OWN_TAG = "original", "final"  # with its default settings, Slicer loads the first with each image
_DRAWING_SECONDS = 3600  # for which an image is kept from other readers


class Segment(BaseModel):
    name: str
    idx: int


class Submission(BaseModel):
    label_info: list[Segment] = Field([], max_length=256)

    def names_of_values(self) -> dict[int, str]:
        """Slicer leaves out its `background` and scribbles. `idx` counts them all the same, and the voxels do not."""
        by_index = {each.idx: each.name for each in self.label_info}
        by_place = {place: each.name for place, each in enumerate(self.label_info, 1)}
        if not all(one < other for one, other in pairwise([0, *by_index])):  # then another client means its values
            return by_index
        is_consistent = all(by_place.get(value, name) == name for value, name in by_index.items())
        return by_index | by_place if is_consistent else by_place


class Inference(BaseModel):
    result_extension: Literal[".nrrd", ".seg.nrrd", ".nii", ".nii.gz"] = ".nrrd"


def sample_id(key: str, reader: str, access: Access) -> str:
    """Slicer downloads an image without its token, so the id itself is a ticket for that one image."""
    if access.tokens is None:
        return key
    return f"{key}-{hmac.new(access.tokens[reader].encode(), key.encode(), 'sha256').hexdigest()[:32]}"


def holder_of(ticket: str, access: Access) -> str | None:
    offered = ticket.encode(errors="replace")
    issued = ((reader, sample_id(_key(ticket), reader, access)) for reader in access.tokens or ())
    return next((reader for reader, own in issued if secrets.compare_digest(offered, own.encode())), None)


def add_monai_label(app: FastAPI, files: MaskFiles, access: Access) -> None:
    _add_signing_in(app, access)
    _add_samples(app, files, access)
    _add_masks(app, files)
    _add_training(app, Retraining(files.session))


def _add_signing_in(app: FastAPI, access: Access) -> None:
    @app.get("/auth/")
    def is_enabled() -> dict[str, Any]:
        return {"enabled": access.tokens is not None}

    @app.post(TOKEN)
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


def _add_samples(app: FastAPI, files: MaskFiles, access: Access) -> None:
    session = files.session
    latest: dict[str, str] = {}  # each reader's sample

    @app.get("/info/")
    def info(request: Request) -> dict[str, Any]:
        items, state = session.batch(request.state.reader, FromPage())["items"], session.now()
        labels = _labels(state)
        score = score_value(state.latest.evaluation if state.latest else None)
        # Slicer's Train button is off while nothing is completed, so the masks of earlier batches count too.
        earlier = len({key for key, each in state.training.items() if each.mask} - {each["id"] for each in items})
        completed = earlier + sum(each["finished"] for each in items)
        return {
            "name": "diagnose",
            "description": f"Round {state.round}. To pass over an image, add a segment named {OOD} or {SKIP}.",
            "labels": list(labels),
            "models": {MODEL: {"type": "segmentation", "labels": labels, "dimension": 3, "description": "Its draft"}},
            "trainers": {MODEL: {"description": "Trains on all masks, and drafts the open batch anew", "config": {}}},
            "strategies": {STRATEGY: {"description": "The project's open batch, and after it the next"}},
            "scoring": {},
            "datastore": {"total": earlier + len(items), "completed": completed},
            "train_stats": {MODEL: {"epoch": 1, "total_epochs": 1, "best_metric": score} if score else {}},
        }

    @app.post("/activelearning/{strategy}")
    def next_sample(strategy: str, request: Request) -> dict[str, str]:
        reader = request.state.reader
        if not session.now().pending:
            session.next_batch()
        keys = [pick.id for pick in session.now().batch]
        after = keys[(keys.index(latest[reader]) + 1) % len(keys)] if latest.get(reader) in keys else None
        claim = Claim.model_construct(page=f"editor of {reader}", start=after)
        if not (free := session.claim(reader, claim, _DRAWING_SECONDS)["ids"]):
            raise UserError("The rest of this batch waits for other readers.")
        key = latest[reader] = free[0]
        # Slicer keeps downloads by their name, and without a checksum would show a series as it once was.
        checksum = hashlib.sha256(files.image(key, SUFFIX)).hexdigest()
        return {"id": sample_id(key, reader, access), "name": key + SUFFIX, "checksum": f"SHA256:{checksum}"}

    @app.get("/datastore/")
    def datastore(request: Request) -> dict[str, Any]:
        reader = request.state.reader
        items = session.batch(reader, FromPage())["items"]
        described = {"ext": SUFFIX, "info": {"params": {"label_names": _labels(session.now())}}}
        objects = {
            sample_id(each["id"], reader, access): {
                "image": {"ext": SUFFIX, "info": {"name": each["id"] + SUFFIX}},
                "labels": {tag: described for tag, name in ((DRAFT_TAG, "draft"), (OWN_TAG, "mask")) if each[name]},
            }
            for each in items
        }
        return {"total": len(items), "completed": sum(each["finished"] for each in items), "objects": objects}

    @app.get(IMAGE)
    def image(image: str) -> Response:
        return as_download(files.image(_key(image), SUFFIX), _key(image) + SUFFIX)


def _add_masks(app: FastAPI, files: MaskFiles) -> None:
    session = files.session

    loaded: set[tuple[str, str]] = set()  # each reader's drafts, by their items

    def load_draft(reader: str, key: str, suffix: str) -> bytes:
        """Slicer has segments only for the classes, and its reader judges the whole image."""
        content = files.mask(key, files.draft(key), suffix, marks_unjudged=False)
        loaded.add((reader, key))
        return content

    @app.post("/infer/{model}")
    def draft(model: str, request: Request, image: str = "", params: Annotated[str, Form()] = "{}") -> Response:
        """Blank where there is no model yet, and for a test image."""
        key, suffix = _key(image), Inference.model_validate_json(params).result_extension
        mask = load_draft(request.state.reader, key, suffix)
        return _multipart(json.dumps({"label_names": _labels(session.now())}), f"{key}-draft{suffix}", mask)

    @app.get(LABEL)
    def tagged_mask(label: str, request: Request, tag: str = OWN_TAG) -> Response:
        reader, key = request.state.reader, _key(label)
        if tag == DRAFT_TAG and files.draft(key):
            return as_download(load_draft(reader, key, SUFFIX), f"{key}-draft{SUFFIX}")
        items = session.batch(reader, FromPage())["items"]
        name = next((each["mask"] for each in items if each["id"] == key), "")
        if not name or tag != OWN_TAG:
            raise HTTPException(404, "This image has no such mask.")
        return as_download(files.mask(key, name, SUFFIX), f"{key}-mask{SUFFIX}")

    @app.put(LABEL)
    def submit(
        image: str, label: UploadFile, request: Request, params: Annotated[str, Form()] = "{}"
    ) -> dict[str, Any]:
        reader, key, submission = request.state.reader, _key(image), Submission.model_validate_json(params)
        page, answer = FromPage(reader=reader), Answer(id=key, label="")
        no_finding = session.now().settings.no_finding
        segments = {each.name.strip().casefold() for each in submission.label_info}
        verdict = next((name for name in (OOD, SKIP) if name in segments), None)
        if verdict:
            session.answer(reader, page, [answer.model_copy(update={"label": verdict})])
            return {"image": image, "label": verdict, "notes": []}
        refusal = ""
        is_deliberate = (reader, key) in loaded or no_finding.casefold() in segments
        if not is_deliberate and files.has_outline(key, files.draft(key)):
            refusal = (
                "The segments are empty, and this image's draft has not been loaded. Press Run to load it. If there "
                f"is nothing to outline, add a segment named {no_finding}."
            )
        saved = files.take(
            reader,
            page,
            answer,
            file_name=key + split_suffix(label.filename or "")[1],  # Slicer makes up the name
            content=label.file.read(),
            names=submission.names_of_values(),
            refusal_if_empty=refusal,
        )
        return {"image": image, "label": image, "notes": saved["notes"]}


def _add_training(app: FastAPI, training: Retraining) -> None:
    app.router.on_shutdown.append(training.stop)

    @app.post("/train/")
    @app.post("/train/{model}")
    def start(run_sync: bool = False) -> dict[str, Any] | None:
        training.start()
        if run_sync:
            training.wait()
        return training.status()

    @app.get("/train/")
    def status(check_if_running: bool = False) -> dict[str, Any]:
        found = training.status()
        if not found or (check_if_running and found["status"] != "RUNNING"):
            raise HTTPException(404, "No training is running.")
        return found

    @app.delete("/train/")
    def stop() -> dict[str, Any] | None:
        training.stop()
        return training.status()


def _labels(state: State) -> dict[str, int]:
    return {name: value for value, name in enumerate(state.settings.classes, 1)}


def _key(sample: str) -> str:
    return sample.partition("-")[0]


def _multipart(params: str, file_name: str, content: bytes) -> Response:
    from urllib3 import encode_multipart_formdata

    parts = [
        ("params", (None, params, "application/json")),
        ("image", (file_name, content, "application/octet-stream")),
    ]
    body, kind = encode_multipart_formdata(parts)  # type: ignore[arg-type]
    return Response(body, media_type=kind)
