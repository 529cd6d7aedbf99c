"""Reads an image file as a viewer shows it.

Exported models carry a copy of this file, so it imports nothing from the package.
"""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 80_000_000
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "JPEG2000")
_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".jp2", ".dcm", ".dicom", ".ima"}
_OTHER_IMAGES = {".heic", ".heif", ".avif", ".svs", ".ndpi", ".mha", ".mhd", ".nrrd"}
_TOO_LARGE = f"it has more than the limit of {MAX_PIXELS:,} pixels"
_IDENTIFIERS = dict(
    patient="PatientID", series="SeriesInstanceUID", study="StudyInstanceUID", instance="SOPInstanceUID"
)
_TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0

# A library's warning can quote a header field, and no header field may reach any output.
warnings.filterwarnings("ignore", module=r"pydicom|PIL")


class NotAnImage(Exception):
    """The file does not look like an image at all."""


class Unreadable(Exception):
    """The file looks like an image, but cannot be used. The message says why."""


@dataclass(frozen=True)
class Picture:
    stored: np.ndarray  # the pixels as the file has them, which identify the image
    values: np.ndarray  # [h, w] at full depth or uint8 [h, w, 3], upright
    low: float = 0  # the default window
    high: float = 255
    inverted: bool = False
    patient: str = ""  # DICOM identifiers, only for grouping and for matching a table's rows
    series: str = ""
    study: str = ""
    instance: str = ""

    def display(self) -> np.ndarray:
        """uint8, with the window applied."""
        shown = self.values
        if shown.dtype != np.uint8 or (self.low, self.high) != (0, 255):
            scale = 255 / max(self.high - self.low, 1e-30)
            shown = ((shown.astype(np.float32) - self.low) * scale).clip(0, 255).round().astype(np.uint8)
        return 255 - shown if self.inverted else shown


def read_picture(path: Path, ct_window: tuple[float, float] | None = None) -> Picture:
    """`ct_window` is a centre and a width in Hounsfield units. An `OSError` is a fault of the disk, not of the file."""
    name = path.name.lower()
    if name.startswith("._") or name == "dicomdir":
        raise NotAnImage
    if name.endswith((".nii", ".nii.gz")):
        raise Unreadable("it is a NIfTI volume; export its slices as single images")
    with path.open("rb") as stream:
        head = stream.read(132)
        stream.seek(0)
        try:
            if head[128:] == b"DICM" or head[:3] in (b"\x08\x00\x05", b"\x08\x00\x08", b"\x08\x00\x00"):
                return _read_dicom(stream, ct_window)
            return _read_raster(stream)
        except (Unreadable, NotAnImage):
            raise
        except Image.DecompressionBombError:
            raise Unreadable(_TOO_LARGE) from None
        except UnidentifiedImageError:
            if path.suffix.lower() in _OTHER_IMAGES:
                raise Unreadable("its format is not supported; convert it to PNG") from None
            if path.suffix.lower() in _SUFFIXES:
                raise Unreadable("it is not a valid image" if head else "it is empty") from None
            raise NotAnImage from None
        except Exception as error:  # decoders raise all kinds
            if isinstance(error, OSError) and error.errno is not None:
                raise
            raise Unreadable("it is truncated or damaged") from None


def _read_raster(stream: IO[bytes]) -> Picture:
    image: Any = Image.open(stream, formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise Unreadable(_TOO_LARGE)
    if image.format == "TIFF" and image.is_animated:
        first = image.size
        image.seek(1)
        if image.size == first:  # smaller pages are previews
            raise Unreadable("it is a stack of pages; export them as single images")
        image.seek(0)
    deep = image.mode.startswith(("I", "F"))
    inverted = deep and image.format == "TIFF" and image.tag_v2.get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO
    if not deep and image.has_transparency_data:
        image = image.convert("RGBA")
    elif not deep and image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    stored, upright = np.asarray(image), ImageOps.exif_transpose(image)
    if deep:
        values = np.asarray(upright).astype(np.float32)
        finite = values[np.isfinite(values)]
        low = float(finite.min())
        high = float(finite.max())
        return Picture(stored, np.nan_to_num(values, nan=low, posinf=high, neginf=low), low, high, inverted)
    if upright.mode == "RGBA":
        upright = Image.alpha_composite(Image.new("RGBA", upright.size, "black"), upright).convert("RGB")
    return Picture(stored, np.asarray(upright))


def _read_dicom(stream: IO[bytes], ct_window: tuple[float, float] | None) -> Picture:
    import pydicom
    from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

    header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
    if "Rows" not in header:
        raise Unreadable("it is a DICOM file with no image in it")
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise Unreadable("it is a multi-frame DICOM file; export its frames as single images")
    if header.Rows * header.Columns > MAX_PIXELS:
        raise Unreadable(_TOO_LARGE)
    stream.seek(0)
    dataset = pydicom.dcmread(stream, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        syntaxes = {(True, True): "1.2.840.10008.1.2", (False, True): "1.2.840.10008.1.2.1"}
        dataset.file_meta.TransferSyntaxUID = syntaxes.get(dataset.original_encoding, "1.2.840.10008.1.2.2")  # type: ignore[arg-type,assignment]
    dataset.pixel_array_options(index=0)
    stored, photometric = dataset.pixel_array, dataset.PhotometricInterpretation
    identifiers = {name: str(dataset.get(field) or "").strip() for name, field in _IDENTIFIERS.items()}
    if photometric == "PALETTE COLOR" or stored.ndim == 3:
        colour = stored if stored.ndim == 3 else apply_color_lut(stored, dataset)[..., :3]
        bits = dataset.BitsStored if stored.ndim == 3 else 16 if colour.max() > 255 else 8
        return Picture(stored, (colour >> max(bits - 8, 0)).astype(np.uint8), 0, 255, False, **identifiers)
    values = apply_modality_lut(stored, dataset)
    window = ct_window if dataset.get("Modality") == "CT" else None
    if window is None and (dataset.get("VOILUTSequence") or dataset.get("VOILUTFunction") == "SIGMOID"):
        values = apply_voi_lut(values.round().astype(np.int64), dataset)
    elif window is None and dataset.get("WindowWidth") and dataset.get("WindowCenter") is not None:
        window = float(np.ravel(dataset.WindowCenter)[0]), float(np.ravel(dataset.WindowWidth)[0])
    if window is None or window[1] <= 1:
        low = float(values.min())
        high = float(values.max())
    else:
        low = window[0] - window[1] / 2
        high = window[0] + window[1] / 2 - 1
    return Picture(stored, values.astype(np.float32), low, high, photometric == "MONOCHROME1", **identifiers)
