"""Whole slides from `init` to `predict`, with default settings: python benchmarks/slides.py [PART ...]

slides  One answer for each of the phantom's slides, scored on other slides.
tiles   One for each of their tiles, scored on the tiles of other slides.
real    The tiles of a real slide, given with --real. It has no labels, so a rule on the stain stands in for the reader.
large   The time and the peak memory of each command on a synthetic slide of 50,000 px a side, which takes 0.2 GB.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import tifffile
from common import hardware
from live_project import DIAGNOSE
from PIL import Image
from skimage.color import rgb2hed

from diagnose import Project
from diagnose.data.phantom.slides import SLIDE_CLASSES, TILE, TUMOUR, phantom_slide, write_slides
from diagnose.imaging.files import Files
from diagnose.imaging.slides.layouts import SlideLayout

SIDE, SEGMENT = 50_000, 256
RESNET = {"settings": {"plan.encoder": "resnet18"}}
NEW_SEED = 1  # of the slides that are scored


def labelled_project(folder: Path, images: Path, unit: str, truth: Mapping[str, str], rounds: int) -> Project:
    classes = sorted(set(truth.values()) - {"ood"})
    project = Project.create(folder / "project", images=images, unit=unit, classes=classes)
    for _ in range(rounds):
        project.label({path: truth[path] for path in project.next()["path"]})
    return project


def score(table: pd.DataFrame, truth: Mapping[str, str]) -> None:
    wanted = table["path"].map(truth)
    for label, is_right in (table["label"] == wanted).groupby(wanted):
        print(f"  {label}: {is_right.sum()} of {len(is_right)} right")


def on_phantom(folder: Path, unit: str, count: int, rounds: int) -> None:
    truth = write_slides(folder / "images", count, by_tile=unit == "tile")
    new = write_slides(folder / "new", min(count, 25), NEW_SEED, by_tile=unit == "tile")
    start = time.process_time()
    project = labelled_project(folder, folder / "images", unit, truth, rounds)
    table = project.predict(folder / "new", folder / "predictions.csv")
    print(f"--unit {unit}: {len(project.labels())} labels, {time.process_time() - start:.0f} s of CPU")
    score(table, new)
    if unit == "slide":
        found = table[(table["label"] == TUMOUR) & (table["path"].map(new) == TUMOUR)]
        hits = sum(map(is_on_tumour, found["path"], found["decided_by"]))
        print(f"  the first deciding tile is tumour on {hits} of {len(found)}")


def is_on_tumour(path: str, decided_by: str) -> bool:
    number = int(Path(path).stem.removeprefix("slide-"))
    x, y = map(int, decided_by.split(";")[0].removeprefix("tile at ").split(","))
    return bool(phantom_slide(TUMOUR, np.random.default_rng([NEW_SEED, number])).kinds[y // TILE, x // TILE] == TUMOUR)


def on_real_slide(folder: Path, slide: Path) -> None:
    files = Files(slide.parent)
    tiles = SlideLayout.find(files, [slide.name], 128).tiles()
    stain = {tile.path: rgb2hed(tile.pixels(files))[..., 0].mean() for tile in tiles}
    middle = np.median(list(stain.values()))
    truth = {path: "more haematoxylin" if amount > middle else "less haematoxylin" for path, amount in stain.items()}
    project = labelled_project(folder, slide.parent, "tile", truth, rounds=1)
    table = project.predict(slide.parent, folder / "predictions.csv")
    print(f"{slide.name}: {len(table)} tiles, {len(project.labels())} labels. On its other tiles:")
    score(table[~table["path"].isin(project.labels()["path"])], truth)


def write_large_slide(path: Path) -> None:
    """A disc of tissue on glass, at 0.499 microns a pixel. A few JPEG segments are encoded once, and repeated."""
    drawn = phantom_slide(SLIDE_CLASSES[0], np.random.default_rng(0))
    corners = TILE * np.argwhere(drawn.kinds == SLIDE_CLASSES[0])
    patches = [Image.fromarray(drawn.pixels[y : y + TILE, x : x + TILE]).resize((SEGMENT,) * 2) for y, x in corners]
    random = np.random.default_rng(0)

    def mosaic(factor: int) -> bytes:
        side, picture = SEGMENT // factor, Image.new("RGB", (SEGMENT,) * 2)
        for row, column in np.ndindex(factor, factor):
            picture.paste(patches[random.integers(len(patches))].reduce(factor), (column * side, row * side))
        return imagecodecs.jpeg8_encode(np.asarray(picture), 85)

    def segments(factor: int) -> Iterator[bytes]:
        tissue = [mosaic(factor) for _ in range(64)]
        glass = imagecodecs.jpeg8_encode(np.full((SEGMENT, SEGMENT, 3), 243, np.uint8), 85)
        centres = (np.arange(0, SIDE // factor, SEGMENT) + SEGMENT / 2) * factor / SIDE - 0.5
        for distance in np.hypot(centres[:, None], centres).ravel():
            yield tissue[random.integers(len(tissue))] if distance < 0.33 else glass

    path.parent.mkdir()
    with tifffile.TiffWriter(path) as file:
        for factor in (1, 4, 16):
            layout = {"shape": (SIDE // factor, SIDE // factor, 3), "dtype": np.uint8, "tile": (SEGMENT, SEGMENT)}
            description = "Aperio Image Library (synthetic)\n|MPP = 0.499"
            file.write(segments(factor), compression="jpeg", description=description, metadata=None, **layout)


def measured(title: str, *arguments: object) -> None:
    """The peak is never below this process's own memory, which a child starts from."""
    start = time.perf_counter()
    process = subprocess.Popen([*DIAGNOSE, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    seconds = f"{time.perf_counter() - start:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
    print(f"  {title}: {seconds}, {usage.ru_maxrss / 1e6:.2f} GB", flush=True)


def on_large_slide(folder: Path) -> None:
    images = folder / "large"
    write_large_slide(images / "large.svs")
    tiles = len(SlideLayout.find(Files(images), ["large.svs"], 128).grid.cells)
    print(f"{SIDE:,} px a side, {(images / 'large.svs').stat().st_size / 1e6:.0f} MB, {tiles:,} tiles of tissue")
    for unit in ("slide", "tile"):  # the second reads every tile
        measured(f"init --unit {unit}", "init", folder / unit, "--images", images, "--unit", unit, "--classes", "a,b")
    print(f"  the index of tiles: {sum(path.stat().st_size for path in folder.glob('tile/**/*.sqlite')) / 1e6:.0f} MB")
    truth = write_slides(folder / "few", 4)
    project = Project.create(folder / "model", images=folder / "few", unit="slide", classes=SLIDE_CLASSES, **RESNET)
    project.label(truth)
    measured("predict as one slide, by ResNet-18", "predict", project.path, images, "--out", folder / "large.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["slides", "tiles", "real", "large"])
    parser.add_argument("--real", type=Path, help="A slide that is alone in its folder.")
    options = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        if "slides" in options.parts:
            on_phantom(Path(scratch, "slides"), "slide", 40, rounds=1)
        if "tiles" in options.parts:
            on_phantom(Path(scratch, "tiles"), "tile", 15, rounds=3)
        if "real" in options.parts and options.real:
            on_real_slide(Path(scratch, "real"), options.real)
        if "large" in options.parts:
            on_large_slide(Path(scratch))


if __name__ == "__main__":
    main()
