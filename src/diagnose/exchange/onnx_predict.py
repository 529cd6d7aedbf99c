"""Labels image files with the exported model beside this script: python predict.py FILE_OR_FOLDER...

It prints one JSON object for each picture or series. README.md lists the libraries that it needs.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

if __name__ == "__main__":  # however it was started, its readers lie beside it
    sys.path.insert(0, str(Path(__file__).parent))

from diagnose.data.imaging.files import Files
from diagnose.data.imaging.headers import Header
from diagnose.data.imaging.limits import NotAnImage, Unreadable
from diagnose.data.imaging.naming import holding_of, name_stacks
from diagnose.data.imaging.reading import Reading
from diagnose.data.imaging.series import Series, opener
from diagnose.data.imaging.stacks import series_key, split_series
from diagnose.data.imaging.views import model_view
from diagnose.data.squares import as_stack, square

FILES = Files(Path())


def read_pictures(paths: list[str], reading: Reading, failed: dict[str, str]) -> Iterator[tuple[str, np.ndarray]]:
    for path in paths:
        try:
            yield path, FILES.picture(path, reading.ct_window).display()
        except (NotAnImage, Unreadable, OSError) as error:
            failed[path] = str(error)


def read_series(paths: list[str], reading: Reading, failed: dict[str, str]) -> Iterator[tuple[str, np.ndarray]]:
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
    for stack, name in zip(stacks, name_stacks(dict(enumerate(map(holding_of, stacks)))).values(), strict=True):
        if asked.isdisjoint(stack.files):
            continue
        try:
            yield name, model_view(Series(open_file, stack, reading.ct_window), reading)
        except (Unreadable, OSError) as error:
            failed[name] = str(error)


def files_in(given: Path) -> list[str]:
    files = sorted(path for path in given.rglob("*") if path.is_file()) if given.is_dir() else [given]
    return [path.as_posix() for path in files]


def main(arguments: list[str]) -> int:
    import onnxruntime

    folder = Path(__file__).parent
    model = json.loads((folder / "model.json").read_text("utf-8"))
    for warning in model["warnings"]:
        print(warning, file=sys.stderr)
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    reading = Reading(*(model[name] for name in Reading._fields))
    read = read_series if reading.slices else read_pictures
    failed: dict[str, str] = {}
    for path, shown in read([file for given in arguments for file in files_in(Path(given))], reading, failed):
        pixels = as_stack(square(shown, model["input_size"]), reading.slices or 1)
        (probabilities,), (p_id,) = session.run(None, {"images": pixels[None]})
        label = model["classes"][probabilities.argmax()]
        confidence = float(probabilities.max())
        print(json.dumps({"path": path, "label": label, "confidence": confidence, "p_id": float(p_id)}))
    named = {Path(given).as_posix() for given in arguments}
    failed = {path: why or "it is no image" for path, why in failed.items() if why or path in named}
    for path, why in failed.items():
        print(f"Left out {path}: {why}", file=sys.stderr)
    return int(not named.isdisjoint(failed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
