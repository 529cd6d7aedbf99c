"""Checks that a change of the code changes no result: python benchmarks/same_results.py COMMIT [CASE...]

Each case is run by that commit and by the working tree, on the same synthetic images and with a tiny encoder. All
picks, predictions, tables and pages must be equal to the last digit. The exit status is 1 if any differ.
"""

import argparse
import contextlib
import csv
import difflib
import hashlib
import html
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

ROOT = Path(__file__).parent.parent
ENCODER = "test_resnet.r160_in1k"
ORGANS = "liver,kidney,spleen,bladder"
TINY_UNET = {"masks.steps": 12, "masks.width": 4, "masks.input_size": 32}
MASK_NAME = re.compile(r"\bm[0-9a-f]{16,}")  # which depends on the format that it is stored in
Results = Iterator[tuple[str, Any]]  # each thing that a user gets, with its name


def command(*arguments: object) -> str:
    """Runs `diagnose` in this process, and returns what it printed."""
    from diagnose.cli.main import app

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        app([str(argument) for argument in arguments], standalone_mode=False)
    return printed.getvalue()


def make_project(data: Path, task: str, classes: str, count: int, unit: str = "image", **options: Any) -> tuple:
    """A project on the phantom, the folder of its images, and the true label of each."""
    from diagnose import Project

    folder = data / f"{task}-{unit}-{count}"
    if not folder.exists():
        command("phantom", folder, "--task", task, "--unit", unit, "--count", count)
    with (folder / "truth.csv").open(encoding="utf-8-sig") as stream:
        truth = {row["path"]: row["label"] for row in csv.DictReader(stream)}
    truth = {path: str(folder / label) if label.startswith("truth/") else label for path, label in truth.items()}
    options |= {"images": folder / "images", "task": task, "classes": classes, "unit": unit}
    with patch("secrets.token_hex", lambda size: "5a" * size):  # the salt orders the patients
        project = Project.create(tempfile.mkdtemp(dir="."), encoder=ENCODER, input_size=32, **options)
    return project, folder / "images", truth


def whole_project(data: Path, task: str, classes: str, count: int, budget: int, **options: Any) -> Results:
    """Two rounds, a test set, a second reader, and all that is handed over."""
    project, images, truth = make_project(data, task, classes, count, **options)
    for number, request in enumerate([{}, {}, {"holdout": min(2 * budget, count // 3)}], 1):
        batch = project.next(budget, **request)
        yield f"batch {number}", batch.to_dict("records")
        project.label({path: truth[path] for path in batch["path"]}, "first")
        yield f"status {number}", dict(project.status())
    yield "predict", project.predict(images).to_dict("records")
    yield "report", project.report().parent
    yield "status", command("status", project.path)
    yield "history", command("history", project.path)
    yield "audit", [table.to_dict("records") for table in project.audit()]
    yield "dataset", project.dataset("dataset").to_dict("records")
    yield "dataset's files", Path("dataset")
    yield "explain", project.explain(next(iter(truth)))
    yield "last batch", project.next(budget, strategy="logdetcmi").to_dict("records")
    yield "its files", project.path / "rounds/004"
    usable = project.labels().query("label != 'ood'")["path"].sort_values().tolist()
    answers = [truth[path] for path in usable]
    if task != "segmentation":
        answers[:4] = answers[3::-1]
    Path("second.csv").write_text("".join(map("{},{}\n".format, ["path", *usable], ["label", *answers])))
    project.import_labels("second.csv", "second", reads=2)
    yield "labels", project.labels().sort_values("id").to_dict("records")
    yield "agreement", project.agreement()


def other_learners(data: Path) -> Results:
    learners = {
        "finetune": {"learner.name": "finetune", "learner.epochs": 1, "learner.vat_lambda": 0.01},
        "pseudo-labels": {"learner.pseudo_labels": True, "learner.grid": 2},
        "scratch": {"learner.name": "scratch", "learner.encoder": "resnet18-small", "learner.epochs": 2},
    }
    finetune = {"final_learner": {"name": "finetune", "encoder": ENCODER, "input_size": 32, "epochs": 1}}
    cases = {name: ("classification", ORGANS, settings) for name, settings in learners.items()}
    cases["grades"] = "ordinal", "none,mild,moderate,severe", finetune
    cases["findings"] = "multilabel", "gas,fluid,metal", finetune
    for objective in ("vat", "mean-teacher"):
        cases[objective] = "segmentation", "organ,bone", TINY_UNET | {"masks.objective": objective}
    for name, (task, classes, settings) in cases.items():
        project, images, truth = make_project(data, task, classes, 45, settings=settings)
        project.label(dict(list(truth.items())[:24]), "first")
        yield f"{name}: predict", project.predict(images).to_dict("records")


def trainings(data: Path) -> Results:
    """`train` on projects, by each method."""
    regimen = {"encoder": ENCODER, "steps": 6, "check_every": 3, "pretrain_steps": 2, "input_size": 32}
    project, images, truth = make_project(data, "classification", ORGANS, 240)
    project.label(dict(list(truth.items())[:180]), "first")
    for method in ("baseline", "vat", "vat-late", "simclr", "context", "rotation"):
        yield method, project.train(method, method=method, lambdas=[0.01], regimen=regimen)
    yield "grades", project.train("grades", method="baseline", regimen=regimen | {"task": "ordinal"})
    for folder in ("vat", "grades"):
        command("predict", folder, images, "--out", f"{folder}.csv")
        yield f"{folder}: predict", Path(f"{folder}.csv").read_text().splitlines()[:20]
    project, images, truth = make_project(data, "segmentation", "organ,bone", 45, settings=TINY_UNET)
    project.label(dict(list(truth.items())[:30]), "first")
    yield "masks", project.train("masks", labeled=3)
    options = ["--task", "segmentation", "--encoder", "dense-unet-small", "--labeled", 4, "--method", "vat"]
    sizes = ["--lambda", 0.01, "--set", "regimen.steps=4", "--set", "regimen.check_every=2"]
    command("train", "phantom", *options, *sizes, "--out", "slices")
    yield "slices", json.loads(Path("slices/metrics.json").read_text())


def simulations(data: Path) -> Results:
    from diagnose.data.scenario import load_scenario
    from diagnose.data.splits import draw_split
    from diagnose.learning.settings import LearnerSettings
    from diagnose.loop import Loop
    from diagnose.selection.registry import strategy_class

    split = draw_split(load_scenario("phantom"), data, seed=0)
    loop = Loop(split, LearnerSettings(encoder=ENCODER, input_size=32), seed=0)
    for name in ("triage", "logdetcmi", "badge", "entropy"):
        for played in loop.play(strategy_class(name)(), rounds=2, budget=10):
            yield f"{name} {played.number}", [played.scores, digest(played.answers.ids.tobytes())]


CASES: dict[str, Callable[[Path], Results]] = {
    "classification": partial(whole_project, task="classification", classes=ORGANS, count=300, budget=50),
    "ordinal": partial(whole_project, task="ordinal", classes="none,mild,moderate,severe", count=240, budget=40),
    "multilabel": partial(whole_project, task="multilabel", classes="gas,fluid,metal", count=240, budget=40),
    "segmentation": partial(
        whole_project, task="segmentation", classes="organ,bone", count=60, budget=10, settings=TINY_UNET
    ),
    "volumes": partial(
        whole_project,
        task="segmentation",
        classes="organ,bone",
        count=8,
        budget=5,
        unit="series",
        settings={"masks.steps": 4, "masks.width": 4, "masks.spacing": "16,16,16"},
    ),
    "series": partial(whole_project, task="classification", classes=ORGANS, count=24, budget=6, unit="series"),
    "learners": other_learners,
    "train": trainings,
    "loop": simulations,
}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def plain(value: Any) -> Any:
    """An array or a folder as JSON. Of a page that is its words, and of a picture its digest."""
    if not isinstance(value, Path):
        return digest(value.tobytes()) if getattr(value, "ndim", 0) else value.item()
    files = {}
    for path in sorted(value.rglob("*")):
        if path.suffix == ".json":
            files[path.name] = json.loads(path.read_text("utf-8"))
        elif path.suffix == ".html":
            words = re.sub(r"<(style|script).*?</\1>|<[^>]*>", " ", path.read_text("utf-8"), flags=re.DOTALL)
            files[path.name] = re.split(r"(?<=[.:]) ", " ".join(html.unescape(words).split()))
        elif path.suffix in (".csv", ".xml"):
            files[path.name] = path.read_text("utf-8").splitlines()
        elif path.suffix == ".png":
            files[path.name] = digest(path.read_bytes())
    return files


def record(cases: list[str], data: Path, out: Path) -> None:
    """Writes a file of each case's results, without the times and folders that differ from run to run."""
    import timm
    import torch
    from safetensors.torch import save_file

    if not (data / "weights").exists():
        (data / "weights").mkdir(parents=True)
        torch.manual_seed(0)
        save_file(timm.create_model(ENCODER).state_dict(), data / "weights" / f"{ENCODER}.safetensors")
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(DIAGNOSE_HOME=home, DIAGNOSE_WEIGHTS_DIR=str(data / "weights"), DIAGNOSE_OFFLINE="1")
        for case in cases:
            os.chdir(tempfile.mkdtemp(dir=home))
            text = ""
            for name, value in CASES[case](data):
                lines = json.dumps(value, default=plain, indent=0, sort_keys=True, ensure_ascii=False).splitlines()
                text += "".join(f"{name}: {line}\n" for line in lines if not re.match(r'"\w*(seconds|basis)"', line))
            text = re.sub(r"\d{4}-\d\d-\d\d([T ][\d:.]+(\+00:00|Z| UTC)?)?|\btmp\w{8}", "…", text)
            (out / case).write_text(text, "utf-8")


def compare(cases: list[str], before: Path, after: Path) -> bool:
    """Prints what differs, and returns whether all is equal."""
    all_equal = True
    for case in cases:
        old, new = ((folder / case).read_text("utf-8") for folder in (before, after))
        old, new = (MASK_NAME.sub("…", text).splitlines() for text in (old, new))
        changes = [line[:200] for line in difflib.unified_diff(old, new, n=0, lineterm="") if line[0] != "@"][2:]
        print(f"{case}: {len(changes)} lines differ, of {len(old):,}", *changes[:30], sep="\n")
        all_equal &= not changes
    return all_equal


def unpack(commit: str, folder: Path) -> Path:
    """Lays a commit's code out as it is installed, and returns the folder to import it from."""
    subprocess.run(["git", "archive", "-o", folder / "code.tar", commit, "src", "flows", "tasks"], cwd=ROOT, check=True)
    shutil.unpack_archive(folder / "code.tar", folder)
    for name in ("flows", "tasks"):
        shutil.move(folder / name, folder / "src/diagnose" / name)
    return folder / "src"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"Of {', '.join(CASES)}.")
    parser.add_argument("--record", nargs=2, type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.record:
        record(options.cases, *options.record)
        return 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for side, path in (("before", unpack(options.commit, folder)), ("after", "")):
            script = [sys.executable, __file__, options.commit, *options.cases, "--record", folder, folder / side]
            subprocess.run(script, env=os.environ | {"PYTHONPATH": str(path), "OMP_NUM_THREADS": "1"}, check=True)
        return 0 if compare(options.cases, folder / "before", folder / "after") else 1


if __name__ == "__main__":
    sys.exit(main())
