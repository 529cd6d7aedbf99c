"""Trains a network on labelled images. The learners of a round and the methods of `diagnose train` all come here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from diagnose.learning.averaging import Average
from diagnose.learning.fitting import Recipe, Stepper, fit
from diagnose.learning.head import Head
from diagnose.learning.networks import Network, to_tensor
from diagnose.learning.objectives.mean_teacher import MeanTeacher
from diagnose.learning.objectives.supervised import Supervised
from diagnose.learning.objectives.vat import VarianceAware
from diagnose.learning.replay import replayer_for


@dataclass(frozen=True)
class Epoch:
    """Where a training stands at the end of an epoch."""

    trained: Supervised
    network: Network  # what stopping now would give: the average of the weights, if the recipe keeps one
    steps: int
    accuracy: float  # running, on the labels
    discriminator_accuracy: float | None


def train_network(
    network: Network,
    task: Head,
    recipe: Recipe,
    *,
    images: np.ndarray,
    targets: np.ndarray,
    pool: np.ndarray | None,
    device: torch.device,
    stop: Callable[[Epoch], bool] = lambda _: False,
) -> tuple[Network, int]:
    """The trained network and the number of steps. `images` and `pool` are squares, as `data.squares` makes them."""
    labels = torch.tensor(targets, device=device)
    supervised = Supervised(network, task, to_tensor(images, device), labels, recipe.augmentations)
    return train_objective(supervised, recipe, [] if pool is None else to_tensor(pool, device), device, stop)


def train_objective(
    supervised: Supervised, recipe: Recipe, pool: Any, device: torch.device, stop: Callable[[Epoch], bool]
) -> tuple[Network, int]:
    """`pool` has unlabelled images in the form of the labelled ones, for the objective that the recipe adds."""
    with_pool: VarianceAware | MeanTeacher | None = None
    if recipe.vat_lambda is not None and len(pool):
        variants = recipe.vat_late, recipe.vat_ramp, recipe.vat_normalised
        with_pool = VarianceAware(supervised, pool, recipe.vat_lambda, *variants)
    elif recipe.teacher_after is not None and len(pool):
        with_pool = MeanTeacher(supervised, pool, recipe.teacher_after)
    stepper: Stepper
    if recipe.replayed_encoder:
        stepper = replayer = replayer_for(recipe.replayed_encoder, supervised, recipe, device)
        supervised = replayer.restart(supervised)
    else:
        stepper = Stepper(with_pool or supervised, recipe, device)
    average = None
    if recipe.average or recipe.anchor:
        average = Average(supervised.network, stepper.optimizer, recipe.average, recipe.anchor)

    def result() -> Network:
        return average.network() if average else supervised.network

    def end_of_epoch(accuracy: float) -> bool:
        guessed = with_pool.take_accuracy() if isinstance(with_pool, VarianceAware) else None
        return stop(Epoch(supervised, result(), stepper.steps, accuracy, guessed))

    steps = fit(with_pool or supervised, recipe, device, end_of_epoch, stepper)
    return result(), steps
