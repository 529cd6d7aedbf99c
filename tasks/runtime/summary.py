"""What a run's page says happened: its log, its state message and its summary."""

import logging
import os
import re
import shutil
import socket
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from prefect.artifacts import create_markdown_artifact
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler
from prefect.states import Completed, State
from pydantic import BaseModel

from diagnose.base import environment
from diagnose.base.errors import UserError
from diagnose.base.markdown import markdown_text
from diagnose.base.progress import log
from diagnose.engine.runs import prepare_output
from diagnose.tasks.runtime.failures import real_error
from diagnose.tasks.runtime.withholding import MARK, allow, without_names

_KEPT_LOGS = 500
_FLAG = re.compile(r"`[^`]*`|(?<![\w/-])--([a-z][a-z-]*)(?: N\b)?")  # a whole command, in backticks, is left as it is


class RunSummary:
    """Wraps a flow's work, and writes a summary however the run ends.

    All that the library announces meanwhile reaches the run's log. Names stay in a log on this machine.
    """

    def __init__(self, *came_in: str) -> None:
        self.came_in = list(came_in)
        self._handler = _RunLog()
        self._made_folder: Path | None = None

    def __enter__(self) -> Self:
        self._level = log.level
        log.setLevel(min(log.getEffectiveLevel(), logging.INFO))
        log.addHandler(self._handler)
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        log.removeHandler(self._handler)
        log.setLevel(self._level)
        error = error and real_error(error)
        if error and self._made_folder and not any(path.is_file() for path in self._made_folder.rglob("*")):
            shutil.rmtree(self._made_folder, ignore_errors=True)
        if isinstance(error, Exception):
            self._tell_failure(error)
        self._handler.flush()  # so that the log is whole by the time that the run is seen to have ended

    def _tell_failure(self, error: Exception) -> None:
        message = str(error)
        if not isinstance(error, UserError):
            allow(type(error).__name__)
            message = f"{type(error).__name__}: {error}"
            self._handler.keep_here("".join(traceback.format_exception(error)))
        self._log(message, logging.ERROR)
        again = "Mend that, and run it again. What was finished is cached."
        headline, *details = message.splitlines() or [""]
        self._summarize(f"It failed: {headline}", {"What went wrong": details, "Next": [again]})

    def output_folder(self, out: Path, default: Path) -> Path:
        """Returns the folder for the results, which is then there.

        A form's run never replaces earlier results unless it names their folder. A command says that it does.
        """
        if out == default and is_from_form():
            out = self._made_folder = _new_folder(default)
        out = out.absolute() if is_from_form() else out
        allow(out)
        if (out / "report.html").exists():
            log.warning(f"Replacing the earlier results in {out}. To keep them, name another folder with --out.")
        if not out.exists():
            self._made_folder = out
        prepare_output(out)
        return out

    def end(
        self,
        value: object,
        message: str,
        *,
        done: Sequence[str] = (),
        files: Sequence[str] = (),
        then: Sequence[str] = (),
        name: str = "Completed",
    ) -> State:
        """Returns the flow's final state, whose result is `value`. Notifications quote `message`."""
        for line in (message, *done, *files, *then):
            self._log(line)
        self._summarize(message, {"What was done": done, "Files": files, "Next": then})
        return Completed(name=name, message=_public(message), data=value)

    def log(self, lines: Sequence[str]) -> None:
        """Logs what the terminal is told, and a summary has no room for."""
        self._log("\n".join(lines))

    def _log(self, line: str, level: int = logging.INFO) -> None:
        self._handler.handle(log.makeRecord(log.name, level, "", 0, line, (), None))

    def _summarize(self, message: str, parts: Mapping[str, Sequence[str]]) -> None:
        text = [f"**{_markdown(message)}**"]
        for title, lines in {"What came in": self.came_in, **parts}.items():
            if lines:
                text += [f"#### {title}", "\n".join(f"- {_markdown(line)}" for line in lines)]
        if self._handler.has_kept:
            text.append(markdown_text(self._handler.where_names_are))
        create_markdown_artifact("\n\n".join(text), key="outcome", description=_markdown(message))


def is_from_form() -> bool:
    """Returns whether a deployment started the present run, and not a command or a program."""
    context = FlowRunContext.get()
    return bool(context and context.flow_run and context.flow_run.deployment_id)


def in_form_terms(text: str) -> str:
    """Returns the text, which in a deployment's run names the form's field in place of each flag."""
    context = FlowRunContext.get()
    if not (context and is_from_form()):
        return text
    fields = set(_field_names(context.parameters or {}))

    def renamed(match: re.Match[str]) -> str:
        name = (match[1] or "").replace("-", "_")
        name = "budgets" if name == "labeled" and name not in fields else name
        return f"the field {name.replace('_', ' ').title()}" if name in fields else match[0]

    return _FLAG.sub(renamed, text)


def _new_folder(default: Path) -> Path:
    out, number = default, 1
    while True:
        try:
            out.mkdir(parents=True)
            return out
        except FileExistsError:
            number += 1
            out = default.with_name(f"{default.name}-{number}")


def _field_names(values: Mapping[str, object]) -> Iterator[str]:
    for name, value in values.items():
        yield name
        if isinstance(value, BaseModel):
            yield from _field_names(dict(value))


def _public(text: str) -> str:
    return in_form_terms(without_names(text))


def _markdown(text: str) -> str:
    return markdown_text(_public(text).strip().removeprefix("- "))


class _RunLog(APILogHandler):
    """Prefect's own loggers are silenced in a terminal, so this sends to the server directly."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        context = FlowRunContext.get()
        self.run_id = context and context.flow_run and context.flow_run.id
        self.file = environment.home() / "logs" / "runs" / f"{self.run_id}.log"
        self.has_kept = False

    @property
    def where_names_are(self) -> str:
        return f"Names are left out here, as {MARK}. The whole text is in {self.file} on {socket.gethostname()}."

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        shown = without_names(text)
        self._send(in_form_terms(shown), record.levelno)
        if shown.split() != text.split():
            self.keep_here(text)

    def keep_here(self, text: str) -> None:
        with suppress(OSError):  # a full disk must not hide the run's own error
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self.file.open("a", encoding="utf-8", errors="backslashreplace") as stream:
                print(text, file=stream)
            if not self.has_kept:
                self.has_kept = True
                self._send(self.where_names_are, logging.INFO)
                for old in sorted(self.file.parent.iterdir(), key=os.path.getmtime)[:-_KEPT_LOGS]:
                    old.unlink()

    def _send(self, text: str, level: int) -> None:
        super().emit(log.makeRecord(log.name, level, "", 0, text, (), None, extra={"flow_run_id": self.run_id}))


def _unless_routine(record: logging.LogRecord) -> bool:
    """A line for each task that went well would bury the rest, and cost the server a write."""
    return record.levelno > logging.INFO or not str(record.msg).startswith("Finished in state")


logging.getLogger("prefect.task_runs").addFilter(_unless_routine)
