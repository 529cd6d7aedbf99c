"""A scenario as data: which images are ID, which are OOD, and how many of each."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from diagnose.base.config import Settings, read_yaml
from diagnose.base.errors import UserError, missing, unknown

_BUILT_IN = Path(__file__).parent / "scenarios"


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class Folder(Settings):
    """Image files with their labels. Relative paths start in the data folder."""

    images: Path
    table: Path | None = Field(None, description="Without one, an image's label is the name of its folder.")
    path_column: str | None = None
    label_column: Annotated[list[str], BeforeValidator(_listed)] = Field([], description="Of several, the majority.")
    patient_column: str | None = None
    size: int = Field(224, ge=16, le=1024, description="Larger images are reduced to this side.")
    test_share: float = Field(0.25, gt=0, lt=1, description="Of the patients, unless the table has a column `split`.")
    validation_share: float = Field(0.15, ge=0, lt=1)

    def root(self, data_dir: Path) -> Path:
        if not (root := data_dir / self.images.expanduser()).is_dir():
            raise UserError(
                f"There is no folder {root}. Put the images there, or name the data folder with --data-dir."
            )
        return root


class Subset(Settings):
    source: str = Field(
        description="phantom, cifar10, camelyon17, a MedMNIST name, an npz file in the data folder, or one of folders."
    )
    labels: list[int | str] | None = Field(
        None, min_length=1, description="The source's labels to keep; all by default."
    )
    where: dict[str, Annotated[list[int | str], BeforeValidator(_listed)]] = Field(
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
    folders: dict[str, Folder] = Field({}, description="Sources that are folders of images, each under a name.")
    id: IdSubset
    ood: Annotated[list[OodSubset], BeforeValidator(_listed)] = Field(default_factory=list)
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
        """Those of the catalogue, which the `folders` are not."""
        return sorted({subset.source for subset in self.subsets} - self.folders.keys())

    def columns_of(self, source: str) -> set[str]:
        """The further ones that are read of it."""
        columns = {name for subset in self.subsets if subset.source == source for name in subset.where}
        named = [self.id.group, self.query.from_each if self.query else None] if source == self.id.source else []
        return columns.union(filter(None, named))


def scenario_names() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.yaml"))


def load_scenario(name: str, data_dir: Path | None = None) -> Scenario:
    """A built-in scenario, or a YAML file here or in the data folder, or a folder of labelled images."""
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
    from diagnose.data.sources.table_source import LABELS, PATIENT, read_rows

    table = next((path for path in (root / "labels.csv", root / "labels.xlsx") if path.is_file()), None)
    folder = Folder(images=root, table=table)
    found = sorted({row[LABELS] for row in read_rows(folder, root)})
    classes = [label for label in found if label.casefold() not in ("ood", "skip")]
    if len(classes) < 2:
        where = f"{table} gives" if table else f"{root} has no labels.csv, and its folders give"
        raise UserError(
            f"{where} fewer than two classes. Put a labels.csv there with the columns path and label, "
            "or describe your table in a scenario file."
        )
    has_junk = any(label.casefold() == "ood" for label in found)
    return Scenario.parse(
        {
            "name": re.sub(r"[^\w .+-]", "_", root.name).strip(" .+-") or "images",
            "folders": {"images": folder},
            "id": {"source": "images", "labels": classes, "group": PATIENT},
            "ood": [{"source": "images", "labels": ["ood"]}] * has_junk,
            "start_per_class": 5,
        },
        f"the labels in {root}",
    )
