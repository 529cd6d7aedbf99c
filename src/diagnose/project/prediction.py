"""Labels a folder with a trained model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from diagnose.data.folders import LeftOut, list_files, read_files
from diagnose.data.squares import square
from diagnose.errors import UserError
from diagnose.files import write_csv
from diagnose.learning.predictor import Predictor
from diagnose.progress import working


def predict_folder(
    predictor: Predictor, folder: Path, out: Path, device: torch.device, weights_dir: Path | None = None
) -> tuple[int, dict[str, str]]:
    """Writes a row an image. Returns their number, and the files left out with the reasons."""
    listing, size = list_files(folder), predictor.model.input_size
    module = predictor.module(weights_dir).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    problems, count = dict(listing.failed), 0
    columns = [f"probability:{name}" for name in predictor.classes]

    def rows() -> Iterator[dict[str, Any]]:
        nonlocal count
        for chunk in read_files(
            folder, sorted(listing.files), predictor.ct_window, lambda picture: square(picture.display(), size)
        ):
            problems.update(
                {path: item.reason for path, item in chunk.items() if isinstance(item, LeftOut) and item.reason}
            )
            read = [(path, item) for path, item in chunk.items() if not isinstance(item, LeftOut)]
            for start in range(0, len(read), 32):
                paths, pixels = zip(*read[start : start + 32], strict=True)
                with torch.inference_mode():
                    outputs = module(torch.from_numpy(np.stack(pixels)).to(device))
                for path, chances, p_id in zip(paths, *(output.tolist() for output in outputs), strict=True):
                    label = predictor.classes[int(np.argmax(chances))]
                    yield {
                        "path": path,
                        "label": label,
                        "confidence": max(chances),
                        "p_id": p_id,
                        **dict(zip(columns, chances, strict=True)),
                    }
            count += len(read)
            working(f"Predicting: {count:,} of {len(listing.files):,} files")
        if not count:
            raise UserError(f"There is no readable image in {folder}.")

    write_csv(out, ["path", "label", "confidence", "p_id", *columns], rows())
    return count, problems
