"""From a batch's last answer to the next image on the screen, in Chromium, at a reader's pace. Run it when idle.

python benchmarks/between_batches.py                       # classes, 2 s an image: about 5 minutes
python benchmarks/between_batches.py --task segmentation   # masks, a minute each: half an hour a batch
python benchmarks/between_batches.py --count 600 --pace 1 -- --set budget=10   # any options of init come last

The images are the phantom's, junk among them. The reader gives the true class, or accepts the draft, and presses Enter
as soon as the page offers the next batch. The times are the page's own, from the key to the image.
"""

import argparse
import csv
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import hardware
from playwright.sync_api import Page, expect, sync_playwright

from diagnose.data.labels import OOD
from diagnose.project.folder import ProjectFolder
from diagnose.project.state import State

DIAGNOSE = [sys.executable, "-m", "diagnose"]
PACES = {"classification": 2.0, "segmentation": 60.0}  # seconds an answer
FIRST_LABELS = 20
# It presses a key, and Enter if that ends the batch. It returns the milliseconds until another image has been painted.
ANSWER = """async (key) => {
  const { state, steps } = await import("./state.js");
  const press = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const began = performance.now();
  press(key);
  while (state.shownAt < began) {
    if (!document.getElementById("error").hidden) throw new Error(document.getElementById("error").textContent);
    if (!steps.isBusy && state.view === "image") throw new Error(`The page did not take ${key}.`);
    if (!steps.isBusy) press("Enter");
    await frame();
  }
  return performance.now() - began;
}"""


def command(*arguments: object) -> str:
    return subprocess.run([*DIAGNOSE, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def make_project(root: Path, options: argparse.Namespace) -> dict[str, str]:
    """Makes it with a few labels and an open batch, and returns each file's true label."""
    archive, project = root / "archive", root / "project"
    said = command("phantom", archive, "--count", options.count, "--task", options.task).split()
    rows = list(csv.DictReader((archive / "truth.csv").read_text().splitlines()))
    usable = [row for row in rows if row["label"] != OOD]
    with (archive / "first.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(usable[:FIRST_LABELS])
    given = "--images", archive / "images", "--task", options.task, "--classes", said[said.index("--classes") + 1]
    command("init", project, *given, *options.init)
    command("import", project, archive / "first.csv")
    command("next", project)
    return {row["path"]: row["label"] for row in rows}


def read_batch(page: Page, project: Path, truth: dict[str, str], pace: float) -> None:
    state, times = State(ProjectFolder(project)), []
    keys = {name: str(number) for number, name in enumerate(state.settings.classes, 1)}
    for pick in state.batch:
        page.wait_for_timeout(1000 * pace)
        page.mouse.move(len(times), 0)  # as a sign of life
        label = truth[pick.path]
        key = "o" if label == OOD else "Enter" if state.draft_of(pick.id) else keys[label]
        times.append(page.evaluate(ANSWER, key))
    *within, between = times
    opened = ProjectFolder(project).rounds()[-1]
    print(
        f"Round {opened.number}: its first image {between / 1000:.2f} s after the last answer, by a model of "
        f"{opened.labeled} labels that lacks {len(opened.unseen)}. Before it, from an answer to the next image: "
        f"{statistics.median(within):.0f} ms, at most {max(within):.0f}",
        flush=True,
    )


def read(project: Path, truth: dict[str, str], options: argparse.Namespace) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"))
        page, began = browser.new_page(viewport={"width": 1280, "height": 800}), time.perf_counter()
        server = subprocess.Popen([*DIAGNOSE, "label", project, "--port", "0"], stdout=subprocess.PIPE, text=True)
        try:
            assert server.stdout
            page.goto(server.stdout.readline().split()[-1])
            expect(page.locator("#readout")).to_contain_text("px", timeout=120_000)
            print(f"From `diagnose label` to the first image: {time.perf_counter() - began:.1f} s", flush=True)
            for _ in range(options.rounds):
                read_batch(page, project, truth, options.pace or PACES[options.task])
        finally:
            server.terminate()
            server.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--task", choices=list(PACES), default="classification")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--pace", type=float, help="Seconds an answer.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("init", nargs="*")
    options = parser.parse_args()
    print(f"{options.count:,} images, {options.task}. {hardware()}", flush=True)
    with tempfile.TemporaryDirectory() as root:
        read(Path(root, "project"), make_project(Path(root), options), options)


if __name__ == "__main__":
    main()
