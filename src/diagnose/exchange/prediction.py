"""Labels a folder with a trained model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from diagnose.base.errors import UserError, bullets
from diagnose.base.progress import working
from diagnose.data.folders import LeftOut, list_files, read_files
from diagnose.data.squares import square
from diagnose.learning.predictor import Predictor

_BATCH = 32


@dataclass(frozen=True)
class Predictions:
    columns: list[str]
    rows: list[dict[str, Any]]
    left_out: dict[str, str]  # the reason for each file

    @property
    def notes(self) -> list[str]:
        lines = [f"{path}: {reason}" for path, reason in self.left_out.items()]
        return [f"Left out {len(lines)} files:\n{bullets(lines)}"] if lines else []


def predict_folder(predictor: Predictor, folder: Path, device: torch.device, weights_dir: Path | None) -> Predictions:
    listing = list_files(folder)
    size = predictor.model.input_size
    module = predictor.module(weights_dir).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    columns = ["path", "label", "confidence", "p_id", *(f"probability:{name}" for name in predictor.classes)]
    found = Predictions(columns, [], dict(listing.failed))
    paths = sorted(listing.files)
    for chunk in read_files(folder, paths, predictor.ct_window, lambda picture: square(picture.display(), size)):
        found.left_out.update(
            {path: item.reason for path, item in chunk.items() if isinstance(item, LeftOut) and item.reason}
        )
        read = [(path, item) for path, item in chunk.items() if not isinstance(item, LeftOut)]
        for start in range(0, len(read), _BATCH):
            names, pixels = zip(*read[start : start + _BATCH], strict=True)
            with torch.inference_mode():
                probabilities, p_ids = module(torch.from_numpy(np.stack(pixels)).to(device))
            for path, chances, p_id in zip(names, probabilities.tolist(), p_ids.tolist(), strict=True):
                label = predictor.classes[int(np.argmax(chances))]
                found.rows.append(dict(zip(columns, [path, label, max(chances), p_id, *chances], strict=True)))
        working(f"Predicting: {len(found.rows):,} of {len(paths):,} files")
    if not found.rows:
        raise UserError(f"There is no readable image in {folder}.")
    return found
