"""What a run's page says happened: its log, its state message and its summary."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from prefect.artifacts import create_markdown_artifact
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler
from prefect.states import Completed, State
from pydantic import BaseModel

from diagnose.base.errors import UserError
from diagnose.base.progress import log
from diagnose.report.pages import markdown_text

_FLAG = re.compile(r"`[^`]*`|(?<![\w/-])--([a-z][a-z-]*)(?: N\b)?")  # a whole command, in backticks, is left as it is


class Story:
    """Wraps a flow's work. All that the library announces meanwhile reaches the run's log, and a summary is written
    however the run ends."""

    def __init__(self, *came_in: str) -> None:
        self.came_in = list(came_in)
        self._handler = _RunLog()

    def __enter__(self) -> Self:
        self._level = log.level
        log.setLevel(min(log.getEffectiveLevel(), logging.INFO))
        log.addHandler(self._handler)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, _: TracebackType | None) -> None:
        log.removeHandler(self._handler)
        log.setLevel(self._level)
        if isinstance(error, UserError):
            error.args = (in_form_terms(str(error)),)
        if isinstance(error, Exception):
            message = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            self._log(message, logging.ERROR)
            again = "Mend that, and run it again. What was finished is cached."
            headline, *details = message.splitlines() or [""]
            self._summarize(f"It failed: {headline}", {"What went wrong": details, "Next": [again]})
        self._handler.flush()  # so that the log is whole by the time that the run is seen to have ended

    def end(
        self,
        value: Any,
        message: str,
        *,
        done: Sequence[str] = (),
        files: Sequence[str] = (),
        then: Sequence[str] = (),
        name: str = "Completed",
    ) -> State:
        """The flow's final state, whose result is `value`. Notifications quote `message`, so it names no file."""
        for line in (message, *done, *files, *then):
            self._log(line)
        self._summarize(message, {"What was done": done, "Files": files, "Next": then})
        return Completed(name=name, message=in_form_terms(message), data=value)

    def log(self, lines: Sequence[str]) -> None:
        """For what the terminal is told, and a summary has no room for."""
        self._log("\n".join(lines))

    def _log(self, line: str, level: int = logging.INFO) -> None:
        self._handler.handle(log.makeRecord(log.name, level, "", 0, line, (), None))

    def _summarize(self, message: str, parts: Mapping[str, Sequence[str]]) -> None:
        text = [f"**{_markdown(message)}**"]
        for title, lines in {"What came in": self.came_in, **parts}.items():
            if lines:
                text += [
                    f"#### {title}",
                    "\n".join(f"- {_markdown(line.strip().removeprefix('- '))}" for line in lines),
                ]
        create_markdown_artifact("\n\n".join(text), key="outcome", description=_markdown(message))


def is_from_form() -> bool:
    """Whether a deployment started the present run, and not a command or a program."""
    context = FlowRunContext.get()
    return bool(context and context.flow_run and context.flow_run.deployment_id)


def in_form_terms(text: str) -> str:
    """In a deployment's run, names the form's field where a message names a flag."""
    context = FlowRunContext.get()
    if not (context and is_from_form()):
        return text
    fields = set(_field_names(context.parameters or {}))

    def renamed(match: re.Match[str]) -> str:
        name = (match[1] or "").replace("-", "_")
        name = "budgets" if name == "labeled" and name not in fields else name
        return f"the field {name.replace('_', ' ').title()}" if name in fields else match[0]

    return _FLAG.sub(renamed, text)


def output_folder(out: Path, default: Path) -> Path:
    """A form's run never replaces earlier results unless it names their folder. A command says that it does."""
    if out == default and is_from_form():
        number = 1
        while True:
            try:
                out.mkdir(parents=True)
                return out.absolute()
            except FileExistsError:
                number += 1
                out = default.with_name(f"{default.name}-{number}")
    if (out / "report.html").exists():
        log.warning(f"Replacing the earlier results in {out}. To keep them, name another folder with --out.")
    return out.absolute() if is_from_form() else out


def _field_names(values: Mapping[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        yield name
        if isinstance(value, BaseModel):
            yield from _field_names(dict(value))


def _markdown(text: str) -> str:
    return markdown_text(in_form_terms(text))


class _RunLog(APILogHandler):
    """Prefect's own loggers are silenced in a terminal, so this sends to the server directly."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        context = FlowRunContext.get()
        self.run_id = context and context.flow_run and context.flow_run.id

    def prepare(self, record: logging.LogRecord) -> dict[str, Any]:
        shown = {"msg": in_form_terms(record.getMessage()), "args": (), "flow_run_id": self.run_id}
        return super().prepare(logging.makeLogRecord(vars(record) | shown))


def _unless_a_mistake(record: logging.LogRecord) -> bool:
    """A user's mistake is told once, in plain words. Prefect would add a traceback for the task and for the flow."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, UserError)


def _unless_routine(record: logging.LogRecord) -> bool:
    """A line for each task that went well would bury the story, and cost the server a write."""
    return record.levelno > logging.INFO or not str(record.msg).startswith("Finished in state")


logging.getLogger("prefect.flow_runs").addFilter(_unless_a_mistake)
logging.getLogger("prefect.task_runs").addFilter(_unless_a_mistake)
logging.getLogger("prefect.task_runs").addFilter(_unless_routine)
