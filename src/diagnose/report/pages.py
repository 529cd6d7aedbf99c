"""Renders the templates. All text in a page is escaped."""

import re
from datetime import date
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

from diagnose.report import wording

_WORDINGS = (
    "capital",
    "class_table",
    "counted",
    "estimate",
    "gain",
    "has_overall_score",
    "interval",
    "labels_needed",
    "model_as_reader",
    "model_note",
    "patients_in",
    "patients_needed",
    "percent",
    "round_score",
    "score_in",
    "score_line",
    "score_text",
    "share",
    "source_note",
    "whole_percent",
)


def today() -> str:
    day = date.today()
    return f"{day.day} {day:%B %Y}"


def markdown_text(text: object) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"[^\w ,.%-]|_", lambda match: f"&#{ord(match[0])};", str(text))


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("diagnose.report"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update({name: getattr(wording, name) for name in _WORDINGS})
    environment.filters.update(with_code=_with_code, text=markdown_text)
    environment.globals.update(fewest=wording.FEWEST_PATIENTS, score_names=wording.SCORE_NAMES)
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values) + "\n"
