"""Labels image files with the exported model beside this script: python predict.py FILE_OR_FOLDER... [--out FOLDER]

It prints one JSON object for each picture or series. A model that outlines also writes each mask, under --out.
An image that is not for the task has the label ood, and no mask. README.md lists the libraries that it needs.
"""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

if __name__ == "__main__":  # however it was started, its readers lie beside it
    sys.path.insert(0, str(Path(__file__).parent))

from diagnose.data.labels import OOD, is_turned_away
from diagnose.imaging.archives.items import name_stacks, stack_files
from diagnose.imaging.files import Files
from diagnose.imaging.headers import Header
from diagnose.imaging.limits import NotAnImage, Unreadable
from diagnose.imaging.preprocessing import as_stack, letterbox
from diagnose.imaging.reading import Reading
from diagnose.imaging.series import Series, opener
from diagnose.imaging.stacks import series_key, split_series
from diagnose.imaging.views import model_view
from diagnose.problems.outputs import answer_of, gated_answer, label_of

FILES = Files(Path())


def read_pictures(paths: list[str], reading: Reading, failed: dict[str, str]) -> Iterator[tuple[str, Series]]:
    for path in paths:
        try:
            yield path, Series.of_picture(FILES, path, reading.ct_window)
        except (NotAnImage, Unreadable, OSError) as error:
            failed[path] = str(error)


def read_series(paths: list[str], reading: Reading, failed: dict[str, str]) -> Iterator[tuple[str, Series]]:
    """A file stands for its whole series, so the files beside it are looked at too."""
    families: dict[str, dict[str, Header]] = defaultdict(dict)
    asked = set(paths)
    beside = (file for folder in {Path(path).parent for path in paths} for file in folder.glob("*") if file.is_file())
    for path in sorted(asked.union(map(Path.as_posix, beside))):
        try:
            if (header := FILES.header(path)).is_image:
                families[series_key(path, header)][path] = header
        except (NotAnImage, Unreadable, OSError) as error:
            failed |= {path: str(error)} if path in asked else {}
    stacks = [stack for headers in families.values() for stack in split_series(headers)]
    open_file = opener(FILES, reading.ct_window)
    for stack, name in zip(stacks, name_stacks(dict(enumerate(map(stack_files, stacks)))).values(), strict=True):
        if asked.isdisjoint(stack.files):
            continue
        try:
            yield name, Series(open_file, stack, reading.ct_window)
        except (Unreadable, OSError) as error:
            failed[name] = str(error)


def files_in(given: Path) -> list[str]:
    files = sorted(path for path in given.rglob("*") if path.is_file()) if given.is_dir() else [given]
    return [path.as_posix() for path in files]


class ExportedModel:
    def __init__(self, folder: Path) -> None:
        import onnxruntime

        self.described = described = json.loads((folder / "model.json").read_text("utf-8"))
        self.reading = Reading(*(described[name] for name in Reading._fields))
        names = ["model.onnx", *["masks.onnx"] * bool(described["masks"])]
        self.sessions = [
            onnxruntime.InferenceSession(folder / name, providers=["CPUExecutionProvider"]) for name in names
        ]

    def classify(self, series: Series) -> dict[str, Any]:
        model, slices = self.described, self.reading.slices
        shown = model_view(series, self.reading) if slices else series.shown()
        pixels = as_stack(letterbox(shown, model["input_size"]), slices or 1)
        (chances,), (p_id,) = (each.tolist() for each in self.sessions[0].run(None, {"images": pixels[None]}))
        answer = answer_of(chances, model["classes"], model["thresholds"], model["no_finding"])
        label, confidence = gated_answer(answer, p_id)
        return {
            "label": label,
            "confidence": confidence,
            "p_id": None if np.isnan(p_id) else p_id,
            "probabilities": dict(zip(model["classes"], chances, strict=False)),  # beside masks there is one for all
        }

    def outline(self, series: Series, out: Path) -> dict[str, Any]:
        from diagnose.imaging.masks.grid import grid_of
        from diagnose.imaging.masks.plan import MaskPlan
        from diagnose.imaging.masks.sliding_window import slide
        from diagnose.imaging.masks.writing import write_mask

        p_id = self.classify(series)["p_id"]
        if is_turned_away(p_id):
            return {"mask": None, "label": OOD, "p_id": p_id, "unit": None, "sizes": None}
        plan, grid, classes = MaskPlan(**self.described["masks"]), grid_of(series, FILES), self.described["classes"]
        chances = slide(
            lambda some: self.sessions[1].run(None, {"images": some})[0], plan.prepare(series, grid), plan.patch
        )
        mask = plan.restore(chances, series, grid)
        write_mask(out, mask, grid, len(classes))
        sizes = grid.sizes_of(mask, classes)
        return {
            "mask": str(out),
            "label": label_of(sizes, self.described["no_finding"]),
            "p_id": p_id,
            "unit": grid.unit,
            "sizes": sizes,
        }


def mask_file(path: str, series: Series, given: list[str], out: Path) -> Path:
    """Named as its image is within the folder that was given. It never takes the place of another file."""
    from diagnose.imaging.masks.writing import mask_names

    inner = next((Path(path).relative_to(each) for each in given if Path(each) in Path(path).parents), Path(path).name)
    if (file := out / mask_names([str(inner)], [series.shape[0]])[0]).exists():
        raise Unreadable(f"{file} is there already. Name an empty folder with --out")
    return file


def main(command_line: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("predictions"), help="The folder for masks.")
    options = parser.parse_args(command_line)
    model, arguments = ExportedModel(Path(__file__).parent), options.images
    for warning in model.described["warnings"]:
        print(warning, file=sys.stderr)
    read = read_series if model.reading.slices else read_pictures
    failed: dict[str, str] = {}
    for path, series in read([file for given in arguments for file in files_in(Path(given))], model.reading, failed):
        try:
            if model.described["masks"]:
                answer = model.outline(series, mask_file(path, series, arguments, options.out))
            else:
                answer = model.classify(series)
            print(json.dumps({"path": path, **answer}))
        except (Unreadable, OSError) as error:
            failed[path] = str(error)
    named = {Path(given).as_posix() for given in arguments}
    failed = {path: why or "it is no image" for path, why in failed.items() if why or path in named}
    for path, why in failed.items():
        print(f"Left out {path}: {why}", file=sys.stderr)
    return int(not named.isdisjoint(failed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
