"""What the masks of a project's images are called. It reads no mask, and so is quick to import."""

from pathlib import Path

from diagnose.project.state import State
from diagnose.project.storage.index.items import TEST_PREFIX

# That people add to an image's name.
ENDINGS = ("mask", "masks", "seg", "segmentation", "label", "labels", "labelmap", "gt")
FOLDERS = (*ENDINGS, "segmentations", "structures", "annotations", "labelstr", "labelsts")
FINAL, ORIGINAL = "final", "original"  # in MONAI Label's folder `labels`: the readers' masks, and the model's
_OF_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".json")


def mask_name_of(state: State) -> dict[str, str]:
    from diagnose.imaging.masks.writing import mask_names

    paths = [item.path.replace(TEST_PREFIX, "test/", 1) for item in state.items.values()]
    frames = [item.files[0].frames for item in state.items.values()]
    return dict(zip(state.items, mask_names(paths, frames), strict=True))


def holds_masks(state: State, given: Path) -> bool:
    """Whether an import of this file or folder is one of masks."""
    return state.settings.task == "segmentation" and given.exists() and given.suffix.lower() not in _OF_TABLES
