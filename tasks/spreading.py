"""Feature extraction spread over a Dask cluster."""

from dataclasses import replace

import numpy as np

from diagnose.devices import resolve_device
from diagnose.errors import UserError, bullets
from diagnose.jobs import Machine
from diagnose.learning.features import SHARD_SIZE
from diagnose.learning.weights import Pretrained
from diagnose.project.store import Ref
from diagnose.tasks.caching import Workspace
from diagnose.tasks.features import feature_cache
from diagnose.tasks.parallel import Failure, Job, Workers
from diagnose.tasks.pixels import Pixels


def spread_features(workspace: Workspace, pixels: Pixels, ids: Ref, pretrained: Pretrained, machine: Machine) -> None:
    """Fills the shared feature cache, a shard a job, so that `extract_features` finds nothing to compute."""
    missing = feature_cache(workspace, pixels, pretrained).missing(workspace.store.get(ids, np.ndarray))
    shards = [np.array(missing[start : start + SHARD_SIZE]) for start in range(0, len(missing), SHARD_SIZE)]
    jobs = [
        Job(f"features, shard {number}", _compute, (workspace, pixels, shard, pretrained, machine))
        for number, shard in enumerate(shards, 1)
    ]
    with Workers(machine) as workers:
        failures = [str(result) for result in workers.map(jobs) if isinstance(result, Failure)]
    if failures:
        raise UserError(
            f"The workers could not compute all features. Do they share {workspace.root}?\n{bullets(failures)}"
        )


def _compute(workspace: Workspace, pixels: Pixels, ids: np.ndarray, pretrained: Pretrained, machine: Machine) -> None:
    here = replace(workspace, device_name=str(resolve_device(machine.device)))
    weights = Pretrained.find(pretrained.name, pretrained.size, machine.weights_dir, pretrained.grid)
    feature_cache(here, pixels, weights).compute(ids)
