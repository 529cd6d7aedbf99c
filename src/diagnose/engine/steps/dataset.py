"""The step that derives a round's sets from the labels."""

from diagnose.data import dataset
from diagnose.engine.cache import Workspace
from diagnose.storage.blobs import Ref


def build_dataset(workspace: Workspace, corpus: Ref, answers: Ref, fixed_query: Ref | None) -> Ref:
    store = workspace.store
    known = store.get(answers, dataset.Answers)
    return store.put(
        dataset.build_dataset(store.get(corpus, dataset.Corpus), known, store.maybe(fixed_query, dataset.Examples))
    )
