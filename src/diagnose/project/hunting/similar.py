"""Images like a user's examples. It is one step of a hunt, for whatever the examples have in common."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from diagnose.project.exploring.explanation import Example
from diagnose.project.exploring.explorer import Explorer
from diagnose.project.hunting.quarry import Quarry
from diagnose.project.state import State

_NEAREST = 5  # labels, of any of whose classes an example without a label may be


def find_like(
    explorer: Explorer, examples: Sequence[Example], among: Collection[str], count: int
) -> list[tuple[str, float]]:
    """Returns the most promising ids with their mean cosine to the examples: other patients first, one image of each.

    The examples and their copies are left out. If a file from outside is a copy of an item, that comes first.
    """
    state = explorer.state
    named = [example.key for example in examples if example.key]
    candidates = set(among).difference(*(state.patients.copies.get(key, [key]) for key in named))
    originals = [key for example in examples if not example.key and (key := explorer.original_of(example))]
    items = [*named, *originals]
    own_patients = set(map(state.patients.of, items))

    quarry = _quarry(explorer, examples, items)
    ranked = replace(quarry, found=quarry.found | own_patients).ranked(explorer, candidates, count).keys
    keys = sorted(ranked, key=lambda key: (key not in originals, state.patients.of(key) in own_patients))[:count]
    return list(zip(keys, explorer.similarities(examples, keys).tolist(), strict=True))


def _quarry(explorer: Explorer, examples: Sequence[Example], items: list[str]) -> Quarry:
    state = explorer.state
    target = _shared_class(state, items)
    if not target:
        return _of_unknown_class(explorer, examples)
    quarry = Quarry.of_class(state, target, examples)
    # The cases of a common class would drown the examples. So only those count that a search has found.
    searched = state.searched.union(items)
    junk = quarry.junk if quarry.junk.isdisjoint(items) else set()
    return replace(quarry, hits=quarry.hits & searched, junk=junk)


def _shared_class(state: State, items: list[str]) -> str:
    """Returns the rarest class that all labelled examples have, or nothing."""
    classes = [set(state.training[key].classes) for key in items if key in state.training]
    counts = Counter(name for label in state.training.values() for name in label.classes)
    return min(sorted(set.intersection(*classes)), key=counts.__getitem__, default="") if classes else ""


def _of_unknown_class(explorer: Explorer, examples: Sequence[Example]) -> Quarry:
    """A label is a miss only if it shares nothing with those nearest to the examples. Junk may be what is wanted."""
    training = explorer.state.training
    near = [training[key] for key, _ in explorer.most_like(examples, training, _NEAREST)]
    own = [training[example.key] for example in examples if example.key in training]
    possible = {name for label in (*own, *near) for name in (label.label, *label.classes)}
    others = {key for key, label in training.items() if possible.isdisjoint((label.label, *label.classes))}
    junk = {key for key in others if not training[key].on_target}
    return Quarry(set(), others if explorer.state.settings.classes else junk, junk, set(), (), examples)
