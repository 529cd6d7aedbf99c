"""Tells whole slides, which are left out: reduced to a model's input, nothing of their tissue could be seen."""

from typing import Any

from ..limits import Unreadable

SLIDE = "it is a whole slide or a pyramid, which would shrink to one small picture; cut it into tiles"
_SUFFIXES = (".svs", ".ndpi", ".scn", ".bif", ".mrxs", ".vms", ".vmu", ".vsi", ".svslide", ".qptiff", ".isyntax")
_SCANNERS = {"svs", "ndpi", "scn", "bif", "qpi", "philips"}  # as tifffile names their formats
_MOST_LEVELS, _LARGEST_LEVEL = 16, 0.6  # the second as a share of the full width
_WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"


def refuse_slide_name(name: str) -> None:
    if name.lower().endswith(_SUFFIXES):
        raise Unreadable(SLIDE)


def refuse_slide_tiff(file: Any) -> None:
    """Refuses a `tifffile.TiffFile` that is a slide. One smaller page beside a plain picture is only its preview."""
    page = file.pages.first
    marked = max(len(series.levels) for series in file.series)
    levels = max(marked, _levels_by_size(file))
    is_pyramid = levels > 2 or (levels == 2 and page.is_tiled) or (marked == 2 and file.is_ome)
    is_volume = "Z" in file.series[0].axes
    if (is_pyramid and not is_volume) or (page.is_tiled and page.flags & _SCANNERS):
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
