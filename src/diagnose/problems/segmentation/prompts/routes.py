"""The routes by which the page gets outlines. They store nothing: the reader has to save an outline."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, NotRequired, TypedDict

from fastapi import APIRouter, Depends, FastAPI, Request

from diagnose.base.errors import UserError
from diagnose.problems.parts.panel import CurrentReader, PanelHost, Stale, find_slice
from diagnose.problems.segmentation.prompts import messages
from diagnose.problems.segmentation.prompts.carrying import Origin, carried
from diagnose.problems.segmentation.prompts.messages import CarryRequest, Gaze, PromptRequest, Runs, from_runs, to_runs
from diagnose.problems.segmentation.prompts.outliner import Click, Outliner
from diagnose.problems.segmentation.prompts.outlining import box_of, prompted
from diagnose.problems.segmentation.prompts.proposals import EncodedPicture
from diagnose.problems.segmentation.prompts.service import ClickService
from diagnose.problems.segmentation.prompts.sights import Area, Sight, region_for, shape_of

OUTLINE, CARRY = "/api/outline", "/api/carry"
LARGER_BODIES = dict.fromkeys((OUTLINE, CARRY), messages.MOST_BYTES)
_PATIENCE_SECONDS = 1  # after which a request says that it waits, and the page sends it again
_PREPARING = "Preparing this slice for clicks"


async def _body_of(request: Request) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(_body_of)]


class Readiness(TypedDict):
    waiting: NotRequired[str]  # what a click would wait for
    loading: NotRequired[bool]  # whether that is the model
    failure: NotRequired[str]  # why clicks do not work


class Outlined(TypedDict):
    waiting: NotRequired[str]  # then the page asks again
    classes: NotRequired[Runs]  # the slice with the outline
    ended: NotRequired[str]  # why an outline is carried no further


class _Waiting(Exception):
    """Its text says for what."""


def add_routes(app: FastAPI, host: PanelHost) -> None:
    service = ClickService(host)
    routes, router = ClickRoutes(host, service), APIRouter(lifespan=service.running)
    router.post("/api/gaze", response_model=None)(routes.gaze)
    router.post(OUTLINE, response_model=None)(routes.outline)
    router.post(CARRY, response_model=None)(routes.carry)
    app.include_router(router)


class ClickRoutes:
    def __init__(self, host: PanelHost, service: ClickService) -> None:
        self._host, self._service = host, service

    def gaze(self, reader: CurrentReader, body: Body) -> Readiness:
        """Puts what the reader has on screen first among what is encoded ahead."""
        gaze, service = Gaze.model_validate_json(body), self._service
        if service.has_failed:
            return {"failure": service.message}
        sight, _ = self._sight(gaze)
        if service.encoder is None:
            return {"waiting": service.message, "loading": True}
        service.encoder.watch(reader, sight)
        return {"waiting": _PREPARING} if service.encoder.is_to_come(sight) else {}

    def outline(self, body: Body) -> Outlined:
        sent = PromptRequest.model_validate_json(body)
        boxes, clicks = [Area(*box) for box in sent.boxes], [Click(*click) for click in sent.clicks]
        sight, shape = self._sight(sent, boxes, clicks)
        classes = from_runs(sent.classes, shape)
        self._check_class(sent.value)
        try:
            encoded = self._encoded(sight)
        except _Waiting as reason:
            return {"waiting": str(reason)}
        with self._outlining(encoded, sight) as outliner:
            return {"classes": to_runs(prompted(outliner, classes, sent.value, boxes, clicks))}

    def carry(self, body: Body) -> Outlined:
        sent = CarryRequest.model_validate_json(body)
        sight, shape = self._sight(sent)
        classes, previous, first = (from_runs(runs, shape) for runs in (sent.classes, sent.previous, sent.first))
        self._check_class(sent.value)
        try:
            origin = Origin(first, self._encoded(sight._replace(slice=sent.first_slice)))
            encoded = self._encoded(sight)
        except _Waiting as reason:
            return {"waiting": str(reason)}
        with self._outlining(encoded, sight) as outliner:
            outcome = carried(outliner, classes, sent.value, previous, origin)
        return {"ended": outcome} if isinstance(outcome, str) else {"classes": to_runs(outcome)}

    @contextmanager
    def _outlining(self, encoded: EncodedPicture, sight: Sight) -> Iterator[Outliner]:
        encoder = self._service.encoder
        assert encoder  # since it has encoded the picture
        with encoder.standing_back():
            yield Outliner(encoder.network, encoded, sight.region)

    def _sight(
        self, gaze: Gaze, boxes: Sequence[Area] = (), clicks: Sequence[Click] = ()
    ) -> tuple[Sight, tuple[int, int]]:
        """Returns what the model is to see, and the slice's shape. An item that no reader was shown is refused."""
        with self._host.opened(gaze.id) as series:
            plane, number = find_slice(series, gaze.plane, gaze.slice)
            (height, width), aspect = shape_of(series, plane), plane.aspect or series.middle.aspect
        view, points = Area(*gaze.view), [click.pixel for click in clicks]
        if any(area.right > width or area.bottom > height for area in (view, *boxes, *points)):
            raise UserError("That place lies outside this slice. Reload the page.")
        region = region_for(view, box_of(boxes, clicks), points[-1] if points else None, (height, width), aspect)
        return Sight(gaze.id, gaze.channel, plane.name, number, gaze.window, region), (height, width)

    def _check_class(self, value: int) -> None:
        if value > len(self._host.project().settings.classes):
            raise Stale("That is not a class now.")

    def _encoded(self, sight: Sight) -> EncodedPicture:
        service = self._service
        service.wait_for_model(_PATIENCE_SECONDS)
        if service.has_failed:
            raise UserError(service.message)
        if service.encoder is None:
            raise _Waiting(service.message)
        encoded = service.encoder.encoded(sight, _PATIENCE_SECONDS)
        if encoded is None:
            raise _Waiting(_PREPARING)
        return encoded
