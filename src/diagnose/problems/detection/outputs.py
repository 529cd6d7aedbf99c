"""Boxes for each item. In `predict`'s table a row is a box."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...base.errors import UserError
from ...base.progress import working
from ...data.labels import OOD, is_turned_away
from ...imaging.archives.folders import LeftOut, attempt
from ...imaging.slides.layouts import TileLayout
from ..parts.outputs import (
    DrawnOutput,
    LoadedNetwork,
    OutputRequest,
    PredictedItem,
    Record,
    Row,
    SlideObject,
    Summary,
)
from .network.plan import BoxFinder, BoxPlan

BOXES = "boxes"  # the name of the network of boxes, in a stored model and in an export
CORNERS = ["x_min", "y_min", "x_max", "y_max"]
ON_SLIDE = [f"slide_{corner}" for corner in CORNERS]  # of a tile's box, in the pixels of its slide's full size
SURE = "sure"  # 1 for a box that reaches its class's threshold, as those of a draft do


class BoxOutput(DrawnOutput):
    """An item with no box, or that the gate turns away, keeps one row without corners."""

    card_title = ("A detector", "A detector for {}")
    answer_noun = "box"
    unscored_warning = "This model's boxes have not been scored on a test set, so check them before you count them."

    @classmethod
    def check_request(cls, request: OutputRequest, images: Path | str) -> None:
        if request.dicom_seg:
            raise UserError("--dicom-seg needs a model that outlines. Boxes are written as a table, so leave it out.")
        super().check_request(replace(request, outline_ood=False), images)

    @property
    def columns(self) -> list[str]:
        return [*super().columns, *CORNERS, SURE]

    def row(self, item: PredictedItem) -> Row:
        """Returns the row of an item that has no box."""
        columns = self.columns + ON_SLIDE if isinstance(item.layout, TileLayout) else self.columns
        row = dict.fromkeys(columns) | super().row(item)
        return row if is_turned_away(item.p_id) else row | {"label": self.no_finding}

    def rows(
        self,
        items: Sequence[PredictedItem],
        networks: Mapping[str, LoadedNetwork],
        request: OutputRequest,
        left_out: dict[str, str],
    ) -> list[Row]:
        rows = []
        for number, item in enumerate(items):
            working(f"Finding boxes: {number:,} of {len(items):,}")
            is_searched = request.outline_ood or not is_turned_away(item.p_id)
            boxes = attempt(partial(self._boxes, networks[BOXES]), item) if is_searched else []
            if isinstance(boxes, LeftOut):
                left_out[item.path] = boxes.reason or "it is no image any more"
            else:
                rows += [self.row(item) | box for box in boxes] or [self.row(item)]
        return rows

    def record(self, item: PredictedItem, networks: Mapping[str, LoadedNetwork], out: Path, name: str) -> Record:
        return self.joined(item, [] if is_turned_away(item.p_id) else self._boxes(networks[BOXES], item))

    def joined(self, item: PredictedItem, rows: Sequence[Row]) -> Record:
        """Its label names the classes that have a sure box."""
        boxes = [row for row in rows if row["x_min"] is not None]
        held = {box["label"] for box in boxes if box[SURE]}
        label = OOD if is_turned_away(item.p_id) else self.label_of_set({name: name in held for name in self.classes})
        return {"path": item.path, "label": label, "p_id": item.p_id, "boxes": boxes}

    def slide_objects(self, record: Record) -> list[SlideObject]:
        boxes = record["boxes"]
        assert isinstance(boxes, list)
        return [
            SlideObject([box[corner] for corner in ON_SLIDE], box["label"], box["confidence"], "detection")
            for box in boxes
            if box[SURE]
        ]

    def summary(self, request: OutputRequest, items: int, turned_away: int) -> Summary:
        return Summary("Searched", items - turned_away, "labelled ood, with no box")

    def _boxes(self, network: LoadedNetwork, item: PredictedItem) -> list[Row]:
        plan, picture = BoxPlan(**network.plan), item.open().middle
        boxes = BoxFinder(plan, network.run).find(picture)
        columns, corners = CORNERS, boxes.corners
        if isinstance(item.layout, TileLayout):
            x, y, *sides = item.layout.box
            on_slide = corners * np.tile(np.divide(sides, picture.values.shape[1::-1]), 2) + [x, y, x, y]
            columns, corners = CORNERS + ON_SLIDE, np.hstack([corners, on_slide.round(2)])
        answers = zip(boxes.classes, boxes.confidences.tolist(), corners.tolist(), plan.are_sure(boxes), strict=True)
        return [
            {"label": self.classes[place], "confidence": confidence, **dict(zip(columns, own, strict=True))}
            | {SURE: int(is_sure)}
            for place, confidence, own, is_sure in answers
        ]
