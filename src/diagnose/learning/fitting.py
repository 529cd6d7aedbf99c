"""The one fitting loop. A round's learners, the methods of `diagnose train` and the networks of masks all come here."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from diagnose.base.errors import UserError
from diagnose.base.progress import working
from diagnose.learning.objectives.mean_teacher import MeanTeacher
from diagnose.learning.objectives.supervised import ImageTensors, Objective, Supervised
from diagnose.learning.objectives.vat import VarianceAware
from diagnose.learning.settings import TrainingSettings
from diagnose.learning.stepping import stepper_for

_MOST_SUGGESTED = 0.8
_FADING, _LABELS_ALONE = 0.5, 0.85  # of the schedule


class Diverged(UserError):
    """The loss or the weights are no longer numbers."""


@dataclass(frozen=True)
class Epoch:
    """Where a training stands at the end of an epoch."""

    network: nn.Module  # what stopping now gives: the average of the weights, if the settings keep one
    steps: int
    accuracy: float  # running, on the labels
    discriminator_accuracy: float | None


def objective_for(settings: TrainingSettings, supervised: Supervised, pool: ImageTensors | None) -> Objective:
    """Returns `supervised`, with whatever the settings add to it. `pool` is in the form of its own images."""
    if pool is None or not len(pool):
        return supervised
    if settings.uses_vat:
        return VarianceAware(supervised, pool, settings)
    if settings.objective == "mean-teacher":
        return MeanTeacher(supervised, pool, warm_up=(settings.steps or 0) // 3)
    return supervised


def fit(
    objective: Objective,
    settings: TrainingSettings,
    device: torch.device,
    stop: Callable[[Epoch], bool] | None = None,
    *,
    suggested: int = 0,
) -> Epoch:
    """Minimises the objective until the schedule ends or `stop` says so, and returns the last epoch.

    The last `suggested` examples have a machine's answers, which give way to the labels as the schedule goes on.
    """
    settings = settings.with_defaults()
    assert settings.learning_rate is not None
    stepper = stepper_for(objective, settings, device)
    objective = stepper.objective
    average = None
    if settings.average or settings.anchor:
        average = RunningAverage(objective.network, stepper.optimizer, settings.average, settings.anchor)
    epoch = Epoch(objective.network, steps=0, accuracy=0.0, discriminator_accuracy=None)
    epochs = epoch_count(settings) if objective.size else 0
    for number in range(epochs):
        objective.train(not settings.frozen_statistics)
        decay = (1 + math.cos(math.pi * number / epochs)) / 2 if settings.cosine else 1
        stepper.set_rate(settings.learning_rate * decay)
        batches = _batches(objective.size, settings, device)
        if suggested:
            chances = [suggested_share((number + step / len(batches)) / epochs) for step in range(len(batches))]
            labeled = objective.size - suggested
            batches = [
                _mixed(len(rows), labeled, suggested, chance).to(device)
                for rows, chance in zip(batches, chances, strict=True)
            ]
        totals = torch.zeros(2, device=device)
        for rows in batches:
            totals += stepper(rows)
        if not totals.isfinite().all():
            raise Diverged(f"Training diverged at learning_rate {settings.learning_rate:g}. Lower it.")
        epoch = Epoch(
            network=average.network() if average else objective.network,
            steps=epoch.steps + len(batches),
            accuracy=float(totals[1]) / sum(map(len, batches)),
            discriminator_accuracy=objective.take_discriminator_accuracy(),
        )
        if stop and stop(epoch):
            break
    objective.eval()
    return epoch


def showing_steps(activity: str, settings: TrainingSettings) -> Callable[[Epoch], bool]:
    """Returns a `stop` for `fit` that only tells how far a schedule of steps has come."""
    last_step = settings.check_every * epoch_count(settings)

    def show_progress(epoch: Epoch) -> bool:
        working(f"{activity}: step {epoch.steps:,} of {last_step:,}")
        return False

    return show_progress


def epoch_count(settings: TrainingSettings) -> int:
    """Returns the length of the schedule."""
    return math.ceil(settings.steps / settings.check_every) if settings.steps else settings.epochs or 0


def suggested_share(progress: float) -> float:
    """Returns the share of examples that have a machine's answer, when this much of the schedule is over.

    Many rough answers teach what the images look like. The end belongs to the labels, which mend the machine's habits.
    """
    return _MOST_SUGGESTED * min(1, max(0, (_LABELS_ALONE - progress) / (_LABELS_ALONE - _FADING)))


def _mixed(count: int, labeled: int, suggested: int, chance: float) -> Tensor:
    """Returns random rows, each of which is a suggested one by this chance."""
    are_suggested = torch.rand(count) < chance
    return torch.where(are_suggested, labeled + torch.randint(suggested, (count,)), torch.randint(labeled, (count,)))


def _batches(size: int, settings: TrainingSettings, device: torch.device) -> list[Tensor]:
    """The rows of one epoch, shuffled."""
    assert settings.batch_size is not None
    if settings.steps:
        count = min(settings.check_every, settings.steps)
        width = max(2, min(size, settings.batch_size))
        order = torch.cat([torch.randperm(size) for _ in range(math.ceil(count * width / size))])
        return list(order.to(device).split(width))[:count]
    batches = list(torch.randperm(size).to(device).split(settings.batch_size))
    if len(batches[-1]) == 1:  # batch normalisation needs two
        batches[-2:] = [torch.cat(batches[-2:]) if size > 1 else batches[0].repeat(2)]
    return batches


class RunningAverage:
    """Follows a network after each of the optimiser's steps. It scores better, and far more steadily, than the last.

    `anchor` is the share that the first weights keep for good. Halfway back to them, a fine-tuned network keeps most of
    what it gained and little of what it overfitted (Wortsman et al., 2022).
    """

    def __init__(self, network: nn.Module, optimizer: Optimizer, decay: float, anchor: float = 0.0) -> None:
        self.decay, self.anchor, self.steps = decay, anchor, 0
        self.live = _float_tensors(network)
        self.first = [values.clone() for values in self.live]
        self.running = [values.clone() for values in self.live]
        self.copy = copy.deepcopy(network)
        optimizer.register_step_post_hook(lambda *_: self._follow())

    def network(self) -> nn.Module:
        """Returns a network with the averaged weights. The next call overwrites them."""
        for result, running, first in zip(_float_tensors(self.copy), self.running, self.first, strict=True):
            result.copy_(running.lerp(first, self.anchor))
        return self.copy.eval()

    def _follow(self) -> None:
        self.steps += 1
        early_share = 9 / (8 + self.steps)  # or a short training would end near its first weights
        torch._foreach_lerp_(self.running, self.live, max(1 - self.decay, early_share))


def _float_tensors(network: nn.Module) -> list[Tensor]:
    """The weights and batch normalisation's statistics. They share the network's memory."""
    return [values for values in network.state_dict().values() if values.is_floating_point()]
