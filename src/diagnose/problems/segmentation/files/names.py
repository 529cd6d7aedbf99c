"""What the masks of a project's images are called. It reads no mask, and so is quick to import."""

from diagnose.data.items import TEST_PREFIX
from diagnose.problems.project_view import ProjectView

# That people add to an image's name.
ENDINGS = ("mask", "masks", "seg", "segmentation", "label", "labels", "labelmap", "gt")
FOLDERS = (*ENDINGS, "segmentations", "structures", "annotations", "labelstr", "labelsts")
FINAL, ORIGINAL = "final", "original"  # in MONAI Label's folder `labels`: the readers' masks, and the model's


def mask_name_of(state: ProjectView) -> dict[str, str]:
    from diagnose.imaging.masks.writing import mask_names

    paths = [item.path.replace(TEST_PREFIX, "test/", 1) for item in state.items.values()]
    frames = [item.files[0].frames for item in state.items.values()]
    return dict(zip(state.items, mask_names(paths, frames), strict=True))
