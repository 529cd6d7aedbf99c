"""The README of an export: what the model is, how to run it, and how it scored."""

from dataclasses import replace
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from diagnose.base.markdown import markdown_text
from diagnose.base.text import counted
from diagnose.imaging.reading import Reading
from diagnose.problems.stored_model import StoredModel
from diagnose.project.exporting.bundling import PACKAGE

_LETTERBOXING = [
    "Resize with Pillow's BILINEAR filter so that the longer side is input_size, rounding the other "
    "(imaging/preprocessing.py).",
    "Centre on a black square, rounding the offset down; repeat a grey channel three times.",
]
_STEPS_FOR_PICTURES = [
    "Decode as a viewer shows it (imaging/files.py): EXIF rotation applied, transparency over black, DICOM rescale "
    "and window applied, MONOCHROME1 inverted, other images of more than 8 bits scaled to their range less outliers, "
    "pixels made square.",
    *_LETTERBOXING,
    "Stack as uint8 [n, input_size, input_size, 3] in RGB order. Scaling and normalisation are inside the model.",
]
_STEPS_FOR_SERIES = [
    "Put the frames in stacks, in the order of their positions (imaging/stacks.py).",
    "Turn a volume to its standard plane, and take the middle slices of `slices` equal parts (imaging/series.py).",
    "Give CT one of ct_windows in each channel, and scale other grey values between their 0.5th and 99.5th "
    "percentiles. A lone picture is shown as a viewer shows it, and stands for every slice (imaging/views.py).",
    *_LETTERBOXING,
    "Stack as uint8 [n, input_size, input_size, 3 × slices], slice after slice. Normalisation is inside the model.",
]


def preprocessing_steps(reading: Reading) -> list[str]:
    """Returns, in words, how a file becomes the model's input."""
    return _STEPS_FOR_SERIES if reading.slices else _STEPS_FOR_PICTURES


def model_card(model: StoredModel) -> str:
    """Returns the card as Markdown. A problem may have a card.md in its package, which extends model_card.md."""
    problem_folder = str(files(type(model.problem).__module__))
    loader = FileSystemLoader([problem_folder, Path(__file__).parent])
    environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(text=markdown_text, counted=counted)
    if model.scoring and model.evaluation:
        model = replace(model, evaluation=model.scoring.withhold(model.evaluation))
    card = environment.select_template(["card.md", "model_card.md"]).render(
        **vars(model), steps=preprocessing_steps(model.reading), package=PACKAGE, release=version("diagnose-al")
    )
    return card.rstrip() + "\n"
