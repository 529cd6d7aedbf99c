"""How many near-duplicates are found, and how fast: python benchmarks/copies.py DATA/full --counts 100000,1000000"""

import argparse
import io
from collections.abc import Callable
from pathlib import Path

import nibabel
import numpy as np
from common import PeakMemory, hardware, timed
from ledger import print_table
from PIL import Image, ImageEnhance

from diagnose.data import copies
from diagnose.data.pictures import read_picture
from diagnose.data.squares import fit


def resized(picture: Image.Image, factor: float) -> Image.Image:
    return picture.resize((round(picture.width * factor), round(picture.height * factor)))


def recompressed(picture: Image.Image, quality: float) -> Image.Image:
    picture.save(saved := io.BytesIO(), "JPEG", quality=round(quality))
    return Image.open(saved)


def brightened(picture: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Brightness(picture).enhance(factor)


Edit = Callable[[Image.Image, float], Image.Image]  # with a strength from 0 to 1
EDITS: dict[str, Edit] = {
    "Resized to 40–150%": lambda picture, lot: resized(picture, 0.4 + 1.1 * lot),
    "JPEG at 30–90": lambda picture, lot: recompressed(picture, 30 + 60 * lot),
    "Brightness 70–130%": lambda picture, lot: brightened(picture, 0.7 + 0.6 * lot),
    "All three": lambda picture, lot: recompressed(brightened(resized(picture, 0.5 + 0.4 * lot), 1.05 + 0.2 * lot), 70),
}
# The limits were set on the files before these.
SETS = {
    "Chest X-rays with follow-ups": ("findings/images/*", 310),
    "X-rays and CT": ("chest_xray/images/*", 340),
    "Brain slices": ("brain_mri/Testing/*/*", 0),
    "Mitoses": ("mitoses/images/*", 300),
}


def thumbnail(pixels: np.ndarray | Image.Image) -> np.ndarray:
    pixels = np.asarray(pixels)
    return fit(pixels, min(112, max(pixels.shape[:2])))


def joined(pictures: list[np.ndarray]) -> str:
    return f"{len(copies.find_copies(pictures))} of {len(pictures)}"


def measure_quality(data: Path) -> None:
    random, rows = np.random.default_rng(100), []
    for name, (pattern, start) in SETS.items():
        originals = [read_picture(path).display() for path in sorted(data.glob(pattern))[start:]]
        small = list(map(thumbnail, originals))
        repeated = {second for _, second in copies.find_copies(small)}
        kept = [at for at in range(len(small)) if at not in repeated]
        shares = []
        for edit in EDITS.values():
            edited = [thumbnail(edit(Image.fromarray(originals[at]), random.random())) for at in kept]
            links = copies.find_copies([*(small[at] for at in kept), *edited])
            shares.append(f"{sum(second - first == len(kept) for first, second in links) / len(kept):.1%}")
        rows.append([name, *shares, joined(small)])
    volumes = (nibabel.load(path).get_fdata() for path in sorted(data.glob("hippocampus/images/*"))[6:66])
    slices = [each for volume in volumes for each in (255 * volume / volume.max()).astype(np.uint8)]
    print_table(
        ["Copies found", *EDITS, "Joined as they are"],
        [*rows, ["Neighbouring 1 mm slices", *[""] * len(EDITS), joined(slices)]],
    )


def measure_time(data: Path, count: int) -> list[object]:
    """On X-rays that are each turned, zoomed and moved in many ways. Every hundredth is a copy of the one before."""
    originals = [Image.open(path).convert("L") for path in sorted(data.glob("findings/images/*"))]
    originals = [each.resize((160, 160)) for each in originals]
    moves = np.random.default_rng(0).uniform([1, -0.15, 0, -0.15, 1, 0], [1.3, 0.15, 25, 0.15, 1.3, 25], (count, 6))

    def picture(at: int) -> np.ndarray:
        if at % 100 == 99:
            return np.asarray(EDITS["All three"](Image.fromarray(picture(at - 1)), 1))
        original = originals[at % len(originals)]
        return np.asarray(original.transform((112, 112), Image.Transform.AFFINE, moves[at], Image.Resampling.BILINEAR))

    parts, hashing = [], 0.0
    for start in range(0, count, 1024):
        pictures = [picture(at) for at in range(start, min(count, start + 1024))]
        codes, seconds = timed(lambda pictures=pictures: copies.fingerprints(pictures))
        parts.append(codes)
        hashing += seconds
    codes = np.concatenate(parts)
    with PeakMemory() as memory:
        pairs, searching = timed(lambda: copies.likely_pairs(codes, np.arange(count)))
    links, comparing = timed(
        lambda: list(copies.link_copies(pairs, lambda *pair: copies.are_copies(*map(picture, pair))))
    )
    _, adding = timed(lambda: copies.likely_pairs(codes, np.arange(count - 1000, count)))
    found = sum(second % 100 == 99 and second - first == 1 for first, second in links)
    times = (f"{seconds:.1f} s" for seconds in (hashing, searching, comparing, adding))
    return [f"{count:,}", *times, str(memory), f"{found / (count // 100):.1%}", len(links) - found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--counts", type=lambda text: list(map(int, text.split(","))), default=[])
    options = parser.parse_args()
    print(hardware())
    if not options.counts:
        return measure_quality(options.data)
    header = [
        "Images",
        "Hashes",
        "Search",
        "Pixels of the likely pairs",
        "Search for 1,000 more",
        "Memory",
        "Found",
        "Others joined",
    ]
    print_table(header, [measure_time(options.data, count) for count in options.counts])


if __name__ == "__main__":
    main()
