"""How many near-duplicates are found, and how fast: python benchmarks/copies.py DATA/full --counts 100000,1000000"""

import argparse
import io
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import nibabel
import numpy as np
from common import PeakMemory, hardware, timed
from ledger import print_table
from PIL import Image, ImageEnhance, ImageOps
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import zoom

from diagnose.imaging.archives.archive import Archive
from diagnose.imaging.duplicates import pictures as copies
from diagnose.imaging.duplicates.comparison import are_copies
from diagnose.imaging.duplicates.fingerprints import turned
from diagnose.imaging.files import read_picture
from diagnose.imaging.preprocessing import fit
from diagnose.imaging.reading import Reading
from diagnose.project.storage.index.database import Index


def resized(picture: Image.Image, factor: float) -> Image.Image:
    return picture.resize((round(picture.width * factor), round(picture.height * factor)))


def recompressed(picture: Image.Image, quality: float) -> Image.Image:
    picture.save(saved := io.BytesIO(), "JPEG", quality=round(quality))
    return Image.open(saved)


def brightened(picture: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Brightness(picture).enhance(factor)


def mirrored_or_turned(picture: Image.Image, lot: float) -> Image.Image:
    return Image.fromarray(turned(np.asarray(picture), 1 + int(6.99 * lot)))


def framed(picture: Image.Image, lot: float) -> Image.Image:
    border = round(picture.width * (0.03 + 0.12 * lot))
    return ImageOps.expand(picture, border, "white" if border % 2 else "black")


Edit = Callable[[Image.Image, float], Image.Image]  # with a strength from 0 to 1
EDITS: dict[str, Edit] = {
    "Resized to 40–150%": lambda picture, lot: resized(picture, 0.4 + 1.1 * lot),
    "JPEG at 30–90": lambda picture, lot: recompressed(picture, 30 + 60 * lot),
    "Brightness 70–130%": lambda picture, lot: brightened(picture, 0.7 + 0.6 * lot),
    "All three": lambda picture, lot: recompressed(brightened(resized(picture, 0.5 + 0.4 * lot), 1.05 + 0.2 * lot), 70),
    "Mirrored or turned, as JPEG": lambda picture, lot: recompressed(mirrored_or_turned(picture, lot), 80),
    "A border of 3–15%": framed,
}
VOLUME_EDITS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Twice the size": lambda voxels: zoom(voxels, 2, order=1),
    "Each voxel doubled": lambda voxels: voxels.repeat(2, 0).repeat(2, 1).repeat(2, 2),
    "Half the size": lambda voxels: zoom(voxels, 0.5, order=1),
    "Every other voxel": lambda voxels: voxels[::2, ::2, ::2],
    "Mirrored": lambda voxels: voxels[::-1],
    "Slices reversed": lambda voxels: voxels[:, :, ::-1],
}
VOLUME_SETS = {"Hippocampus": "hippocampus/images/*", "Glioma, three sequences each": "glioma/images/*"}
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


def grouped(pictures: list[np.ndarray]) -> DisjointSet:
    groups = DisjointSet(range(len(pictures)))
    for link in copies.find_copies(pictures):
        groups.merge(*link)
    return groups


def joined(pictures: list[np.ndarray]) -> str:
    return f"{len(copies.find_copies(pictures))} of {len(pictures)}"


def measure_quality(data: Path) -> None:
    random, rows = np.random.default_rng(100), []
    for name, (pattern, start) in SETS.items():
        originals = [read_picture(path).display() for path in sorted(data.glob(pattern))[start:]]
        small = list(map(thumbnail, originals))
        kept = sorted(map(min, grouped(small).subsets()))
        shares = []
        for edit in EDITS.values():
            edited = [thumbnail(edit(Image.fromarray(originals[at]), random.random())) for at in kept]
            groups = grouped([*(small[at] for at in kept), *edited])
            shares.append(f"{np.mean([groups.connected(at, at + len(kept)) for at in range(len(kept))]):.1%}")
        rows.append([name, *shares, joined(small)])
    volumes = (nibabel.load(path).get_fdata() for path in sorted(data.glob("hippocampus/images/*"))[6:66])
    slices = [each for volume in volumes for each in (255 * volume / volume.max()).astype(np.uint8)]
    print_table(
        ["Copies found", *EDITS, "Joined as they are"],
        [*rows, ["Neighbouring 1 mm slices", *[""] * len(EDITS), joined(slices)]],
    )


def measure_volumes(data: Path, pattern: str, count: int) -> list[str]:
    """The first `count` volumes get a copy, by each edit in turn, and all are scanned together."""
    paths, edits = sorted(data.glob(pattern)), list(VOLUME_EDITS.values())
    with tempfile.TemporaryDirectory() as folder:
        (images := Path(folder, "images")).mkdir()
        for at, path in enumerate(paths):
            (images / f"{at}-original{''.join(path.suffixes)}").symlink_to(path.resolve())
        for at, path in enumerate(paths[:count]):
            image = nibabel.load(path)
            voxels = edits[at % len(edits)](image.get_fdata(dtype=np.float32))
            affine = image.affine @ np.diag([*np.divide(image.shape, voxels.shape), 1])
            nibabel.Nifti1Image(voxels, affine).to_filename(images / f"{at}-copy.nii")
        index = Index(Path(folder), sizes=[112], reading=Reading(slices=7, unit="series"), salt="")
        index.scan(Archive(images), None)
        number = {file.version: int(file.path.partition("-")[0]) for file in index.files()}
        links = [(number[first], number[second]) for first, second in index.copies()[0]]
    found = [first % len(edits) for first, second in links if first == second]
    shares = [f"{found.count(at)} of {len(range(at, count, len(edits)))}" for at in range(len(edits))]
    cases = [re.sub(r"_(t1|t1ce|flair)\b", "", path.name) for path in paths]
    strangers = sum(cases[first] != cases[second] for first, second in links)
    return [*shares, str(len(links) - len(found) - strangers), f"{strangers} of {len(paths)}"]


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

    codes, hashing = [], 0.0
    for start in range(0, count, 1024):
        pictures = [picture(at) for at in range(start, min(count, start + 1024))]
        hashed, seconds = timed(lambda pictures=pictures: copies.hashes(pictures))
        codes += hashed
        hashing += seconds
    with PeakMemory() as memory:
        pairs, searching = timed(lambda: copies.likely_copies(codes, np.arange(count)))
    links, comparing = timed(lambda: list(copies.link_copies(pairs, lambda *pair: are_copies(*map(picture, pair)))))
    _, adding = timed(lambda: copies.likely_copies(codes, np.arange(count - 1000, count)))
    found = sum(second % 100 == 99 and second - first == 1 for first, second in links)
    times = (f"{seconds:.1f} s" for seconds in (hashing, searching, comparing, adding))
    return [f"{count:,}", *times, str(memory), f"{found / (count // 100):.1%}", len(links) - found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--counts", type=lambda text: list(map(int, text.split(","))), default=[])
    parser.add_argument("--volumes", type=int, default=0, help="Give so many volumes of each set a copy.")
    options = parser.parse_args()
    print(hardware())
    if options.volumes:
        rows = [[name, *measure_volumes(options.data, each, options.volumes)] for name, each in VOLUME_SETS.items()]
        return print_table(["Copies found", *VOLUME_EDITS, "Joined to another sequence", "Patients joined"], rows)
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
