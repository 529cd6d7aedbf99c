"""How users lay out their masks: the usual names, the Decathlon's and nnU-Net's folders, and MONAI Label's."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from diagnose.base.errors import UserError
from diagnose.data.items import TEST_PREFIX
from diagnose.data.tables import read_text
from diagnose.imaging.archives.folders import LeftOut, attempt, list_files
from diagnose.imaging.masks.formats.reading import read_layers
from diagnose.imaging.masks.layers import MaskLayer
from diagnose.imaging.masks.writing import mask_names
from diagnose.problems.parts.project_view import ProjectView

ENDINGS = ("mask", "masks", "seg", "segmentation", "label", "labels", "labelmap", "gt")  # added to an image's name
_MADE = "(?:pred(?:icted|iction)?s?|out(?:put)?s?|auto)"  # a model's script adds it to a name, or calls a folder so
OF_A_MACHINE = re.compile(rf"[-_. ]{_MADE}(?![a-z\d])|(?<![^/]){_MADE}[-_ /]", re.IGNORECASE)
FOLDERS = (*ENDINGS, "segmentations", "structures", "annotations", "labelstr", "labelsts")
MASK_FOLDERS = ("labelsTr", "labelsTs")  # of the Decathlon and nnU-Net
FINAL, ORIGINAL = "final", "original"  # in MONAI Label's folder `labels`: the readers' masks, and the model's
FORMATS = "PNG, NIfTI, NRRD, DICOM SEG or RTSTRUCT file"


class DatasetDescription(NamedTuple):
    """What the dataset.json of a Decathlon or nnU-Net folder says."""

    root: Path
    names: dict[int, str]  # of the masks' values, without the background
    channels: list[str]  # their names, if a case has several


def read_description(folder: Path) -> DatasetDescription | None:
    """Returns the description of such a folder, or of the one that these images or masks belong to."""
    root = folder.parent if folder.name.startswith(("labelsT", "imagesT")) else folder
    path = root / "dataset.json"
    if not path.is_file():
        return None
    text = read_text(path)
    try:
        content = json.loads(text)
        labels, numbered = content["labels"], content.get("channel_names") or content.get("modality") or {}
        channels = [str(numbered[key]) for key in sorted(numbered, key=int)] if len(numbered) > 1 else []
        has_regions = any(isinstance(value, list) and len(value) > 1 for value in labels.values())
        is_decathlon = all(key.isdecimal() for key in labels)  # nnU-Net has them the other way round
        pairs = labels.items() if is_decathlon else ((value, name) for name, value in labels.items())
        names = {int(value[0] if isinstance(value, list) else value): str(name) for value, name in pairs}
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise UserError(f'{path} is not as the Decathlon and nnU-Net write it, with "labels". Mend it.') from None
    if has_regions:
        raise UserError(f"{path} has regions that overlap. Give each value of the masks a name of its own there.")
    # The channels of a colour picture lie in one file.
    is_picture = str(content.get("file_ending")).lower() in (".png", ".bmp", ".tif", ".tiff", ".jpg", ".jpeg")
    has_channels = len(channels) > 1 and (not is_picture or any(root.glob("imagesT[rs]/*_0001.*")))
    classes = {value: name for value, name in names.items() if value}
    return DatasetDescription(root, classes, _channel_names(channels) if has_channels else [])


def _channel_names(written: list[str]) -> list[str]:
    """nnU-Net chooses a normalisation by the name, so two channels may have the same. Those get their numbers."""
    names = [re.sub(r"[\W_]+", "-", name).strip("-") or "channel" for name in written]
    counts = Counter(name.casefold() for name in names)
    return [name if counts[name.casefold()] == 1 else f"{name}-{number}" for number, name in enumerate(names)]


def mask_names_of(project: ProjectView) -> dict[str, str]:
    """Returns the path that we give each item's mask, within a folder of masks."""
    paths = [item.path.replace(TEST_PREFIX, "test/", 1) for item in project.items.values()]
    frames = [item.files[0].frames for item in project.items.values()]
    names = mask_names(paths, frames, are_cases=bool(project.settings.channels))
    return dict(zip(project.items, names, strict=True))


def masks_folder_in(folder: Path) -> Path | None:
    """Returns the folder of masks that a whole data set has beside its images."""
    return next(filter(Path.is_dir, (folder / name for name in (MASK_FOLDERS[0], "masks", "labels"))), None)


def list_masks(project: ProjectView, path: Path) -> tuple[Path, list[str]]:
    """Returns the folder that an import reads, and the paths within it. The project's own images are no masks."""
    if not path.is_dir():
        # A file's folders may be part of its name, as in patient-1/series-2.nii.gz.
        ours, file = {name.casefold() for name in mask_names_of(project).values()}, path.absolute()
        tails = {folder: file.relative_to(folder).as_posix() for folder in reversed(file.parents)}
        root = next((folder for folder, tail in tails.items() if tail.casefold() in ours), file.parent)
        return root, [tails[root]]
    is_whole_set = any((path / name).exists() for name in ("images", "imagesTr", "round.json"))
    folder = (masks_folder_in(path) or path) if is_whole_set else path
    archive = project.images
    images = {(archive / file.file).resolve() for file in project.files} if archive else set()
    series_folders = {image.parent for image in images if image.suffix.lower() in ("", ".dcm")}

    def is_image(file: Path) -> bool:
        return file in images or (file.parent in series_folders and isinstance(attempt(read_layers, file), LeftOut))

    listing = list_files(folder)
    if listing.failed:
        raise UserError(f"Nothing was taken: {': '.join(min(listing.failed.items()))}.")
    names = [name for name in sorted(listing.files) if not Path(name).name.startswith(".")]
    return folder, [name for name in names if not _is_a_draft(folder, name) and not is_image((folder / name).resolve())]


def layers_in(path: Path, *, may_be_other: bool = False) -> list[MaskLayer]:
    """Returns what a mask's file holds, or refuses it. With `may_be_other`, a file that is no image gives nothing."""
    layers = attempt(read_layers, path)
    if not isinstance(layers, LeftOut):
        return layers
    if layers.reason or not may_be_other:
        raise UserError(layers.reason or f"it is no {FORMATS}")
    return []


def _is_a_draft(folder: Path, name: str) -> bool:
    """MONAI Label keeps what its model drew beside what readers gave, under another tag than `final`."""
    folders = [folder.resolve().name, *name.split("/")[:-1]]
    if "labels" not in folders[:-1]:
        return False
    tag = folders.index("labels") + 1
    has_final = folder.joinpath(*folders[1:tag], FINAL).is_dir()
    return folders[tag] == ORIGINAL or (has_final and folders[tag] != FINAL)
