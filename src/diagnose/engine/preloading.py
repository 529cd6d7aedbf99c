"""Loads ahead what a first round would, for a process that stays: the page's server, or a notebook."""

from functools import cache
from importlib import import_module

from diagnose.base import environment
from diagnose.base.code import code_digest

_LIBRARIES = (
    "dvc.repo",
    "dvc.scm",
    "huggingface_hub.file_download",
    "ruamel.yaml",
    "sklearn.linear_model",
    "sklearn.model_selection",
)


@cache
def preload() -> None:
    environment.keep_offline()
    for library in _LIBRARIES:
        import_module(library)
    code_digest("diagnose.engine.round")  # which reads the code of every step
