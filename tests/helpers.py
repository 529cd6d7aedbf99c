"""Small data and ways to run the command."""

import contextlib
import copy
import csv
import functools
import io
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from diagnose import Embedding
from diagnose.data.phantom import phantom_slice

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
BIN = Path(sys.executable).parent
TINY_ENCODER = "test_resnet.r160_in1k"  # timm's smallest network, given random weights by conftest
PROBE = {"name": "probe", "encoder": TINY_ENCODER, "input_size": 32}
SCRATCH = {"name": "scratch", "encoder": "resnet18-small", "epochs": 2}

needs_real_data = pytest.mark.skipif(not SHARED.is_dir(), reason="the stand-in data sets are not beside the checkout")


def embeddings(pool=60, query=8, private=6, width=10, outputs=4, seed=0, device="cpu"):
    random = np.random.default_rng(seed)
    head = random.normal(size=(width, outputs))

    def make(count, labels=None):
        features = random.normal(0.3, 1, (count, width))
        return Embedding.from_gradients(features, features @ head / 2, labels).to(device)

    return make(pool), make(query, np.arange(query) % (outputs - 1)), make(private, np.full(private, outputs - 1))


def gradients(embedding):
    """The full gradients by the textbook formula, in float64."""
    logits, features = embedding.logits.cpu().double(), embedding.features().cpu().double().numpy()
    residuals = logits.softmax(1).numpy() - np.eye(logits.shape[1])[embedding.labels.cpu()]
    extended = np.c_[features, np.ones(len(features))]
    return np.einsum("nc,nd->ncd", residuals, extended).reshape(len(features), residuals.shape[1] * extended.shape[1])


def save_tiny_transformer(folder, kind="Dinov2", **processor):
    """With random weights, as `save_pretrained` lays it out."""
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = dict(hidden_size=16, num_hidden_layers=8, num_attention_heads=2, patch_size=8, image_size=64)
    if kind == "ResNet":
        sizes = dict(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic")
    elif kind != "Dinov2":
        sizes["intermediate_size"] = 32
    model = getattr(transformers, f"{kind}Model")(getattr(transformers, f"{kind}Config")(**sizes))
    model.save_pretrained(folder)
    processor = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4], **processor}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return model.eval()


def edited(pixels, how):
    """A copy as archives hold them."""
    from PIL import ImageEnhance

    picture, saved = Image.fromarray(pixels), io.BytesIO()
    if "resized" in how:
        picture = picture.resize((picture.width * 2 // 3, picture.height * 2 // 3))
    if "brightened" in how:
        picture = ImageEnhance.Brightness(picture).enhance(1.2)
    picture.save(saved, "JPEG" if "recompressed" in how else "PNG", quality=60)
    return np.asarray(Image.open(saved))


def overview(series, reading):
    from diagnose.imaging.cases.series_case import SeriesCase

    return SeriesCase.of(series, reading).overview()


def cosine(left, right):
    return (left / np.linalg.norm(left, axis=1, keepdims=True)) @ (
        right / np.linalg.norm(right, axis=1, keepdims=True)
    ).T


def slices(count, view=0, seed=0, size=16, classes=3):
    return tuple(values.copy() for values in _drawn_slices(count, view, seed, size, classes))


@functools.cache
def _drawn_slices(count, view, seed, size, classes):
    random, labels = np.random.default_rng(seed), np.arange(count) % classes
    return np.stack([phantom_slice(label, view, random, size)[0] for label in labels]), labels


def tiny_scenario(folder):
    (train, labels), (test, test_labels), (junk, _) = slices(90), slices(30, seed=1), slices(90, view=1, seed=2)
    np.savez(folder / "organs.npz", train_images=train, train_labels=labels, test_images=test, test_labels=test_labels)
    np.savez(folder / "junk.npz", train_images=junk)
    path = folder / "tiny.yaml"
    path.write_text("id: {source: organs.npz}\nstart_per_class: 3\npool_per_class: 20\nood: [{source: junk.npz}]\n")
    return path


@functools.cache
def cli_command():
    from typer.main import get_command

    from diagnose.cli.main import app

    return get_command(app)


def cli(*arguments):
    """Runs the command in this process, and returns what it printed. A user's error is raised."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        cli_command()([str(argument) for argument in arguments], standalone_mode=False)
    return output.getvalue()


def environment(**changes):
    merged = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **changes}
    if changes.get("PYTHONPATH"):  # the tests' own stays, for its sitecustomize.py
        merged["PYTHONPATH"] = f"{changes['PYTHONPATH']}{os.pathsep}{os.environ['PYTHONPATH']}"
    return {name: str(value) for name, value in merged.items() if value is not None}


def run(*arguments, cwd=None, check=True, **variables):
    result = subprocess.run(
        list(map(str, arguments)), cwd=cwd, env=environment(**variables), capture_output=True, text=True
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def start(*arguments, cwd=None, **variables):
    return subprocess.Popen(
        list(map(str, arguments)),
        cwd=cwd,
        env=environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def git(folder, *arguments):
    return run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments, cwd=folder).stdout


def passed_on(project, *revisions):
    """The names and the content of all that git holds in these revisions."""
    objects = git(project, "rev-list", "--objects", *revisions)
    ids = "\n".join(line.split()[0] for line in objects.splitlines()).encode()
    command = ["git", "cat-file", "--batch"]
    return objects.encode() + subprocess.run(command, cwd=project, input=ids, capture_output=True, check=True).stdout


def wait_until(condition, seconds=180, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


def press(page, *keys):
    """Each key once the labelling page is ready for it."""
    from playwright.sync_api import expect

    for key in keys:
        expect(page.locator("body")).to_have_attribute("aria-busy", "false")
        page.keyboard.press(key)
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def rows(path):
    with open(path, encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def fresh_clone(folder):
    """The working tree as a new repository."""
    for name in git(ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "clone")
    return folder


def write_rows(path, table):
    with open(path, "w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(table[0]))
        writer.writeheader()
        writer.writerows(table)
    return path


def write_dicom(path, pixels, **fields):
    from pydicom import Dataset, FileMetaDataset
    from pydicom.uid import CTImageStorage, generate_uid

    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = CTImageStorage, generate_uid()
    dataset.set_pixel_data(pixels, fields.pop("photometric", "MONOCHROME2"), 8 * pixels.itemsize)
    syntax = fields.pop("syntax", None)
    dataset.update({"Modality": "CT", **fields})
    if syntax:
        dataset.compress(syntax)
    dataset.save_as(path, enforce_file_format=True)
    return path


class Clinic:
    """A folder of synthetic slices, three to a patient, with a project on it and a reader who knows the truth."""

    def __init__(self, folder, classes=("liver", "kidney", "spleen"), size=24):
        self.size = size
        self.folder, self.images, self.project = folder, folder / "images", folder / "project"
        self.classes, self.truth, self.cli = list(classes), {}, cli
        self.add(45)
        self.add(30, junk=True)

    def add(self, count, junk=False):
        for pixels, label in zip(*slices(count, int(junk), len(self.truth), self.size), strict=True):
            name = f"p{len(self.truth) // 3:02d}/{len(self.truth):03d}.png"
            (self.images / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(self.images / name)
            self.truth[name] = "ood" if junk else self.classes[label]

    def init_arguments(self, *options, labeled=9):
        known = [{"path": path, "label": label} for path, label in list(self.truth.items())[:labeled]]
        labels = ["--labels", write_rows(self.folder / "start.csv", known)] if known else []
        model = ["--encoder", TINY_ENCODER, "--input-size", 32, "--set", "budget=6"]
        return [
            "init",
            self.project,
            "--images",
            self.images,
            "--classes",
            ",".join(self.classes),
            *labels,
            *model,
            *options,
        ]

    def init(self, *options, labeled=9):
        return self.cli(*self.init_arguments(*options, labeled=labeled))

    def __call__(self, command, *arguments):
        return self.cli(command, self.project, *arguments)

    def status(self):
        return json.loads(self("status", "--json"))

    @property
    def table(self):
        return self.project / f"rounds/{self.status()['round']:03d}/batch.csv"

    def fill(self, count=None):
        table = rows(self.table)
        for row in table[:count]:
            row["label"] = self.truth[row["path"]]
        return write_rows(self.table, table)

    def play(self, rounds=1):
        for _ in range(rounds):
            self("next")
            self("import", self.fill())

    def records(self):
        """The labels in the working tree, each with the path and the source that git does not hold."""
        from diagnose.project.folder import ProjectFolder

        files = self.project.glob("labels/*.jsonl")
        stored = [json.loads(line) for path in files for line in path.read_text().splitlines()]
        known = ProjectFolder(self.project).read("labels") if stored else []
        read = {(each["seq"], each["id"]): each for each in known}
        local = (read.get((each["seq"], each["id"]), {}) for each in stored)
        return [
            each | {name: known[name] for name in ("path", "source") if name in known}
            for each, known in zip(stored, local, strict=True)
        ]

    def trained_on(self):
        """The label of each path in the latest round's labelled set."""
        from diagnose.project.folder import ProjectFolder

        items = ProjectFolder(self.project).items()
        return {items[row["id"]].path: row["label"] for row in rows(self.table.with_name("labeled.csv"))}

    def used_paths(self):
        """Those that the latest round offers or was trained on."""
        return {row["path"] for row in rows(self.table)}.union(self.trained_on())

    def share(self):
        """Gives the project a git and a DVC remote."""
        git(self.folder, "init", "-q", "--bare", "-b", "main", "origin.git")
        git(self.project, "remote", "add", "origin", self.folder / "origin.git")
        with (self.project / ".dvc/config").open("a") as config:
            config.write(f"    remote = store\n['remote \"store\"']\n    url = {self.folder / 'store'}\n")
        self("sync")

    def clone(self, name):
        other = copy.copy(self)
        other.project = self.folder / name
        git(self.folder, "clone", "-q", "origin.git", name)
        other("link", "--images", self.images)
        return other
