"""Users' text stays text in Markdown, and ordinary text stays readable."""

import random

import pytest
from markdown_it import MarkdownIt

from diagnose.base.markdown import markdown_text

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"ab1 _*`[]()<>|~#-+=!&;:.\\$@'\"", "&amp;", "&#39;", "<b>", "http://", "www.", "1. ", "**", "__", "\n"]


@pytest.mark.parametrize("text", ["Crohn's disease (mild): R&D, grade 2/3 > 1", "no_finding", "腎臓", '"T1" 50%'])
def test_ordinary_text_is_left_alone(text):
    assert markdown_text(text) == text


@pytest.mark.parametrize("place", ["{}", "- {}", "| {} |\n|---|"])
def test_any_text_is_shown_as_it_is(place):
    chance = random.Random(0)
    for _ in range(400):
        text = "".join(chance.choices(PIECES, k=chance.randint(1, 8)))
        blocks = MARKDOWN.parse(place.format(markdown_text(text)))
        inline = [token for block in blocks for token in block.children or ()]
        assert {token.type for token in inline} <= {"text"}, text
        assert "".join(token.content for token in inline) == text.replace("\n", " ").strip(), text
