"""Draws an explanation, as a picture of its own or as a part of a page."""

import textwrap
from pathlib import Path
from typing import TypedDict

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image

from diagnose.base.files import write
from diagnose.data.labels import OOD
from diagnose.engine.runner import Runner
from diagnose.imaging.contact_sheets import data_url, png_bytes
from diagnose.imaging.preprocessing import fit, letterbox_area, middle_slice, slices_of
from diagnose.project.exploring.explorer import Explanation
from diagnose.project.exploring.search import ExplainedImage, check_output, explain_image
from diagnose.project.folder import ProjectFolder
from diagnose.project.predicting.choosing import Train
from diagnose.reports.figures import plain, to_png

_SIDE = 336
_FAINT = 0.55  # of the strongest activation; below it the image is left as it is


class PageNeighbour(TypedDict):
    label: str
    picture: str


class PageExplanation(TypedDict):
    """Its pictures are addresses to embed. It names no file."""

    heat: str | None  # the image under its activation map
    why_no_heat: str
    about: str
    nearest: list[PageNeighbour]
    slice: int | None
    slice_name: str


def page_explanation(explanation: Explanation, side: int) -> PageExplanation:
    nearest = [
        PageNeighbour(label=other.label, picture=data_url(png_bytes(fit(middle_slice(other.pixels), side // 2))))
        for other in explanation.neighbours
    ]
    return PageExplanation(
        heat=None if explanation.activations is None else data_url(png_bytes(_overlaid(explanation, side))),
        why_no_heat=explanation.why_no_map,
        about=explanation.about,
        nearest=nearest,
        slice=explanation.seen.numbers[explanation.shown_slice] if explanation.seen else None,
        slice_name=explanation.slice_name,
    )


def write_explanation(
    folder: ProjectFolder, name: str, out: Path | None, run: Runner, *, number: int | None, train: Train
) -> ExplainedImage:
    """Returns the answer on the named image with its reasons, and draws them into `out` if that is given."""
    check_output(folder, out, ".png")
    explained = explain_image(folder, name, run, number=number, train=train)
    if out:
        write(out, _picture(explained))
    return explained


def _picture(explained: ExplainedImage) -> bytes:
    """Returns a PNG with the image and its activation map above, and its neighbours below."""
    explanation, label = explained.explanation, explained.guess.label
    output = explained.model.output
    figure = Figure(figsize=(8, 7), layout="constrained")
    rows = figure.add_gridspec(2, 1, height_ratios=[4.3, 2.7])
    above, below = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    doubt = f"\nIt looks unlike the task's images, so it gets no {output.answer_noun}." if label == OOD else ""
    above.suptitle(plain(f"{label[:60]}: {explained.certainty}{doubt}"))
    which = f", {explanation.slice_name}" if explanation.slice_name else ""
    map_title = textwrap.fill(explained.why_no_map, 50) or f"{output.map_title}: yellow most"
    tiles = [
        (_shown(explanation, _SIDE), _ending(explanation.path, 44 - len(which)) + which),
        (_overlaid(explanation, _SIDE), map_title),
    ]
    tiles += [
        (middle_slice(other.pixels), f"{other.label[:18]} ({other.similarity:.2f})\n{_ending(other.path, 24)}")
        for other in explanation.neighbours
    ]
    below.suptitle("The nearest labelled images of other patients, with their similarity", size="medium")
    axes = [*above.subplots(1, 2), *below.subplots(1, 4)]
    for axis, (pixels, title) in zip(axes, tiles, strict=False):
        axis.imshow(pixels, cmap="gray", vmin=0, vmax=255)
        axis.set_title(plain(title), size="small")
    for axis in axes:
        axis.set_axis_off()
    return to_png(figure, 110)


def _shown(explanation: Explanation, side: int) -> np.ndarray:
    pixels = slices_of(explanation.pixels)[explanation.shown_slice]
    return np.asarray(Image.fromarray(fit(pixels, side)).convert("RGB"))


def _overlaid(explanation: Explanation, side: int) -> np.ndarray:
    picture = _shown(explanation, side)
    if explanation.activations is None:
        return picture
    plane = explanation.activations[explanation.shown_slice]
    inside = plane[letterbox_area(explanation.pixels.shape, len(plane))]
    resized = np.asarray(Image.fromarray(inside).resize(picture.shape[1::-1], Image.Resampling.BICUBIC))
    strength = ((resized / max(float(resized.max()), 1e-12) - _FAINT) / (1 - _FAINT)).clip(0, 1)
    cover = 0.65 * strength[..., None] ** 0.5
    grey = picture.mean(2, keepdims=True)  # or a pink stain would pass for an activation
    return (grey * (1 - cover) + 255 * colormaps["autumn"](strength)[..., :3] * cover).astype(np.uint8)


def _ending(path: str, length: int) -> str:
    text = path.encode(errors="replace").decode()
    return text if len(text) <= length else f"…{text[1 - length :]}"
