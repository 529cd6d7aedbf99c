"""Where per-user state lives, and the variables that keep dependencies quiet and offline."""

import atexit
import gc
import os
from contextlib import suppress
from pathlib import Path

_NO_CALLS_OUT = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}
_DEFAULTS = {
    "PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW": "ignore",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}


def home() -> Path:
    from platformdirs import user_cache_path  # here, so that the library imports on a machine without it

    return Path(os.environ.get("DIAGNOSE_HOME") or user_cache_path("diagnose")).absolute()


def default_cache() -> Path:
    return Path(os.environ.get("DIAGNOSE_CACHE_DIR") or home() / "cache").absolute()


def offline() -> bool:
    return any(
        os.environ.get(name, "").lower() in ("1", "true", "yes") for name in ("DIAGNOSE_OFFLINE", "HF_HUB_OFFLINE")
    )


def keep_offline() -> None:
    """Call before Prefect or DVC is imported: both read these once."""
    os.environ.update(_NO_CALLS_OUT)


def configure() -> None:
    """For the command and its children. It also gives Prefect a home and timeouts of our own."""
    keep_offline()
    for name, value in {**_DEFAULTS, "PREFECT_HOME": str(home() / "prefect")}.items():
        os.environ.setdefault(name, value)
    with suppress(OSError):  # Prefect warns when it has to make more than the last folder of its home
        home().mkdir(parents=True, exist_ok=True)


def collect_garbage_rarely() -> None:
    """For a process of our own, before its heavy imports. It saves a third of the time to start and to end.

    Torch and Prefect make a million lasting objects. Python would search them for cycles over and over, and take them
    apart one by one at the exit.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
