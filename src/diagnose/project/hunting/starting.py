"""Starts and ends a project's hunt."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from diagnose.base.config import distinct
from diagnose.base.errors import UserError, nearest
from diagnose.base.files import replacing
from diagnose.imaging.ids import derived_id
from diagnose.project.embeddings import NOT_EMBEDDED
from diagnose.project.exploring.explanation import Example
from diagnose.project.hunting.hunts import Hunt
from diagnose.project.state import State
from diagnose.project.storage.records import HUNTS, HuntRecord


def start_hunt(state: State, name: str, examples: Sequence[Example] = ()) -> None:
    """Makes the batches from now on hunt this class. If they do already, the examples join the earlier ones."""
    target = _class_named(state, name)
    for example in examples:
        if example.key in state.split.barred:
            raise UserError(f"{example.path} is a test patient's, and must not steer the picks. Give another example.")
        if state.settings.learner.on_embeddings and (example.key is None or example.key in state.unembedded):
            raise UserError(NOT_EMBEDDED.format(example.path))
    if not (hunt := state.hunt) or hunt.target != target:
        hunt = Hunt(target, state.round)
    keys = [example.key for example in examples if example.key]
    pictures = [_keep_picture(state, example.pixels) for example in examples if not example.key]
    hunt = replace(hunt, examples=tuple(distinct([*hunt.examples, *keys])))
    hunt = replace(hunt, pictures=tuple(distinct([*hunt.pictures, *pictures])))
    if hunt != state.hunt:
        _record(state, hunt)


def end_hunt(state: State) -> None:
    if state.hunt:
        _record(state, Hunt("", state.round))


def pictures_of(state: State, hunt: Hunt) -> list[Example]:
    """Returns those of the hunt's pictures from outside that this machine has, and that the encoder can look at."""
    if state.settings.learner.on_embeddings:
        return []
    files = [_pictures_folder(state) / f"{digest}.npy" for digest in hunt.pictures]
    return [Example(None, "", np.load(file)) for file in files if file.exists()]


def _class_named(state: State, name: str) -> str:
    classes, history = state.settings.classes, state.class_history
    if not classes:
        raise UserError("A hunt looks for a class, and this project has none. Search by examples: `diagnose similar`.")
    target = history.meaning(name.strip(), history.today)
    if target not in classes:
        mend = f"Did you mean {nearest(name[:100], classes)!r}? Or add it with `diagnose classes PROJECT --add`"
        raise UserError(f"{name[:100]!r} is not a class. {mend}.")
    return target


def _record(state: State, hunt: Hunt) -> None:
    state.folder.fix_ids(hunt.examples)
    line = HuntRecord(
        id="",
        target=hunt.target,
        classes_id=state.record_classes(),
        after_round=hunt.after_round,
        examples=list(hunt.examples),
        pictures=list(hunt.pictures),
    )
    state.folder.append(HUNTS, [line])
    vars(state).pop("hunt", None)


def _pictures_folder(state: State) -> Path:
    return state.folder.local / "hunted-like"


def _keep_picture(state: State, pixels: np.ndarray) -> str:
    """It outlives its hunt, so that a round can be replayed."""
    digest = derived_id("example", pixels)
    with replacing(_pictures_folder(state) / f"{digest}.npy") as stream:
        np.save(stream, pixels)
    return digest
