"""What a folder of images with masks says of the project, or of the training, that is made from it."""

from contextlib import suppress
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.imaging.masks.formats.challenge_folders import BACKGROUND, IGNORE, MASK_FOLDERS
from diagnose.learning.mask_settings import MaskObjective, MaskSettings
from diagnose.problems.segmentation.answers import MOST_CLASSES
from diagnose.project.folder import ProjectFolder

METHODS: dict[str, MaskObjective] = {"baseline": "supervised", "vat": "vat", "mean-teacher": "mean-teacher"}


def images_and_masks(data: Path, masks: Path | None) -> tuple[Path, Path] | None:
    """If `data` is a folder that has masks, in one of the usual layouts."""
    images = data / "images" if (data / "images").is_dir() else data
    if masks or not data.is_dir() or (data / "params.yaml").exists():
        return (images, masks) if masks else None
    return next(
        ((images, data / name) for name in (MASK_FOLDERS[0], "masks", "labels") if (data / name).is_dir()), None
    )


def task_of_data(data: Path, masks: Path | None = None) -> dict[str, str]:
    """As a setting of a training, where the data fixes it."""
    if images_and_masks(data, masks):
        return {"regimen.task": "segmentation"}
    task = ProjectFolder(data).settings.task if (data / "params.yaml").is_file() else None
    return {"regimen.task": task} if task in ("ordinal", "segmentation") else {}


def has_mask_files(data: Path, masks: Path | None = None) -> bool:
    return task_of_data(data, masks).get("regimen.task") == "segmentation"


def default_method(data: Path, masks: Path | None = None) -> str:
    if not has_mask_files(data, masks):
        return "vat"
    settings = ProjectFolder(data).settings.masks if (data / "params.yaml").is_file() else MaskSettings()
    return next(method for method, objective in METHODS.items() if objective == settings.objective)


def classes_in(masks: Path) -> list[str]:
    """The names of the segments, or else the values themselves."""
    from diagnose.imaging.archives.folders import LeftOut, attempt
    from diagnose.imaging.limits import Unreadable
    from diagnose.imaging.masks import UNJUDGED
    from diagnose.imaging.masks.formats.colours import BLACK, CLEAR, values_in
    from diagnose.imaging.masks.formats.reading import read_layers
    from diagnose.imaging.masks.legend import Legend

    names: dict[str, None] = {}
    values: set[int] = set()
    for path in sorted(filter(Path.is_file, masks.rglob("*"))):
        for layer in [] if isinstance(layers := attempt(read_layers, path), LeftOut) else layers:
            names |= {name: None for name in layer.names.values() if name.casefold() not in (BACKGROUND, IGNORE)}
            with suppress(Unreadable):  # the import names it
                values.update(Legend(["1"]).paints(layer, values_in(layer.values))[1])
    values -= {BLACK, CLEAR, UNJUDGED}  # which is white too: the only class, or a ground
    if names or not values or (len(values) == 1 and max(values) > MOST_CLASSES):
        return list(names) or ["1"]
    if max(values) > MOST_CLASSES:
        raise UserError(f"The masks in {masks} hold other values than 1, 2 and so on. Name the classes with --classes.")
    return [str(value) for value in range(1, max(*values, 1) + 1)]
