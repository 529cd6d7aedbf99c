"""Writes one picture as a slide of each format, with a label that no output may show."""

import io
import struct
from functools import cache

import numpy as np
import tifffile
from PIL import Image

from diagnose.data.phantom.slides import LABEL_COLOUR, phantom_slide

LABEL = np.full((70, 90, 3), LABEL_COLOUR, np.uint8)  # in the proportions of a phantom's slide


@cache
def drawn_slide(seed=0, label="tumour"):
    return phantom_slide(label, np.random.default_rng(seed))


def shows_label(pixels):
    red, green, blue = np.moveaxis(np.asarray(pixels, int).reshape(*np.shape(pixels)[:2], -1, 3), -1, 0)
    return bool(((red < 40) & (green > 215) & (blue > 215)).any())


def damage(path, segment):
    """Overwrites the start of one segment of the largest level."""
    with tifffile.TiffFile(path) as file, path.open("r+b") as stream:
        stream.seek(file.pages.first.dataoffsets[segment])
        stream.write(bytes(600))


def reduced(pixels, factor):
    return np.asarray(Image.fromarray(pixels).reduce(factor))


def write_ome(path, pixels, microns=1.0, *, in_planes=False, **options):
    """The label comes first, and the levels are SubIFDs."""
    sizes = {f"PhysicalSize{axis}": 1000 * microns for axis in "XY" if microns}
    sizes |= {f"PhysicalSize{axis}Unit": "nm" for axis in "XY" if microns}
    axes = "CYX" if in_planes else "YXS"
    options = {"tile": (96, 96), "photometric": "minisblack" if in_planes else "rgb", **options}
    levels = [np.moveaxis(level, 2, 0) if in_planes else level for level in (pixels, reduced(pixels, 4))]
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(LABEL, metadata={"Name": "label image"})
        file.write(levels[0], subifds=1, metadata={"axes": axes, "Name": "scan", **sizes}, **options)
        file.write(levels[1], subfiletype=1, **options)
    return path


def write_pyramid(path, pixels, microns=1.0, **options):
    """A plain TIFF with a page for each level. Its label is marked as a reduced picture, like those."""
    options = {"tile": (96, 96), "metadata": None, "photometric": "rgb", **options}
    with tifffile.TiffWriter(path) as file:
        file.write(pixels, resolution=(1e4 / microns,) * 2, resolutionunit="CENTIMETER", **options)
        file.write(reduced(pixels, 4), subfiletype=1, **options)
        file.write(LABEL, subfiletype=1, **options | {"description": "label"})
    return path


def write_dicom_slide(folder, pixels, microns=1.0, series="1.2.3", patient="anna"):
    """Two levels, a label and an overview. Returns the file of the largest level."""
    from pydicom import Dataset, FileMetaDataset, uid

    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "a-label": (LABEL, 1, ["ORIGINAL", "PRIMARY", "LABEL", "NONE"]),
        "b-overview": (LABEL, 1, ["ORIGINAL", "PRIMARY", "OVERVIEW", "NONE"]),
        "c-small": (reduced(pixels, 4), 4, ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED"]),
        "d-full": (pixels, 1, ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]),
    }
    for number, (name, (level, factor, image_type)) in enumerate(files.items()):
        height, width = level.shape[:2]
        rows, columns = (96, 96) if "VOLUME" in image_type else (height, width)
        padded = np.pad(level, ((0, -height % rows), (0, -width % columns), (0, 0)), constant_values=255)
        frames = padded.reshape(-1, rows, padded.shape[1] // columns, columns, 3).swapaxes(1, 2)
        dataset, shared, measures = Dataset(), Dataset(), Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.SOPClassUID, dataset.Modality = uid.VLWholeSlideMicroscopyImageStorage, "SM"
        dataset.set_pixel_data(np.ascontiguousarray(frames).reshape(-1, rows, columns, 3), "RGB", 8)
        dataset.PatientID, dataset.SeriesInstanceUID, dataset.SOPInstanceUID = patient, series, f"{series}.{number}"
        dataset.ImageType, dataset.DimensionOrganizationType = image_type, "TILED_FULL"
        dataset.TotalPixelMatrixRows, dataset.TotalPixelMatrixColumns = height, width
        measures.PixelSpacing = [factor * microns / 1000] * 2
        shared.PixelMeasuresSequence = [measures]
        dataset.SharedFunctionalGroupsSequence = [shared]
        dataset.save_as(folder / f"{series}-{name}.dcm", enforce_file_format=True)
    return folder / f"{series}-d-full.dcm"


def write_leica(path, pixels, corner):
    """An SCN file, whose scan lies at `corner` on a larger canvas. A pixel is a micron."""
    height, width = pixels.shape[:2]
    description = f"""<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
    <collection sizeX="{4000 * width}" sizeY="{4000 * height}"><image>
    <pixels><dimension sizeX="{width}" sizeY="{height}" r="0" ifd="0"/></pixels>
    <view sizeX="{1000 * width}" sizeY="{1000 * height}" offsetX="{1000 * corner[0]}" offsetY="{1000 * corner[1]}"/>
    <scanSettings><objectiveSettings><objective>10</objective></objectiveSettings><illuminationSettings>
    <illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings></image></collection></scn>"""
    resolution = {"resolution": (1e4, 1e4), "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(path, pixels, tile=(96, 96), description=description, metadata=None, **resolution)
    return path


def write_ndpi(path, pixels):
    """A TIFF with offsets of 64 bits and one JPEG a level. The macro picture has the lens -1. A pixel is a micron."""
    content, link = bytearray(b"II*\0" + bytes(8)), 4
    for lens, level in ((10, pixels), (2.5, reduced(pixels, 4)), (-1, LABEL)):
        (height, width), jpeg = level.shape[:2], io.BytesIO()
        Image.fromarray(level).save(jpeg, "JPEG", quality=95, subsampling=0, restart_marker_blocks=4 * (lens > 0))
        resolution = len(content)
        content += struct.pack("<II", 10_000, 1) + jpeg.getvalue()
        longs = {256: width, 257: height, 273: resolution + 8, 278: height, 279: jpeg.tell(), 296: 3, 65420: 1}
        entries = {tag: struct.pack("<HHII", tag, 4, 1, value) for tag, value in longs.items()}
        entries |= {tag: struct.pack("<HHII", tag, 5, 1, resolution) for tag in (282, 283)}
        entries |= {65421: struct.pack("<HHIf", 65421, 11, 1, lens), 65424: struct.pack("<HHIi", 65424, 9, 1, 0)}
        struct.pack_into("<Q", content, link, len(content))
        content += struct.pack("<H", len(entries)) + b"".join(entries[tag] for tag in sorted(entries))
        link = len(content)
        content += bytes(8 + 4 * len(entries))
    path.write_bytes(content)
