"""Pictures of why a model gave its answer: a heat map, and the nearest labelled images."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image

from diagnose.data.labels import OOD
from diagnose.imaging.contact_sheets import data_url, png_bytes
from diagnose.imaging.preprocessing import fit, letterbox_area, middle_slice, slices_of
from diagnose.reports.figures import plain, to_png

_SIDE = 336
_FAINT = 0.25  # of the hottest place; below it the image is left as it is


@dataclass(frozen=True)
class Neighbour:
    id: str
    path: str
    label: str
    similarity: float
    pixels: np.ndarray


@dataclass(frozen=True)
class SeenSlices:
    """Those that the model sees of a series, numbered from 0 as the page's viewer has them."""

    numbers: list[int]
    count: int  # of the whole series
    is_clip: bool


@dataclass(frozen=True)
class Explanation:
    path: str
    pixels: np.ndarray  # the slices that the model sees, with CT in grey
    heat: np.ndarray | None  # [slices, size, size], over the model's square
    neighbours: list[Neighbour]
    seen: SeenSlices | None = None

    @property
    def heat_on_the_image(self) -> np.ndarray | None:
        """[slices, h, w], on the grid of `pixels`."""
        if self.heat is None:
            return None
        height, width = self.pixels.shape[:2]
        inside = [each[letterbox_area(self.pixels.shape, len(each))] for each in self.heat]
        resized = (Image.fromarray(each).resize((width, height), Image.Resampling.BILINEAR) for each in inside)
        return np.stack(list(map(np.asarray, resized)))

    @property
    def slice_number(self) -> int:
        """Of a stack, the slice with the hottest place."""
        return len(slices_of(self.pixels)) // 2 if self.heat is None else int(self.heat.max((1, 2)).argmax())

    @property
    def slice_name(self) -> str:
        """Of the slice that is shown. A lone picture has none."""
        if self.seen is None:
            count = len(slices_of(self.pixels))
            return f"slice {self.slice_number + 1} of the {count} seen" if count > 1 else ""
        if self.seen.count == 1:
            return ""
        word = "frame" if self.seen.is_clip else "slice"
        return f"{word} {self.seen.numbers[self.slice_number] + 1} of {self.seen.count}"

    def plain_picture(self, side: int = _SIDE) -> np.ndarray:
        return np.asarray(Image.fromarray(fit(slices_of(self.pixels)[self.slice_number], side)).convert("RGB"))

    def heated_picture(self, side: int = _SIDE) -> np.ndarray:
        picture = self.plain_picture(side)
        if self.heat is None:
            return picture
        inside = self.heat[self.slice_number][letterbox_area(self.pixels.shape, self.heat.shape[1])]
        heat = np.asarray(Image.fromarray(inside).resize(picture.shape[1::-1], Image.Resampling.BICUBIC))
        heat = (heat / max(float(heat.max()), 1e-12)).clip(0, 1)
        cover = 0.65 * ((heat - _FAINT) / (1 - _FAINT)).clip(0, 1)[..., None] ** 0.5
        grey = picture.mean(2, keepdims=True)  # or a pink stain would pass for heat
        return (grey * (1 - cover) + 255 * colormaps["autumn"](heat)[..., :3] * cover).astype(np.uint8)

    def for_a_page(self, side: int) -> dict[str, object]:
        """With its pictures as addresses to embed. It names no file."""
        nearest = [
            {"label": each.label, "picture": data_url(png_bytes(fit(middle_slice(each.pixels), side // 2)))}
            for each in self.neighbours
        ]
        heat = None if self.heat is None else data_url(png_bytes(self.heated_picture(side)))
        number = self.seen.numbers[self.slice_number] if self.seen else None
        return {"heat": heat, "nearest": nearest, "slice": number, "slice_name": self.slice_name}


def explanation_picture(explanation: Explanation, *, label: str, confidence: float, p_id: float) -> bytes:
    figure = Figure(figsize=(8, 7), layout="constrained")
    rows = figure.add_gridspec(2, 1, height_ratios=[4.3, 2.7])
    above, below = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    doubt = "\nIt looks unlike the task's images, so it gets no class." if label == OOD else ""
    above.suptitle(plain(f"{label[:60]}: {confidence:.0%} sure, and {p_id:.0%} likely to be ID{doubt}"))
    which = f", {explanation.slice_name}" if explanation.slice_name else ""
    no_heat = "No class, so no heat map" if label == OOD else "This model gives no heat map"
    heat_title = no_heat if explanation.heat is None else "What speaks for it: yellow most"
    tiles = [
        (explanation.plain_picture(), _ending(explanation.path, 44 - len(which)) + which),
        (explanation.heated_picture(), heat_title),
    ]
    tiles += [
        (middle_slice(each.pixels), f"{each.label[:18]} ({each.similarity:.2f})\n{_ending(each.path, 24)}")
        for each in explanation.neighbours
    ]
    below.suptitle("The nearest labelled images of other patients, with their similarity", size="medium")
    axes = [*above.subplots(1, 2), *below.subplots(1, 4)]
    for axis, (pixels, title) in zip(axes, tiles, strict=False):
        axis.imshow(pixels, cmap="gray", vmin=0, vmax=255)
        axis.set_title(plain(title), size="small")
    for axis in axes:
        axis.set_axis_off()
    return to_png(figure, 110)


def _ending(path: str, length: int) -> str:
    text = path.encode(errors="replace").decode()
    return text if len(text) <= length else f"…{text[1 - length :]}"
