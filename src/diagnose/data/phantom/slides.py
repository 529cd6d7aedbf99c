"""Synthetic slides of stained tissue. No real tissue is in them: they exist so that slides can be tried offline."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from PIL import Image, ImageDraw, ImageFilter

from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.data.labels import OOD
from diagnose.imaging.limits import Unreadable
from diagnose.imaging.reading import DEFAULT_TILE_MICRONS
from diagnose.imaging.slides.slide import open_slide
from diagnose.imaging.slides.tissue import find_tiles

SLIDE_CLASSES = NORMAL, TUMOUR = "normal", "tumour"
MICRONS = 1.0  # of a pixel
TILE = round(DEFAULT_TILE_MICRONS / MICRONS)  # px. Each kind of tissue fills whole tiles, so that each has a true label
LABEL_COLOUR = (0, 255, 255)  # of the label and the macro picture, and of nothing on the slide
_GLASS, _BLUR, _PEN, _FAT = "glass", "blur", "pen", "fat"
_ROWS, _COLUMNS = 7, 9
_JUNK_EVERY = 5  # slides
_INKS = ((25, 110, 60), (30, 50, 150), (35, 35, 40))
Colour = tuple[int, ...]


class PhantomSlide(NamedTuple):
    pixels: np.ndarray
    kinds: np.ndarray  # [rows, columns]: what each tile shows
    label: str


class _Stain(NamedTuple):
    ground: Colour
    fibres: Colour
    nuclei: Colour


_ROUTINE = _Stain((232, 176, 205), (214, 140, 184), (104, 62, 146))
_OTHER = _Stain((206, 206, 218), (176, 140, 104), (112, 70, 36))


def write_slides(folder: Path, count: int, seed: int = 0, *, by_tile: bool = False) -> dict[str, str]:
    """Returns the true answer for each slide, or for each of their tiles."""
    folder.mkdir(parents=True, exist_ok=True)
    answers: dict[str, str] = {}
    for number in range(count):
        working(f"Writing slide {number + 1:,} of {count:,}")
        label = OOD if number % _JUNK_EVERY == _JUNK_EVERY - 1 else SLIDE_CLASSES[(number + 1) % 2]
        slide, name = phantom_slide(label, np.random.default_rng([seed, number])), f"slide-{number:03d}.svs"
        write_svs(folder / name, slide.pixels, MICRONS, f"Patient {seed}-{number:03d}")
        answers |= _tile_answers(folder / name, slide) if by_tile else {name: label}
    return answers


def phantom_slide(label: str, random: np.random.Generator) -> PhantomSlide:
    """Returns a piece of tissue with blur, pen and fat. A junk slide is out of focus, or has another stain."""
    kinds = _plan(label, random)
    is_blurred = label == OOD and random.random() < 0.5
    shift = random.normal(0, 6, 3)  # no two slides are stained alike
    colours = _OTHER if label == OOD and not is_blurred else _ROUTINE
    stain = _Stain(*(tuple(np.clip(colour + shift, 0, 255).astype(int).tolist()) for colour in colours))
    picture = Image.new("RGB", (_COLUMNS * TILE, _ROWS * TILE), (243, 243, 243))
    for (row, column), kind in np.ndenumerate(kinds):
        if kind != _GLASS:
            picture.paste(_tile(kind, stain, random), (column * TILE, row * TILE))
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(5 if is_blurred else 0.6)))
    noise = random.integers(0, 5, (*pixels.shape[:2], 1), np.uint8)
    return PhantomSlide(np.maximum(pixels, 4) - noise, kinds, label)


def write_svs(path: Path, pixels: np.ndarray, microns: float, name: str) -> None:
    """Writes a pyramid in Aperio's format, with a label and a macro picture that show the name."""
    height, width = pixels.shape[:2]
    head = "Aperio Image Library (synthetic)\n"
    level: dict[str, Any] = {
        "tile": (256, 256),
        "compression": "jpeg",
        "compressionargs": {"level": 85},
        "metadata": None,
    }
    whole = Image.fromarray(pixels)
    with tifffile.TiffWriter(path) as file:
        file.write(pixels, description=f"{head}{width}x{height}|MPP = {microns}", **level)
        file.write(np.asarray(whole.reduce(8)), description=f"{head}thumbnail", metadata=None, compression="zlib")
        file.write(np.asarray(whole.reduce(4)), description=f"{head}level", **level)
        for kind, size, subfiletype in (("label", (160, 120), 1), ("macro", (480, 160), 9)):
            picture = Image.new("RGB", size, LABEL_COLOUR)
            ImageDraw.Draw(picture).text((10, 50), name, "black")
            marks: dict[str, Any] = {"description": f"{head}{kind} {size[0]}x{size[1]}", "subfiletype": subfiletype}
            file.write(np.asarray(picture), metadata=None, compression="lzw", **marks)


def _plan(label: str, random: np.random.Generator) -> np.ndarray:
    """Returns what each tile is to show. A tumour takes up two to four neighbours."""
    rows, columns = np.mgrid[-1 : 1 : _ROWS * 1j, -1 : 1 : _COLUMNS * 1j]
    reach = np.hypot(rows / random.uniform(0.8, 1), columns / random.uniform(0.8, 1))
    kinds = np.where(reach + random.normal(0, 0.08, reach.shape) < 1, NORMAL, _GLASS).astype(object)
    for kind, most in ((_FAT, 3), (_BLUR, 3), (_PEN, 2), (TUMOUR, 4)):
        count = random.integers(2, most + 1) * (label == TUMOUR) if kind == TUMOUR else random.integers(most + 1)
        free = np.argwhere(kinds == NORMAL)
        nearest = np.argsort(np.linalg.norm(free - random.choice(free), axis=1), kind="stable")[:count]
        kinds[tuple(free[nearest].T)] = kind
    return kinds


def _tile(kind: str, stain: _Stain, random: np.random.Generator) -> Image.Image:
    tile = Image.new("RGB", (TILE, TILE), stain.ground)
    draw = ImageDraw.Draw(tile)

    def scatter(count: int, radii: tuple[float, float], colour: Colour, outline: Colour | None = None) -> None:
        centres, halves = random.uniform(0, TILE, (count, 2)), random.uniform(*radii, (count, 2))
        for corners in np.hstack([centres - halves, centres + halves]).tolist():
            draw.ellipse(corners, colour, outline, width=3)

    for start, step in zip(random.uniform(0, TILE, (40, 2)), random.normal(0, 14, (40, 2)), strict=True):
        draw.line([*start, *(start + step)], stain.fibres, 2)
    if kind == _FAT:
        scatter(40, (10, 18), (244, 242, 244), stain.fibres)
        return tile
    scatter(int(random.integers(25, 70)), (1.5, 3), stain.nuclei)
    if kind == TUMOUR:
        scatter(int(random.integers(35, 70)), (3, 6.5), tuple(round(0.75 * level) for level in stain.nuclei))
    if kind == _PEN:
        ends = [-10, random.uniform(30, TILE - 30), TILE + 10, random.uniform(30, TILE - 30)]
        draw.line(ends, _INKS[random.integers(len(_INKS))], int(random.integers(50, 90)))
    return tile.filter(ImageFilter.GaussianBlur(5)) if kind == _BLUR else tile


def _tile_answers(path: Path, slide: PhantomSlide) -> dict[str, str]:
    """Only the tiles that a project will have get one."""
    try:
        grid = find_tiles(open_slide(path), DEFAULT_TILE_MICRONS)
    except Unreadable as error:
        raise UserError(f"The tiles of {path} cannot be listed: {error}") from None
    answers = {}
    for box in map(grid.box, range(len(grid.cells))):
        kind = slide.kinds[box.y // TILE, box.x // TILE]
        answers[f"{path.name}#{box.x},{box.y}"] = kind if kind in SLIDE_CLASSES and slide.label != OOD else OOD
    return answers
