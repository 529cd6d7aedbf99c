"""Makes a stored model ready to run in torch, and runs it on a project's items."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from diagnose.imaging.archives.archive import ItemSource
from diagnose.imaging.archives.faults import reading_now
from diagnose.imaging.preprocessing import letterbox_all
from diagnose.learning.networks import batch_size
from diagnose.problems.gated_network import GatedNetwork
from diagnose.problems.stored_model import StoredModel
from diagnose.project.pixels import read_view
from diagnose.project.predicting.running import ModelAnswer, PartNetworks, RunNetwork, RunningModel


def running_model(model: StoredModel, module: GatedNetwork, device: torch.device) -> RunningModel:
    """`module` is the model's own, which is moved to the device."""
    module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    size = model.classifier.input_size
    at_once = batch_size(size, model.reading.pictures, device)
    if not model.classifier.over_parts:
        return RunningModel(size, _on_arrays(module, device), at_once)
    describe, pool = (_on_arrays(half, device) for half in module.halves())
    parts = PartNetworks(lambda pictures: describe(pictures)[0], pool, batch_size(size, 1, device))
    return RunningModel(size, _on_arrays(module.p_id, device), at_once, parts)


def answer_on(
    running: RunningModel, model: StoredModel, source: ItemSource, features: np.ndarray | None = None
) -> ModelAnswer:
    """Returns what `predict` answers on an item. Its files are read in the model's own way.

    `features` are those of its parts, where they are at hand.
    """
    overview = letterbox_all([read_view(source, model.reading)], running.size)
    described = [] if features is None else [features]
    with reading_now(source):
        return running.answers(overview, [partial(source.case, model.reading)], described)[0]


def _on_arrays(module: Callable[[Tensor], Tensor | tuple[Tensor, ...]], device: torch.device) -> RunNetwork:
    @torch.inference_mode()
    def run(inputs: np.ndarray) -> list[np.ndarray]:
        outputs = module(torch.from_numpy(inputs).to(device))
        return [output.cpu().numpy() for output in ([outputs] if isinstance(outputs, Tensor) else outputs)]

    return run
