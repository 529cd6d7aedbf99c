"""How long a new project keeps its reader waiting, by real commands and HTTP. Run it on an idle machine.

python benchmarks/waiting.py [--counts 10000,100000] [--images DIR] [--labels 20] [-- options of init]

The images are phantom slices, four fifths of them junk. `--images` keeps them for the next run.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
from common import hardware
from PIL import Image

from diagnose.data.phantom import CLASSES, phantom_slice

DIAGNOSE = [sys.executable, "-m", "diagnose"]


def make_images(folder: Path, count: int) -> None:
    """A thousand to a folder. Every fifth is ID."""
    for number in range(count):
        path = folder / path_of(number)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            view = [0, 1, 1, 2, 2][number % 5]
            Image.fromarray(phantom_slice(number % len(CLASSES), view, np.random.default_rng(number))[0]).save(path)


def path_of(number: int) -> str:
    return f"{number // 1000:03d}/{number:06d}.png"


def command(*arguments: object) -> float:
    """Runs it, and returns its seconds."""
    start = time.perf_counter()
    subprocess.run([*DIAGNOSE, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def first_image(project: Path) -> float:
    """Returns the seconds from starting the page's server until it has sent the first image of a batch."""
    start = time.perf_counter()
    with subprocess.Popen([*DIAGNOSE, "label", project, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address, token = server.stdout.readline().split()[-1].split("#token=")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=f"{address}api/", headers=headers, timeout=3600) as page:
                if not page.get("batch").raise_for_status().json()["items"]:
                    page.post("next", json={}).raise_for_status()
                first = page.get("batch").raise_for_status().json()["items"][0]
                page.get(f"pixels/{first['id']}").raise_for_status()
            return time.perf_counter() - start
        finally:
            server.terminate()


def play(project: Path, images: Path, options: argparse.Namespace, *, by_command: bool) -> dict[str, float]:
    """Returns the seconds of each step from `init` to the first image."""
    labels = []
    if options.labels:
        rows = [f"{path_of(number)},{CLASSES[number % len(CLASSES)]}\n" for number in range(0, 5 * options.labels, 5)]
        project.with_suffix(".csv").write_text("path,label\n" + "".join(rows))
        labels = ["--labels", project.with_suffix(".csv")]
    init = "init", project, "--images", images, "--classes", ",".join(CLASSES), *labels, *options.init
    seconds = {"init": command(*init)}
    try:
        if by_command:
            seconds["next"] = command("next", project)
        seconds["label"] = first_image(project)
    finally:
        command("embed", project, "--stop")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--counts", type=lambda text: [int(count) for count in text.split(",")], default="10000,100000")
    parser.add_argument("--images", type=Path, help="A folder for the images, in which those of COUNT lie in nCOUNT.")
    parser.add_argument("--labels", type=int, default=0, help="How many ID labels `init` is given.")
    parser.add_argument("init", nargs="*")
    options = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        for count in options.counts:
            images = (options.images or Path(scratch)) / f"n{count}"
            make_images(images, count)
            for by_command in (True, False) if count == min(options.counts) else (True,):
                seconds = play(Path(scratch, f"project-{count}-{by_command}"), images, options, by_command=by_command)
                steps = ", ".join(f"{name} {taken:.1f} s" for name, taken in seconds.items())
                print(f"{count:,} images: {steps}; {sum(seconds.values()):.1f} s to the first image", flush=True)


if __name__ == "__main__":
    main()
