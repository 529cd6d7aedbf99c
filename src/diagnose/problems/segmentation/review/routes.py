"""The routes that tell the page where to lead a reader, and how far several readers' masks agree."""

import threading
from functools import lru_cache, partial
from itertools import combinations
from typing import Annotated, TypedDict

from fastapi import FastAPI, Query

from diagnose.base.errors import UserError
from diagnose.imaging.masks.grid import grid_of
from diagnose.imaging.masks.slices import SeriesChanged
from diagnose.problems.parts.panel import CurrentReader, PanelHost
from diagnose.problems.segmentation.overlap import class_overlaps
from diagnose.problems.segmentation.review.doubt import doubts_as_shown
from diagnose.problems.segmentation.review.profiles import as_shown
from diagnose.problems.segmentation.review.stops import Stop, stops_of_differences, stops_of_mask
from diagnose.problems.segmentation.store import MaskStore

_KEPT = 20


class PairOfMasks(TypedDict):
    first: int  # its place among the masks that were asked for
    second: int
    dice: dict[str, float]  # of each class that either holds


class MaskReview(TypedDict):
    stops: list[Stop]  # a picture has none
    pairs: list[PairOfMasks]


def add_routes(app: FastAPI, host: PanelHost) -> None:
    recent, lock = lru_cache(_KEPT)(partial(_find_stops, host)), threading.Lock()

    @app.get("/api/review/{key}", response_model=None)
    def review(key: str, reader: CurrentReader, queue: str, mask: Annotated[list[str], Query()]) -> MaskReview:
        """Of one mask, or of several against each other."""
        for name in mask:
            host.check_may_see(reader, queue, key, name)
        project = host.project()
        store = MaskStore.of(project)
        drafts = [draft for draft in project.all_drafts if (draft.id, [draft.mask]) == (key, mask)]
        depends_on = (host.item(key).version, *project.settings.classes)
        with lock:  # what the page fetches ahead is not worked out twice
            stops = recent(key, tuple(mask), drafts[-1].doubts if drafts else (), depends_on)
        pairs = [
            PairOfMasks(first=first, second=second, dice=class_overlaps(store, mask[first], mask[second]) or {})
            for first, second in combinations(range(len(mask)), 2)
        ]
        return {"stops": stops, "pairs": pairs}


def _find_stops(
    host: PanelHost, key: str, names: tuple[str, ...], doubts: tuple[float, ...], _depends_on: tuple[str, ...]
) -> list[Stop]:
    project = host.project()
    files = project.source_at(host.item(key).path).archive.files
    with host.opened(key) as series:
        plane, grid = series.plane, grid_of(series, files)
    if plane.count == 1:
        return []
    store = MaskStore.of(project)
    try:
        masks = [as_shown(store.read(name, grid), plane) for name in names]
    except SeriesChanged as error:
        raise UserError(f"This image's mask cannot be shown: {error}.") from None
    if len(masks) > 1:
        return stops_of_differences(masks)
    return stops_of_mask(masks[0], doubts_as_shown(doubts, store.grids(names[0])[0], grid, plane))
