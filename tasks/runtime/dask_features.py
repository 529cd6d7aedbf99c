"""Feature extraction spread over a Dask cluster."""

from pathlib import Path

import numpy as np

from diagnose.base.devices import resolve_device
from diagnose.base.errors import UserError
from diagnose.base.text import bullets
from diagnose.data.images import Images
from diagnose.engine.runner import Runner
from diagnose.jobs import Machine
from diagnose.learning.encoders.features import SHARD_SIZE, FeatureCache
from diagnose.learning.encoders.weights import Pretrained
from diagnose.tasks.runtime.workers import Failure, WorkerJob, Workers


def spread_features(run: Runner, images: Images, ids: np.ndarray, pretrained: Pretrained) -> None:
    """Fills the shared feature cache, a shard a job, so that the step `extract-features` finds nothing to compute."""
    machine = run.machine.changed(device=run.device.type)  # the features of another kind of device would not be used
    missing = FeatureCache(run.cache.features, pretrained, images, run.device).missing(ids)
    jobs = []
    for number, start in enumerate(range(0, len(missing), SHARD_SIZE), 1):
        shard = np.array(missing[start : start + SHARD_SIZE])
        portable = images.only(shard)  # type: ignore[attr-defined]
        jobs.append(
            WorkerJob(f"features, shard {number}", _compute, (run.cache.features, portable, shard, pretrained, machine))
        )
    with Workers(machine) as workers:
        failures = [str(result) for result in workers.map(jobs) if isinstance(result, Failure)]
    if failures:
        raise UserError(
            f"The workers could not compute all features. Do they share {run.cache.root}?\n{bullets(failures)}"
        )


def _compute(folder: Path, images: Images, ids: np.ndarray, pretrained: Pretrained, machine: Machine) -> None:
    weights_here = Pretrained.find(pretrained.name, pretrained.size, machine.weights_dir, pretrained.grid)
    FeatureCache(folder, weights_here, images, resolve_device(machine.device)).compute(ids)
