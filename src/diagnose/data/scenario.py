"""A scenario as data: which images are ID, which are OOD, and how many of each."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from diagnose.base.config import Settings, read_yaml
from diagnose.base.errors import unknown

_BUILT_IN = Path(__file__).parent / "scenarios"


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class Subset(Settings):
    source: str = Field(description="phantom, cifar10, camelyon17, a MedMNIST name, or an npz file in the data folder.")
    labels: list[int] | None = Field(None, min_length=1, description="The source's labels to keep; all by default.")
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
    def sources(self) -> list[str]:
        return sorted({subset.source for subset in (self.id, self.off_target, *self.ood) if subset})


def scenario_names() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.yaml"))


def load_scenario(name: str, data_dir: Path | None = None) -> Scenario:
    """A built-in scenario, or a YAML file here or in the data folder."""
    if name.lower() in scenario_names():
        path = _BUILT_IN / f"{name.lower()}.yaml"
    elif Path(name).is_file() or Path(name).suffix.lower() in (".yaml", ".yml"):
        path = data_dir / name if data_dir and not Path(name).exists() and (data_dir / name).exists() else Path(name)
    else:
        raise unknown("scenario", name, scenario_names())
    return Scenario.parse({"name": path.stem, **read_yaml(path)}, str(path))
