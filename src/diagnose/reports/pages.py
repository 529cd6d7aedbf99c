"""Renders the templates. All text in a page is escaped."""

import re
from datetime import date

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from diagnose.base.blocks import first_of
from diagnose.base.text import agreeing, counted
from diagnose.evaluation.metrics import capital, gain, percent


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


_LOADER = PackageLoader("diagnose.reports")
_PAGES = Environment(loader=_LOADER, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_PAGES.filters.update(agreeing=agreeing, counted=counted, capital=capital, gain=gain, percent=percent)
_PAGES.filters.update(with_code=_with_code, kind=lambda block: type(block).__name__)
_PAGES.globals.update(first_of=first_of)


def render(template: str, **values: object) -> str:
    """Returns the page's HTML. A template also gets today's `date`."""
    today = date.today()
    return _PAGES.get_template(template).render(date=f"{today.day} {today:%B %Y}", **values) + "\n"
