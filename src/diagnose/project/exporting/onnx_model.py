"""Runs an exported model with ONNX Runtime. The export carries this file, and all that it imports relatively."""

import argparse
import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import onnxruntime

from ...base.errors import UserError
from ...data.studies import read_studies
from ...imaging.archives.folders import THREADS
from ...imaging.files import Files
from ...imaging.limits import Unreadable
from ...imaging.reading import Reading
from ...problems.parts.outputs import LoadedNetwork, OutputFormat
from ..predicting.geojson import write_geojson
from ..predicting.items import ItemReader
from ..predicting.running import PartNetworks, RunNetwork, RunningModel

_PICTURES_AT_ONCE = 16
_HELP = """Labels image files with the exported model beside this script, and prints one JSON object for each picture
or series. A model that outlines also writes each mask, under --out, and a detector lists its boxes. An image
that is not for the task has the label ood, and neither. README.md lists the libraries that it needs."""


def main(folder: Path) -> int:
    """Runs the export's predict.py. Returns its exit status, which is 1 if a file that was named is left out."""
    parser = argparse.ArgumentParser(description=_HELP)
    parser.add_argument("images", nargs="+", type=Path)
    parser.add_argument(
        "--out", type=Path, default=Path("predictions"), help="The folder for masks, and for slides' GeoJSON."
    )
    parser.add_argument("--studies", type=Path, metavar="TABLE", help="A table that gives each file's path its study.")
    parser.add_argument("--study-column", metavar="NAME", help="That table's column of studies, if it is not `study`.")
    options = parser.parse_args()
    try:
        left_out = _print_answers(folder, options.images, options.out, options.studies, options.study_column)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # its reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would fail to flush it at its exit
        return 1
    for path, reason in left_out.items():
        print(f"Left out {path}: {reason}", file=sys.stderr)
    return int(any(Path(path) in options.images for path in left_out))


def _print_answers(
    folder: Path, places: Sequence[Path], out: Path, table: Path | None, study_column: str | None
) -> dict[str, str]:
    """Prints the answer on each item in these files and folders. Returns the reason for each file that is left out."""
    model = json.loads((folder / "model.json").read_text("utf-8"))
    for warning in model["warnings"]:
        print(warning, file=sys.stderr)
    output_type = resolve_name(model["output_format"])
    output: OutputFormat = output_type(*(model[field.name] for field in fields(output_type)))
    networks = {name: _network(folder / f"{name}.onnx", model[name]) for name in model["networks"]}
    reading = Reading(*(model[name] for name in Reading._fields))

    left_out = {place.as_posix(): "there is no such file or folder" for place in places if not place.exists()}
    paths = [path.as_posix() for place in places if place.exists() for path in _files_in(place)]
    # A file stands for its whole item, so the files beside it are looked at too.
    parents = {Path(path).parent for path in paths}
    neighbours = [path.as_posix() for parent in parents for path in parent.glob("*") if path.is_file()]
    studies = read_studies(table, study_column, sorted({*paths, *neighbours}), None) if table else None
    reader = ItemReader(Files(Path()), reading, model["input_size"], THREADS, studies)
    answered = []
    for item in reader.predict(reader.read(paths, neighbours), _running(folder, model)):
        try:
            record = output.record(item, networks, out, _name_within(Path(item.path), places))
        except (Unreadable, OSError) as error:
            left_out[item.path] = str(error)
        else:
            print(json.dumps(record), flush=True)
            answered.append((item, record))
    write_geojson(out, answered, output, lambda path: _name_within(Path(path), places))
    return left_out | reader.left_out | {path: "it is no image" for path in reader.not_images if Path(path) in places}


def _running(folder: Path, model: Mapping[str, Any]) -> RunningModel:
    parts = None
    if model["over_parts"]:
        describe, pool = _session(folder / "parts.onnx"), _session(folder / "pooling.onnx")
        parts = PartNetworks(lambda pictures: describe(pictures)[0], pool, _PICTURES_AT_ONCE)
    return RunningModel(model["input_size"], _session(folder / "model.onnx"), 1, parts)


def _session(file: Path) -> RunNetwork:
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, {session.get_inputs()[0].name: inputs})


def _network(file: Path, plan: Mapping[str, object]) -> LoadedNetwork:
    run = _session(file)
    return LoadedNetwork(plan, lambda images: run(images)[0])


def _files_in(place: Path) -> list[Path]:
    return sorted(path for path in place.rglob("*") if path.is_file()) if place.is_dir() else [place]


def _name_within(path: Path, places: Sequence[Path]) -> str:
    """Returns the path within the folder that was given, or just the name of a file that was given."""
    folder = next((place for place in places if place in path.parents), path.parent)
    return str(path.relative_to(folder))
