"""What the page can ask of the model: its guess and the reasons, images like some, and the map of the pool."""

import threading
from typing import TYPE_CHECKING, TypedDict

from diagnose.base.errors import UserError
from diagnose.data.labels import OOD
from diagnose.labeling.filtering import within_filter
from diagnose.labeling.live_state import LiveState
from diagnose.labeling.messages import Hint, SearchExamples, SuggestedHint
from diagnose.problems.parts.outputs import Guess, gated
from diagnose.project.batches import Pick
from diagnose.project.state import State
from diagnose.project.suggesting.hints import hints_for

if TYPE_CHECKING:
    from diagnose.project.exploring.explorer import Explorer, MapPoint
    from diagnose.reports.explanation import PageExplanation

FOUND_AT_ONCE = 48
_MAP_SIDE = 280  # of an activation map, in pixels


class FoundImages(TypedDict):
    ids: list[str]
    covered: str  # says so if that was only a part of the pool


class MapContent(TypedDict):
    points: list["MapPoint"]
    covered: str


class PoolSearch:
    """Nothing here shows an image of the open batch, or rests on an answer in it, since further readers are blind."""

    def __init__(self, live: LiveState) -> None:
        self._live = live
        self._lock = threading.Lock()
        self._explorer: Explorer | None = None

    def similar(self, like: SearchExamples) -> FoundImages:
        """Returns pool images like these, one of each other patient first."""
        for key in like.ids:
            self._live.path(key)  # refuses an image that the page has not been shown
        now = self._live.snapshot()
        with self._lock:
            explorer = self._explorer_for(now)
            among = within_filter(now, now.pool_beyond_batch.intersection(explorer.state.corpus))
            examples = [explorer.example(key) for key in like.ids if key in explorer.state.items]
            from diagnose.project.hunting.similar import find_like

            similar = [key for key, _ in find_like(explorer, examples, among, FOUND_AT_ONCE)] if examples else []
        self._live.shown.update(similar)
        return {"ids": similar, "covered": _covered(explorer)}

    def points(self) -> MapContent:
        """Returns the map of the pool."""
        now = self._live.snapshot()
        hidden = {pick.id for pick in now.batch} if now.pending else set()
        hidden |= now.pool_beyond_batch - within_filter(now, now.pool_beyond_batch)
        with self._lock, self._live.working("Laying out the map"):
            explorer = self._explorer_for(now, afresh=True)
            points = [point for point in explorer.points() if point["id"] not in hidden]
        self._live.shown.update(point["id"] for point in points)
        return {"points": points, "covered": _covered(explorer)}

    def hint(self, key: str) -> Hint:
        """Returns why the item was picked, and the guess: in today's class names, and OOD where `predict` says so."""
        pick = self._live.pick(key) or Pick(key, self._live.path(key), "it came with the imported labels")
        guess, confidence = gated(Guess(self._live.state.class_history.respell(pick.guess), pick.confidence), pick.p_id)
        deciding = [] if guess == OOD else list(pick.deciding)  # they speak for a class
        return Hint(
            id=pick.id,
            path=pick.path,
            reason=pick.reason,
            guess=guess,
            confidence=confidence,
            p_id=pick.p_id,
            deciding=deciding,
            suggestions=[
                SuggestedHint(source=each.source, label=each.answer.label, confidence=each.confidence)
                for each in hints_for(self._live.snapshot(), key)
            ],
        )

    def explanation(self, key: str) -> "PageExplanation":
        """Returns what speaks for the guess, and the nearest labelled images."""
        guess, now = self.hint(key)["guess"], self._live.snapshot()
        with self._lock:
            explorer = self._explorer_for(now)
            if key not in explorer.state.items:
                raise UserError("This image is not in the image folder now.")
            from diagnose.reports.explanation import page_explanation

            return page_explanation(explorer.explain_guess(key, guess), _MAP_SIDE)

    def _explorer_for(self, now: State, *, afresh: bool = False) -> "Explorer":
        """While a batch is open, it goes by the model of all answers before that."""
        if self._explorer and not afresh:
            then = self._explorer.state
            if then.items is now.items and (then.round, then.settings) == (now.round, now.settings):
                return self._explorer
        state = State(now.folder)
        if now.pending:
            for pick in state.batch:
                state.reads.pop(pick.id, None)
        with self._live.working("Loading the model") as runner, now.folder.locked():
            from diagnose.project.exploring.explorer import Explorer
            from diagnose.project.model import ProjectModel
            from diagnose.project.sampling.sample import seen_so_far

            seen = seen_so_far(state, runner, [pick.id for pick in state.batch])
            model = ProjectModel.seeing(state, runner, seen)
            model.pipeline.train()  # while the project is held
            self._explorer = Explorer(model)
        return self._explorer


def _covered(explorer: "Explorer") -> str:
    seen = explorer.model.seen
    if seen.is_whole:
        return ""
    pool = explorer.state.settings.counted(seen.whole_pool)
    return f"This covers a sample of {len(seen.pool):,} of the pool's {pool}, as the rest were not embedded yet."
