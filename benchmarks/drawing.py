"""Times a stroke of the brush in Chromium, from the pointer's event to the frame that shows it.

python benchmarks/drawing.py
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import nibabel
import numpy as np
import psutil
from common import hardware
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from diagnose import Project

MOVES_A_STROKE = 30
# A message that is posted in an animation frame arrives once that frame has been painted.
WATCH = """() => {
  window.timings = { pointermove: [], pointerup: [] };
  for (const type in timings) {
    let began;
    addEventListener(type, () => (began = performance.now()), true);
    addEventListener(type, (event) => {
      if (type === "pointermove" && !event.buttons) return;
      const [script, channel] = [performance.now() - began, new MessageChannel()];
      channel.port1.onmessage = () => timings[type].push([script, performance.now() - event.timeStamp]);
      requestAnimationFrame(() => channel.port2.postMessage(null));
    });
  }
}"""


def write_picture(folder: Path) -> None:
    rows, columns = np.ogrid[:3000, :4000]
    Image.fromarray((127 + 60 * np.sin(rows / 90) + 60 * np.cos(columns / 70)).astype(np.uint8)).save(folder / "a.png")


def write_volume(folder: Path) -> None:
    rows, columns = np.ogrid[:512, :512]
    frame = (200 * np.sin(rows / 20) + 200 * np.cos(columns / 15)).astype(np.int16)
    voxels = frame[..., None] + np.arange(300, dtype=np.int16)
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([0.7, 0.7, 1.0, 1.0])), folder / "a.nii")


# How each is written, its unit, and the keys that lead to each view of it.
CASES: dict[str, tuple[Callable[[Path], None], str, dict[str, str]]] = {
    "picture": (write_picture, "image", {"4000 × 3000 picture": ""}),
    "volume": (write_volume, "series", {"512 × 512 × 300, axial": "", "sagittal": "zz", "with three planes": "/"}),
}


def browser_seconds() -> float:
    """Returns the processor time of all of Chromium, which hardly depends on what else the machine does."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2]) if "chrom" in process.name() else 0
    return total


def settle(page: Page) -> None:
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    page.wait_for_load_state("networkidle")
    page.wait_for_function("() => document.getElementById('loaded').position % 1 === 0")


def draw_circles(page: Page, strokes: int) -> str:
    """Returns a row of the table, without its name."""
    box = page.locator("#picture").bounding_box()
    assert box
    page.evaluate("() => Object.values(timings).forEach((list) => list.splice(0))")
    before, side = browser_seconds(), min(box["width"], box["height"])
    for radius in np.linspace(0.1, 0.4, strokes) * side:
        for number, angle in enumerate(np.linspace(0, 2 * np.pi, MOVES_A_STROKE + 1)):
            x, y = box["width"] / 2 + radius * np.cos(angle), box["height"] / 2 + radius * np.sin(angle)
            page.mouse.move(box["x"] + x, box["y"] + y)
            if not number:
                page.mouse.down()
            time.sleep(0.02)
        page.mouse.up()
        time.sleep(0.5)
    moves, ends = (np.array(each) for each in page.evaluate("() => Object.values(timings)"))
    processor = 1000 * (browser_seconds() - before) / len(moves)
    figures = [*np.percentile(moves[:, 1], [50, 95]), np.median(moves[:, 0]), processor, np.median(ends[:, 0])]
    return " | ".join(f"{figure:.1f}" for figure in [*figures, os.getloadavg()[0]])


def measure(page: Page, case: str, folder: Path, arguments: argparse.Namespace) -> None:
    write, unit, views = CASES[case]
    (images := folder / "images").mkdir()
    write(images)
    settings = {"task": "segmentation", "classes": "organ", "unit": unit, "encoder": arguments.encoder}
    project = Project.create(folder / "project", images=images, **settings)
    project.next()
    served = project.page(port=0)
    try:
        page.goto(*served.links.values())
        expect(page.locator("#position")).to_contain_text(" 1 ")
        page.evaluate(WATCH)
        for name, keys in views.items():
            for key in keys:
                plane = page.text_content("#planes [aria-pressed=true]") or ""
                page.keyboard.press(key)
                if key == "z":
                    expect(page.locator("#planes [aria-pressed=true]")).not_to_have_text(plane)
            settle(page)
            print(f"| {name} | {draw_circles(page, arguments.strokes)} |", flush=True)
            page.click("#discard")
    finally:
        served.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--strokes", type=int, default=5)
    parser.add_argument("--encoder", default="resnet18.a1_in1k", help="It only picks the batch.")
    arguments = parser.parse_args()
    expect.set_options(timeout=300_000)
    print(f"{hardware()}. Milliseconds, in a window of 1280 × 800 without a GPU.\n")
    print("| Item | Event to frame, median | 95% | Script | Browser's CPU an event | End of a stroke | Load |")
    print("|---|---|---|---|---|---|---|")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"))
        for case in arguments.cases:
            with (
                browser.new_page(viewport={"width": 1280, "height": 800}) as page,
                tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,  # the server commits as it stops
            ):
                page.set_default_timeout(300_000)
                measure(page, case, Path(folder), arguments)


if __name__ == "__main__":
    main()
