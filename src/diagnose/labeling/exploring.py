"""What the page can ask of the model: images like some, the map of the pool, and the reasons for a guess."""

import threading
from collections.abc import Callable
from typing import Any

from diagnose.base.errors import UserError
from diagnose.data.labels import BAR
from diagnose.engine.runner import Runner
from diagnose.labeling.job import BackgroundJob
from diagnose.project.folder import ProjectFolder
from diagnose.project.model import ProjectModel
from diagnose.project.state import State

FOUND_AT_ONCE = 48
_HEAT_SIDE = 280


class Exploring:
    """Nothing here shows an image of the open batch, or rests on an answer in it, since further readers are blind.

    `now` is the project's state as the page has it.
    """

    def __init__(self, folder: ProjectFolder, job: BackgroundJob, runner: Callable[[], Runner]) -> None:
        self.folder, self.job, self.runner = folder, job, runner
        self._lock = threading.Lock()
        self._model: ProjectModel | None = None

    def similar(self, now: State, keys: list[str]) -> list[str]:
        """Pool images, the most alike first."""
        with self._lock:
            explorer = self._model_for(now).explorer
            among = now.pool_beyond_batch.intersection(explorer.state.corpus)
            examples = [explorer.example(key) for key in keys if key in explorer.state.items]
            return [key for key, _ in explorer.most_like(examples, among, FOUND_AT_ONCE)] if examples else []

    def points(self, now: State) -> list[dict[str, Any]]:
        with self._lock, self.job.running("Laying out the map"):
            model = self._model_for(now, afresh=True)
            hidden = {pick.id for pick in now.batch} if now.pending else set()
            return [point for point in model.explorer.points() if point["id"] not in hidden]

    def explanation(self, now: State, key: str, guess: str) -> dict[str, object]:
        """Without a guess there is nothing for a heat map to speak for. Of several findings, it is for the first."""
        with self._lock:
            model = self._model_for(now)
            settings = model.state.settings
            if key not in model.state.items:
                raise UserError("This image is not in the image folder now.")
            guess = guess.partition(BAR)[0] if settings.has_sets else guess
            target = settings.classes.index(guess) if guess in settings.classes else None
            return model.explorer.explain_item(key, target).for_a_page(_HEAT_SIDE) | {"about": guess}

    def _model_for(self, now: State, *, afresh: bool = False) -> ProjectModel:
        """While a batch is open, this is the model that picked it."""
        known = self._model and self._model.state
        is_current = known and known.items is now.items and (known.round, known.settings) == (now.round, now.settings)
        if self._model is None or afresh or not is_current:
            state = State(self.folder)
            for pick in state.batch if now.pending else ():
                state.reads.pop(pick.id, None)
            with self.job.running("Loading the model"), self.folder.locked():
                self._model = ProjectModel(state, self.runner())
        return self._model
