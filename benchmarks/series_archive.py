"""An archive of series, timed as a user meets it: python benchmarks/series_archive.py [--series 50,500]

Each series is 100 uncompressed slices of 256 px, so 500 take 6.6 GB in the temporary folder. The scrolling needs
Playwright, and Chromium on PATH.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from common import hardware
from live_project import DIAGNOSE, command

from diagnose.data.phantom import CLASSES
from diagnose.data.phantom.archive import write_series
from diagnose.data.phantom.volumes import phantom_volume

# From each key's press until the frame after the one that shows its slice.
WATCH = """() => {
  window.delays = [];
  addEventListener("keydown", ({ timeStamp }) =>
    requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - timeStamp))));
}"""


def write_one(folder: Path, slices: int, side: int, number: int) -> None:
    coarse = phantom_volume(number % len(CLASSES), np.random.default_rng(number), (slices, 64, 64))[0]
    ids = {"PatientID": f"p{number}", "StudyInstanceUID": f"1.2.{number}", "SeriesInstanceUID": f"1.3.{number}"}
    write_series(folder / f"{number:04d}", coarse.repeat(side // 64, 1).repeat(side // 64, 2), **ids)


def start_project(folder: Path, count: int, slices: int, side: int) -> Path:
    print(f"{count} series of {slices} slices at {side} px", flush=True)
    with ProcessPoolExecutor() as workers:
        list(workers.map(partial(write_one, folder / "images", slices, side), range(count)))
    project = folder / "project"
    command("init", project, "--images", folder / "images", "--unit", "series", "--classes", ",".join(CLASSES))
    command("next", project)
    return project


def label_and_go_on(project: Path) -> None:
    """The model then looks at every slice of four labelled series, and of four picks."""
    table = project.with_name("labels.csv")
    table.write_text("path,label\n" + "".join(f"{number:04d},{CLASSES[number]}\n" for number in range(4)))
    command("import", project, table)
    command("next", project, "--force", "--budget", 4)


def scroll(project: Path) -> None:
    from playwright.sync_api import sync_playwright

    label = [*DIAGNOSE, "label", str(project), "--port", "0"]
    with subprocess.Popen(label, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(server.stdout.readline().split()[-1])
            for wanted in ("!picture.hidden && loaded.value > 0", "loaded.value === 300"):
                page.wait_for_function(f"() => {wanted}", timeout=300_000)
                print(f"{wanted}: after {page.evaluate('performance.now()') / 1000:.1f} s")
            page.keyboard.press("Home")
            page.evaluate(WATCH)
            for number in range(1, 300):
                page.keyboard.press("ArrowDown")
                page.wait_for_function(f"() => delays.length === {number}")
            assert page.text_content("#slice") == "Slice 300 of 300"
            delays = page.evaluate("delays")
            print(f"A loaded slice is shown in {statistics.median(delays):.0f} ms, and in at most {max(delays):.0f} ms")
        finally:
            server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", default="50,500")
    print(hardware())
    for count in filter(None, parser.parse_args().series.split(",")):
        with tempfile.TemporaryDirectory() as scratch:
            project = start_project(Path(scratch), int(count), 100, 256)
            command("next", project, "--force")
            label_and_go_on(project)
    with tempfile.TemporaryDirectory() as scratch:
        scroll(start_project(Path(scratch), 1, 300, 512))


if __name__ == "__main__":
    main()
