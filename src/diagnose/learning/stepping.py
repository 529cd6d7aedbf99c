"""One update of the weights: made plainly, or replayed as a CUDA graph."""

import copy
from collections.abc import Callable, Hashable
from functools import partial

import torch
from torch import Tensor, nn

from diagnose.base.devices import current
from diagnose.learning.objectives.supervised import Objective, Supervised
from diagnose.learning.settings import Precision, TrainingSettings

_WARM_UP = 3
_OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "sgd": partial(torch.optim.SGD, momentum=0.9),
    "adam": torch.optim.Adam,
}
_replayers: dict[Hashable, "Replayer"] = {}


def resolve_precision(precision: Precision, device: torch.device) -> Precision:
    """Returns fp32 or bf16. `auto` is bf16 on a CPU that has the instructions."""
    if precision != "auto":
        return precision
    checks = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    return "bf16" if device.type == "cpu" and any(getattr(torch.cpu, check, bool)() for check in checks) else "fp32"


class Stepper:
    """Makes one update for each batch of rows."""

    def __init__(self, objective: Objective, settings: TrainingSettings, device: torch.device) -> None:
        self.objective = objective.to(device, memory_format=objective.memory_format)  # type: ignore[call-overload]
        self.device = device
        self.bf16 = resolve_precision(settings.precision, device) == "bf16"
        by_share: dict[float, list[nn.Parameter]] = {}
        for name, parameter in objective.named_parameters():
            by_share.setdefault(settings.encoder_share if "encoder" in name.split(".") else 1.0, []).append(parameter)
        groups = [{"params": parameters, "share": share} for share, parameters in by_share.items()]
        optimizer = _OPTIMIZERS[settings.optimizer]
        self.optimizer = optimizer(groups, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)

    def set_rate(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["share"]

    def __call__(self, rows: Tensor) -> Tensor:
        """Returns the loss and the number of right answers, which stay on the device."""
        return self.update(lambda: self.objective(rows))

    def update(self, forward: Callable[[], tuple[Tensor, Tensor]]) -> Tensor:
        """Makes one update on the loss that `forward` gives, and returns what that gave."""
        self.optimizer.zero_grad()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16, cache_enabled=False):
            loss, right = forward()
        loss.backward()
        self.optimizer.step()
        return torch.stack([loss.detach().float(), right.float()])


class Replayer(Stepper):
    """Records its steps as CUDA graphs, and replays them in every later round of the same process.

    A graph is tied to the addresses of its tensors, so the network and the optimiser stay, and each round's first
    weights and each batch are copied in. On a CPU the same steps run unrecorded.
    """

    objective: Supervised

    def __init__(self, objective: Supervised, settings: TrainingSettings, device: torch.device) -> None:
        super().__init__(objective, settings, device)
        self.rate = self.optimizer.param_groups[0]["lr"] = torch.tensor(settings.learning_rate, device=device)
        for parameter in objective.parameters():
            self.optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        self.graphs: dict[int, tuple[Tensor, Tensor, Callable[[], Tensor]]] = {}

    def restart(self, fresh: Supervised) -> None:
        """Takes over the weights and the data of `fresh`."""
        kept = self.objective
        kept.network.load_state_dict(fresh.network.state_dict())
        kept.images, kept.targets, kept.size = fresh.images, fresh.targets, fresh.size
        kept.augmentations = fresh.augmentations
        for state in self.optimizer.state.values():
            state["momentum_buffer"].zero_()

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


def stepper_for(objective: Objective, settings: TrainingSettings, device: torch.device) -> Stepper:
    """Returns what makes the updates. Its own `objective` is the one that is trained."""
    if not settings.cuda_graph:
        return Stepper(objective, settings, device)
    assert isinstance(objective, Supervised)
    recorded = settings.encoder_name, settings.precision, settings.weight_decay
    key = recorded, objective.images.shape[1:], objective.head, device
    if key not in _replayers:
        kept = Supervised(copy.deepcopy(objective.network), objective.head, objective.images, objective.targets)
        _replayers[key] = Replayer(kept, settings, device)
    _replayers[key].restart(objective)
    return _replayers[key]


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
