"""The project's labelling guide: the text of guide.md, and example images of each class."""

import re
from collections.abc import Container
from typing import TypedDict

from markdown_it import MarkdownIt

from diagnose.base.errors import UserError
from diagnose.data.labels import OOD
from diagnose.data.tables import clean, read_text
from diagnose.project.importing.matching import keys_of
from diagnose.project.state import State
from diagnose.project.storage.history import GUIDE
from diagnose.project.storage.sealed_journals import PICTURE, example_names

EXAMPLES = 4
_HEADING = re.compile(r"^(#{1,6})[ \t]+(.+?)[ \t#]*$", re.MULTILINE)
# The author's HTML stays text, and no picture is fetched.
_MARKDOWN = MarkdownIt("js-default").disable("image")


class GuideSection(TypedDict):
    label: str
    html: str
    examples: list[str]
    unknown: list[str]  # the names of examples that are no image of the project


class Guide(TypedDict):
    written: bool
    html: str  # of the text that is about no one label
    sections: list[GuideSection]


def read_guide(state: State, in_question: Container[str]) -> Guide:
    """Returns the guide. A class without examples of its own gets labelled images, but none that is `in_question`."""
    path = state.folder.root / GUIDE
    texts = _sections(read_text(path) if path.exists() else "", state.settings.spellings())
    sections = []
    for label in dict.fromkeys([*state.settings.classes, OOD, *filter(None, texts)]):
        text = texts.get(label, "")
        named = {name: _find(state, name) for name in example_names(text, state.folder.journals)}
        examples = [key for key in named.values() if key] or _best_agreed(state, label, in_question)
        unknown = [name for name, key in named.items() if not key]
        html = _MARKDOWN.render(PICTURE.sub("", text))
        sections.append(GuideSection(label=label, html=html, examples=examples, unknown=unknown))
    return {"written": path.exists(), "html": _MARKDOWN.render(texts[""]), "sections": sections}


def _sections(text: str, spellings: dict[str, str]) -> dict[str, str]:
    """Returns the text under each heading that names a label. All other text is under ``""``."""
    texts, label, start, level = {"": ""}, "", 0, 0
    for heading in _HEADING.finditer(text):
        named = spellings.get(clean(heading[2]).strip("*_`:").casefold(), "")
        if named or (label and len(heading[1]) <= level):
            texts[label] = texts.get(label, "") + text[start : heading.start()]
            label, start, level = named, heading.end() if named else heading.start(), len(heading[1])
    return texts | {label: texts.get(label, "") + text[start:]}


def _find(state: State, name: str) -> str | None:
    try:
        return next((key for key in keys_of(state, name) if key in state.items), None)
    except UserError:
        return None


def _best_agreed(state: State, label: str, in_question: Container[str]) -> list[str]:
    keys = [key for key, answer in state.training.items() if label in (answer.label, *answer.classes)]
    agreed = [key for key in keys if key not in in_question and not state.rules.differ(state.reads[key].votes)]
    return sorted(agreed, key=lambda key: -len(state.reads[key].standing))[:EXAMPLES]
