"""The task that derives a round's sets from the labels."""

from diagnose.data import dataset
from diagnose.project.store import Ref
from diagnose.tasks.caching import Workspace, cached_task


@cached_task
def build_dataset(workspace: Workspace, corpus: Ref, answers: Ref, fixed_query: Ref | None) -> Ref:
    store = workspace.store
    known = store.get(answers, dataset.Answers)
    return store.put(
        dataset.build_dataset(store.get(corpus, dataset.Corpus), known, store.maybe(fixed_query, dataset.Examples))
    )
