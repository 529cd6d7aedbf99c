"""The results of long benchmarks, a line for each finished run. Started again, one does only what is missing."""

import argparse
import io
import json
import multiprocessing
import os
import subprocess
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from common import hardware, timed
from matplotlib.figure import Figure
from PIL import Image

HERE = Path(__file__).parent
Case = dict[str, Any]
Measure = Callable[[Case, argparse.Namespace], dict[str, Any]]


def ledger_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data-dir", type=Path, default=Path("data/sources"))
    parser.add_argument("--results", type=Path, default=HERE / "results", help="An empty folder measures all again.")
    parser.add_argument("--pictures", type=Path, default=HERE / "pictures")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--saved", action="store_true", help="Run nothing, and report on what has finished.")
    return parser


def results_of(name: str, measure: Measure, cases: list[Case], options: argparse.Namespace) -> list[dict[str, Any]]:
    """Each case with its figures, in order. A run has one thread, so that the figures do not depend on `--jobs`."""
    path = options.results / f"{name}.jsonl"
    finished = _read(path)
    missing = [] if options.saved else [case for case in cases if _key(case) not in finished]
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as workers:
        for done in as_completed([workers.submit(_run, measure, case, options, path) for case in missing]):
            print(done.result(), flush=True)
    finished = _read(path)
    return [case | finished[_key(case)] for case in cases if _key(case) in finished]


def print_table(header: list[str], rows: list[list[object]]) -> None:
    """In Markdown, as the docs have it."""
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    print(lines[0], "|---" * len(header) + "|", *lines[1:], "", sep="\n")


def save_picture(figure: Figure, name: str, options: argparse.Namespace) -> None:
    """With a palette, which makes the file a third of the size."""
    from diagnose.reports.figures import to_png

    options.pictures.mkdir(parents=True, exist_ok=True)
    Image.open(io.BytesIO(to_png(figure, 100))).convert("RGB").quantize(128).save(options.pictures / f"{name}.png")


def _run(measure: Measure, case: Case, options: argparse.Namespace, path: Path) -> str:
    if _key(case) in _read(path):
        return f"{_key(case)}: another process did it"
    figures, seconds = timed(lambda: measure(case, options))
    entry = {"case": case, "commit": _commit(), "hardware": hardware(), "figures": _rounded(figures)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(entry, separators=(",", ":")) + "\n")
    return f"{_key(case)}: {seconds:.0f} s"


def _read(path: Path) -> dict[str, dict[str, Any]]:
    entries = map(json.loads, path.read_text("utf-8").splitlines()) if path.exists() else []
    return {_key(entry["case"]): entry["figures"] for entry in entries}


def _key(case: Case) -> str:
    return json.dumps(case, sort_keys=True)


def _rounded(figures: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 4))


def _commit() -> str:
    asked = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=HERE, capture_output=True, text=True)
    return asked.stdout.strip()
