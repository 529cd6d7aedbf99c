"""The map of the pool as a part of a page that needs no server."""

import base64
import hashlib
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from diagnose.base.progress import working
from diagnose.data.images import Images
from diagnose.imaging.ids import id_array
from diagnose.imaging.preprocessing import fit, middle_slice

SCRIPT = Path(__file__).parent / "templates" / "poolmap.js"
_MANY = 5000  # points, past which the pictures are smaller, or the page would be too large to open


def map_parts(points: Sequence[Mapping[str, Any]], classes: list[str], images: Images) -> dict[str, Any]:
    """The values of audit.html. The page may run this script, by its digest, and no other."""
    side = 112 if len(points) <= _MANY else 64
    shown: list[dict[str, Any]] = []
    for start in range(0, len(points), 1024):
        working(f"Drawing the map: {start:,} of {len(points):,} images")
        part = points[start : start + 1024]
        pictures = images.pictures(id_array([point["id"] for point in part]))
        shown += [{**point, "picture": _jpeg(pixels, side)} for point, pixels in zip(part, pictures, strict=True)]
    script = SCRIPT.read_text("utf-8") + SCRIPT.with_name("audit.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return {"map": {"points": shown, "classes": classes}, "script": script, "script_digest": digest}


def _jpeg(pixels: np.ndarray, side: int) -> str:
    buffer = io.BytesIO()
    Image.fromarray(fit(middle_slice(pixels), min(side, max(pixels.shape[:2])))).save(buffer, "JPEG", optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
