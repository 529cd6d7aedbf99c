"""The time from a click in Chromium to the frame that shows its outline, with the real model and the real server.

`lungs` is an X-ray of up to 448 px, and `large` is the same at 2048 px. `glioma` is a volume, whose other slices are
being encoded meanwhile. The reader drags a box, and then clicks at random within it.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from common import hardware
from ledger import print_table
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from diagnose import Project
from diagnose.learning.encoders.names import DEFAULT_PRETRAINED

CLICKS, LARGE = 15, 2048
BOX = {"lungs": (0.12, 0.12, 0.48, 0.75), "large": (0.12, 0.12, 0.48, 0.75), "glioma": (0.3, 0.25, 0.55, 0.5)}
STOPWATCH = """async () => {
  const { editor } = (await import("./panels/base.js")).state.panel;
  let lifted;
  window.times = [];
  addEventListener("pointerup", ({ timeStamp }) => (lifted = timeStamp), true);
  editor.onEdit(() => requestAnimationFrame(() => setTimeout(() => times.push(performance.now() - lifted))));
}"""
IS_OUTLINED = """async ([across, down]) => {
  const { mask, place } = (await import("./panels/base.js")).state.panel.editor;
  const { width, height } = mask.sizeOf(place);
  return mask.read(place)[Math.floor(down * height) * width + Math.floor(across * width)] > 0;
}"""


def project_of(name: str, data: Path, folder: Path) -> Project:
    images = folder / "images"
    images.mkdir()
    files = data.glob("full/glioma/images/*_flair.nii.gz" if name == "glioma" else "full/lungs/images/*")
    for number, file in enumerate(sorted(files)[:2]):
        if name == "large":
            Image.open(file).resize((LARGE, LARGE)).save(images / f"{number}.png")
        else:
            shutil.copy(file, images / f"{number}{''.join(file.suffixes)}")
    options = {"task": "segmentation", "encoder": DEFAULT_PRETRAINED, "settings": {"strategy": "random"}}
    project = Project.create(folder / "project", images=images, classes=[name], **options)
    project.next()
    return project


def click_times(page: Page, link: str, name: str) -> tuple[float, list[float]]:
    """Returns the seconds until the first slice is ready, and the milliseconds of the box and of each click."""
    began = time.perf_counter()
    with page.expect_response(lambda reply: reply.url.endswith("/gaze") and not reply.json(), timeout=600_000):
        page.goto(link)
    ready = time.perf_counter() - began
    page.keyboard.press("q")
    expect(page.locator("#click-status")).to_contain_text("Drag a box")
    page.evaluate(STOPWATCH)
    frame = page.locator(".pane.active .frame").first.bounding_box()
    assert frame

    def move_to(across: float, down: float) -> None:
        page.mouse.move(frame["x"] + across * frame["width"], frame["y"] + down * frame["height"])

    move_to(*BOX[name][:2])
    page.mouse.down()
    move_to(*BOX[name][2:])
    page.mouse.up()
    places = np.random.default_rng(0).uniform(BOX[name][:2], BOX[name][2:], (CLICKS, 2)).tolist()
    for place in places:
        page.locator(".prompts").wait_for(state="detached")
        page.wait_for_timeout(300)  # a reader looks first
        move_to(*place)
        button = "right" if page.evaluate(IS_OUTLINED, place) else "left"
        page.mouse.down(button=button)
        page.mouse.up(button=button)
    page.locator(".prompts").wait_for(state="detached")
    page.wait_for_timeout(300)
    return ready, page.evaluate("times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+", choices=list(BOX))
    parser.add_argument("--data-dir", type=Path, default=Path("data/sources"))
    given, rows = parser.parse_args(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in given.images:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                served = project_of(name, given.data_dir, Path(folder)).page(port=0)
                page = browser.new_page(viewport={"width": 1280, "height": 800})
                ready, times = click_times(page, *served.links.values(), name)
                page.close()
                served.stop()
            figures = [f"{np.median(times):.0f} ms", f"{max(times):.0f} ms", f"{ready:.1f} s"]
            rows.append([f"`{name}`", len(times), *figures, f"{os.getloadavg()[0]:.1f}"])
    print(hardware())
    print_table(["Image", "Prompts", "Median", "Slowest", "From the start to the first slice", "Load"], rows)
