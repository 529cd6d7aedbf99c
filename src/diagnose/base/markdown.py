"""Keeps Markdown from reading a user's text as markup."""

import re

_MARKDOWN = re.compile(
    r"""[\\`*\[\]|~$@]           # code, emphasis, links, cells, mathematics and mail addresses
    | (?<![^\W_])_ | _(?![^\W_])  # inside a word, an underscore is no emphasis
    | :(?=//) | (?<=www)\.        # addresses that would become links
    | ^[-+=>\#] | \#$              # what starts a list, a quotation or a heading
    """,
    re.VERBOSE,
)


def markdown_text(text: object) -> str:
    """Returns text that Markdown shows as it is, on one line. Only what Markdown would read is escaped."""
    line = " ".join(str(text).splitlines()).strip()
    escaped = _MARKDOWN.sub(r"\\\g<0>", line)
    escaped = re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", escaped)  # a numbered list
    # Not every renderer takes a backslash before these two.
    return re.sub(r"&(?=#?\w+;)", "&amp;", escaped).replace("<", "&lt;")
