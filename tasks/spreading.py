"""Feature extraction spread over a Dask cluster."""

from pathlib import Path
from typing import Any

import numpy as np

from diagnose.base.devices import resolve_device
from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.data.images import Images
from diagnose.engine.cache import Workspace
from diagnose.jobs import Machine
from diagnose.learning.encoders.features import SHARD_SIZE, FeatureCache
from diagnose.learning.encoders.weights import Pretrained
from diagnose.tasks.parallel import Failure, Job, Workers


def spread_features(
    workspace: Workspace, images: Any, ids: np.ndarray, pretrained: Pretrained, machine: Machine
) -> None:
    """Fills the shared feature cache, a shard a job, so that `extract_features` finds nothing to compute."""
    machine = machine.changed(device=workspace.device.type)  # the features of another kind of device would not be used
    missing = FeatureCache(workspace.features, pretrained, images, workspace.device).missing(ids)
    shards = [np.array(missing[start : start + SHARD_SIZE]) for start in range(0, len(missing), SHARD_SIZE)]
    jobs = [
        Job(f"features, shard {number}", _compute, (workspace.features, images.only(shard), shard, pretrained, machine))
        for number, shard in enumerate(shards, 1)
    ]
    with Workers(machine) as workers:
        failures = [str(result) for result in workers.map(jobs) if isinstance(result, Failure)]
    if failures:
        raise UserError(
            f"The workers could not compute all features. Do they share {workspace.root}?\n{bullets(failures)}"
        )


def _compute(folder: Path, images: Images, ids: np.ndarray, pretrained: Pretrained, machine: Machine) -> None:
    weights_here = Pretrained.find(pretrained.name, pretrained.size, machine.weights_dir, pretrained.grid)
    FeatureCache(folder, weights_here, images, resolve_device(machine.device)).compute(ids)
