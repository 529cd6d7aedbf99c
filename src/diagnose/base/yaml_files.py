"""The YAML files that hold settings."""

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from diagnose.base.errors import UserError


class _TextLoader(yaml.SafeLoader):
    """Leaves typing to the settings, so that a class called `01` or `No` stays text. Refuses a repeated key."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_TextLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(?:~|null|)$"), ["~", "n", ""])


def parse_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            content = yaml.load(stream, _TextLoader)
    except yaml.reader.ReaderError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.position}). Save it as UTF-8.") from None
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold settings as `key: value` lines.")
    return content
