"""The step that derives a round's sets from the labels."""

from diagnose.data import dataset
from diagnose.engine.blobs import Ref
from diagnose.engine.cache import Workspace


def build_dataset(workspace: Workspace, corpus: Ref, answers: Ref, fixed_query: Ref | None) -> Ref:
    store = workspace.store
    known = store.get(answers, dataset.KnownLabels)
    return store.put(
        dataset.build_dataset(store.get(corpus, dataset.Corpus), known, store.maybe(fixed_query, dataset.Examples))
    )
