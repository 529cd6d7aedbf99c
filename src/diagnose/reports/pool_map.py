"""The map of the pool as a part of a page that needs no server."""

import base64
import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from diagnose.base.progress import working
from diagnose.data.images import Images
from diagnose.imaging.ids import id_array
from diagnose.imaging.preprocessing import fit, middle_slice
from diagnose.project.exploring.explorer import MapPoint
from diagnose.project.state import State

SCRIPT = Path(__file__).parent / "templates" / "poolmap.js"
_MANY = 5000  # points, past which the pictures are smaller, or the page would be too large to open


class ShownPoint(MapPoint):
    path: str
    picture: str  # an address to embed


@dataclass(frozen=True)
class PoolMap:
    points: list[ShownPoint]
    classes: list[str]
    script: str  # that draws it

    @property
    def script_digest(self) -> str:
        """The page may run this script, by its digest, and no other."""
        return base64.b64encode(hashlib.sha256(self.script.encode()).digest()).decode()


def pool_map(state: State, points: Sequence[MapPoint], images: Images) -> PoolMap:
    """Returns the map with a small picture for each point."""
    side = 112 if len(points) <= _MANY else 64
    shown = []
    for start in range(0, len(points), 1024):
        working(f"Drawing the map: {start:,} of {len(points):,} images")
        part = points[start : start + 1024]
        for point, pixels in zip(part, images.pictures(id_array([point["id"] for point in part])), strict=True):
            shown.append(ShownPoint(**point, path=state.items[point["id"]].path, picture=_jpeg(pixels, side)))
    script = SCRIPT.read_text("utf-8") + SCRIPT.with_name("audit.js").read_text("utf-8")
    return PoolMap(shown, state.settings.classes, script)


def _jpeg(pixels: np.ndarray, side: int) -> str:
    buffer = io.BytesIO()
    Image.fromarray(fit(middle_slice(pixels), min(side, max(pixels.shape[:2])))).save(buffer, "JPEG", optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
