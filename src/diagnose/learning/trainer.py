"""Trains a network on labelled images. The learners of a round and the methods of `diagnose train` all come here."""

from collections.abc import Callable

import numpy as np
import torch

from diagnose.learning.networks import Network, to_tensor
from diagnose.learning.objectives import Supervised
from diagnose.learning.replay import replayer_for
from diagnose.learning.tasks import Task
from diagnose.learning.training import Objective, Recipe, fit
from diagnose.learning.vat import VarianceAware


def train_network(
    network: Network,
    task: Task,
    recipe: Recipe,
    *,
    images: np.ndarray,
    targets: np.ndarray,
    pool: np.ndarray | None,
    device: torch.device,
    stop: Callable[[Supervised, float], bool] = lambda *_: False,
) -> tuple[Network, int]:
    """The trained network and the number of steps. `images` and `pool` are squares, as `data.squares` makes them.

    After each epoch `stop` is given what is being trained, and its running accuracy.
    """
    labels = torch.tensor(targets, device=device)
    supervised = Supervised(network, task, to_tensor(images, device), labels, recipe.augmentations)
    stepper = None
    if recipe.replayed_encoder:
        stepper = replayer_for(recipe.replayed_encoder, supervised, recipe, device)
        supervised = stepper.restart(supervised)
    objective: Objective = supervised
    if recipe.vat_lambda is not None and pool is not None and len(pool):
        objective = VarianceAware(supervised, to_tensor(pool, device), recipe.vat_lambda, recipe.vat_late)
    steps = fit(objective, recipe, device, lambda accuracy: stop(supervised, accuracy), stepper)
    return supervised.network, steps
