"""A live project, timed as a user runs it: by commands, from Python and on the page.

python benchmarks/live_project.py --scenario skin-unrelated --data-dir DIR   # also against its simulation
python benchmarks/live_project.py --count 10000 [--dicom] [-- options of init]
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
from common import hardware, timed
from PIL import Image

from diagnose import Project
from diagnose.data.phantom import CLASSES, phantom_slice
from diagnose.data.scenario import load_scenario
from diagnose.data.splits import draw_split
from diagnose.imaging.ids import id_list

DIAGNOSE = [sys.executable, "-m", "diagnose"]


def command(*arguments: object) -> None:
    start = time.perf_counter()
    process = subprocess.Popen([*DIAGNOSE, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    seconds, on_cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"{arguments[0]}: {seconds:.1f} s, {on_cpu:.1f} s of CPU, {usage.ru_maxrss / 1e6:.2f} GB", flush=True)


def write_dicoms(paths: list[Path], slices: list[np.ndarray]) -> None:
    """Lossless JPEG 2000 at 512 px. Noise in the low bits makes them as costly to decode as real scans."""
    from pydicom import Dataset, FileMetaDataset
    from pydicom.uid import CTImageStorage, JPEG2000Lossless, generate_uid

    for path, pixels in zip(paths, slices, strict=True):
        large = np.asarray(Image.fromarray(pixels).resize((512, 512), Image.Resampling.BICUBIC), np.uint16) * 8
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.Modality = CTImageStorage, generate_uid(), "CT"
        dataset.set_pixel_data(
            large + np.random.default_rng(0).integers(16, size=large.shape, dtype=np.uint16), "MONOCHROME2", 16
        )
        dataset.compress(JPEG2000Lossless)
        dataset.save_as(path, enforce_file_format=True)


def make_images(folder: Path, options: argparse.Namespace) -> tuple[dict[str, str], list[str], list[str]]:
    """Each file's label, the files that are labelled at the start, and the classes."""
    if options.scenario:
        split = draw_split(load_scenario(options.scenario), options.data_dir, 0)
        classes, targets, pictures = split.classes, split.truth.targets, split.images.pictures(split.truth.ids)
        first = np.flatnonzero(np.isin(id_list(split.truth.ids), id_list(split.start.ids)))
    else:
        random, classes = np.random.default_rng(0), list(CLASSES)
        views = random.choice(3, options.count, p=[0.2, 0.4, 0.4])
        pictures = [phantom_slice(number % 4, view, random)[0] for number, view in enumerate(views)]
        targets, first = np.where(views == 0, np.arange(options.count) % 4, 4), np.flatnonzero(views == 0)[:20]
    names = [
        f"{number:06d}.{'dcm' if options.dicom else 'png'}"
        for number in np.random.default_rng(1).permutation(len(pictures))
    ]
    if options.dicom:
        write_dicoms([folder / name for name in names], pictures)
    else:
        for name, pixels in zip(names, pictures, strict=True):
            Image.fromarray(pixels).save(folder / name)
    truth = {name: [*classes, "ood"][target] for name, target in zip(names, targets, strict=True)}
    return truth, [names[row] for row in first], classes


def read(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def from_python(project: Project, truth: dict[str, str], rounds: int) -> None:
    for _ in range(rounds):
        batch, seconds = timed(project.next)
        print(f"Project.next: {seconds:.2f} s", flush=True)
        project.label({path: truth[path] for path in batch["path"]})


def on_the_page(project: Project, truth: dict[str, str], rounds: int) -> None:
    """The next batch as it is, and then the saving of answers once all but one batch is labelled."""
    server = subprocess.Popen([*DIAGNOSE, "label", project.path, "--port", "0"], stdout=subprocess.PIPE, text=True)
    address, token = server.stdout.readline().split()[-1].split("#token=")
    with httpx.Client(base_url=f"{address}api/", headers={"Authorization": f"Bearer {token}"}, timeout=600) as page:

        def answer_all() -> list[float]:
            answers = [{"id": row.id, "label": truth[row.path]} for row in project.batch().itertuples()]
            return [timed(lambda each=each: page.post("label", json=each).raise_for_status())[1] for each in answers]

        for _ in range(rounds):
            print(f"The page's next batch: {timed(lambda: page.post('next', json={}).raise_for_status())[1]:.2f} s")
            answer_all()
        page.post("next", json={}).raise_for_status()
        in_batch = set(project.batch()["path"])
        project.label({path: label for path, label in truth.items() if path not in in_batch})
        page.get("batch")
        times = [1000 * seconds for seconds in answer_all()]
    print(f"An answer at {len(project.labels()):,} labels: {statistics.median(times):.1f} ms, at most {max(times):.1f}")
    server.terminate()
    server.wait()


def play(root: Path, options: argparse.Namespace) -> None:
    images, project, table = root / "images", root / "project", root / "labels.csv"
    images.mkdir()
    truth, first, classes = make_images(images, options)
    table.write_text("path,label\n" + "".join(f"{name},{truth[name]}\n" for name in first))
    print(f"{len(truth):,} images. {hardware()}")
    command("init", project, "--images", images, "--classes", ",".join(classes), "--labels", table, *options.init)
    picked = []
    for number in range(1, options.rounds + 1):
        command("next", project, "--strategy", options.strategy)
        picked += [row["path"] for row in read(project / f"rounds/{number:03d}/batch.csv")]
        table.write_text("path,label\n" + "".join(f"{name},{truth[name]}\n" for name in picked))
        time.sleep(options.reading)
        command("import", project, table)
    command("status", project)
    print(f"{sum(truth[name] != 'ood' for name in picked)} ID images in {len(picked)} picks")
    if not options.scenario:
        from_python(Project(project), truth, options.rounds)
        on_the_page(Project(project), truth, options.rounds)
    else:
        given = "--strategy", options.strategy, "--rounds", options.rounds, "--data-dir", options.data_dir
        command("simulate", options.scenario, *given, "--out", root / "out", "--cache-dir", root / "cache")
        print(read(root / "out/metrics.csv")[-1]["id_picks"], "in the simulation")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scenario")
    parser.add_argument("--data-dir", type=Path, default=Path("data/sources"))
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--dicom", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--strategy", default="triage")
    parser.add_argument("--reading", type=float, default=0, help="Seconds that a reader takes over a batch.")
    parser.add_argument("init", nargs="*")
    with tempfile.TemporaryDirectory() as root:
        play(Path(root), parser.parse_args())


if __name__ == "__main__":
    main()
