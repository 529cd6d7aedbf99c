"""A schedule's overrides of its deployment's parameters.

The UI saves an empty value for each field that was left alone, and Prefect lets those replace the deployment's own.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from pydantic import JsonValue
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SCHEDULES = re.compile(r"/api/deployments/[^/]+/schedules(/[^/]+)?")


def without_empty(parameters: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """Returns the parameters that have a value, at any depth."""
    inner = {name: without_empty(value) if isinstance(value, dict) else value for name, value in parameters.items()}
    return {name: value for name, value in inner.items() if value not in (None, "", {}, [])}


def with_defaults(parameters: Mapping[str, JsonValue], defaults: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """Returns the defaults, with each parameter that has a value in its place."""
    whole = dict(defaults)
    for name, value in without_empty(parameters).items():
        default = defaults.get(name)
        whole[name] = with_defaults(value, default) if isinstance(value, dict) and isinstance(default, dict) else value
    return whole


def dropping_empty_overrides(app: ASGIApp) -> ASGIApp:
    """Returns the server's app, wrapped so that it never stores an empty override."""

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") not in ("POST", "PATCH") or not _SCHEDULES.fullmatch(scope["path"]):
            return await app(scope, receive, send)
        parts = [await receive()]
        while parts[-1].get("more_body"):
            parts.append(await receive())
        body = _cleaned(b"".join(part.get("body", b"") for part in parts))
        headers = [(name, value) for name, value in scope["headers"] if name != b"content-length"]
        headers.append((b"content-length", str(len(body)).encode()))
        waiting = [{"type": "http.request", "body": body}]

        async def receive_cleaned() -> Message:
            return waiting.pop() if waiting else await receive()

        await app({**scope, "headers": headers}, receive_cleaned, send)

    return wrapped


def _cleaned(body: bytes) -> bytes:
    """It holds one schedule, or a list of them. What is neither is left for Prefect to refuse."""
    with suppress(ValueError, AttributeError):
        content = json.loads(body)
        for schedule in content if isinstance(content, list) else [content]:
            if schedule.get("parameters"):
                schedule["parameters"] = without_empty(schedule["parameters"])
        return json.dumps(content).encode()
    return body
