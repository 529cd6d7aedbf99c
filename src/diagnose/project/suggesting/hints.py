"""Which suggestions a reader may be shown. Whatever shows one goes through here."""

from diagnose.problems.parts.suggestions import Suggestion
from diagnose.project.state import State
from diagnose.project.suggesting.sources import read_sources


def may_hint(state: State, key: str) -> bool:
    """A test label must not lean on a source that it scores, and readers who are blind to each other share none."""
    is_tested = key in state.split.test or key in state.split.barred
    return not is_tested and state.reads_wanted(key) == 1


def hints_for(state: State, key: str) -> list[Suggestion]:
    """Returns what each source says of the item, as of now: a page that is open hears of a new source at once."""
    sources = read_sources(state.folder, state.rules).values() if may_hint(state, key) else ()
    return [source[key] for source in sources if key in source]
