"""A DICOM frame as a viewer shows it (PS3.3 C.7.6.3 and C.11)."""

from dataclasses import replace
from itertools import chain, repeat
from typing import IO, Any

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array

from ..headers import Identifiers
from ..limits import NEEDS_SERIES, Unreadable, make_room
from ..picture import Picture, aspect_of, finite, in_strips, linear_bounds, tissue_range
from ..reading import Window
from .dicom_codecs import is_lossy_jpeg, plugin_for
from .dicom_colours import read_colours
from .slides import refuse_slide_dicom

START_BYTES = 1 << 16  # enough for a header, or for what precedes the samples of a compressed frame
_SYNTAXES = {(True, True): uid.ImplicitVRLittleEndian, (False, True): uid.ExplicitVRLittleEndian}
_SPACINGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio")


def read_dataset(stream: IO[bytes], *, pixels: bool) -> Dataset:
    """Returns a file's data set. The file may lack its preamble and its meta information."""
    dataset = pydicom.dcmread(stream, stop_before_pixels=not pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        encoding: Any = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = _SYNTAXES.get(encoding, uid.ExplicitVRBigEndian)
    return dataset


def starts_lossy_jpeg(stream: IO[bytes]) -> bool:
    """Tells whether a file holds lossy JPEG, by its header and the start of its pixels."""
    syntax = read_dataset(stream, pixels=False).file_meta.TransferSyntaxUID
    return is_lossy_jpeg(syntax, stream.read(START_BYTES))


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def admit_dicom(header: Dataset, *, alone: bool) -> None:
    """Refuses a file by its header, before its pixels are read. `alone` asks for a file with a single frame."""
    if "Rows" not in header:
        raise Unreadable("it is a DICOM file with no image in it")
    refuse_slide_dicom(header)
    if alone and frame_count(header) > 1:
        raise Unreadable(f"it is a multi-frame DICOM file, {NEEDS_SERIES}")
    make_room(header.Rows, header.Columns, frame_count(header))


def identifiers(dataset: Dataset) -> Identifiers:
    keywords = "PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"
    patient, study, series, instance = (str(dataset.get(keyword) or "").strip() for keyword in keywords)
    return Identifiers(patient=patient, study=study, series=series, instance=instance)


def of_frame(dataset: Dataset, index: int, group: str) -> Dataset:
    """Returns what holds a functional group's attributes for this frame. A classic file has them at its top level."""
    per_frame, shared = (dataset.get(f"{kind}FunctionalGroupsSequence") or [] for kind in ("PerFrame", "Shared"))
    holders = [per_frame[index], *shared] if index < len(per_frame) else shared
    return next((holder.get(group)[0] for holder in holders if holder.get(group)), dataset)


def numbers(holder: Dataset, keyword: str) -> list[float]:
    """Returns an attribute's numbers, or none where it is missing, empty or no number."""
    try:
        value = holder.get(keyword)
        values = [float(part) for part in (value if hasattr(value, "append") else [value])]
    except (TypeError, ValueError):
        return []
    return values if all(map(np.isfinite, values)) else []


def number(holder: Dataset, keyword: str, default: float = 0) -> float:
    return next(iter(numbers(holder, keyword)), default)


def pixel_spacing(dataset: Dataset, index: int) -> list[float]:
    """Returns the distance between rows, and that between columns."""
    measures = of_frame(dataset, index, "PixelMeasuresSequence")
    candidates = (numbers(holder, keyword) for keyword in _SPACINGS for holder in (measures, dataset))
    return next((pair for pair in candidates if len(pair) == 2 and aspect_of(*pair)), [1.0, 1.0])


def read_frame(dataset: Dataset, index: int, ct_window: Window | None, *, tables: bool = True) -> Picture:
    """Returns one frame. Without `tables`, a VOI table is passed over, so that the values stay the modality's."""
    plane = of_frame(dataset, index, "PlaneOrientationSequence")
    return replace(
        _decoded(dataset, index, ct_window, tables),
        **identifiers(dataset),
        aspect=aspect_of(*pixel_spacing(dataset, index)) or 1.0,
        orientation=tuple(numbers(plane, "ImageOrientationPatient")),
        is_lossy_jpeg=is_lossy_jpeg(dataset.file_meta.TransferSyntaxUID, dataset.get("PixelData", b"")),
    )


def _decoded(dataset: Dataset, index: int, ct_window: Window | None, tables: bool) -> Picture:
    photometric = dataset.PhotometricInterpretation
    if dataset.SamplesPerPixel > 1:
        return read_colours(dataset, index)
    stored = pixel_array(dataset, index=index, decoding_plugin=plugin_for(dataset))
    if photometric == "PALETTE COLOR":
        colour = apply_color_lut(stored, dataset)[..., :3]
        return Picture(stored, (colour >> (8 if colour.max() > 255 else 0)).astype(np.uint8))

    values = _modality_values(stored, of_frame(dataset, index, "PixelValueTransformationSequence"))
    picture = Picture(stored, values, inverted=photometric == "MONOCHROME1", has_window=True)
    voi = of_frame(dataset, index, "FrameVOILUTSequence")
    picture = replace(picture, windows=_windows(voi), modality=str(dataset.get("Modality") or ""))
    padding = _padding(stored, dataset)
    if ct_window and dataset.get("Modality") == "CT":
        picture = _between(picture, *linear_bounds(ct_window))
    elif tables and voi.get("VOILUTSequence"):
        picture = _through_table(picture, voi.VOILUTSequence[0], dataset)
    elif shown := _in_file_window(picture, voi):
        picture = shown
    else:
        tissue = values if padding is None else values[~padding]
        picture = replace(_between(picture, *tissue_range(tissue)), has_window=False)
    if padding is not None:
        tissue = picture.values[~padding]
        black = max(tissue.max(), picture.high) if picture.inverted else min(tissue.min(), picture.low)
        picture.values[padding] = black
    return picture


def _between(picture: Picture, low: float, high: float) -> Picture:
    return replace(picture, low=low, high=high)


def _modality_values(stored: np.ndarray, holder: Dataset) -> np.ndarray:
    if holder.get("ModalityLUTSequence"):
        return apply_modality_lut(stored, holder).astype(np.float32)
    slope, intercept = number(holder, "RescaleSlope") or 1.0, number(holder, "RescaleIntercept")
    return finite(in_strips(lambda strip: (strip * slope + intercept).astype(np.float32), stored))


def _in_file_window(picture: Picture, voi: Dataset) -> Picture | None:
    centres, width = numbers(voi, "WindowCenter"), number(voi, "WindowWidth")
    function = str(voi.get("VOILUTFunction") or "").strip().upper()
    if centres and width > 0 and function in ("SIGMOID", "LINEAR_EXACT"):
        exact = _between(picture, centres[0] - width / 2, centres[0] + width / 2)
        return replace(exact, sigmoid=function == "SIGMOID", exact=True)
    return _between(picture, *linear_bounds((centres[0], width))) if centres and width > 1 else None


def _windows(voi: Dataset) -> tuple[tuple[str, float, float], ...]:
    explained = voi.get("WindowCenterWidthExplanation") or []
    names = chain([explained] if isinstance(explained, str) else map(str, explained), repeat(""))
    windows = zip(names, numbers(voi, "WindowCenter"), numbers(voi, "WindowWidth"), strict=False)
    return tuple(window for window in windows if window[2] > 0)


def _through_table(picture: Picture, table: Dataset, dataset: Dataset) -> Picture:
    """The table's whole output range is black to white, and the values are no longer the modality's.

    pydicom's own lookup overflows on entries of 8 bits.
    """
    entries, first, bits = table.LUTDescriptor
    entries = entries % 65536 or 65536
    if first >= 32768 and (dataset.PixelRepresentation or picture.values.min() < 0):
        first -= 65536
    if isinstance(table.LUTData, bytes):
        word = ">u2" if dataset.file_meta.TransferSyntaxUID == uid.ExplicitVRBigEndian else "<u2"
        levels = np.frombuffer(table.LUTData, word)
    else:
        levels = np.array(table.LUTData, "<u2", ndmin=1)
    if len(levels) < entries:  # two entries of 8 bits in each word
        levels = levels.astype("<u2").view(np.uint8)
    outputs = levels[:entries].astype(np.float32)
    values = in_strips(lambda strip: outputs.take(strip.round().astype(np.int64) - first, mode="clip"), picture.values)
    return replace(picture, values=values, low=0, high=max(2**bits - 1, float(outputs.max())), windows=(), modality="")


def _padding(stored: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    """Where the pixels are no part of the picture, if some are and some are not."""
    limits = [dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    limits = [int.from_bytes(limit, "little") if isinstance(limit, bytes) else limit for limit in limits]
    if limits[0] is None or stored.dtype.kind == "f":
        return None
    ends = np.array([limit for limit in limits if limit is not None]).astype(stored.dtype)  # also mends a wrong sign
    padding = (stored >= ends.min()) & (stored <= ends.max())
    return padding if padding.any() and not padding.all() else None
