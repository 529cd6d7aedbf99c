"""Which files of a folder are masks that readers have drawn."""

from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.imaging.archives.folders import LeftOut, attempt, list_files
from diagnose.imaging.masks.formats.challenge_folders import MASK_FOLDERS
from diagnose.imaging.masks.formats.reading import read_layers
from diagnose.problems.project_view import ProjectView
from diagnose.problems.segmentation.files.names import FINAL, ORIGINAL, mask_name_of


def list_masks(state: ProjectView, given: Path) -> tuple[Path, list[str]]:
    """A folder, and the paths within it. The project's own images are no masks."""
    if not given.is_dir():
        # Its folders may be part of its name, as in patient-1/series-2.nii.gz.
        known, whole = {name.casefold() for name in mask_name_of(state).values()}, given.absolute()
        tails = {folder: whole.relative_to(folder).as_posix() for folder in reversed(whole.parents)}
        root = next((folder for folder, tail in tails.items() if tail.casefold() in known), whole.parent)
        return root, [tails[root]]
    parts = [name for name in (MASK_FOLDERS[0], "masks", "labels") if (given / name).is_dir()]
    is_whole_set = parts and any((given / name).exists() for name in ("images", "imagesTr", "round.json"))
    folder = given / parts[0] if is_whole_set else given
    images = state.images
    own = {(images / file.file).resolve() for file in state.files} if images else set()
    series = {path.parent for path in own if path.suffix.lower() in ("", ".dcm")}  # and all their other slices
    listing = list_files(folder)
    if listing.failed:
        raise UserError(f"Nothing was imported: {': '.join(min(listing.failed.items()))}.")
    names = [name for name in sorted(listing.files) if not Path(name).name.startswith(".")]
    paths = {name: (folder / name).resolve() for name in names if not _is_a_models(folder, name)}
    return folder, [
        name for name, path in paths.items() if path not in own and (path.parent not in series or _is_seg(path))
    ]


def _is_a_models(folder: Path, name: str) -> bool:
    """MONAI Label keeps what its model drew beside what readers gave, under another tag than `final`."""
    folders = [folder.resolve().name, *name.split("/")[:-1]]
    if "labels" not in folders[:-1]:
        return False
    at = folders.index("labels")
    has_final = folder.joinpath(*folders[1 : at + 1], FINAL).is_dir()
    return folders[at + 1] == ORIGINAL or (has_final and folders[at + 1] != FINAL)


def _is_seg(path: Path) -> bool:
    return not isinstance(attempt(read_layers, path), LeftOut)
