"""Runs an exported model with ONNX Runtime. The export carries this file, and all that it imports relatively."""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import onnxruntime

from ...imaging.files import Files
from ...imaging.limits import Unreadable
from ...imaging.reading import Reading
from ...problems.parts.outputs import LoadedNetwork, OutputFormat, Record
from ..predicting.items import ItemReader

_HELP = """Labels image files with the exported model beside this script, and prints one JSON object for each picture
or series. A model that outlines also writes each mask, under --out. An image that is not for the task has the label
ood, and no mask. README.md lists the libraries that it needs."""
_THREADS = min(8, os.cpu_count() or 1)


class OnnxModel:
    """The model in an export's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.description = json.loads((folder / "model.json").read_text("utf-8"))
        self.reading = Reading(*(self.description[name] for name in Reading._fields))
        output_type = resolve_name(self.description["output_format"])
        self.output: OutputFormat = output_type(*(self.description[field.name] for field in fields(output_type)))

    def records(self, places: Sequence[Path], out: Path, left_out: dict[str, str]) -> Iterator[Record]:
        """Yields the answer on each item in these files and folders. What fails is added to `left_out`."""
        left_out |= {place.as_posix(): "there is no such file or folder" for place in places if not place.exists()}
        paths = [path.as_posix() for place in places if place.exists() for path in _files_in(place)]
        # A file stands for its whole series, so the files beside it are looked at too.
        folders = {Path(path).parent for path in paths}
        neighbours = (path.as_posix() for folder in folders for path in folder.glob("*") if path.is_file())
        session = self._session("model")
        networks = {name: self._network(name) for name in self.description["networks"]}
        reader = ItemReader(Files(Path()), self.reading, self.description["input_size"], _THREADS)
        items = reader.read(paths, neighbours)
        for item in reader.predict(items, lambda pixels: session.run(None, {"images": pixels}), batch_size=1):
            try:
                yield self.output.record(item, networks, out, _name_within(Path(item.path), places))
            except (Unreadable, OSError) as error:
                left_out[item.path] = str(error)
        left_out |= reader.left_out
        left_out |= {path: "it is no image" for path in reader.not_images if Path(path) in places}

    def _session(self, name: str) -> onnxruntime.InferenceSession:
        return onnxruntime.InferenceSession(self.folder / f"{name}.onnx", providers=["CPUExecutionProvider"])

    def _network(self, name: str) -> LoadedNetwork:
        session = self._session(name)

        def run(inputs: np.ndarray) -> np.ndarray:
            return session.run(None, {"images": inputs})[0]

        return LoadedNetwork(self.description[name], run)


def main(folder: Path) -> int:
    """Runs the export's predict.py. Returns its exit status, which is 1 if a file that was named is left out."""
    parser = argparse.ArgumentParser(description=_HELP)
    parser.add_argument("images", nargs="*", type=Path)
    parser.add_argument("--out", type=Path, default=Path("predictions"), help="The folder for masks.")
    options = parser.parse_args()
    model = OnnxModel(folder)
    for warning in model.description["warnings"]:
        print(warning, file=sys.stderr)
    left_out: dict[str, str] = {}
    for record in model.records(options.images, options.out, left_out):
        print(json.dumps(record))
    for path, reason in left_out.items():
        print(f"Left out {path}: {reason}", file=sys.stderr)
    return int(any(Path(path) in options.images for path in left_out))


def _files_in(place: Path) -> list[Path]:
    return sorted(path for path in place.rglob("*") if path.is_file()) if place.is_dir() else [place]


def _name_within(path: Path, places: Sequence[Path]) -> str:
    """Returns the path within the folder that was given, or just the name of a file that was given."""
    folder = next((place for place in places if place in path.parents), path.parent)
    return str(path.relative_to(folder))
