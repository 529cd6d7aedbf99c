"""Training steps recorded as CUDA graphs, and replayed in every later round of the same process."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from diagnose.base.devices import current
from diagnose.learning.fitting import Recipe, Stepper
from diagnose.learning.head import Head
from diagnose.learning.model import scratch_network
from diagnose.learning.objectives.supervised import Supervised

_WARM_UP = 3


class Replayer(Stepper):
    """A graph is tied to the addresses of its tensors, so the network and the optimiser stay, and each round's first
    weights and each batch are copied in. On a CPU the same steps run unrecorded."""

    objective: Supervised

    def __init__(self, objective: Supervised, recipe: Recipe, device: torch.device) -> None:
        super().__init__(objective, recipe, device)
        self.rate = self.optimizer.param_groups[0]["lr"] = torch.tensor(recipe.learning_rate, device=device)
        for parameter in objective.parameters():
            self.optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        self.graphs: dict[int, tuple[Tensor, Tensor, Callable[[], Tensor]]] = {}

    def restart(self, fresh: Supervised) -> Supervised:
        """The objective to train in place of `fresh`."""
        kept = self.objective
        kept.network.load_state_dict(fresh.network.state_dict())
        kept.images, kept.targets, kept.size = fresh.images, fresh.targets, fresh.size
        kept.augmentations = fresh.augmentations
        for state in self.optimizer.state.values():
            state["momentum_buffer"].zero_()
        return kept

    def set_rate(self, rate: float) -> None:
        self.rate.fill_(rate)

    def __call__(self, rows: Tensor) -> Tensor:
        images, targets = self.objective.batch(rows)
        with current(self.device):
            if len(rows) not in self.graphs:
                self.graphs[len(rows)] = images, targets, self._record(images, targets)
            fixed_images, fixed_targets, replay = self.graphs[len(rows)]
            fixed_images.copy_(images)
            fixed_targets.copy_(targets)
            return replay()

    def _record(self, images: Tensor, targets: Tensor) -> Callable[[], Tensor]:
        def step() -> Tensor:
            return self.update(lambda: self.objective.judge(self.objective.network(images), targets))

        momenta = [state["momentum_buffer"] for state in self.optimizer.state.values()]
        live = [*self.objective.state_dict().values(), *momenta]
        before = [values.clone() for values in live]
        replay = _capture(step) if self.device.type == "cuda" else step
        for values, saved in zip(live, before, strict=True):  # the warm-up was no part of the training
            values.copy_(saved)
        return replay


def _capture(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_WARM_UP):
            step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph, stream=side):  # torch's own stream would be on the card that it first met
        totals = step()

    def replay() -> Tensor:
        graph.replay()
        return totals

    return replay


def replayer_for(encoder: str, fresh: Supervised, recipe: Recipe, device: torch.device) -> Replayer:
    return _replayer(encoder, fresh.images.shape[2], fresh.task, replace(recipe, epochs=0), device)


@cache
def _replayer(encoder: str, size: int, task: Head, recipe: Recipe, device: torch.device) -> Replayer:
    with torch.random.fork_rng([]):  # so that a round draws the same numbers whether or not it is the first
        network = scratch_network(encoder, size, task.outputs)
    return Replayer(Supervised(network, task, torch.empty(0), torch.empty(0)), recipe, device)
