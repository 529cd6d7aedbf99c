"""Renders the templates. All text in a page is escaped."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

from diagnose.report.wording import gain, interval, model_note, percent, source_note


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
    environment.filters.update(
        percent=percent,
        interval=interval,
        gain=gain,
        source_note=source_note,
        model_note=model_note,
        with_code=_with_code,
        text=markdown_text,
    )
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values) + "\n"
