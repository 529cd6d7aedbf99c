"""Reads files of any format by their path within a folder."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import IO, TYPE_CHECKING

from PIL import Image, UnidentifiedImageError

from .formats.raster import open_raster, read_raster
from .formats.slides import TIFF_STARTS, refuse_slide_dicom, refuse_slide_name
from .formats.volumes import open_volume, volume_format
from .headers import DICOM, PICTURE, TIFF, VOLUME, Header
from .limits import NEEDS_SERIES, NotAnImage, Unreadable, check_size, explaining_faults
from .picture import Picture
from .reading import Window

if TYPE_CHECKING:
    from pydicom import Dataset

    from .formats.tiff import TiffPages

Frames = Callable[[int], Picture]
_PACKED = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar")


class Files:
    """Each method raises `NotAnImage`, `Unreadable`, or an `OSError` for a fault of the disk."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def picture(self, path: str, ct_window: Window | None = None) -> Picture:
        """Returns the picture of a file that holds just one."""
        return self.frames(path, ct_window, alone=True)(0)

    def header(self, path: str) -> Header:
        with explaining_faults():
            kind = self._kind(path)
            if kind == DICOM:
                return self._dicom_header(path)
            if kind == VOLUME:
                is_segmentation = path.lower().endswith((".seg.nrrd", ".seg.nhdr"))
                return Header("segmentation object") if is_segmentation else open_volume(self.root / path).header
            if path.lower().endswith(_PACKED):
                raise Unreadable("it is a packed archive; unpack it")
            if pages := self._tiff(path, kind):
                shape, seconds = (pages.rows, pages.columns), 0.1 if pages.is_clip else None
                return Header(TIFF, shape, volumes=pages.count, depth=pages.depth, frame_seconds=seconds)
            with open_raster(self.root / path) as image:
                check_size(image.height, image.width)
                return Header(PICTURE, (image.height, image.width))

    def frames(self, path: str, ct_window: Window | None = None, *, alone: bool = False) -> Frames:
        """Opens a file, and returns a function that decodes one of its frames. `alone` refuses a file of several."""
        with explaining_faults():
            return explaining_faults()(self._frames(path, ct_window, alone))

    def may_be_lossy_jpeg(self, path: str) -> bool:
        """Tells whether a file may be DICOM with lossy JPEG in it, and reads little more than its header for that."""
        from .formats.dicom import starts_lossy_jpeg

        if self._kind(path) != DICOM:
            return False
        with explaining_faults(), self._dicom_stream(path) as stream:
            return starts_lossy_jpeg(stream)

    def dicom_fields(self, path: str) -> "Dataset":
        """Returns a DICOM file's whole header."""
        from .formats.dicom import read_dataset

        with explaining_faults(), self._dicom_stream(path) as stream:
            return read_dataset(stream, pixels=False)

    def _kind(self, path: str) -> str:
        name = Path(path).name.lower()
        if name.startswith("._"):
            raise NotAnImage
        refuse_slide_name(self.root / path)
        with (self.root / path).open("rb") as stream:
            head = stream.read(132)
        if volume_format(self.root / path):
            return VOLUME
        # With no preamble, a file starts with a low element of group 2 or 8.
        is_bare = head[:2] in (b"\2\0", b"\x08\0") and head[3:4] == b"\0" and head[2] <= 0x60
        if head[128:] == b"DICM" or head[:4] == b"DICM" or is_bare or head[:3] == b"\0\x08\0":
            return DICOM
        return TIFF if head[:4] in TIFF_STARTS else PICTURE

    def _frames(self, path: str, ct_window: Window | None, alone: bool) -> Frames:
        kind = self._kind(path)
        if kind == DICOM:
            return self._dicom_frames(path, ct_window, alone=alone)
        if kind == VOLUME:
            if alone:
                raise Unreadable(f"it is a {volume_format(self.root / path)} volume, {NEEDS_SERIES}")
            return open_volume(self.root / path).picture
        if pages := self._tiff(path, kind):
            if alone and pages.count * pages.depth > 1:
                raise Unreadable(f"it is a stack of pages, {NEEDS_SERIES}")
            return pages.picture
        return lambda _: read_raster(self.root / path)

    def _tiff(self, path: str, kind: str) -> "TiffPages | None":
        """Returns None for another format, and for a TIFF file that Pillow reads whole."""
        if kind != TIFF:
            return None
        from .formats.tiff import TiffPages

        pages = TiffPages(self.root / path)
        if pages.count * pages.depth > 1 or pages.has_channels:
            return pages
        try:
            Image.open(self.root / path, formats=["TIFF"]).close()
        except UnidentifiedImageError:
            return pages
        return None

    def _dicom_header(self, path: str) -> Header:
        from .formats.dicom import read_dataset
        from .formats.dicom_headers import check_length, describe

        if Path(path).name.lower() == "dicomdir":  # which can be large
            return Header("directory file")
        with self._dicom_stream(path) as stream:
            dataset = read_dataset(stream, pixels=False)
            header = describe(dataset)
            if header.is_image:
                check_length(stream, dataset)
        return header

    def _dicom_frames(self, path: str, ct_window: Window | None, *, alone: bool) -> Frames:
        from .formats.dicom import read_frame

        dataset = self._dataset(path, alone=alone)
        refuse_slide_dicom(dataset)  # a PACS tells only the sizes beforehand
        tables = alone or dataset.get("Modality") not in ("CT", "MR")  # a volume keeps its units
        return lambda index: read_frame(dataset, index, ct_window, tables=tables)

    def _dataset(self, path: str, *, alone: bool) -> "Dataset":
        from .formats.dicom import admit_dicom, read_dataset

        if Path(path).name.lower() == "dicomdir":
            raise NotAnImage
        with self._dicom_stream(path) as stream:
            admit_dicom(read_dataset(stream, pixels=False), alone=alone)
            stream.seek(0)
            return read_dataset(stream, pixels=True)

    def _dicom_stream(self, path: str) -> IO[bytes]:
        """pydicom reads a file without its preamble only if the prefix is gone too."""
        stream = (self.root / path).open("rb")
        if not stream.peek(6).startswith(b"DICM\2\0"):
            return stream
        with stream:
            return io.BytesIO(stream.read()[4:])


def read_picture(path: Path, ct_window: Window | None = None) -> Picture:
    """Returns the picture of a file that holds one. An `OSError` is a fault of the disk, not of the file."""
    return Files(path.parent).picture(path.name, ct_window)
