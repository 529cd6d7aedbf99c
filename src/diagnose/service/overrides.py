"""A schedule's overrides of its deployment's parameters.

The UI saves an empty value for each field that was left alone, and Prefect lets those replace the deployment's own.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_SCHEDULES = re.compile(r"/api/deployments/[^/]+/schedules(/[^/]+)?")


def without_empty(parameters: Mapping[str, Any]) -> dict[str, Any]:
    inner = {name: without_empty(value) if isinstance(value, dict) else value for name, value in parameters.items()}
    return {name: value for name, value in inner.items() if value not in (None, "", {}, [])}


def with_defaults(parameters: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    whole = dict(defaults)
    for name, value in without_empty(parameters).items():
        has_parts = isinstance(value, dict) and isinstance(defaults.get(name), dict)
        whole[name] = with_defaults(value, defaults[name]) if has_parts else value
    return whole


def dropping_empty_overrides(app: Any) -> Any:
    """Wraps the server's ASGI app, so that it never stores them."""

    async def wrapped(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope.get("method") not in ("POST", "PATCH") or not _SCHEDULES.fullmatch(scope["path"]):
            return await app(scope, receive, send)
        parts = [await receive()]
        while parts[-1].get("more_body"):
            parts.append(await receive())
        body = _cleaned(b"".join(part.get("body", b"") for part in parts))
        headers = [(name, value) for name, value in scope["headers"] if name != b"content-length"]
        headers.append((b"content-length", str(len(body)).encode()))
        waiting = [{"type": "http.request", "body": body}]

        async def receive_cleaned() -> Any:
            return waiting.pop() if waiting else await receive()

        await app(scope | {"headers": headers}, receive_cleaned, send)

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
