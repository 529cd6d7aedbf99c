"""A scenario as data: which images are ID, which are OOD, and how many of each."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from diagnose.base.config import Settings, as_list, read_yaml
from diagnose.base.errors import UserError, missing, unknown
from diagnose.data.sources.labeled_folder import LABELS, PATIENT, ImageFolder, read_rows

_BUILT_IN = Path(__file__).parent / "scenarios"


class Subset(Settings):
    source: str = Field(
        description="phantom, cifar10, camelyon17, a MedMNIST name, an npz file in the data folder, or one of folders."
    )
    labels: list[int | str] | None = Field(
        None, min_length=1, description="The source's labels to keep; all by default."
    )
    where: dict[str, Annotated[list[int | str], BeforeValidator(as_list)]] = Field(
        {}, description="Values to keep of the source's further columns."
    )


class IdSubset(Subset):
    share: float = Field(1.0, gt=0, le=1, description="The part of each class kept for ID; OOD may use the rest.")
    group: str | None = Field(None, description="A column, such as a patient, that is never on both sides of a split.")


class OodSubset(Subset):
    count: int | None = Field(None, ge=1, le=5_000_000, description="How many enter the pool; all by default.")
    corrupt: bool = Field(False, description="Use blurred, badly exposed and badly cropped copies.")


class OffTarget(Subset):
    """Images of other sites. They keep their class, and the start set is drawn from them."""

    count: int | None = Field(None, ge=1, description="At most this many enter the pool; all by default.")


class Query(Settings):
    """Fixed examples of the target, which guide the selection and are not trained on."""

    per_class: int = Field(ge=1)
    from_each: str | None = Field(None, description="A column, such as the slide: that many for each of its values.")


class Scenario(Settings):
    version: int = Field(1, ge=1, le=1, description="Of this file's format.")
    name: str = Field(pattern=r"^\w[\w .+-]*$")
    description: str = ""
    synthetic: bool = False
    classes: list[str] | None = Field(None, description="Names for the ID labels, in their order.")
    folders: dict[str, ImageFolder] = Field({}, description="Sources that are folders of images, each under a name.")
    id: IdSubset
    ood: Annotated[list[OodSubset], BeforeValidator(as_list)] = Field(default_factory=list)
    off_target: OffTarget | None = None
    query: Query | None = None
    start_per_class: int = Field(ge=0)
    pool_per_class: int | None = Field(None, ge=0, description="At most; all by default.")
    test_per_class: int | None = Field(None, ge=1, description="At most; all by default.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, values in (("classes", self.classes), ("id.labels", self.id.labels)):
            if values and len(set(values)) != len(values):
                raise ValueError(f"{key} names a class twice")
        return self

    @property
    def subsets(self) -> list[Subset]:
        return [subset for subset in (self.id, self.off_target, *self.ood) if subset]

    @property
    def sources(self) -> list[str]:
        """The names of those in the catalogue, which the `folders` are not."""
        return sorted({subset.source for subset in self.subsets} - self.folders.keys())

    def columns_of(self, source: str) -> set[str]:
        """Returns the further columns that the scenario reads of a source."""
        columns = {name for subset in self.subsets if subset.source == source for name in subset.where}
        named = [self.id.group, self.query.from_each if self.query else None] if source == self.id.source else []
        return columns.union(filter(None, named))


def scenario_names() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.yaml"))


def load_scenario(name: str, data_dir: Path | None = None) -> Scenario:
    """Returns a built-in scenario, that of a YAML file here or in the data folder, or that of a folder of images."""
    if name.lower() not in scenario_names() and Path(name).is_dir():
        return _of_folder(Path(name).resolve())
    if name.lower() in scenario_names():
        path = _BUILT_IN / f"{name.lower()}.yaml"
    elif Path(name).is_file() or Path(name).suffix.lower() in (".yaml", ".yml"):
        path = data_dir / name if data_dir and not Path(name).exists() and (data_dir / name).exists() else Path(name)
    elif Path(name).name != name:
        raise missing(name)
    else:
        raise UserError(f"{unknown('scenario', name, scenario_names())} If it names a folder, that is missing.")
    return Scenario.parse({"name": path.stem, **read_yaml(path)}, str(path))


def _of_folder(root: Path) -> Scenario:
    """Its labels are in labels.csv or labels.xlsx, or are its folders. The label `ood` is the junk."""
    table = next((path for path in (root / "labels.csv", root / "labels.xlsx") if path.is_file()), None)
    folder = ImageFolder(images=root, table=table)
    labels = sorted({row[LABELS] for row in read_rows(folder, root)})
    classes = [label for label in labels if label.casefold() not in ("ood", "skip")]
    if len(classes) < 2:
        where = f"{table} gives" if table else f"{root} has no labels.csv, and its folders give"
        raise UserError(
            f"{where} fewer than two classes. Put a labels.csv there with the columns path and label, "
            "or describe your table in a scenario file."
        )
    has_junk = any(label.casefold() == "ood" for label in labels)
    return Scenario.parse(
        {
            "name": re.sub(r"[^\w .+-]", "_", root.name).strip(" .+-") or "images",
            "folders": {"images": folder},
            "id": {"source": "images", "labels": classes, "group": PATIENT},
            "ood": [{"source": "images", "labels": ["ood"]}] if has_junk else [],
            "start_per_class": 5,
        },
        f"the labels in {root}",
    )
