"""Which suggestions a reader may be shown."""

from diagnose.problems.parts.suggestions import Suggestion
from diagnose.project.state import State
from diagnose.project.suggesting.sources import read_sources


def hints_for(state: State, key: str) -> list[Suggestion]:
    """Returns what each source says of the item, as of now: a page that is open hears of a new source at once."""
    sources = read_sources(state.folder, state.rules).values() if state.may_hint(key) else ()
    return [source[key] for source in sources if key in source]
