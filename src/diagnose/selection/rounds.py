"""Selection inside a round: from a dataset and a model's outputs to the ids of a batch."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch

from diagnose.base.devices import free_bytes
from diagnose.data.dataset import Dataset
from diagnose.learning.head import Head
from diagnose.learning.model import Outputs
from diagnose.selection.batch import Batch
from diagnose.selection.embedding import Embedding, as_tensor
from diagnose.selection.strategy import Inputs, Need, Strategy

FROM_MODEL = ~Need.TRUTH
_STEERED = "picked, with the rest of its batch, to teach the model most"


@dataclass(frozen=True)
class Selection:
    ids: np.ndarray
    gains: list[float]
    reasons: list[str]
    notes: list[str]


def needs_outputs(strategy: type[Strategy] | Strategy) -> bool:
    return bool(strategy.needs & FROM_MODEL)


def gather_inputs(
    strategy: Strategy,
    dataset: Dataset,
    outputs: Outputs | None,
    device: torch.device,
    *,
    head: Head,
    p_id: np.ndarray | None = None,
    is_id: np.ndarray | None = None,
    is_first_batch: bool = False,
    doubt: np.ndarray | None = None,
    awaited: np.ndarray | None = None,
) -> Inputs:
    """`p_id`, `is_id` and `doubt` are in the order of the pool."""
    wants_logits = strategy.needs & (Need.PROBABILITIES | Need.GRADIENTS | Need.KERNEL)
    storage = None if outputs is None else _placed(as_tensor(outputs.features), device)

    def embedding(ids: np.ndarray, targets: np.ndarray | None = None) -> Embedding:
        targets = None if targets is None else np.array(targets)
        rows = None if outputs is None else outputs.rows(ids)
        logits = np.zeros((len(ids), head.outputs), np.float32) if outputs is None else outputs.logits[rows]
        logits, labels = head.as_classifier(logits, targets)
        if outputs is not None and wants_logits:
            return Embedding.from_gradients(storage, logits, labels, rows=rows, device=device)
        features = torch.zeros(len(ids), 1, device=device) if outputs is None else storage
        return Embedding.from_features(features, None if targets is None else labels, rows=rows, device=device)

    def per_image(values: np.ndarray | None) -> torch.Tensor | None:
        return None if values is None else torch.tensor(values, device=device)

    if outputs is not None and Need.PROBABILITIES in strategy.needs and not head.has_probabilities:
        pool_logits = torch.tensor(outputs.logits[outputs.rows(dataset.pool)])
        doubt = head.doubt(pool_logits, torch.tensor(dataset.labeled.targets)).numpy()
    return Inputs(
        pool=embedding(dataset.pool),
        query=embedding(dataset.query.ids, dataset.query.targets),
        private=embedding(dataset.private.ids, dataset.private.targets),
        labeled=embedding(dataset.labeled.ids, dataset.labeled.targets),
        p_id=per_image(p_id),
        is_id=per_image(is_id),
        groups=per_image(dataset.pool_series),
        is_first_batch=is_first_batch,
        doubt=per_image(doubt),
        measure_doubt=head.doubt,
        subject=head.subject,
        awaited=None if awaited is None else embedding(awaited),
    )


def _placed(features: torch.Tensor, device: torch.device) -> torch.Tensor:
    """On the device if they fit there. Otherwise they go to it a block at a time, for the same sums and picks."""
    if features.nbytes <= free_bytes(device) / 2:  # the other half is for the strategy's work
        with suppress(torch.OutOfMemoryError):
            return features.to(device)
    return features


def build_kernel(strategy: Strategy, inputs: Inputs) -> dict[str, np.ndarray]:
    kernel = strategy.build_kernel(inputs) if len(inputs.pool) else {}
    return {name: values.cpu().numpy() for name, values in kernel.items()}


def select_batch(
    strategy: Strategy,
    dataset: Dataset,
    inputs: Inputs,
    kernel: dict[str, np.ndarray],
    budget: int,
    seed: int,
    series_cap: int | None = None,
    steer: Callable[[Batch], None] | None = None,
) -> Selection:
    """`steer` has its say on the batch before the strategy does."""
    # Ties follow the ids' own bytes, so they do not move when other images come or go.
    keys = np.array(dataset.pool).view([("letter", "S1"), ("key", "<u8"), ("rest", "S12")])["key"]
    batch = Batch(
        len(dataset.pool),
        budget,
        seed,
        pool=inputs.pool if needs_outputs(strategy) else None,
        keys=keys,
        groups=dataset.pool_series,
        group_cap=series_cap,
        spread=dataset.pool_groups,
    )
    if steer and not batch.full:
        steer(batch)
    is_steered = bool(batch.indices)
    if not batch.full:
        tensors = {name: torch.tensor(values, device=inputs.pool.device) for name, values in kernel.items()}
        strategy.pick(inputs, batch, tensors)
    picks = batch.result()
    # Steered picks are made first and in another way, so their places or reasons would tell what was suggested.
    order = batch.random.permutation(len(picks.indices)) if is_steered else np.arange(len(picks.indices))
    reasons = [_STEERED] * len(picks) if is_steered else picks.reasons
    return Selection(np.array(dataset.pool[picks.indices[order]]), picks.gains[order].tolist(), reasons, picks.notes)


def round_seed(seed: int, round_number: int) -> int:
    return int(np.random.SeedSequence([seed, round_number]).generate_state(1)[0])
