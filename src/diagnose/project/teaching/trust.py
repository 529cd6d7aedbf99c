"""How far the model to take home trusts each source."""

from diagnose.engine.round import Pipeline
from diagnose.learning.teaching.hearing import Teaching
from diagnose.problems.parts.source_trust import SourceTrust
from diagnose.project.planning.decisions import current_plan
from diagnose.project.state import State
from diagnose.project.suggesting.listing import latest_tables
from diagnose.project.teaching.lessons import can_be_taught


def trust_in_sources(state: State, answering: Pipeline) -> list[SourceTrust]:
    """Returns the trust of the model of all labels. A problem with a network of its own tries the sources itself."""
    if state.settings.problem.answers.scored_learner or not state.suggestions:
        return []
    tables = latest_tables(state).values()
    teaching = answering.teaching()
    if teaching is None:
        trust = 0.0 if can_be_taught(state, current_plan(state)) else None
        return [SourceTrust(table=table, heard=0, trust=trust, is_translated=False) for table in tables]
    taught = answering.run.get(teaching, Teaching)
    rows = zip(tables, taught.heard, taught.trust, taught.is_translated, strict=True)
    return [
        SourceTrust(table=table, heard=heard, trust=trust, is_translated=flag) for table, heard, trust, flag in rows
    ]


def is_taught(answering: Pipeline) -> bool:
    """Returns whether any source has had a part in the model."""
    teaching = answering.teaching()
    return bool(teaching and teaching.optional("prior"))
