"""Tells whole slides and their labels from plain pictures.

Reduced to a model's input, nothing of a slide's tissue could be seen. Its label and its macro picture carry names.
"""

import re
from pathlib import Path
from typing import Any

from ..limits import MAX_PIXELS, Unreadable, explaining_faults

SLIDE = "it is a whole slide, which needs --unit slide for one answer on it, or --unit tile for one on each tile"
LABEL_FILE = "it is a slide's label or macro picture, which may carry a name"
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SUFFIXES = (".svs", ".ndpi", ".scn", ".bif", ".mrxs", ".vms", ".vmu", ".vsi", ".svslide", ".qptiff", ".isyntax")
_SCANNERS = {"svs", "ndpi", "scn", "bif", "qpi", "philips"}  # as tifffile names their formats
_MOST_LEVELS, _LARGEST_LEVEL = 16, 0.6  # the second as a share of the full width
_WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
_LABEL_NAME = re.compile(r"^(slide ?)?(label|macro|overview)( ?image)?( \d+x\d+.*)?$", re.IGNORECASE | re.MULTILINE)
_LABEL_FILE_NAME = re.compile(r"(?P<slide>.+)[._ -](label|macro|barcode)\.(jpe?g|png|bmp|tiff?)", re.IGNORECASE)


def refuse_slide_name(path: Path) -> None:
    """Refuses a slide by its suffix, and a picture such as `A_macro.jpg` that lies beside the slide `A`."""
    if path.name.lower().endswith(_SUFFIXES):
        raise Unreadable(SLIDE)
    if match := _LABEL_FILE_NAME.fullmatch(path.name):
        slide = match["slide"]
        names = [slide + spelt for suffix in _SUFFIXES for spelt in (suffix, suffix.upper())]
        if slide.lower().endswith(_SUFFIXES) or any((path.parent / name).exists() for name in names):
            raise Unreadable(LABEL_FILE)


def is_label_name(name: str | None) -> bool:
    """Tells whether this is what files call the label or the macro picture within them."""
    return bool(_LABEL_NAME.search(name or ""))


def is_scanner_file(path: Path) -> bool:
    """Tells whether a slide is in a scanner's own format or in DICOM, and not in OME-TIFF or plain TIFF."""
    import tifffile

    if not _is_tiff(path) or path.suffix.lower() == ".ndpi":
        return True
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        return not file.is_ome and bool(page.flags & (_SCANNERS - {"qpi"}) or page.software.startswith("MedScan"))


def is_tiled_tiff(path: Path) -> bool:
    import tifffile

    if not _is_tiff(path):
        return False
    with explaining_faults(), tifffile.TiffFile(path) as file:
        return bool(file.pages.first.is_tiled)


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4) in TIFF_STARTS


def refuse_slide_tiff(file: Any) -> None:
    """Refuses a `tifffile.TiffFile` that is a slide. One smaller page beside a plain picture is only its preview."""
    page = file.pages.first
    marked = max(len(series.levels) for series in file.series)
    levels = max(marked, _levels_by_size(file))
    is_pyramid = levels > 2 or (levels == 2 and page.is_tiled) or (marked == 2 and file.is_ome)
    is_volume = "Z" in file.series[0].axes
    begins_with_label = len(file.series) > 1 and is_label_name(file.series[0].name)
    is_scan = page.is_tiled and (page.flags & _SCANNERS or page.imagewidth * page.imagelength > MAX_PIXELS)
    if (is_pyramid and not is_volume) or is_scan or begins_with_label:
        raise Unreadable(SLIDE)


def _levels_by_size(file: Any) -> int:
    """How many sizes of the first page it holds. tifffile knows levels only where their writer has marked them."""
    first = file.pages.first
    widths = {first.imagewidth}
    for page in (*(first.pages or ()), *file.pages[1:_MOST_LEVELS]):
        height, width = page.keyframe.imagelength, page.keyframe.imagewidth
        is_in_proportion = abs(height - first.imagelength * width / first.imagewidth) < 2
        if is_in_proportion and width < _LARGEST_LEVEL * first.imagewidth:
            widths.add(width)
    return len(widths)


def refuse_slide_dicom(dataset: Any) -> None:
    """Refuses a file of a DICOM slide, and so also its label and its overview."""
    if dataset.get("SOPClassUID") == _WHOLE_SLIDE_CLASS or "TotalPixelMatrixColumns" in dataset:
        raise Unreadable(SLIDE)
    if dataset.get("Modality") == "SM" and is_dicom_label(dataset):
        raise Unreadable(LABEL_FILE)


def is_dicom_label(dataset: Any) -> bool:
    """Tells whether a file of a DICOM slide is anything but one of its levels."""
    return any(kind in (dataset.get("ImageType") or "") for kind in ("LABEL", "OVERVIEW", "THUMBNAIL"))
