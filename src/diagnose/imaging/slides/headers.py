"""Tells which files are slides, and which of them belong to one."""

from collections.abc import Mapping

from ..files import Files
from ..formats.slides import SLIDE, is_dicom_label, is_tiled_tiff
from ..headers import DICOM, TIFF, Header
from ..limits import Unreadable, explaining_faults

NO_SLIDE = "it is no whole slide, and this project takes only those"
LABEL = "label or overview picture"  # the kind of a DICOM slide's file that is never opened


def slide_header(files: Files, path: str) -> Header:
    """Returns the header of a slide's file. Only that of DICOM says more than its kind."""
    try:
        header = files.header(path)
    except Unreadable as error:
        if str(error) != SLIDE:
            raise
        return _dicom_header(files, path) if _is_dicom(files, path) else Header(TIFF)
    if is_tiled_tiff(files.root / path):  # a small scan may have just one level
        return Header(TIFF)
    if header.is_image:
        raise Unreadable(NO_SLIDE)
    return header


def slide_key(path: str, header: Header) -> str:
    """Returns a text that all files of one slide share. OpenSlide looks for those of a series in one folder."""
    return f"slide {header.series} {path.rpartition('/')[0]}" if header.kind == DICOM else f"file {path}"


def slide_files(headers: Mapping[str, Header]) -> list[str]:
    """Returns the files of one slide, that of its largest level first."""
    return sorted(headers, key=lambda path: ([-side for side in headers[path].shape], path))


def _is_dicom(files: Files, path: str) -> bool:
    with (files.root / path).open("rb") as stream:
        return stream.read(132)[128:] == b"DICM"


def _dicom_header(files: Files, path: str) -> Header:
    from ..formats.dicom import identifiers

    dataset = files.dicom_fields(path)
    with explaining_faults():
        if is_dicom_label(dataset):
            return Header(LABEL)
        return Header(DICOM, (dataset.TotalPixelMatrixRows, dataset.TotalPixelMatrixColumns), **identifiers(dataset))
