"""Renders the templates. All text in a page is escaped."""

import re
from datetime import date
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

from diagnose.base.text import agreeing, counted
from diagnose.evaluation.withholding import withhold
from diagnose.reports import wording

_WORDINGS = (
    "answered_text",
    "capital",
    "class_table",
    "command_lead",
    "counts_line",
    "disputes_line",
    "estimate",
    "gain",
    "has_overall_score",
    "interval",
    "labels_needed",
    "model_as_reader",
    "model_note",
    "percent",
    "round_text",
    "score_in",
    "score_line",
    "score_text",
    "share",
    "source_note",
    "whole_percent",
    "withheld_groups",
    "withheld_notes",
    "withheld_readers",
    "withheld_rounds",
)
_MARKDOWN = re.compile(
    r"""[\\`*\[\]|~$@]           # code, emphasis, links, cells, mathematics and mail addresses
    | (?<![^\W_])_ | _(?![^\W_])  # inside a word, an underscore is no emphasis
    | :(?=//) | (?<=www)\.        # addresses that would become links
    | ^[-+=>\#] | \#$              # what starts a list, a quotation or a heading
    """,
    re.VERBOSE,
)


def today() -> str:
    day = date.today()
    return f"{day.day} {day:%B %Y}"


def markdown_text(text: object) -> str:
    """Text that Markdown shows as it is, on one line. Only what Markdown would read is escaped."""
    line = " ".join(str(text).splitlines()).strip()
    escaped = _MARKDOWN.sub(r"\\\g<0>", line)
    escaped = re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", escaped)  # a numbered list
    # Not every renderer takes a backslash before these two.
    return re.sub(r"&(?=#?\w+;)", "&amp;", escaped).replace("<", "&lt;")


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("diagnose.reports"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update({name: getattr(wording, name) for name in _WORDINGS})
    environment.filters.update(with_code=_with_code, text=markdown_text, withhold=withhold)
    environment.filters.update(agreeing=agreeing, counted=counted)
    environment.globals.update(score_names=wording.SCORE_NAMES)
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values) + "\n"
