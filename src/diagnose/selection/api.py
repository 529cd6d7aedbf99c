"""Selection from arrays, for notebooks and other programs."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import torch

from diagnose.base.devices import resolve_device
from diagnose.base.errors import UserError
from diagnose.learning.head import sigmoid_doubt
from diagnose.selection.batch import Batch, Picks
from diagnose.selection.embedding import Embedding, as_tensor
from diagnose.selection.registry import strategy_class
from diagnose.selection.settings import SelectionSettings
from diagnose.selection.strategy import Inputs, Need, Strategy


def select(
    strategy: str | Strategy,
    pool: Embedding,
    budget: int = 30,
    *,
    query: Embedding | None = None,
    private: Embedding | None = None,
    labeled: Embedding | None = None,
    seed: int = 0,
    groups: Any = None,
    group_cap: int | None = None,
    p_id: Any = None,
    is_id: Any = None,
    device: str | None = None,
    **settings: Any,
) -> Picks:
    """Picks `min(budget, len(pool))` distinct images that are like `query` and unlike `private`.

    `labeled` defaults to both of those together. `settings` are the fields of `SelectionSettings`.
    The work runs where `pool` is, unless `device` says otherwise.
    """
    for name, value, least in (("budget", budget, 0), ("seed", seed, 0), ("group_cap", group_cap, 1)):
        if value is not None and (not isinstance(value, Integral) or value < least):
            raise UserError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    for name, values in (("groups", groups), ("p_id", p_id), ("is_id", is_id)):
        if values is not None and len(values) != len(pool):
            raise UserError(f"{name} has {len(values)} entries for a pool of {len(pool)}.")
    if isinstance(strategy, str):
        strategy = strategy_class(strategy)(SelectionSettings.parse(settings, "the selection settings"))
    elif settings:
        raise UserError("Give settings to the strategy's constructor, or pass the strategy by name.")
    if device is not None:
        pool = pool.to(resolve_device(device))
    _check_needs(strategy, pool, is_id)
    query, private = _like(pool, query, "query"), _like(pool, private, "private")
    labeled = query.join(private) if labeled is None else _like(pool, labeled, "labeled")
    codes = None if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
    per_image = [None if values is None else as_tensor(values).to(pool.device) for values in (p_id, is_id, codes)]
    inputs = Inputs(pool, query, private, labeled, *per_image)  # type: ignore[arg-type]
    if inputs.has_findings and labeled.labels is not None:
        inputs = replace(inputs, measure_doubt=sigmoid_doubt, subject="findings")
    batch = Batch(len(pool), int(budget), seed, pool=pool, groups=codes, group_cap=group_cap)
    if not batch.full:
        strategy.pick(inputs, batch, strategy.build_kernel(inputs))
    return batch.result()


def _check_needs(strategy: Strategy, pool: Embedding, is_id: Any) -> None:
    name = type(strategy).__name__
    if not isinstance(pool, Embedding):
        raise UserError("pool must be an Embedding: use Embedding.from_gradients or Embedding.from_features.")
    if strategy.needs & (Need.PROBABILITIES | Need.GRADIENTS) and pool.logits is None:
        raise UserError(f"{name} needs the model's logits: build the pool with Embedding.from_gradients.")
    if Need.TRUTH in strategy.needs and is_id is None:
        raise UserError(f"{name} is an oracle: pass is_id, the truth about each pool image.")


def _like(pool: Embedding, other: Embedding | None, name: str) -> Embedding:
    if other is None or len(other) == 0:
        return pool.subset(torch.empty(0, dtype=torch.long, device=pool.device))
    if _shape(other) != _shape(pool):
        raise UserError(f"{name} has {_shape(other)}, but the pool has {_shape(pool)}. Embed them alike.")
    return other.to(pool.device)


def _shape(embedding: Embedding) -> str:
    outputs = "no gradients" if embedding.residuals is None else f"{embedding.residuals.shape[1]} outputs"
    return f"{embedding.width} features and {outputs}"
