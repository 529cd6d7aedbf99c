"""Reads, writes and edits the YAML files that hold settings."""

import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import Node
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.resolver import VersionedResolver

from diagnose.base.errors import UserError
from diagnose.base.files import write


class _TextResolver(VersionedResolver):
    """Leaves typing to the settings, so that a class called `01` or `No` stays text."""

    versioned_resolver = {None: [("tag:yaml.org,2002:null", re.compile("(~|null|)$"))]}  # noqa: RUF012


class _QuotingResolver(VersionedResolver):
    """Has text such as `no` quoted, which a reader of YAML 1.1 would take for false."""

    processing_version = (1, 1)


class _SingleKeyConstructor(SafeConstructor):
    def check_mapping_key(self, node: Node, key_node: Node, mapping: Mapping, key: object, value: object) -> bool:
        if key in mapping:
            raise MarkedYAMLError(problem=f"{key!r} is set twice", problem_mark=key_node.start_mark)
        return True


def parse_yaml(source: Path | str, name: str) -> dict[str, object]:
    """Returns the settings in a file or a text, with every value as text or None. Errors call it `name`."""
    reader = YAML(typ="safe", pure=True)
    reader.Resolver, reader.Constructor = _TextResolver, _SingleKeyConstructor
    try:
        content = reader.load(source)
    except ReaderError as error:
        raise UserError(f"{name} is not UTF-8 text (byte {error.position}). Save it as UTF-8.") from None
    except YAMLError as error:
        raise UserError(f"{name} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise UserError(f"{name} must hold settings as `key: value` lines.")
    return content


def write_yaml(path: Path, content: Mapping[str, object]) -> None:
    """Writes the settings in their order, one a line."""
    writer = YAML(typ="safe", pure=True)
    writer.Resolver, writer.default_flow_style = _QuotingResolver, False
    writer.representer.sort_base_mapping_type_on_output = False
    _dump(writer, content, path)


def edit_yaml(path: Path, changed: Mapping[str, object], removed: Iterable[str]) -> None:
    """Changes some of a file's settings, and keeps its comments and its quotes."""
    editor = YAML()
    editor.preserve_quotes = True
    content = editor.load(path)
    for key in removed:
        content.pop(key, None)
    content.update(changed)
    _dump(editor, content, path)


def _dump(writer: YAML, content: Mapping[str, object], path: Path) -> None:
    text = io.BytesIO()
    writer.dump(content, text)
    write(path, text.getvalue(), durable=True)
