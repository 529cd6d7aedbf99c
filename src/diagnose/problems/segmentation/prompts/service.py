"""The model while the server runs. It is fetched and loaded in the background, so that the page never waits for it."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from fastapi import FastAPI

from diagnose.base.code import preload
from diagnose.base.errors import UserError
from diagnose.base.progress import listening, log
from diagnose.problems.parts.panel import PanelHost

if TYPE_CHECKING:
    from diagnose.problems.segmentation.prompts.encoding import BackgroundEncoder

_LOADING = "Loading the model for clicks"
_TURNED_OFF = "Clicks are turned off in this project. Its setting click_model names the model for them."


class ClickService:
    """Until there is an `encoder`, the `message` says why. With `has_failed`, none will come."""

    def __init__(self, host: PanelHost) -> None:
        self._host, self._place = host, host.workplace()
        self._stopped = threading.Event()
        self._settled = threading.Event()  # once the model is there, or will not come
        self._is_fetching = True
        self.encoder: BackgroundEncoder | None = None
        self.has_failed = self._place.click_model is None
        self.message = _TURNED_OFF if self.has_failed else _LOADING

    @asynccontextmanager
    async def running(self, _app: FastAPI) -> AsyncIterator[None]:
        thread = threading.Thread(target=self._run, name="clicks", daemon=True)  # a download cannot be called off
        thread.start()
        try:
            yield
        finally:
            self._stopped.set()
            if self.encoder:
                self.encoder.wake()
            if not self._is_fetching:
                thread.join()

    def wait_for_model(self, seconds: float) -> None:
        if not self.has_failed:
            self._settled.wait(seconds)

    def _run(self) -> None:
        name = self._place.click_model
        if name is None:
            return
        try:
            self.encoder = self._load(name)
        except Exception as error:  # whatever is wrong with a model, the brush has to go on working
            reason = str(error) if isinstance(error, UserError) else f"It does not load ({type(error).__name__})."
            self._tell(f"Clicks give no outlines, for want of the model {name}. {reason}")
            self.has_failed = True
            self._settled.set()
            return
        self._settled.set()
        if self.encoder:
            self.encoder.run()

    def _load(self, name: str) -> "BackgroundEncoder | None":
        preload()
        from diagnose.base.devices import resolve_device
        from diagnose.learning.encoders.repositories import find_repository
        from diagnose.learning.encoders.weights import weights_folder
        from diagnose.problems.segmentation.prompts.cache import EncodingCache
        from diagnose.problems.segmentation.prompts.encoding import BackgroundEncoder
        from diagnose.problems.segmentation.prompts.network import PromptNetwork

        with listening(lambda message: self._tell(f"{message}, for outlines from clicks")):
            folder = find_repository(name, weights_folder(self._place.weights))
        self._is_fetching, self.message = False, _LOADING
        if self._stopped.is_set():  # nobody waited for this thread, and another page's may be loading the model
            return None
        network = PromptNetwork(folder, resolve_device("auto"))
        return BackgroundEncoder(self._host, network, EncodingCache(self._place.local / "clicks"), self._stopped)

    def _tell(self, message: str) -> None:
        """Says it on the page and on the terminal, which shows only warnings while the page is served."""
        self.message = message
        log.warning(message)
