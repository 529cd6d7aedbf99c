"""How much of the pool a model is to see: all that is embedded, and as much more as is worth a wait."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from diagnose.base.files import write_json
from diagnose.engine.runner import Runner
from diagnose.learning.settings import LearnerSettings
from diagnose.project.sampling.embedding import embed_pool
from diagnose.project.sampling.features import PoolFeatures
from diagnose.project.sampling.progress import PINS, is_embedding, read_note
from diagnose.project.sampling.seen import Seen
from diagnose.project.state import State
from diagnose.project.teaching.advising import wanted_for_suggestions

ID_SHARE_OF_A_BATCH = 0.8  # a sample with fewer likely-ID images grows by a portion,
MOST_GROWTHS = 3  # but only so often in one round
_CHOICE = 2  # a sample holds so many images for each pick, whatever they cost
_FOR_EACH_LABEL = 0.25  # images of a first sample. Whoever waits for many labels can wait for a sample to match
_PINS_KEPT = 20


def seen_by_round(state: State, run: Runner, budget: int, also: Iterable[str] = ()) -> Seen:
    """Returns what the next round sees. Each sees more than the last, even where nothing is embedded between them."""
    features = PoolFeatures.of(state, run, state.settings.learner)
    if features is None or _is_seen_whole(features):
        if features:
            features.note(len(state.corpus))
        return Seen.whole(state)
    also = [*also, *wanted_for_suggestions(state, features.portion)]
    wanted, most = growth(features.portion, state.round, budget, has_help=is_embedding(state.folder))
    most = max(most, round(_FOR_EACH_LABEL * len(features.missing(list(state.training)))))
    wanted = max(wanted, most, _rank(state, _last_sample(state)))
    least = _rank(state, state.pool[: _CHOICE * budget][-1])
    seen = _first(state, max(least, _reach(state, features, wanted, most)), also)
    if seen.is_whole or not is_embedding(state.folder):  # which otherwise keeps the count
        noted = read_note(state.folder)
        before = noted["done"] if noted and noted["done"] < len(state.corpus) else 0
        features.note(len(state.corpus) if seen.is_whole else max(before, len(seen.corpus)))
    return seen


def growth(portion: int, rounds: int, budget: int, *, has_help: bool) -> tuple[int, int]:
    """Returns how many images are to be seen at least after so many rounds, and how many a round may embed for that.

    With help from the background, a round that comes too soon for that only makes up for the picks.
    """
    if not rounds:
        return portion, portion
    step = min(budget, portion) if has_help else 2 * portion
    return portion + step * rounds, step


def seen_whole(state: State, run: Runner) -> Seen:
    """Returns all, once a large pool is embedded. Whoever holds no lock yet calls this first, to keep nobody out."""
    features = PoolFeatures.of(state, run, state.settings.learner)
    if features and not _is_seen_whole(features):
        with state.folder.busy():
            embed_pool(state, run)
    return Seen.whole(state)


def grown(state: State, run: Runner, seen: Seen) -> Seen:
    """Returns it with a portion more in its sample."""
    features = PoolFeatures.of(state, run, state.settings.learner)
    assert features is not None  # or it would be whole
    return _first(state, _rank(state, seen.up_to) + features.portion, seen.also)


def seen_so_far(state: State, run: Runner, also: Iterable[str] = ()) -> Seen:
    """Returns all that is embedded by now, for a reader who is looking around."""
    features = PoolFeatures.of(state, run, state.settings.learner)
    if features is None or _is_seen_whole(features):
        return Seen.whole(state)
    wanted = max(features.portion, _rank(state, _last_sample(state)))
    return _first(state, _reach(state, features, wanted, features.portion), also)


def seen_steadily(state: State, run: Runner, learner: LearnerSettings, also: Iterable[str] = ()) -> Seen:
    """Returns what a model between rounds sees. That stays the same for the same labels, however much is embedded."""
    features = PoolFeatures.of(state, run, learner)
    if features is None or _is_seen_whole(features):
        return Seen.whole(state)
    path, most = state.folder.local / PINS, features.small
    pins: dict[str, str] = json.loads(path.read_text("utf-8")) if path.exists() else {}
    if state.latest and state.latest.basis == state.basis and state.latest.saw_all:  # whose model `predict` takes
        pins[state.basis] = state.corpus[-1]
    if state.basis in pins:
        pinned = _rank(state, pins[state.basis])
        count = min(pinned, _reach(state, features, pinned, most))  # fewer only if many images are new
    else:
        count = _reach(state, features, max(most, _rank(state, _last_sample(state))), most)
    seen = _first(state, count, [*also, *wanted_for_suggestions(state, features.portion)])
    pins[state.basis] = "z" if seen.is_whole else seen.up_to  # which is beyond the ids of any new images too
    write_json(path, dict(list(pins.items())[-_PINS_KEPT:]))
    return seen


def affordable(state: State, run: Runner, keys: Iterable[str]) -> list[str]:
    """Returns the first of these items, which are a random sample of them, as far as one portion more embeds them."""
    ordered, features = sorted(keys), PoolFeatures.of(state, run, state.settings.learner)
    if features is None or _is_seen_whole(features):
        return ordered
    missing = features.first_missing(ordered, features.portion + 1)
    return ordered[: bisect_left(ordered, missing[-1])] if len(missing) > features.portion else ordered


def _is_seen_whole(features: PoolFeatures) -> bool:
    """Whoever has named a cluster wants it put to work."""
    return len(features.state.pool) <= features.small or bool(features.run.machine.dask)


def _reach(state: State, features: PoolFeatures, wanted: int, most: int) -> int:
    """Returns how many of the corpus's first to see: all that are embedded, or `wanted` at the cost of `most` more."""
    missing = features.first_missing(state.corpus, most + 1 + len(state.training))
    ends = [bisect_left(state.corpus, key) for key in missing if key not in state.training]
    if len(ends) <= most:
        return len(state.corpus)
    if ends[0] >= wanted:
        return max(wanted, _rounded(ends[0]))
    return min(wanted, ends[most])


def _rounded(count: int) -> int:
    """Keeps the four leading bits. Each other sample costs the cache a copy of its features."""
    dropped = max(0, count.bit_length() - 4)
    return count >> dropped << dropped


def _last_sample(state: State) -> str:
    """Returns the id up to which the latest round saw."""
    if state.latest is None:
        return ""
    return state.corpus[-1] if state.latest.seen is None or state.latest.saw_all else state.latest.seen["up_to"]


def _rank(state: State, key: str) -> int:
    return bisect_right(state.corpus, key)


def _first(state: State, count: int, also: Iterable[str]) -> Seen:
    return Seen.whole(state) if count >= len(state.corpus) else Seen.of(state, state.corpus[max(count, 1) - 1], also)
