"""Hands a model over in forms that need none of this package."""

import json
import logging
import warnings
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from diagnose import imaging
from diagnose.base.files import write, write_json
from diagnose.data import labels as answers
from diagnose.learning.encoders.names import without_folders
from diagnose.learning.predictor import Predictor
from diagnose.problems.segmentation.network.segmenter import MaskPredictor
from diagnose.project.exporting import onnx_predict
from diagnose.reports.pages import render

_STEPS = [
    "Decode as a viewer shows it (pictures.py): EXIF rotation applied, transparency over black, DICOM rescale and "
    "window applied, MONOCHROME1 inverted, other images of more than 8 bits scaled to their range less outliers, "
    "pixels made square.",
    "Resize with Pillow's BILINEAR filter so that the longer side is input_size, rounding the other (squares.py).",
    "Centre on a black square, rounding the offset down; repeat a grey channel three times.",
    "Stack as uint8 [n, input_size, input_size, 3] in RGB order. Scaling and normalisation are inside the model.",
]
_STEPS_FOR_SERIES = [
    "Put the frames in stacks, in the order of their positions (imaging/stacks.py).",
    "Turn a volume to its standard plane, and take the middle slices of `slices` equal parts (imaging/series.py).",
    "Give CT one of ct_windows in each channel, and scale other grey values between their 0.5th and 99.5th "
    "percentiles. A lone picture is shown as a viewer shows it, and stands for every slice (imaging/views.py).",
    *_STEPS[1:3],
    "Stack as uint8 [n, input_size, input_size, 3 × slices], slice after slice. Normalisation is inside the model.",
]


def export_model(
    predictor: Predictor, origin: str, evaluation: dict[str, Any] | None, out: Path, weights_dir: Path | None = None
) -> None:
    """`origin` names the round that the model comes from."""
    whole, size = predictor.whole(weights_dir), predictor.model.input_size
    shared = replace(whole.model, encoder=without_folders(whole.model.encoder))
    outlining = whole.segmenter and replace(
        whole.segmenter, encoder=whole.segmenter.encoder and without_folders(whole.segmenter.encoder)
    )
    replace(whole, model=shared, segmenter=outlining).save(out / "model.safetensors")
    description = {
        "version": predictor.version,
        "origin": origin,
        "task": predictor.task,
        "classes": predictor.classes,
        "no_finding": predictor.no_finding,
        "ood_below_p_id": answers.ID_FROM,
        "thresholds": predictor.thresholds,
        "masks": predictor.segmenter and asdict(predictor.segmenter.plan),
        "input_size": size,
        **predictor.reading._asdict(),
        "input": {"name": "images", "dtype": "uint8", "shape": ["n", size, size, 3 * (predictor.slices or 1)]},
        "outputs": {"probabilities": ["n", predictor.model.task.classes], "p_id": ["n"]},
        "preprocessing": _STEPS_FOR_SERIES if predictor.slices else _STEPS,
        "warnings": predictor.warnings,
    }
    shape = [size, size, 3 * (predictor.slices or 1)]
    write(out / "model.onnx", _to_onnx(whole.module(weights_dir), shape, ["probabilities", "p_id"], description))
    if segmenter := predictor.segmenter:
        outliner, shape = (
            MaskPredictor.of(segmenter, torch.device("cpu")),
            [1 if segmenter.strides else 3, *segmenter.plan.patch],
        )
        write(out / "masks.onnx", _to_onnx(outliner, shape, ["probabilities"], description))
    write_json(out / "model.json", description)
    _copy_readers(out)
    card = render(
        "card.md",
        model=shared,
        segmenter=outlining,
        evaluation=evaluation,
        release=version("diagnose-al"),
        **description,
    )
    write(out / "README.md", card)


def _copy_readers(out: Path) -> None:
    """The very code that prepared the training images, with imports that work beside the model."""
    root = Path(imaging.__file__).parents[1]
    sources = [
        *root.glob("imaging/**/*.py"),
        root / "problems/outputs.py",
        *root.glob("base/*.py"),
        root / "data/labels.py",
    ]
    targets = {out / "inference" / source.relative_to(root): source for source in sources}
    targets[out / "predict.py"] = Path(onnx_predict.__file__)
    for target, source in targets.items():
        write(target, source.read_text("utf-8").replace("from diagnose.", "from inference."))


def _to_onnx(module: torch.nn.Module, shape: list[int], outputs: list[str], description: dict[str, Any]) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module,
            (torch.zeros(2, *shape, dtype=torch.uint8),),
            input_names=["images"],
            output_names=outputs,
            dynamic_shapes=({0: "n"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths in them
    model.metadata_props.add(key="diagnose", value=json.dumps(description))
    return model.SerializeToString()
