"""What the folders of images and masks say of the project that `init` makes from them."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.imaging.formats.volumes import volume_format
from diagnose.imaging.masks.values.stated import parse_values
from diagnose.problems.parts.answer_files import InitInputs
from diagnose.problems.parts.label_rows import ImportOptions
from diagnose.problems.segmentation.files.layouts import MASK_FOLDERS, read_description
from diagnose.problems.segmentation.files.not_images import not_images

_LOOKED_AT = 2000  # files of a folder


def complete_inputs(inputs: InitInputs, options: ImportOptions) -> InitInputs:
    """Returns the inputs with the classes, masks, unit and `not_images` that the folders imply."""
    if inputs.answers and not inputs.answers.exists():
        raise UserError(f"There is no folder {inputs.answers}.")
    images = inputs.images
    if not isinstance(images, Path):
        return inputs
    inputs = _with_description(inputs, images)
    if not inputs.unit and _holds_volumes(images, inputs.answers):
        inputs = replace(inputs, unit="series")
    if not images.is_dir():
        return inputs
    segments = parse_values(options.mask_values).of_segments
    places = [place for place in (inputs.answers, inputs.test_labels) if place]
    return replace(inputs, not_images=not_images(images, places, [*inputs.classes, *segments]))


def _with_description(inputs: InitInputs, images: Path) -> InitInputs:
    """Returns the inputs with what the dataset.json of a Decathlon or nnU-Net folder says."""
    description = read_description(images) or (inputs.answers and read_description(inputs.answers))
    if not description:
        return inputs
    training, test = (description.root / name for name in MASK_FOLDERS)
    inputs = replace(inputs, classes=inputs.classes or description.classes)
    if inputs.answers in (None, description.root) and training.is_dir():
        inputs = replace(inputs, answers=training)
    if not inputs.test_labels and images == description.root and test.is_dir() and any(test.iterdir()):
        inputs = replace(inputs, test_labels=test)
    return inputs


def _holds_volumes(images: Path, masks: Path | None) -> bool:
    image_files = filter(Path.is_file, islice(images.rglob("*"), _LOOKED_AT))
    mask_files = islice(masks.rglob("*"), _LOOKED_AT) if masks else ()
    return any(map(volume_format, image_files)) or any(map(volume_format, mask_files))
