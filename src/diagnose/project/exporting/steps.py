"""How a file becomes an exported model's input, in words."""

from diagnose.problems.stored_model import StoredModel

_DECODING = (
    "Decode as a viewer shows it (imaging/files.py): EXIF rotation applied, transparency over black, DICOM rescale "
    "and window applied, MONOCHROME1 inverted, other images of more than 8 bits scaled to their range less outliers, "
    "pixels made square."
)
_TILING = "Find the slide's tissue, and cut it into tiles of tile_microns a side (imaging/slides/)."
_STACKING = "Put the frames in stacks, in the order of their positions (imaging/stacks.py)."
_JOINING_CHANNELS = "Join each case's channels on one grid, in the order of `channels` (imaging/cases/)."
_JOINING_VIEWS = "Join the views of each study. Its parts are their slices (imaging/cases/)."
_WINDOWING = [
    "Turn a volume to its standard plane (imaging/series.py).",
    "Give CT one of ct_windows in each colour, and scale other grey values between the 0.5th and 99.5th percentiles "
    "of a few evenly spread slices. A lone picture is shown as a viewer shows it (imaging/cases/rendering.py).",
]
_LETTERBOXING = [
    "Resize with Pillow's BILINEAR filter so that the longer side is input_size, rounding the other "
    "(imaging/preprocessing.py).",
    "Centre on a black square, rounding the offset down; repeat a grey channel three times.",
]
_PICTURES = (
    "Stack as uint8 [n, input_size, input_size, 3] in RGB order. Scaling and normalisation are inside the model."
)
_OVERVIEWS = (
    "For model.onnx, take `slices` evenly spread parts, and repeat them if there are fewer. Stack them as uint8 "
    "[n, input_size, input_size, 3 × slices × channels], part after part, with a channel that is there in the place "
    "of a missing one. Normalisation is inside the model."
)
_ALL_PARTS = (
    "That gives p_id. For the answer, give every picture of the item to parts.onnx as uint8 "
    "[n, input_size, input_size, 3], with black for a missing channel, and its `features` to pooling.onnx as "
    "[1, parts, channels, width] (imaging/cases/describing.py)."
)


def preprocessing_steps(model: StoredModel) -> list[str]:
    reading = model.reading
    if not reading.has_parts:
        return [_TILING if reading.tile_microns else _DECODING, *_LETTERBOXING, _PICTURES]
    steps = [_TILING] if reading.tile_microns else [_STACKING]
    if reading.channels:
        steps.append(_JOINING_CHANNELS)
    if reading.unit == "study":
        steps.append(_JOINING_VIEWS)
    if not reading.tile_microns:
        steps += _WINDOWING
    steps += [*_LETTERBOXING, _OVERVIEWS]
    return [*steps, _ALL_PARTS] if model.classifier.over_parts else steps
