"""What the page can ask of the model: images like some, the map of the pool, and the reasons for a guess."""

import threading
from typing import Any

from diagnose.base.errors import UserError
from diagnose.data.labels import BAR
from diagnose.labeling.job import BackgroundJob
from diagnose.labeling.live_state import LiveState
from diagnose.project.model import ProjectModel
from diagnose.project.state import State

FOUND_AT_ONCE = 48
_MAP_SIDE = 280  # of an activation map, in pixels


class PoolSearch:
    """Nothing here shows an image of the open batch, or rests on an answer in it, since further readers are blind."""

    def __init__(self, live: LiveState, job: BackgroundJob) -> None:
        self._live, self._job = live, job
        self._lock = threading.Lock()
        self._model: ProjectModel | None = None

    def similar(self, keys: list[str]) -> list[str]:
        """Returns pool images like these, the most alike first."""
        for key in keys:
            self._live.path(key)  # refuses an image that the page has not been shown
        now = self._live.snapshot()
        with self._lock:
            explorer = self._model_for(now).explorer
            among = now.pool_beyond_batch.intersection(explorer.state.corpus)
            examples = [explorer.example(key) for key in keys if key in explorer.state.items]
            similar = [key for key, _ in explorer.most_like(examples, among, FOUND_AT_ONCE)] if examples else []
        self._live.shown.update(similar)
        return similar

    def points(self) -> list[dict[str, Any]]:
        """Returns the map of the pool."""
        now = self._live.snapshot()
        hidden = {pick.id for pick in now.batch} if now.pending else set()
        with self._lock, self._job.running("Laying out the map"):
            explorer = self._model_for(now, afresh=True).explorer
            points = [point for point in explorer.points() if point["id"] not in hidden]
        self._live.shown.update(point["id"] for point in points)
        return points

    def explanation(self, key: str, guess: str) -> dict[str, object]:
        """Returns what speaks for the guess, and the nearest labelled images."""
        now = self._live.snapshot()
        with self._lock:
            model = self._model_for(now)
            settings = model.state.settings
            if key not in model.state.items:
                raise UserError("This image is not in the image folder now.")
            guess = guess if guess in settings.classes else guess.partition(BAR)[0]
            target = settings.classes.index(guess) if guess in settings.classes else None
            return model.explorer.explain_item(key, target).for_a_page(_MAP_SIDE) | {"about": guess}

    def _model_for(self, now: State, *, afresh: bool = False) -> ProjectModel:
        """While a batch is open, this is the model that picked it."""
        if self._model and not afresh:
            then = self._model.state
            if then.items is now.items and (then.round, then.settings) == (now.round, now.settings):
                return self._model
        state = State(now.folder)
        if now.pending:
            for pick in state.batch:
                state.reads.pop(pick.id, None)
        with self._job.running("Loading the model"), now.folder.locked():
            self._model = ProjectModel(state, self._live.runner())
        return self._model
