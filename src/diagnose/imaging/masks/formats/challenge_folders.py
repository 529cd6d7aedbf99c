"""The folders of the Medical Segmentation Decathlon and of nnU-Net, which a dataset.json describes."""

import json
from dataclasses import dataclass
from pathlib import Path

from diagnose.base.errors import UserError
from diagnose.data.tables import read_text

DESCRIPTION = "dataset.json"
MASK_FOLDERS = ("labelsTr", "labelsTs")
BACKGROUND, IGNORE = "background", "ignore"  # names of values that are no class; nobody has judged the second


@dataclass(frozen=True)
class Described:
    root: Path
    names: dict[int, str]  # of the masks' values, without the background

    @property
    def classes(self) -> list[str]:
        return [name for _, name in sorted(self.names.items()) if name.casefold() != IGNORE]


def described(folder: Path) -> Described | None:
    """Of such a folder, or of its images or masks."""
    root = folder.parent if folder.name.startswith(("labelsT", "imagesT")) else folder
    if not (path := root / DESCRIPTION).is_file():
        return None
    try:
        content = json.loads(read_text(path))
        labels, channels = content["labels"], content.get("channel_names") or content.get("modality") or {}
        if any(isinstance(value, list) and len(value) > 1 for value in labels.values()):
            raise UserError(f"{path} has regions that overlap. Give each value of the masks a name of its own there.")
        is_decathlon = all(key.isdecimal() for key in labels)  # nnU-Net has them the other way round
        pairs = labels.items() if is_decathlon else ((value, name) for name, value in labels.items())
        names = {int(value[0] if isinstance(value, list) else value): str(name) for value, name in pairs}
    except UserError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f'{path} is not as the Decathlon and nnU-Net write it, with "labels". Mend it.') from None
    # The channels of a colour picture lie in one file.
    is_picture = str(content.get("file_ending")).lower() in (".png", ".bmp", ".tif", ".tiff", ".jpg", ".jpeg")
    if len(channels) > 1 and (not is_picture or any(root.glob("imagesT[rs]/*_0001.*"))):
        raise UserError(f"{path} has {len(channels)} channels for each case, and a model takes one. Keep one of them.")
    return Described(root, {value: name for value, name in names.items() if value})
