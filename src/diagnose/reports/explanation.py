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
from diagnose.imaging.cases.rendering import in_colour
from diagnose.imaging.contact_sheets import data_url, png_bytes, side_by_side
from diagnose.imaging.preprocessing import fit, letterbox_area, slices_of
from diagnose.project.exploring.explanation import Explanation, Sighting
from diagnose.project.exploring.search import ExplainedImage, check_output, explain_image
from diagnose.project.folder import ProjectFolder
from diagnose.project.predicting.choosing import Train
from diagnose.reports.figures import plain, to_png

_SIDE = 336
_CHANNELS_IN_A_ROW = 4
_FAINT = 0.55  # of the strongest activation; below it the image is left as it is


class PageNeighbour(TypedDict):
    label: str
    picture: str


class PageExplanation(TypedDict):
    """Its pictures are addresses to embed. It names no file."""

    picture: str | None  # the part that is shown, with its channels side by side, if the item has parts
    heat: str | None  # that part or the image, under its activation map
    why_no_heat: str
    about: str
    nearest: list[PageNeighbour]
    slice: int | None  # that part's number in its item
    slice_name: str
    decided_by: str


def page_explanation(explanation: Explanation, side: int) -> PageExplanation:
    nearest = [
        PageNeighbour(label=other.label, picture=data_url(png_bytes(fit(other.pixels, side // 2))))
        for other in explanation.neighbours
    ]
    sighting = explanation.sighting
    part = sighting.shown_part
    return PageExplanation(
        picture=_embedded(_shown(sighting, side), sighting) if part else None,
        heat=None if sighting.activations is None else _embedded(_overlaid(sighting, side), sighting),
        why_no_heat=sighting.why_no_map,
        about=explanation.about,
        nearest=nearest,
        slice=part.number if part else None,
        slice_name=part.name if part else "",
        decided_by=sighting.decided_by,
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
    sighting, output = explanation.sighting, explained.model.output
    figure = Figure(figsize=(8, 7), layout="constrained")
    rows = figure.add_gridspec(2, 1, height_ratios=[4.3, 2.7])
    above, below = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    doubt = f"\nIt looks unlike the task's images, so it gets no {output.answer_noun}." if label == OOD else ""
    decided = f"\nDecided by {_ending(sighting.decided_by, 80)}" if sighting.decided_by else ""
    above.suptitle(plain(f"{label[:60]}: {explained.certainty}{doubt}{decided}"))
    part = sighting.shown_part
    which = f", {_ending(part.name, 30)}" if part and part.name else ""
    map_title = textwrap.fill(explained.why_no_map, 50) or f"{output.map_title}: yellow most"
    tiles = [
        (_together(_shown(sighting, _SIDE), sighting), _ending(explanation.path, 44 - len(which)) + which),
        (explained.drawn.pixels if explained.drawn else _together(_overlaid(sighting, _SIDE), sighting), map_title),
    ]
    tiles += [
        (other.pixels, f"{other.label[:18]} ({other.similarity:.2f})\n{_ending(other.path, 24)}")
        for other in explanation.neighbours
    ]
    items = explained.model.reading.nouns[1]
    below.suptitle(f"The nearest labelled {items} of other patients, with their similarity", size="medium")
    are_in_a_row = len(sighting.channels) > 2  # which is too wide to have its map beside it
    axes = [*(above.subplots(2, 1) if are_in_a_row else above.subplots(1, 2)), *below.subplots(1, 4)]
    for axis, (pixels, title) in zip(axes, tiles, strict=False):
        axis.imshow(pixels, cmap="gray", vmin=0, vmax=255)
        axis.set_title(plain(title), size="small")
    for axis in axes:
        axis.set_axis_off()
    return to_png(figure, 110)


def _shown(sighting: Sighting, side: int) -> list[np.ndarray]:
    """Returns each channel of the part that is shown, in RGB."""
    return [in_colour(fit(pixels, side)) for pixels in slices_of(sighting.pixels)[sighting.shown]]


def _overlaid(sighting: Sighting, side: int) -> list[np.ndarray]:
    """The channels share one scale, so that the one which decided is the one that glows."""
    pictures = _shown(sighting, side)
    if sighting.activations is None:
        return pictures
    area = letterbox_area(sighting.pixels.shape, sighting.activations.shape[1])
    inside = [plane[area] for plane in sighting.activations[sighting.shown]]
    sides = pictures[0].shape[1::-1]
    resized = np.stack([np.asarray(Image.fromarray(plane).resize(sides, Image.Resampling.BICUBIC)) for plane in inside])
    strength = ((resized / max(float(resized.max()), 1e-12) - _FAINT) / (1 - _FAINT)).clip(0, 1)
    cover = 0.65 * strength[..., None] ** 0.5
    grey = np.stack(pictures).mean(3, keepdims=True)  # or a pink stain would pass for an activation
    return list((grey * (1 - cover) + 255 * colormaps["autumn"](strength)[..., :3] * cover).astype(np.uint8))


def _together(pictures: list[np.ndarray], sighting: Sighting) -> np.ndarray:
    return side_by_side(pictures, sighting.channels, columns=_CHANNELS_IN_A_ROW)


def _embedded(pictures: list[np.ndarray], sighting: Sighting) -> str:
    return data_url(png_bytes(_together(pictures, sighting)))


def _ending(path: str, length: int) -> str:
    text = path.encode(errors="replace").decode()
    return text if len(text) <= length else f"…{text[1 - length :]}"
