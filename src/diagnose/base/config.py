"""Settings that are checked before any work."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from diagnose.base.errors import UserError, nearest
from diagnose.base.text import bullets

MAX_YAML_BYTES = 1 << 20


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Any, origin: str = "the options") -> Self:
        """Returns the checked settings, or raises a `UserError` that lists what is wrong in `origin`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            mistakes = [_describe(cls, mistake) for mistake in error.errors()]
            raise UserError(f"Please correct {origin}:\n{bullets(mistakes)}") from None

    def changed(self, **changes: Any) -> Self:
        """Returns a checked copy. A value of None leaves that setting as it is."""
        given = {key: value for key, value in changes.items() if value is not None}
        return self.parse({**self.model_dump(exclude_unset=True), **given})


def listed(value: Any) -> Any:
    """Lets a list be given as `a,b` on the command line, and as `none` when it is empty."""
    if not isinstance(value, str):
        return value
    return [part.strip() for part in value.strip("[] ").split(",") if part.strip() not in ("", "none")]


def as_list(value: Any) -> Any:
    """Lets a single value stand for a list of one."""
    return value if isinstance(value, list) else [value]


def nested(flat: Mapping[str, object]) -> dict[str, object]:
    """Returns dotted keys as nested settings. None means that an option was not given."""
    tree: dict[str, object] = {}
    for key, value in flat.items():
        if value is not None:
            *parents, leaf = key.split(".")
            branch: Any = tree
            for parent in parents:
                branch = branch.setdefault(parent, {})
                if not isinstance(branch, dict):
                    raise UserError(f"{key} is no setting: {parent} has no parts.")
            branch[leaf] = {**branch.get(leaf, {}), **value} if isinstance(value, dict) else value
    return tree


def distinct(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


def _describe(model: type[BaseModel], mistake: ErrorDetails) -> str:
    key = ".".join(map(str, mistake["loc"]))
    if mistake["type"] in ("extra_forbidden", "invalid_key"):
        schema = model.model_json_schema()
        keys = [name for part in (schema, *schema.get("$defs", {}).values()) for name in part.get("properties", ())]
        return f"{key}: no such setting. Did you mean {nearest(str(mistake['loc'][-1]), keys)!r}?"
    if mistake["type"] == "value_error":
        return f"{key}: {mistake['ctx']['error']}" if key else str(mistake["ctx"]["error"])
    if mistake["type"] == "missing":
        return f"{key}: is required"
    return f"{key or 'the top level'}: {mistake['msg']}, not {mistake['input']!r:.60}"


def read_yaml(path: Path) -> dict[str, object]:
    """Returns a file's settings before they are checked, with every value as text or None."""
    from diagnose.base.yaml_files import parse_yaml  # here, so that the library imports without ruamel.yaml

    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if path.stat().st_size > MAX_YAML_BYTES:
        raise UserError(f"{path} is over the limit of 1 MiB for a settings file.")
    return parse_yaml(path, str(path))
